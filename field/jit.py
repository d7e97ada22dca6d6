"""Field and curve arithmetic for functions of your own: `@njit`, `@cuda.jit`, or a `@kernel` that runs on both.

Import `cuda` from here: it is `numba.cuda`, which does not import by itself on NumPy 2.5.
"""

import contextlib
import importlib.util
import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import extending, types

from field.arrays.storage import run
from field.arrays.vector import Vector, check_same_device
from field.curve import (
    Affine,
    Point,
    add,
    add_affine,
    double,
    from_affine,
    infinity_like,
    is_on_curve,
    to_affine,
)
from field.device.cuda_compiler import numba_cuda
from field.device.kernel import Kernel, kernel
from field.device.kinds import BYTE, Array, ArrayType, Kind, overload, size_of
from field.device.language import device_function, lanes
from field.element import is_zero, load_field_library, one_like, power, radix_like, raw_element, square, zero_like
from field.fields import DECLARED, ON_DECLARING, Element, FieldType
from field.groups import Group
from field.inversion import invert

__all__ = [
    "Affine",
    "Point",
    "add",
    "add_affine",
    "array_of",
    "device_function",
    "double",
    "from_affine",
    "infinity_like",
    "integer_like",
    "invert",
    "is_on_curve",
    "is_zero",
    "kernel",
    "lanes",
    "launch",
    "load",
    "one_like",
    "square",
    "store",
    "to_affine",
    "zero_like",
]

# A function from Numba's own cache calls a field's library without having been compiled here.
for _field in list(DECLARED.values()):
    load_field_library(_field)
ON_DECLARING.append(load_field_library)
if importlib.util.find_spec("numba_cuda"):
    with contextlib.suppress(ImportError):  # asking for `cuda` reports it, and the CPU needs none of this
        numba_cuda()


def __getattr__(name: str) -> Any:
    if name != "cuda":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not importlib.util.find_spec("numba_cuda"):
        raise ImportError("numba-cuda is not installed: run pip install '.[cuda13]' in a checkout of numba-groth16")
    return numba_cuda()


extending.typeof_impl.register(Group)(lambda group, context: types.TypeRef(group.affine))


def load(kind: FieldType | Group, limbs: Any, index: int) -> Any:
    """Value `index` of an array of Montgomery limbs: an element of Fr, Fp or Fp2, or an `Affine` of G1 or G2."""
    raise TypeError("load works only in compiled code: in Python, index the vector")


def store(limbs: Any, index: int, value: Any) -> None:
    """Writes an element or an `Affine` to an array of Montgomery limbs."""
    raise TypeError("store works only in compiled code: in Python, assign to the vector")


def _overload_uncounted(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Like `overload`, but borrows arrays: counting references to them would add a third to a product in Fr."""

    def register(choose: Callable[..., Any]) -> Any:
        choose.__annotations__ = {}
        options = {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
        return extending.overload(function, target="generic", jit_options=options)(choose)

    return register


def _row_access(kind: Kind, limbs: Any, index: Any) -> tuple[Any, int] | None:
    """What turns the limbs into a kernel's array, and how wide they must be. None if the types do not fit."""
    part = kind.dtype if isinstance(kind, types.NamedUniTuple) else kind
    if not (isinstance(part, FieldType) and isinstance(index, types.Integer) and isinstance(limbs, types.Array)):
        return None
    if (limbs.dtype, limbs.ndim, limbs.layout) != (types.uint64, 2, "C"):
        return None

    @extending.intrinsic
    def rows_of(typer: Any, array: Any) -> Any:
        def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            return builder.bitcast(context.make_array(array)(context, builder, args[0]).data, BYTE.as_pointer())

        return ArrayType(kind)(array), codegen

    return rows_of, size_of(kind) // 8


@device_function
def _check_row(shape: tuple[int, int], index: int, width: int) -> None:
    if shape[1] != width:
        raise ValueError("the width of the limbs is not that of this field or group")
    if index < 0 or index >= shape[0]:
        raise IndexError("the index is negative, or past the end of the limbs")


@_overload_uncounted(load)
def _choose_load(kind: Any, limbs: Any, index: Any) -> Any:
    if access := _row_access(getattr(kind, "instance_type", None), limbs, index):
        rows_of, width = access

        def load_row(kind, limbs, index):  # type: ignore[no-untyped-def]
            _check_row(limbs.shape, index, width)
            return rows_of(limbs)[index]

        return load_row


@_overload_uncounted(store)
def _choose_store(limbs: Any, index: Any, value: Any) -> Any:
    if (access := _row_access(value, limbs, index)) and limbs.mutable:
        rows_of, width = access

        def store_row(limbs, index, value):  # type: ignore[no-untyped-def]
            _check_row(limbs.shape, index, width)
            rows_of(limbs)[index] = value

        return store_row


@device_function
def integer_like(like: Element, integer: int) -> Element:
    """An int64 as an element of the same field."""
    magnitude = raw_element(like, (abs(integer),)) * radix_like(like)
    return -magnitude if integer < 0 else magnitude


def _choose_divide(a: Any, b: Any) -> Any:
    if isinstance(a, FieldType) and a == b:
        return lambda a, b: a * invert(b)


def _choose_power(a: Any, b: Any) -> Any:
    if isinstance(a, FieldType) and isinstance(b, types.Integer):
        return lambda a, b: _signed_power(a, b)


@device_function
def _signed_power(base: Element, exponent: int) -> Element:
    # -(exponent + 1) cannot overflow, as -exponent could.
    return invert(power(base, -(exponent + 1)) * base) if exponent < 0 else power(base, exponent)


for _operator in (operator.truediv, operator.itruediv):
    overload(_operator)(_choose_divide)
for _operator in (operator.pow, operator.ipow):
    overload(_operator)(_choose_power)


def array_of(kind: FieldType | Group) -> Any:
    """The annotation of a `@kernel`'s parameter that takes a vector of this field or group."""
    return Annotated[Array[Any], kind.affine if isinstance(kind, Group) else kind]


def launch(kernel: Kernel, count: int, *arguments: Vector | int) -> None:
    """Runs enough blocks of a `@kernel` for `count` threads, on the device of its vectors, and waits for them."""
    given = [argument for argument in arguments if isinstance(argument, Vector)]
    if not given or [isinstance(each, Vector) for each in arguments] != [
        kind is not None for kind in kernel.parameters
    ]:
        expected = ", ".join("an integer" if kind is None else f"a vector of {kind}" for kind in kernel.parameters)
        raise TypeError(f"launch needs at least one vector, and {kernel.name} takes {expected}")
    if count < 0:
        raise ValueError(f"a kernel cannot run over {count} items")
    for vector in given:
        check_same_device(given[0], vector)
    run(kernel, count, *(each._array if isinstance(each, Vector) else operator.index(each) for each in arguments))
