"""Many points, each times a scalar of its own, by Gallant, Lambert and Vanstone's method.

(x, y) -> (beta x, y) multiplies G1 and G2 by a cube root of unity, lambda. So a scalar is an Eisenstein integer
k1 + k2 lambda, with k1 and k2 half as long. It is written in base 8, where the 63 nonzero digits are 11 entries of a
table times the six units, the powers of -lambda, which are free. Digits have fixed places, so that a warp's threads add
at the same time. A multiple takes 126 doublings and 52 additions, and a short scalar fewer.
"""

import functools
import itertools
import math
from typing import Annotated

import numpy as np

from field.arrays.storage import allocate
from field.curve import Affine, AffineArray, is_affine_infinity
from field.device.base import Device, DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.kinds import I64, U8, U32, Array, I64Array, U8Array, U32Array
from field.device.language import device_function, lanes
from field.element import constant, is_zero, one_like, raw_below, raw_bits, raw_element, square, zero_like
from field.fields import COORDINATES, Element, ElementArray, FieldType, ScalarArray
from field.groups import Group
from field.integers import ceil_div
from field.inversion import invert
from field.jacobian import add_jacobian, double_jacobian, run_and_rise
from field.parameters import Curve, Pair

THREADS = 128
RESIDENT_BLOCKS = {4: 4, 6: 3, 8: 2, 12: 2}
MOST_AT_ONCE = 2**22

_WINDOW_BITS = 3
_BASE = 1 << _WINDOW_BITS
_ENTRIES = (1, 0), (2, 1), (2, 0), (3, 0), (4, 0), (4, 1), (3, 1), (3, 2), (4, 3), (4, 2), (5, 2)
"""(a, b) is a + b lambda. Each is the one before plus a unit."""
_UNITS = (1, 0), (0, -1), (-1, -1), (-1, 0), (0, 1), (1, 1)
"""The powers of -lambda."""
_UNIT_BITS = 3
"""A stored digit is its entry's number, from 1, above its unit's."""

_BaseArray = Annotated[Array[Element], lambda field: field.base]
_half_like = constant(lambda field: (field.modulus // 2,))


@functools.cache
def _digits_by_residue() -> list[tuple[int, int, int]]:
    """For each (k1, k2) modulo the base, the digit as it is stored, and its two coordinates."""
    digits = {(0, 0): (0, 0, 0)}
    for number, (a, b) in enumerate(_ENTRIES, 1):
        for unit, (c, d) in enumerate(_UNITS):
            k1, k2 = a * c - b * d, a * d + b * c - b * d
            digits.setdefault((k1 % _BASE, k2 % _BASE), (number << _UNIT_BITS | unit, k1, k2))
    return [digits[residue] for residue in sorted(digits)]


def _turns() -> list[int]:
    """For each step from an entry to the next, the unit by which it differs from the step before."""
    steps = [_UNITS.index((c - a, d - b)) for (a, b), (c, d) in itertools.pairwise(_ENTRIES)]
    return [(step - before) % len(_UNITS) for before, step in itertools.pairwise([0, *steps])]


@functools.cache
def _lattice(curve: Curve) -> tuple[int, Pair, Pair]:
    """Lambda, and a shortest basis of the (a, b) with a + b lambda = 0 mod r, whose determinant is r."""
    r = curve.r
    eigenvalue = next(root for base in range(2, r) if (root := pow(base, (r - 1) // 3, r)) != 1)
    (a, b), (c, d) = (r, 0), (-eigenvalue, 1)
    while c * c + d * d < a * a + b * b:  # Lagrange's reduction
        times = (2 * (a * c + b * d) + c * c + d * d) // (2 * (c * c + d * d))
        (a, b), (c, d) = (c, d), (times * c - a, times * d - b)
    return eigenvalue, (a, b), (c, d)


@functools.cache
def _cube_roots(group: Group) -> list[int]:
    """The components of 1, beta and beta^2, for the beta that goes with lambda in this group."""
    image = group.generator * _lattice(group.curve)[0]
    p = group.curve.p
    beta = image.integers[0] * pow(group.generator.integers[0], -1, p)
    return [part for exponent in range(3) for part in (pow(beta, exponent, p), 0)[: group.field.degree]]


@device_function
def _limb(value: Element, index: int) -> int:
    return raw_bits(value, 64 * index, 32) | raw_bits(value, 64 * index + 32, 32) << 32


@device_function
def _nearest_zero(like: Element, scalar: Element) -> Element:
    """A plain scalar's representative nearest to zero, in the larger field of `like`."""
    negative = raw_below(_half_like(scalar), scalar)
    size = -scalar if negative else scalar
    value = raw_element(like, (_limb(size, 0), _limb(size, 1), _limb(size, 2), _limb(size, 3)))
    return -value if negative else value


@device_function
def _signed_window(value: Element, window: int) -> int:
    negative = raw_below(_half_like(value), value)
    bits = raw_bits(-value if negative else value, window * _WINDOW_BITS, _WINDOW_BITS)
    return -bits if negative else bits


@kernel_over(["Fp"], THREADS)
def split_scalars(
    block: int,
    digits: U8Array,
    scalars: ScalarArray,
    count: int,
    windows: int,
    duals: ScalarArray,
    basis: _BaseArray,
    by_residue: I64Array,
) -> None:
    """Writes the digits of (k, 0) less the nearest point of the lattice, and after them the largest one.

    In the basis, that remainder's coordinates are (k * duals mod r) / r. The division by r is exact once they are
    multiplied out, so it can be done in Fp, and no long division is needed.
    """
    for lane in lanes(min(THREADS, count - block * THREADS)):
        i = block * THREADS + lane
        first = _nearest_zero(basis[0], scalars[i] * duals[0])
        second = _nearest_zero(basis[0], scalars[i] * duals[1])
        k1 = first * basis[0] + second * basis[2]
        k2 = first * basis[1] + second * basis[3]
        a = b = largest = 0
        for window in range(windows):
            a += _signed_window(k1, window)
            b += _signed_window(k2, window)
            at = 3 * ((a & _BASE - 1) * _BASE + (b & _BASE - 1))
            digits[window * count + i] = by_residue[at]
            largest = max(largest, by_residue[at])
            a = a - by_residue[at + 1] >> _WINDOW_BITS
            b = b - by_residue[at + 2] >> _WINDOW_BITS
        digits[windows * count + i] = largest


@device_function
def _tabulate(
    table: ElementArray, at: int, step: int, point: Affine, entries: int, turns: I64Array, roots: ElementArray
) -> Element:
    """The first entries over one z, which is returned. They are affine on a curve with the same formulas.

    Entry e's x, y and beta x are at `at + 3 e step` and each a step later. Meloni's additions keep the point over each
    sum's z. Until all are brought to the last z, an entry's third place holds the ratio of the next z to its own.
    """
    x, y = point
    step_x, step_y = point
    for entry in range(entries - 1):
        here = at + 3 * entry * step
        turn = turns[entry]
        if turn % 3:
            step_x *= roots[turn % 3]
        if turn & 1:
            step_y = -step_y
        run = x - step_x
        rise = y - step_y
        table[here], table[here + step], table[here + 2 * step] = x, y, run
        run2 = square(run)
        x *= run2
        step_x *= run2
        step_y *= x - step_x
        x = square(rise) - x - step_x
        y = rise * (step_x - x) - step_y
    ratio = one_like(x)
    for entry in range(entries - 1, -1, -1):
        here = at + 3 * entry * step
        if entry < entries - 1:
            ratio *= table[here + 2 * step]
            squared = square(ratio)
            x = table[here] * squared
            y = table[here + step] * squared * ratio
        table[here], table[here + step], table[here + 2 * step] = x, y, x * roots[1]
    return ratio


@device_function
def _look_up(table: ElementArray, at: int, step: int, digit: int) -> Affine:
    here = at + 3 * ((digit >> _UNIT_BITS) - 1) * step
    rotation = (digit & (1 << _UNIT_BITS) - 1) % 3
    x = table[here + 2 * step if rotation else here]
    if rotation == 2:
        x = -(x + table[here])  # the cube roots of unity add up to zero
    y = table[here + step]
    return Affine(x, -y if digit & 1 else y)


@kernel_over(COORDINATES, THREADS, RESIDENT_BLOCKS)
def multiply_points(
    block: int,
    points: AffineArray,
    places: U32Array,
    placed: int,
    count: int,
    digits: U8Array,
    scalar_count: int,
    windows: int,
    turns: I64Array,
    roots: ElementArray,
    table: ElementArray,
    denominators: ElementArray,
    width: int,
    threads: int,
) -> None:
    """In place. No addition meets an equal or opposite point, which would take a lattice point shorter than any.

    A thread's points share one inversion. Each has two `denominators`: its z, and the product of those before it.
    """
    for lane in lanes(width):
        thread = block * width + lane
        last = thread - threads
        product = roots[0]
        for last in range(thread, count, threads):
            place = places[last] if placed else last
            scalar = last if scalar_count > 1 else 0
            entries = digits[windows * scalar_count + scalar] >> _UNIT_BITS
            denominators[2 * last + 1] = product
            x = y = z = zero_like(product)
            if entries and not is_affine_infinity(points[place]):
                denominators[2 * last] = _tabulate(table, thread, threads, points[place], entries, turns, roots)
                started = False
                for window in range(windows - 1, -1, -1):
                    for _ in range(_WINDOW_BITS if started else 0):
                        x, y, z = double_jacobian(x, y, z)
                    digit = digits[window * scalar_count + scalar]
                    if digit:
                        term = _look_up(table, thread, threads, digit)
                        if started:
                            run, rise = run_and_rise(x, y, z, term)
                            x, y, z = add_jacobian(x, y, z, run, rise)
                        else:
                            x, y, z = term.x, term.y, one_like(z)
                        started = True
                z *= denominators[2 * last]
            points[place] = Affine(x, y)
            denominators[2 * last] = z
            product = denominators[2 * last + 1]  # read again, to spare its registers meanwhile
            if not is_zero(z):
                product *= z
        inverse = invert(product)
        for i in range(last, thread - 1, -threads):
            if not is_zero(denominators[2 * i]):
                place = places[i] if placed else i
                own = inverse * denominators[2 * i + 1]
                inverse *= denominators[2 * i]
                squared = square(own)
                points[place] = Affine(points[place].x * squared, points[place].y * squared * own)


def one_wave(device: Device, field: FieldType, count: int) -> tuple[int, int]:
    """The blocks, and the threads of each, that fill the device once. Each thread then takes several of the items."""
    width = THREADS if device.is_gpu else 1
    blocks = device.processors * (RESIDENT_BLOCKS[field.limbs] if device.is_gpu else 8)
    return min(blocks, ceil_div(count, width)), width


class Multiplier:
    """The constants and scratch memory for multiplying up to `count` points at a time."""

    def __init__(self, stream: Stream, group: Group, count: int) -> None:
        curve = group.curve
        device = stream.device
        field = group.field
        _, (a, b), (c, d) = _lattice(curve)
        self._stream = stream
        self._field = field
        self.capacity = max(1, min(count, MOST_AT_ONCE))
        # A remainder is shorter than the root of r, and the last digit can take whatever is shorter than 3.
        self._windows = 1 + ceil_div((math.isqrt(curve.r) // 3).bit_length(), _WINDOW_BITS)
        self._duals = stream.to_device(group.scalars, group.scalars.pack([d, -b], montgomery=False))
        over_r = pow(curve.r, -1, curve.p)
        self._basis = stream.to_device(field.base, field.base.pack([each * over_r for each in (a, b, c, d)]))
        self._by_residue = stream.to_device(I64, np.array(_digits_by_residue(), np.int64))
        self._turns = stream.to_device(I64, np.array(_turns(), np.int64))
        self._roots = stream.to_device(field, field.pack(_cube_roots(group)))
        self._blocks, self._width = one_wave(device, field, self.capacity)
        self._table = allocate(device, field, 3 * len(_ENTRIES) * self._blocks * self._width)
        self._digits = allocate(device, U8, (self._windows + 1) * self.capacity)
        self._denominators = allocate(device, field, 2 * self.capacity)

    def multiply(self, points: DeviceArray, scalars: DeviceArray) -> None:
        """Enqueues points[i] *= scalars[i], for scalars in Montgomery form. A single one stands for all."""
        for first in range(0, len(points), self.capacity):
            part = slice(first, min(len(points), first + self.capacity))
            self.multiply_at(points[part], None, scalars[part] if len(scalars) > 1 else scalars)

    def multiply_at(self, points: DeviceArray, places: DeviceArray | None, scalars: DeviceArray) -> None:
        """The same for points[places[i]], with at most `capacity` places."""
        count = len(places or points)
        self._stream.launch_over(
            split_scalars[self._field.base],
            len(scalars),
            *(self._digits, scalars, len(scalars), self._windows, self._duals, self._basis, self._by_residue),
        )
        self._stream.launch(
            multiply_points[self._field],
            self._blocks,
            *(points, places or self._digits.view(U32), places is not None, count),
            *(self._digits, len(scalars), self._windows, self._turns, self._roots),
            *(self._table, self._denominators, self._width, self._blocks * self._width),
        )

    def forget(self) -> None:
        """Enqueues the clearing of all that tells of the scalars: their digits, and the products' z."""
        self._stream.fill(self._digits)
        self._stream.fill(self._denominators)
