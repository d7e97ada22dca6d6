"""Moving and comparing rows of limbs, whatever they stand for."""

import numpy as np
from numpy.typing import NDArray

from field.arrays.storage import allocate, download, empty_like, run, upload
from field.device.base import DeviceArray
from field.device.kernel import kernel
from field.device.kinds import I64, U8, U32, I64Array, U8Array, U32Array, size_of
from field.device.language import lanes, reverse_bits

_THREADS = 256

BELOW, EQUAL, ABOVE = range(3)

Indices = NDArray[np.int64]


@kernel(_THREADS)
def move_rows(
    block: int, out: I64Array, source: I64Array, indices: I64Array, limbs: int, width: int, scatter: int
) -> None:
    """out[i] = source[indices[i]], or with `scatter` out[indices[i]] = source[i]. A thread moves one limb."""
    for lane in lanes(min(_THREADS, limbs - block * _THREADS)):
        here = block * _THREADS + lane
        row = here // width
        there = here + (indices[row] - row) * width
        out[there if scatter else here] = source[here if scatter else there]


@kernel(_THREADS)
def compare_rows(block: int, orders: U8Array, a: U32Array, b: U32Array, b_step: int, count: int, width: int) -> None:
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        order = EQUAL
        for word in range(width):
            x, y = a[i * width + word], b[i * b_step * width + word]
            if x != y:
                order = BELOW if x < y else ABOVE
        orders[i] = order


@kernel(_THREADS)
def swap_reversed_rows(block: int, values: I64Array, limbs: int, width: int, bits: int) -> None:
    for lane in lanes(min(_THREADS, limbs - block * _THREADS)):
        here = block * _THREADS + lane
        row = here // width
        there = here + (reverse_bits(row, bits) - row) * width
        if here < there:
            values[here], values[there] = values[there], values[here]


def reverse_order(array: DeviceArray) -> None:
    """Between natural and bit-reversed order, in place, for a power of two of rows."""
    limbs = array.view(I64)
    run(swap_reversed_rows, len(limbs), limbs, len(limbs), size_of(array.kind) // 8, len(array).bit_length() - 1)


def _move(out: DeviceArray, source: DeviceArray, indices: Indices, scatter: bool) -> None:
    width = size_of(out.kind) // 8
    on_device = upload(out.device, I64, indices)
    limbs = len(indices) * width
    run(move_rows, limbs, out.view(I64), source.view(I64), on_device, limbs, width, scatter)


def gather(source: DeviceArray, indices: Indices) -> DeviceArray:
    out = empty_like(source, len(indices))
    _move(out, source, indices, scatter=False)
    return out


def scatter(out: DeviceArray, source: DeviceArray, indices: Indices) -> None:
    """Where an index is repeated the last value wins. Left to race, threads would mix the limbs of several."""
    distinct, from_end = np.unique(indices[::-1], return_index=True)
    _move(out, gather(source, len(indices) - 1 - from_end), distinct, scatter=True)


def stretched(array: DeviceArray, length: int) -> DeviceArray:
    """An array that has this length already, or its single value that many times."""
    return array if len(array) == length else gather(array, np.zeros(length, np.int64))


def compare(a: DeviceArray, b: DeviceArray) -> NDArray[np.uint8]:
    """BELOW, EQUAL or ABOVE for each row of a, read as an integer. A `b` of one row stands for all."""
    orders = allocate(a.device, U8, len(a))
    run(compare_rows, len(a), orders, a.view(U32), b.view(U32), len(b) != 1, len(a), size_of(a.kind) // 4)
    return download(orders)
