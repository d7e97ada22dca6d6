"""An affine addition in two halves, between which many denominators are inverted together (Montgomery's trick).

With d = Qx - Px, and a running *factor* that is first the product of the denominators, and then its inverse:

    prepare P + Q    Qy becomes (Qy - Py) * factor, and then factor *= d
    finish it        the slope is Qy * factor, and then factor *= d

Both halves share their code, which must fit a GPU's instruction cache of 32 KiB.
A point with x = 0 has order 3 and is in neither group, so x alone tells infinity.
"""

from typing import Any, NamedTuple

from numba import extending, int32, types

from field.curve import Affine, AffineArray
from field.device.kinds import Array, on_gpu, overload
from field.device.language import device_function, opaque
from field.element import inline_product, inline_square, is_zero, loose_products, negate_nonzero, zero_like
from field.fields import Element
from msm.entries import NEGATIVE, NO_POINT, index_of, point_of


def _with_limbs(*counts: int, or_on_cpu: bool = False) -> Any:
    """Returns a function that tells, at compile time, whether an element has one of these numbers of limbs."""

    @extending.intrinsic
    def test(typer: Any, like: Any) -> Any:
        def codegen(context: Any, builder: Any, *_: Any) -> Any:
            return context.get_constant(types.boolean, like.limbs in counts or (or_on_cpu and not on_gpu(builder)))

        return types.boolean(like), codegen

    return test


# What each field has room for, in registers or in the instruction cache. Without it, a value is made or read again.
_holds_qx = _with_limbs(4, or_on_cpu=True)
_holds_py = _with_limbs(12)
_inlines_square = _with_limbs(8)
_on_the_cpu = _with_limbs(or_on_cpu=True)
holds_sums = _with_limbs(4, 8, 12, or_on_cpu=True)


class _Pair(NamedTuple):
    p: Affine
    qx: Element
    qy: Element
    d: Element
    is_tangent: bool
    points: AffineArray
    p_entry: int
    """Where P came from."""


@device_function
def _in_a_row(pair: _Pair, preparing: bool, factors: Array[Element], i: int) -> Affine:
    (px, py), qx = pair.p, pair.qx
    slope, factors[i] = loose_products(factors[i], pair.qy, pair.d)
    if not _holds_qx(px):
        qx = px if pair.is_tangent else px + pair.d
    if preparing:
        return Affine(qx, slope)
    x = inline_square(slope) - px - qx
    return Affine(x, inline_product(slope, px - x) - py)


@device_function
def _in_extension(pair: _Pair, preparing: bool, factors: Array[Element], i: int) -> Affine:
    """On a GPU it is a loop, since the cache has room for one product in Fp2. A CPU would copy every step's values."""
    if _on_the_cpu(pair.d):
        return _in_a_row(pair, preparing, factors, i)
    a, b, held, px, step = factors[i], pair.qy, pair.d, pair.p.x, opaque(int32(0))
    while True:
        product = inline_product(a, b)
        if step == 0:
            b, held = held, product
        elif step == 1:
            factors[i] = product
            qx = px if pair.is_tangent else px + b
            if preparing:
                return Affine(qx, held)
            a, b, held = held, held, qx
            if _inlines_square(px):
                held, step = inline_square(a) - px - qx, int32(2)
                b = px - held
        elif step == 2 and not _inlines_square(px):
            held = product - px - held
            b = px - held
        else:
            py = pair.p.y if _holds_py(px) else point_of(pair.points, opaque(pair.p_entry)).y
            return Affine(held, product - py)
        step = opaque(int32(step + 1))


def _products(pair: _Pair, preparing: bool, factors: Array[Element], i: int) -> Affine:
    """For kernels only."""
    raise NotImplementedError


@overload(_products)
def _choose_products(pair: Any, preparing: Any, factors: Any, i: Any) -> Any:
    chosen = _in_a_row if factors.kind.degree == 1 else _in_extension
    return lambda pair, preparing, factors, i: chosen(pair, preparing, factors, i)


@device_function
def prepare_or_finish(
    points: AffineArray, p_entry: int, q: Affine, q_entry: int, preparing: bool, factors: Array[Element], i: int
) -> Affine:
    """The prepared Q, or the finished sum. The entries give the points' signs, and mark padding."""
    (px, py), (qx, qy), zero = points[index_of(p_entry)], q, zero_like(q.x)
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
    return _products(_Pair(Affine(px, py), qx, qy, d, is_tangent, points, p_entry), preparing, factors, i)
