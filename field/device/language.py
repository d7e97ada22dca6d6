"""The few words that let one kernel run on both devices.

A block's work is a series of phases, `for lane in lanes(n): ...` and then `barrier()`. On CUDA the block's threads
share each loop; on the CPU one thread runs all of it. Only a tile, or global memory, may carry data across a barrier.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils, errors

from field.device.compiling.cpu_pipeline import CALLEE_OPTIONS
from field.device.kinds import (
    BYTE,
    I64,
    LIMB,
    WORD,
    ArrayType,
    Kind,
    as_kind,
    declare_layout,
    element_address,
    kind_name,
    on_gpu,
    overload,
    padded_size,
    size_of,
)
from field.integers import ceil_div

REVERSE_LANES_SYMBOL = "groth16_reverse_lanes"
"""An int32 of the process. While it is set, the CPU runs lanes last to first, which exposes order dependence."""

_SHARED_SPACE = 3
_MOST_TILE_BYTES = 48 * 2**10
"""What CUDA gives a block unasked."""

Function = TypeVar("Function", bound=Callable[..., Any])


def device_function(function: Function) -> Function:
    """Makes a function callable from kernels, on either device. CUDA inlines it."""
    return cast(Function, njit(forceinline=True, **COMPILE_OPTIONS)(function))


COMPILE_OPTIONS = {"error_model": "numpy", "_nrt": False, **CALLEE_OPTIONS}

overload(ceil_div)(lambda dividend, divisor: lambda dividend, divisor: (dividend + divisor - 1) // divisor)


def _special_register(builder: ir.IRBuilder, name: str) -> ir.Value:
    read = cgutils.get_or_insert_function(builder.module, ir.FunctionType(WORD, []), f"llvm.nvvm.read.ptx.sreg.{name}")
    return builder.call(read, [])


@extending.intrinsic
def cuda_block_index(typer: Any) -> Any:
    return I64(), lambda context, builder, signature, args: builder.zext(_special_register(builder, "ctaid.x"), LIMB)


class LanesType(types.SimpleIteratorType):
    """Laid out as a pointer to the next lane, and the count. A `range` with a variable step would cost a division."""

    def __init__(self) -> None:
        super().__init__("lanes", I64)


_LANES_LAYOUT = ir.LiteralStructType([WORD.as_pointer(), WORD])
declare_layout(LanesType, lambda _: _LANES_LAYOUT)


@extending.intrinsic
def lanes(typer: Any, count: Any) -> Any:
    """Each of 0 .. count - 1 once, in no promised order. The count is within 2^30 of zero, and may be negative."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        cursor = cgutils.alloca_once_value(builder, _special_register(builder, "tid.x") if on_gpu(builder) else WORD(0))
        iterator = builder.insert_value(ir.Constant(_LANES_LAYOUT, ir.Undefined), cursor, 0)
        return builder.insert_value(iterator, builder.trunc(args[0], WORD), 1)

    return LanesType()(I64), codegen


def next_lane(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    """Numba's `iternext` for `lanes`: the pair (lane, whether there was one)."""
    cursor, count = builder.extract_value(args[0], 0), builder.extract_value(args[0], 1)
    lane = turn = builder.load(cursor)
    if on_gpu(builder):
        step = _special_register(builder, "ntid.x")
    else:
        flag = builder.module.globals.get(REVERSE_LANES_SYMBOL)
        flag = flag or ir.GlobalVariable(builder.module, WORD, REVERSE_LANES_SYMBOL)
        reverse = builder.icmp_signed("!=", builder.load(flag), WORD(0))
        step, lane = WORD(1), builder.select(reverse, builder.sub(builder.sub(count, WORD(1)), turn), turn)
    builder.store(builder.add(turn, step), cursor)
    pair = context.make_helper(builder, signature.return_type)
    pair.first, pair.second = builder.zext(lane, LIMB), builder.icmp_signed("<", turn, count)
    return pair._getvalue()


extending.lower_builtin("iternext", LanesType)(next_lane)


@extending.intrinsic
def barrier(typer: Any) -> Any:
    """Waits for every lane of the block. All of them must reach it."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        if on_gpu(builder):
            no_result = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, no_result, "llvm.nvvm.barrier0"), [])
        return context.get_dummy_value()

    return types.void(), codegen


@extending.intrinsic
def atomic_add(typer: Any, array: ArrayType, index: Any, value: Any) -> Any:
    """Adds to an element of an integer array or tile, and returns what it held before."""
    if not (isinstance(array, ArrayType) and isinstance(array.kind, types.Integer) and array.kind.bitwidth >= 32):
        raise errors.TypingError("atomic_add takes an array or a tile of integers of 32 or 64 bits")

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        address = element_address(builder, array, args[0], args[1])
        if array.padded and not on_gpu(builder):  # a tile has one thread on the CPU
            before = builder.load(address)
            builder.store(builder.add(before, args[2]), address)
        else:
            before = builder.atomic_rmw("add", address, args[2], "monotonic")
        return context.cast(builder, before, array.kind, I64)

    return I64(array, I64, array.kind), codegen


@extending.intrinsic
def prefetch(typer: Any, array: ArrayType, index: Any) -> Any:
    """Has a CPU fetch an element into its cache. Any index is harmless. A GPU has other warps to run instead."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        if not on_gpu(builder):
            hint = ir.FunctionType(ir.VoidType(), [BYTE.as_pointer(), WORD, WORD, WORD])
            function, size = (
                cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0"),
                size_of(array.kind),
            )
            first = builder.gep(args[0], [builder.mul(args[1], LIMB(size))])
            for offset in (*range(0, size, 64), size - 1):
                builder.call(function, [builder.gep(first, [LIMB(offset)]), WORD(0), WORD(3), WORD(1)])
        return context.get_dummy_value()

    return types.void(array, I64), codegen


@extending.intrinsic
def opaque(typer: Any, value: Any) -> Any:
    """An int32 that the compiler cannot foresee, so that it does not unroll the loop which it counts."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        text, constraints = ("mov.b32 $0, $1;", "=r,r") if on_gpu(builder) else ("", "=r,0")
        return builder.call(ir.InlineAsm(ir.FunctionType(WORD, [WORD]), text, constraints, side_effect=True), args)

    return types.int32(types.int32), codegen


def shared_tile(kind: Kind, length: int) -> Any:
    """Returns a function that, called in a kernel's body, gives an uninitialised array that the block shares."""
    kind = as_kind(kind)
    if not 0 < (size := _tile_bytes(kind, operator.index(length))) <= _MOST_TILE_BYTES:
        raise ValueError(f"a tile has 1 to {_MOST_TILE_BYTES:,} bytes, but {length} of {kind_name(kind)} take {size:,}")
    return extending.intrinsic(lambda typer: (ArrayType(kind, padded=True)(), _allocate_tile(kind, length)))


def shared_tile_like(length: int) -> Any:
    """The same, for a function that takes an array and gives a tile of that array's kind."""
    return extending.intrinsic(
        lambda typer, like: (ArrayType(like.kind, padded=True)(like), _allocate_tile(like.kind, length))
    )


def _tile_bytes(kind: Kind, length: int) -> int:
    size = length * size_of(kind)
    return size if isinstance(kind, types.Integer) else padded_size(size)


def _allocate_tile(kind: Kind, length: int) -> Callable[..., ir.Value]:
    storage = ir.ArrayType(BYTE, _tile_bytes(kind, length))

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        if not on_gpu(builder):
            with builder.goto_entry_block():  # Numba's own helper would clear it, which takes LLVM minutes
                tile = builder.alloca(storage)
            tile.align = 16
            return builder.bitcast(tile, BYTE.as_pointer())
        tile = ir.GlobalVariable(builder.module, storage, builder.module.get_unique_name("tile"), _SHARED_SPACE)
        tile.linkage, tile.align, tile.initializer = "internal", 16, ir.Constant(storage, ir.Undefined)
        return builder.addrspacecast(builder.bitcast(tile, BYTE.as_pointer(_SHARED_SPACE)), BYTE.as_pointer())

    return codegen


@extending.intrinsic
def reverse_bits(typer: Any, value: Any, bits: Any) -> Any:
    """The low `bits` bits of a value in reverse order, for 0 <= bits <= 32."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        reverse = cgutils.get_or_insert_function(builder.module, ir.FunctionType(WORD, [WORD]), "llvm.bitreverse.i32")
        reversed_word = builder.zext(builder.call(reverse, [builder.trunc(args[0], WORD)]), LIMB)
        return builder.lshr(reversed_word, builder.sub(LIMB(32), args[1]))

    return I64(I64, I64), codegen
