"""Point-by-point multiples and sums, and the test for points of order r."""

from typing import Any

from field.curve import (
    Affine,
    AffineArray,
    Point,
    from_affine,
    infinity_like,
    is_affine_infinity,
    is_on_curve,
    to_affine,
)
from field.device.kernel import kernel_over
from field.device.kinds import U8Array, overload
from field.device.language import device_function, lanes
from field.element import components, cross, from_components, is_zero, raw_bits, square, zero_like
from field.fields import Element, Fp, Fp2, FrArray
from field.parameters import SEED

_THREADS = 128

IN_GROUP, OFF_CURVE, OUTSIDE_GROUP = range(3)

EIGENVALUES = {Fp: SEED**2, Fp2: -SEED}
"""On the subgroup, and nowhere else on the curve, multiplying by this only scales each (conjugated) coordinate by a
constant. See Scott, "A note on group membership tests for G1, G2 and GT on BLS pairing-friendly curves"."""


@device_function
def _double_or_add(p: Point, q: Affine, doubling: bool) -> Point:
    """`double(p)` or `add_affine(p, q)`, at their cost. Tangent and chord differ only in their slope and one term, so
    they share the rest here: a third of the code, which the CUDA assembler takes far less time over."""
    run = rise = zero_like(p.x)
    if not doubling:
        if is_affine_infinity(q):
            return p
        if is_zero(p.zz):
            return from_affine(q)
        run, rise = q.x * p.zz - p.x, q.y * p.zzz - p.y
    tangent = is_zero(run) and is_zero(rise)
    if tangent:
        xx = square(p.x)
        run, rise = p.y + p.y, xx + xx + xx
    run2 = square(run)  # zero for opposite points, which makes the sum infinity
    run3, scaled_x = run * run2, p.x * run2
    x = square(rise) - scaled_x - scaled_x - (zero_like(run) if tangent else run3)
    return Point(x, cross(rise, scaled_x - x, p.y, run3), p.zz * run2, p.zzz * run3)


@kernel_over({Fp: 1, Fp2: 1}, _THREADS)
def multiply_add(
    block: int,
    out: AffineArray,
    points: AffineArray,
    scalars: FrArray,
    scalar_step: int,
    bits: int,
    addends: AffineArray,
    addend_step: int,
    sign: int,
    count: int,
) -> None:
    """out = scalar * point + sign * addend, for plain scalars of `bits` bits and a sign of 1, 0 or -1."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        scalar, term = scalars[i * scalar_step], points[i]
        total = infinity_like(term.x)
        for turn in range(2 * bits - 1, -2 if sign else -1, -1):  # two for each bit, and one for the addend
            doubling = turn > 0 and turn & 1 == 1
            if turn < 0:
                x, y = addends[i * addend_step]
                term = Affine(x, y if sign > 0 else -y)
            needed = not is_zero(total.zz) if doubling else (turn < 0 or raw_bits(scalar, turn >> 1, 1) == 1)
            if needed:
                total = _double_or_add(total, term, doubling)
        out[i] = to_affine(total)


def _conjugate(a: Element) -> Element:
    raise NotImplementedError


@device_function
def _quadratic_conjugate(a: Element) -> Element:
    c0, c1 = components(a)
    return from_components(c0, -c1)


@overload(_conjugate)
def _choose_conjugate(a: Any) -> Any:
    return (lambda a: a) if a.degree == 1 else (lambda a: _quadratic_conjugate(a))


@kernel_over({Fp: 1, Fp2: 1}, _THREADS)
def judge_points(
    block: int, verdicts: U8Array, points: AffineArray, multiples: AffineArray, example: AffineArray, count: int
) -> None:
    """`multiples` are the points times the eigenvalue. The constants are those of an example: a point of order r,
    followed by its multiple."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        verdict = IN_GROUP
        for k in range(2):
            if multiples[i][k] * _conjugate(example[0][k]) != example[1][k] * _conjugate(points[i][k]):
                verdict = OUTSIDE_GROUP
        verdicts[i] = verdict if is_on_curve(points[i]) else OFF_CURVE
