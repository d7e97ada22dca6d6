"""Many points, each times a scalar of its own, by Gallant, Lambert and Vanstone's method.

(x, y) -> (beta x, y) multiplies G1 and G2 by a cube root of unity, lambda. So k P = k1 P + k2 (lambda P) with k1 and k2
half as long as k, and the two share their doublings. Windows are fixed, so that a warp's threads add at the same time.
A multiple costs about 1,800 products and one inversion.
"""

import functools
from typing import Annotated

from field.arrays.storage import allocate
from field.curve import Affine, AffineArray, is_affine_infinity
from field.device.base import DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.kinds import U8, U32, Array, U8Array, U32Array
from field.device.language import device_function, lanes
from field.element import constant, is_zero, one_like, raw_below, raw_bits, raw_element, square, zero_like
from field.fields import COORDINATES, Element, ElementArray, ScalarArray
from field.groups import Group
from field.integers import ceil_div
from field.inversion import invert
from field.jacobian import add_jacobian, double_jacobian, run_and_rise
from field.parameters import Curve, Pair

_THREADS = 128
_RESIDENT_BLOCKS = {4: 4, 6: 3, 8: 2, 12: 2}
_WINDOW_BITS = 4
_ENTRIES = 1 << _WINDOW_BITS - 1
"""A digit is from -_ENTRIES to _ENTRIES, and is stored with _ENTRIES added."""
MOST_AT_ONCE = 2**22

_BaseArray = Annotated[Array[Element], lambda field: field.base]
_half_like = constant(lambda field: (field.modulus // 2,))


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
def _beta(group: Group) -> tuple[int, ...]:
    """Of the two cube roots of unity in Fp, the one that goes with lambda in this group."""
    image = group.generator * _lattice(group.curve)[0]
    p = group.curve.p
    before, after = (point.x if group.field.degree == 1 else point.x[0] for point in (group.generator, image))
    return (after * pow(before, -1, p) % p, 0)[: group.field.degree]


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


@kernel_over(["Fp"], _THREADS)
def split_scalars(
    block: int,
    digits: U8Array,
    scalars: ScalarArray,
    step: int,
    count: int,
    windows: int,
    duals: ScalarArray,
    basis: _BaseArray,
) -> None:
    """Writes Booth's digits of k1 and k2, where (k1, k2) is (k, 0) less the nearest point of the lattice.

    In the basis, that remainder's coordinates are (k * duals mod r) / r. The division by r is exact once they are
    multiplied out, so it can be done in Fp, and no long division is needed.
    """
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        first = _nearest_zero(basis[0], scalars[i * step] * duals[0])
        second = _nearest_zero(basis[0], scalars[i * step] * duals[1])
        for half in range(2):
            value = first * basis[half] + second * basis[2 + half]
            negative = raw_below(_half_like(value), value)
            doubled = -(value + value) if negative else value + value
            for window in range(windows):
                bits = raw_bits(doubled, window * _WINDOW_BITS, _WINDOW_BITS + 1)
                digit = (bits + 1 >> 1) - (bits >> _WINDOW_BITS << _WINDOW_BITS)
                digits[(2 * window + half) * count + i] = _ENTRIES + (-digit if negative else digit)


@device_function
def _tabulate(table: ElementArray, at: int, step: int, point: Affine) -> Element:
    """P to 8 P over one z, which is returned. They are affine on a curve with the same formulas, for no inversion.

    Entry e's x and y are at `at + 3 e step` and a step later. Its third place holds the ratio of the next z to its own.
    """
    table[at], table[at + step] = point.x, point.y
    x, y, z = double_jacobian(point.x, point.y, one_like(point.x))
    table[at + 2 * step] = z
    for entry in range(1, _ENTRIES):
        here = at + 3 * entry * step
        table[here], table[here + step] = x, y
        if entry < _ENTRIES - 1:
            run, rise = run_and_rise(x, y, z, point)
            x, y, z = add_jacobian(x, y, z, run, rise)
            table[here + 2 * step] = run
    ratio = one_like(z)
    for entry in range(_ENTRIES - 2, -1, -1):
        here = at + 3 * entry * step
        ratio *= table[here + 2 * step]
        squared = square(ratio)
        table[here], table[here + step] = table[here] * squared, table[here + step] * squared * ratio
    return z


@kernel_over(COORDINATES, _THREADS, _RESIDENT_BLOCKS)
def multiply_points(
    block: int,
    points: AffineArray,
    places: U32Array,
    placed: int,
    count: int,
    digits: U8Array,
    windows: int,
    beta: ElementArray,
    table: ElementArray,
    width: int,
    threads: int,
) -> None:
    """In place. No addition meets an equal or opposite point, which would take a lattice point shorter than any."""
    for lane in lanes(width):
        thread = block * width + lane
        for i in range(thread, count, threads):
            place = places[i] if placed else i
            if is_affine_infinity(points[place]):
                continue
            table_z = _tabulate(table, thread, threads, points[place])
            table[thread + 2 * threads] = table_z
            x = y = z = zero_like(table_z)
            for turn in range(2 * windows - 1, -1, -1):
                if turn & 1 and not is_zero(z):
                    for _ in range(_WINDOW_BITS):
                        x, y, z = double_jacobian(x, y, z)
                digit = digits[turn * count + i] - _ENTRIES
                if digit:
                    here = thread + 3 * (abs(digit) - 1) * threads
                    term_x, term_y = table[here], table[here + threads]
                    term = Affine(term_x * beta[0] if turn & 1 else term_x, -term_y if digit < 0 else term_y)
                    if is_zero(z):
                        x, y, z = term.x, term.y, one_like(z)
                    else:
                        run, rise = run_and_rise(x, y, z, term)
                        x, y, z = add_jacobian(x, y, z, run, rise)
            inverse = invert(z * table[thread + 2 * threads])
            squared = square(inverse)
            points[place] = Affine(x * squared, y * squared * inverse)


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
        self._windows = ceil_div(max(abs(a) + abs(c), abs(b) + abs(d)).bit_length(), _WINDOW_BITS)
        self._duals = stream.to_device(group.scalars, group.scalars.pack([d, -b], montgomery=False))
        over_r = pow(curve.r, -1, curve.p)
        self._basis = stream.to_device(field.base, field.base.pack([each * over_r for each in (a, b, c, d)]))
        self._beta = stream.to_device(field, field.pack(_beta(group)))
        # One wave of threads goes through all of the points, so that the tables stay in the cache.
        self._width = _THREADS if device.is_gpu else 1
        wave = device.processors * (_RESIDENT_BLOCKS[field.limbs] if device.is_gpu else 8)
        self._blocks = min(wave, ceil_div(self.capacity, self._width))
        self._table = allocate(device, field, 3 * _ENTRIES * self._blocks * self._width)
        self._digits = allocate(device, U8, 2 * self._windows * self.capacity)

    def multiply(self, points: DeviceArray, scalars: DeviceArray) -> None:
        """Enqueues points[i] *= scalars[i], for scalars in Montgomery form. A single one stands for all."""
        for first in range(0, len(points), self.capacity):
            part = slice(first, min(len(points), first + self.capacity))
            self.multiply_at(points[part], None, scalars[part] if len(scalars) > 1 else scalars)

    def multiply_at(self, points: DeviceArray, places: DeviceArray | None, scalars: DeviceArray) -> None:
        """The same for points[places[i]], with at most `capacity` places."""
        count = len(places or points)
        threads = self._blocks * self._width
        self._stream.launch_over(
            split_scalars[self._field.base],
            count,
            *(self._digits, scalars, len(scalars) > 1, count, self._windows, self._duals, self._basis),
        )
        self._stream.launch(
            multiply_points[self._field],
            self._blocks,
            *(points, places or self._digits.view(U32), places is not None, count, self._digits, self._windows),
            *(self._beta, self._table, self._width, threads),
        )
