"""What a device array can hold, and how kernels index one.

A *kind* is a Numba type: a machine integer, a run of uint64 limbs, or a named tuple of such runs.
Inside a kernel an array is a bare pointer: it has no length and no bounds check.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Protocol, TypeVar

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, types

from field.device.compiling.cpu_pipeline import CALLEE_OPTIONS

Kind = Any
U8, U32, I64 = types.uint8, types.uint32, types.int64
BYTE, WORD, LIMB = ir.IntType(8), ir.IntType(32), ir.IntType(64)
LIMB_PAIR = ir.VectorType(LIMB, 2)

T = TypeVar("T")


class Array(Protocol[T]):
    """An array as a kernel sees it. `Annotated[Array[T], kind]` declares a kernel's parameter."""

    def __getitem__(self, index: int, /) -> T: ...
    def __setitem__(self, index: int, value: T, /) -> None: ...


U8Array = Annotated[Array[int], U8]
U32Array = Annotated[Array[int], U32]
I64Array = Annotated[Array[int], I64]


class LimbsType(types.Type):
    """A value held in an even number of uint64 limbs, least significant first.

    Numba takes two types with one key for the same, and names machine code after them. So `symbol`, an identifier,
    must differ between types that differ, whatever their names.
    """

    def __init__(self, name: str, limbs: int, symbol: str) -> None:
        self.limbs, self.symbol = limbs, symbol
        super().__init__(name)

    @property
    def key(self) -> str:
        return self.symbol

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.symbol, ()


class ArrayType(types.Type):
    def __init__(self, kind: Kind, padded: bool = False) -> None:
        self.kind, self.padded = kind, padded
        super().__init__(f"{'Tile' if padded else 'Array'}[{kind}]")

    @property
    def key(self) -> tuple[Kind, bool]:
        return self.kind, self.padded

    @property
    def mangling_args(self) -> tuple[str, tuple[Kind]]:
        return "Tile" if self.padded else "Array", (self.kind,)


LAYOUTS: dict[type, Callable[[Any], ir.Type]] = {}
"""The LLVM type behind each of our Numba types. The CUDA target registers them again when it is first used."""


def register_layout(register: Any, models: Any, numba_type: type) -> None:
    @register(numba_type)
    class Model(models.PrimitiveModel):
        def __init__(self, manager: Any, instance: Any) -> None:
            super().__init__(manager, instance, LAYOUTS[numba_type](instance))


def declare_layout(numba_type: type, layout: Callable[[Any], ir.Type]) -> None:
    LAYOUTS[numba_type] = layout
    register_layout(extending.register_model, extending.models, numba_type)


declare_layout(ArrayType, lambda _: BYTE.as_pointer())


def as_kind(named: Any) -> Kind:
    """The kind that a user means by a field, a group, a group's `point` or a NumPy integer type."""
    kind = getattr(named, "affine", named)
    if isinstance(kind, types.Integer | LimbsType | types.NamedUniTuple):
        return kind
    if isinstance(kind, type | np.dtype) and np.dtype(kind).kind in "iu" and np.dtype(kind).isnative:
        return from_dtype(np.dtype(kind))
    raise TypeError(f"an array holds values of a field, a group, a group's point or an integer dtype, not {named!r}")


def kind_name(kind: Kind) -> str:
    if isinstance(kind, types.NamedUniTuple):
        return f"{kind.instance_class.__name__} over {kind.dtype}"
    return str(kind)


@functools.cache
def size_of(kind: Kind) -> int:
    """Bytes per element."""
    if isinstance(kind, types.Integer):
        return int(kind.bitwidth // 8)
    if isinstance(kind, LimbsType):
        return 8 * kind.limbs
    return sum(size_of(part) for part in kind)


def padded_size(size: int) -> int:
    """Tiles of limbs skip 16 bytes after every 128, so that 16-byte accesses a power of two apart miss no bank."""
    return size + (size >> 7 << 4)


def overload(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Numba's `overload` for both targets. What it decorates takes types, and returns an implementation or None."""

    def register(choose: Callable[..., Any]) -> Any:
        choose.__annotations__ = {}  # Numba wants the implementation's parameters to match, annotations included
        options = {"forceinline": True, **CALLEE_OPTIONS}
        return extending.overload(function, target="generic", jit_options=options)(choose)

    return register


def on_gpu(builder: ir.IRBuilder) -> bool:
    return bool(builder.module.triple.startswith("nvptx"))


def limbs_of(builder: ir.IRBuilder, value: ir.Value) -> list[ir.Value]:
    """Flattens a value, or a tuple of values, into its limbs."""
    if value.type == LIMB:
        return [value]
    return [limb for i in range(len(value.type)) for limb in limbs_of(builder, builder.extract_value(value, i))]


def from_limbs(builder: ir.IRBuilder, layout: ir.Type, limbs: Sequence[ir.Value]) -> ir.Value:
    """The inverse of `limbs_of`."""
    remaining = iter(limbs)

    def build(part: ir.Type) -> ir.Value:
        if part == LIMB:
            return next(remaining)
        value = ir.Constant(part, ir.Undefined)
        for i, member in enumerate(part.elements):
            value = builder.insert_value(value, build(member), i)
        return value

    return build(layout)


def element_address(builder: ir.IRBuilder, array: ArrayType, base: ir.Value, index: ir.Value) -> ir.Value:
    if isinstance(array.kind, types.Integer):
        return builder.gep(builder.bitcast(base, ir.IntType(array.kind.bitwidth).as_pointer()), [index], inbounds=True)
    offset = builder.mul(index, LIMB(size_of(array.kind)))
    if array.padded:
        offset = builder.add(offset, builder.shl(builder.lshr(offset, LIMB(7)), LIMB(4)))
    return builder.bitcast(builder.gep(base, [offset], inbounds=True), LIMB_PAIR.as_pointer())


def _alignment(builder: ir.IRBuilder) -> int:
    return 16 if on_gpu(builder) else 1  # on the host, limbs may lie anywhere in a file's bytes


@extending.intrinsic
def _load(typer: Any, array: ArrayType, index: Any) -> Any:
    is_integer = isinstance(array.kind, types.Integer)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        address = element_address(builder, array, *args)
        if is_integer:
            return context.cast(builder, builder.load(address), array.kind, I64)
        count = size_of(array.kind) // 16
        pairs = [builder.load(builder.gep(address, [LIMB(i)]), align=_alignment(builder)) for i in range(count)]
        limbs = [builder.extract_element(pair, WORD(i)) for pair in pairs for i in (0, 1)]
        return from_limbs(builder, context.get_value_type(array.kind), limbs)

    # Every integer is read as an int64, since Numba turns a mix of signed and unsigned into a float.
    return (I64 if is_integer else array.kind)(array, I64), codegen


@extending.intrinsic
def _store(typer: Any, array: ArrayType, index: Any, value: Any) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        address = element_address(builder, array, args[0], args[1])
        if isinstance(array.kind, types.Integer):
            builder.store(args[2], address)
        else:
            limbs = limbs_of(builder, args[2])
            for i in range(len(limbs) // 2):
                pair = ir.Constant(LIMB_PAIR, ir.Undefined)
                for j in (0, 1):
                    pair = builder.insert_element(pair, limbs[2 * i + j], WORD(j))
                builder.store(pair, builder.gep(address, [LIMB(i)]), align=_alignment(builder))
        return context.get_dummy_value()

    return types.void(array, I64, array.kind), codegen


@overload(operator.getitem)
def _getitem(array: Any, index: Any) -> Any:
    if isinstance(array, ArrayType) and isinstance(index, types.Integer):
        return lambda array, index: _load(array, index)


@overload(operator.setitem)
def _setitem(array: Any, index: Any, value: Any) -> Any:
    if isinstance(array, ArrayType) and isinstance(index, types.Integer):
        if isinstance(value, types.NamedUniTuple) and value != array.kind:  # Numba would try to convert the point
            return None
        return lambda array, index, value: _store(array, index, value)
