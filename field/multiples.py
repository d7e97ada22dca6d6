"""Scalar multiples of points: many of one base on the device, or a short sum on the host. Scalars are plain."""

import functools
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from field.curve import Affine, AffineArray, add_affine, double, from_affine, infinity_like, to_affine
from field.device.base import DeviceArray, Stream
from field.device.cpu import run_on_host
from field.device.kernel import kernel_over
from field.device.kinds import U8Array
from field.device.language import device_function, lanes
from field.element import is_zero, plain_one_like, raw_below, raw_bits, scalar_bits, zero_like
from field.fields import COORDINATES, Element, ScalarArray
from field.groups import Group
from field.integers import ceil_div
from field.parameters import SCALAR_BYTES
from field.subgroup import eigenvalue_of, endomorphism, is_whole_curve
from field.values.point import GroupPoint

_THREADS = 128
_MOST_TABLE_BITS = 16
_MINUS_ONE = 3
"""A digit of the non-adjacent form, modulo 4."""


@device_function
def _divide(dividend: Element, divisor: Element) -> tuple[Element, Element]:
    """Long division of plain scalars, as integers. The divisor is below r / 2, or above the dividend."""
    quotient = zero_like(dividend)
    rest = zero_like(dividend)
    one = plain_one_like(dividend)
    if raw_below(dividend, divisor):
        return quotient, dividend
    for bit in range(scalar_bits(dividend) - 1, -1, -1):
        quotient, rest = quotient + quotient, rest + rest
        if raw_bits(dividend, bit, 1):
            rest += one
        if not raw_below(rest, divisor):
            quotient, rest = quotient + one, rest - divisor
    return quotient, rest


@device_function
def _recode(digits: U8Array, first: int, scalar: Element, bits: int) -> int:
    """Writes the non-adjacent form modulo 4, lowest digit first, and returns its length. A third of it is nonzero."""
    carry = length = 0
    for bit in range(bits):
        low = raw_bits(scalar, bit, 2) + carry
        digits[first + bit] = low & 3 if low & 1 else 0
        carry = low >> 1 & 1 if low & 1 else carry
        length = bit + 1 if low & 1 else length
    return length


@kernel_over(COORDINATES, threads=1)
def add_multiples(
    block: int,
    sums: AffineArray,
    count: int,
    points: AffineArray,
    scalars: ScalarArray,
    terms: int,
    base: ScalarArray,
    parts: int,
    digits: U8Array,
    bits: int,
) -> None:
    """Double and add, with the doublings shared (Straus). Each point is followed by room for its images.

    A scalar is cut into `parts` by the base, one for each image. `digits` has room for those of one sum.
    """
    for i in range(count):
        first = i * terms * parts
        length = 0
        total = infinity_like(points[0].x)
        for term in range(terms):
            rest = scalars[i * terms + term]
            if term + 1 < terms and rest == scalars[i * terms + term + 1] and raw_bits(rest, 64, 32):
                # Neighbours with the same long scalar are added first.
                here = first + term * parts
                points[here + parts] = to_affine(add_affine(from_affine(points[here]), points[here + parts]))
                rest = zero_like(rest)
            for at in range(term * parts, (term + 1) * parts):
                if at % parts:
                    points[first + at] = endomorphism(points[first + at - 1])
                rest, part = _divide(rest, base[0])
                own = _recode(digits, at * bits, part, bits)
                length = own if own > length else length
        for bit in range(length - 1, -1, -1):
            if not is_zero(total.zz):
                total = double(total)
            for at in range(terms * parts):
                digit = digits[at * bits + bit]
                if digit:
                    point = points[first + at]
                    total = add_affine(total, Affine(point.x, -point.y if digit == _MINUS_ONE else point.y))
        sums[i] = to_affine(total)


@functools.cache
def _splitting(group: Group) -> tuple[NDArray[np.uint64], int, int]:
    """The base by which the endomorphism multiplies, how many parts a scalar has in it, and the most digits of one."""
    base = group.curve.r if is_whole_curve(group.field) else abs(eigenvalue_of(group.field))
    parts = next(parts for parts in itertools.count(1) if base**parts >= group.curve.r)
    return np.frombuffer(base.to_bytes(SCALAR_BYTES, "little"), np.uint64), parts, base.bit_length() + 1


def sum_multiples(group: Group, terms: Sequence[tuple[Sequence[int], NDArray[np.uint64]]]) -> NDArray[np.uint64]:
    """Several short sums in one call. A term has a scalar for each sum, and a point for each or one for all."""
    points = np.empty((len(terms[0][0]), len(terms), 2 * group.field.limbs), np.uint64)
    for index, (_, term_points) in enumerate(terms):
        points[:, index] = term_points
    by_sum = zip(*(scalars for scalars, _ in terms), strict=True)
    return sums_of_rows(group, points, itertools.chain.from_iterable(by_sum))


def sums_of_rows(group: Group, points: NDArray[np.uint64], scalars: Iterable[int]) -> NDArray[np.uint64]:
    """For each row of a matrix of points of order r, the sum of each times its scalar. The scalars go row by row."""
    count, terms, limbs = points.shape
    base, parts, bits = _splitting(group)
    packed = group.scalars.pack(scalars, montgomery=False)
    if len(packed) != count * terms:  # the kernel checks no bounds
        raise ValueError(f"{count * terms} points have {len(packed)} scalars")
    images = np.repeat(points, parts, axis=1)
    sums = np.empty((count, limbs), np.uint64)
    digits = np.empty(terms * parts * bits, np.uint8)
    run_on_host(add_multiples[group.field], 1, sums, count, images, packed, terms, base, parts, digits, bits)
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
        scalar = scalars[block * _THREADS + lane]
        total = infinity_like(table[0].x)
        for window in range(ceil_div(scalar_bits(scalar), bits)):
            digit = raw_bits(scalar, window * bits, min(bits, scalar_bits(scalar) - window * bits))
            if digit:
                total = add_affine(total, table[(window << bits) - window + digit - 1])
        multiples[block * _THREADS + lane] = to_affine(total)


class FixedBase:
    """Multiples of one point, from a table sized for `count` of them."""

    def __init__(self, stream: Stream, group: Group, base: GroupPoint, count: int) -> None:
        self._kernel = multiply_by_table[group.field]
        field = group.scalars
        doublings = np.repeat(group.pack([base]), field.bits, axis=0)
        run_on_host(_double_repeatedly[group.field], 1, doublings, field.bits)
        self._table = stream.to_device(group.affine, doublings)
        self._bits = 1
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
        self._table = table
        self._bits = bits

    def multiply(self, stream: Stream, multiples: DeviceArray, scalars: DeviceArray) -> None:
        count = len(scalars)
        stream.launch_over(self._kernel, count, multiples[:count], scalars, count, self._table, self._bits)
