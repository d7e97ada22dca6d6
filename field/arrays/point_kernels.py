"""Point-by-point multiples and sums."""

from field.curve import (
    Affine,
    AffineArray,
    Point,
    from_affine,
    infinity_like,
    is_affine_infinity,
    to_affine,
)
from field.device.kernel import kernel_over
from field.device.language import device_function, lanes
from field.element import cross, is_zero, raw_bits, square, zero_like
from field.fields import COORDINATES, ScalarArray

_THREADS = 128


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


@kernel_over(COORDINATES, _THREADS)
def multiply_add(
    block: int,
    out: AffineArray,
    points: AffineArray,
    scalars: ScalarArray,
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
