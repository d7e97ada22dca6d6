"""`load` and `store`, which move values between NumPy's or Numba's arrays of limbs and registers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

from field.curve import Affine, point_kind
from field.device.compiling.cuda_compiler import overload_attribute
from field.device.kinds import BYTE, ArrayType, Kind, size_of
from field.device.language import device_function
from field.fields import FieldType
from field.groups import Group

extending.typeof_impl.register(Group)(lambda group, context: types.TypeRef(group.affine))


def _choose_point(group):  # type: ignore[no-untyped-def]
    """`G1.point`, in compiled code."""
    if getattr(group.instance_type, "instance_class", None) is Affine:
        kind = point_kind(group.instance_type.dtype)
        return lambda group: kind


overload_attribute(types.TypeRef, "point", _choose_point)


def load(kind: FieldType | Group, limbs: Any, index: int) -> Any:
    """Value `index` of an array of Montgomery limbs: an element, an `Affine` of G1, or a `Point` of `G1.point`."""
    raise TypeError("load works only in compiled code: in Python, index the vector")


def store(limbs: Any, index: int, value: Any) -> None:
    """Writes an element, an `Affine` or a `Point` to an array of Montgomery limbs."""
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
