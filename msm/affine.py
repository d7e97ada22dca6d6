"""An affine addition in two halves, between which many denominators are inverted together (Montgomery's trick).

With d = Qx - Px, and a running *factor* that is first the product of the denominators, and then its inverse:

    prepare P + Q    Qy becomes (Qy - Py) * factor, and then factor *= d
    finish it        the slope is Qy * factor, and then factor *= d

Both halves share their code, which must fit a GPU's instruction cache of 32 KiB.
A point with x = 0 has order 3 and is in neither group, so x alone tells infinity.
"""

from typing import Any

from numba import int32

from field.curve import Affine
from field.device.kinds import Array, overload
from field.device.language import device_function, opaque
from field.element import inline_product, inline_square, is_zero, loose_products, negate_nonzero, zero_like
from field.fields import Element
from msm.entries import NEGATIVE, NO_POINT


@device_function
def _in_prime_field(
    p: Affine, qy: Element, d: Element, is_tangent: bool, preparing: bool, factors: Array[Element], i: int
) -> Affine:
    slope, factors[i] = loose_products(factors[i], qy, d)
    qx = p.x if is_tangent else p.x + d  # again, which frees its registers meanwhile
    if preparing:
        return Affine(qx, slope)
    x = inline_square(slope) - p.x - qx
    return Affine(x, inline_product(slope, p.x - x) - p.y)


@device_function
def _in_extension(
    p: Affine, qy: Element, d: Element, is_tangent: bool, preparing: bool, factors: Array[Element], i: int
) -> Affine:
    """The same as a loop, since the cache has room for one product in Fp2."""
    a, b, held, step = factors[i], qy, d, opaque(int32(0))
    while True:
        product = inline_product(a, b)
        if step == 0:
            b, held = held, product
        elif step == 1:
            factors[i] = product
            qx = p.x if is_tangent else p.x + b
            if preparing:
                return Affine(qx, held)
            a, b, held = held, held, qx
        elif step == 2:
            held = product - p.x - held
            b = p.x - held
        else:
            return Affine(held, product - p.y)
        step = opaque(int32(step + 1))


def _products(*arguments: Any) -> Affine:
    """For kernels only."""
    raise NotImplementedError


@overload(_products)
def _choose_products(*arguments: Any) -> Any:
    chosen = _in_prime_field if arguments[1].degree == 1 else _in_extension
    return lambda *arguments: chosen(*arguments)


@device_function
def prepare_or_finish(
    p: Affine, q: Affine, p_entry: int, q_entry: int, preparing: bool, factors: Array[Element], i: int
) -> Affine:
    """The prepared Q, or the finished sum. The entries give the points' signs, and mark padding."""
    (px, py), (qx, qy), zero = p, q, zero_like(p.x)
    if p_entry & NEGATIVE:
        py = negate_nonzero(py)
    if q_entry & NEGATIVE:
        qy = negate_nonzero(qy)
    p_is_infinity = (p_entry == NO_POINT) | is_zero(px)
    if (q_entry == NO_POINT) | is_zero(qx):
        return Affine(zero, zero) if preparing | p_is_infinity else Affine(px, py)
    if p_is_infinity:
        return Affine(qx, qy)
    if preparing:
        qy -= py
    d = qx - px
    is_tangent = is_zero(d)
    if is_tangent:
        if is_zero(qy) != preparing:  # opposite points, which are prepared as a Qy of 0
            return Affine(qx if preparing else zero, zero)
        d = py + py
        if preparing:
            xx = px * px
            qy = xx + xx + xx
    return _products(Affine(px, py), qy, d, is_tangent, preparing, factors, i)
