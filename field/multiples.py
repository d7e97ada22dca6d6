"""Scalar multiples of points: many of one base on the device, or a short sum on the host. Scalars are plain."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from field.curve import Affine, AffineArray, add_affine, double, from_affine, infinity_like, to_affine
from field.device.base import DeviceArray, Stream
from field.device.cpu import run_on_host
from field.device.kernel import kernel_over
from field.device.language import lanes
from field.element import is_zero, raw_bits, scalar_bits
from field.fields import COORDINATES, ScalarArray
from field.groups import Coordinates, Group
from field.integers import ceil_div
from field.parameters import SCALAR_BYTES
from field.subgroup import eigenvalue_of, endomorphism, is_whole_curve

_THREADS = 128
_MOST_TABLE_BITS = 16


@kernel_over(COORDINATES, threads=1)
def add_multiples(
    block: int,
    sums: AffineArray,
    count: int,
    points: AffineArray,
    digits: ScalarArray,
    terms: int,
    parts: int,
    bits: int,
) -> None:
    """Double and add, with the doublings shared (Straus). Each point is followed by room for its images.

    Each of those has two digit strings, for the bits at which to add it and to subtract it.
    """
    for i in range(count):
        first, end, total = i * terms * parts, (i + 1) * terms * parts, infinity_like(points[0].x)
        for at in range(first, end):
            if at % parts:
                points[at] = endomorphism(points[at - 1])
        for bit in range(bits - 1, -1, -1):
            if not is_zero(total.zz):
                total = double(total)
            for at in range(first, end):
                minus = raw_bits(digits[2 * at + 1], bit, 1)
                if minus or raw_bits(digits[2 * at], bit, 1):
                    total = add_affine(total, Affine(points[at].x, -points[at].y if minus else points[at].y))
        sums[i] = to_affine(total)


@functools.cache
def _splitting(group: Group) -> tuple[int, int]:
    """A scalar is written in this base, with this many parts. The endomorphism multiplies by the base."""
    base = group.curve.r if is_whole_curve(group.field) else abs(eigenvalue_of(group.field))
    return base, next(parts for parts in itertools.count(1) if base**parts >= group.curve.r)


def sum_multiples(group: Group, terms: Sequence[tuple[Sequence[int], NDArray[np.uint64]]]) -> NDArray[np.uint64]:
    """Several short sums in one call. A term has a scalar for each sum, and a point for each or one for all.

    The points have order r.
    """
    count, (base, parts), digits = len(terms[0][0]), _splitting(group), list[int]()
    points = np.empty((count, len(terms), parts, 2 * group.field.limbs), np.uint64)
    for index, (_, term_points) in enumerate(terms):
        points[:, index, 0] = term_points
    for scalar in itertools.chain.from_iterable(zip(*(scalars for scalars, _ in terms), strict=True)):
        rest = int(scalar) % group.curve.r
        for _ in range(parts):
            rest, part = divmod(rest, base)
            digits += (3 * part & ~part) >> 1, (~(3 * part) & part) >> 1  # non-adjacent form: a third are nonzero
    packed = np.frombuffer(b"".join([each.to_bytes(SCALAR_BYTES, "little") for each in digits]), np.uint64)
    sums = np.empty((count, points.shape[-1]), np.uint64)
    bits = max(digits, default=0).bit_length()
    run_on_host(add_multiples[group.field], 1, sums, count, points, packed, len(terms), parts, bits)
    return sums


@kernel_over(COORDINATES, threads=1)
def _double_repeatedly(block: int, points: AffineArray, count: int) -> None:
    for i in range(1, count):
        points[i] = to_affine(double(from_affine(points[i - 1])))


@kernel_over(COORDINATES, _THREADS, {4: 4, 6: 3, 8: 2, 12: 2})
def multiply_by_table(
    block: int, multiples: AffineArray, scalars: ScalarArray, count: int, table: AffineArray, bits: int
) -> None:
    """The table has 2^bits - 1 points for each window of the scalars: one for each nonzero digit."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        scalar, total = scalars[block * _THREADS + lane], infinity_like(table[0].x)
        for window in range(ceil_div(scalar_bits(scalar), bits)):
            digit = raw_bits(scalar, window * bits, min(bits, scalar_bits(scalar) - window * bits))
            if digit:
                total = add_affine(total, table[(window << bits) - window + digit - 1])
        multiples[block * _THREADS + lane] = to_affine(total)


class FixedBase:
    """Multiples of one point, from a table sized for `count` of them."""

    def __init__(self, stream: Stream, group: Group, base: Coordinates, count: int) -> None:
        self._kernel, field = multiply_by_table[group.field], group.scalars
        doublings = np.repeat(group.pack([base]), field.bits, axis=0)
        run_on_host(_double_repeatedly[group.field], 1, doublings, field.bits)
        self._table, self._bits = stream.to_device(group.affine, doublings), 1
        bits = max(1, min(_MOST_TABLE_BITS, count.bit_length() - 4))
        digits = np.arange(1, 2**bits, dtype=np.uint64)
        scalars = np.zeros((ceil_div(field.bits, bits), len(digits), field.limbs + 1), np.uint64)
        for window, row in enumerate(scalars):
            limb, shift = divmod(window * bits, 64)
            row[:, limb], row[:, limb + 1] = digits << shift, digits >> 1 >> 63 - shift
        on_device = stream.to_device(field, scalars[:, :, : field.limbs])
        table = stream.device.empty(group.affine, len(on_device))
        self.multiply(stream, table, on_device)
        stream.synchronize()
        self._table, self._bits = table, bits

    def multiply(self, stream: Stream, multiples: DeviceArray, scalars: DeviceArray) -> None:
        count = len(scalars)
        stream.launch_over(self._kernel, count, multiples[:count], scalars, count, self._table, self._bits)
