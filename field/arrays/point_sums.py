"""Sums of affine points, point by point."""

from field.curve import Affine, AffineArray, is_affine_infinity
from field.device.kernel import kernel_over
from field.device.language import device_function, lanes
from field.element import is_zero, square, zero_like
from field.fields import COORDINATES, Element
from field.inversion import invert

_THREADS = 128


@device_function
def slope_denominator(p: Affine, q: Affine) -> Element:
    """Its inverse serves both p + q and p - q."""
    return p.y + p.y if p.x == q.x else q.x - p.x


@device_function
def affine_sum(p: Affine, q: Affine, inverse_denominator: Element) -> Affine:
    if is_affine_infinity(p) or is_affine_infinity(q):
        return q if is_affine_infinity(p) else p
    rise = q.y - p.y
    if p.x == q.x:
        if not is_zero(rise):
            return Affine(zero_like(rise), zero_like(rise))
        xx = square(p.x)
        rise = xx + xx + xx
    slope = rise * inverse_denominator
    x = square(slope) - p.x - q.x
    return Affine(x, slope * (p.x - x) - p.y)


@kernel_over(COORDINATES, _THREADS)
def add_points(
    block: int, out: AffineArray, a: AffineArray, b: AffineArray, b_step: int, subtract: int, count: int
) -> None:
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        p, (x, y) = a[i], b[i * b_step]
        q = Affine(x, -y if subtract else y)
        out[i] = affine_sum(p, q, invert(slope_denominator(p, q)))
