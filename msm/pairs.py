"""Halves a sorted list of points by adding neighbours in affine form: 5M + 1S a sum, where XYZZ takes 8M + 2S.

The sort pads each bucket to a multiple of 2^rounds, so that neighbours always share a bucket. A block takes many
pairs and inverts all their denominators at once (Montgomery's trick), keeping the running products where the sums
will go. Sums are stored as all x, then all y, since the first sweep reads only x. That is enough to tell infinity:
a point with x = 0 has order 3, and is in neither group.
"""

from typing import Annotated

from field.curve import AffineArray
from field.device.kernel import KernelFamily, kernel_over
from field.device.kinds import Array, I64Array, U32Array
from field.device.language import barrier, device_function, lanes, prefetch, shared_tile_like
from field.element import (
    inline_product,
    inline_square,
    is_zero,
    loose_product,
    loose_products,
    negate_nonzero,
    one_like,
    zero_like,
)
from field.fields import COORDINATES, Element, ElementArray
from field.integers import ceil_div
from field.inversion import invert, invert_by_norm, norm
from msm.entries import INDEX_MASK, NEGATIVE, NO_POINT, slice_length

THREADS = 128
RESIDENT_BLOCKS = {4: 5, 6: 4, 8: 3, 12: 2}
_WARP = 32
_AHEAD_FORWARDS, _AHEAD_BACKWARDS = 12, 2
"""How many pairs ahead a CPU fetches points: about the time of a trip to memory, in each sweep."""

NormArray = Annotated[Array[Element], lambda field: field.base]

_new_products = shared_tile_like(2 * THREADS)


@device_function
def _invert_together(products: Array[Element], count: int) -> None:
    """Replaces the first `count` by their loose inverses. One warp does it, so a block takes one inversion's time."""
    barrier()
    for lane in lanes(min(_WARP, count)):
        i, product = lane, products[lane]
        while i + _WARP < count:
            i += _WARP
            products[THREADS + i] = product
            product = loose_product(product, products[i])
        inverse = invert(product + zero_like(product))
        while i > lane:
            products[i], inverse = loose_products(inverse, products[THREADS + i], products[i])
            i -= _WARP
        products[lane] = inverse
    barrier()


def _declare(name: str, gathers: bool) -> KernelFamily:
    """A summand is named by the low half of its entry in the first round, and by its place afterwards."""

    @device_function
    def names_of(entries: I64Array, pair: int) -> tuple[int, int]:
        if gathers:
            return entries[2 * pair] & 2**32 - 1, entries[2 * pair + 1] & 2**32 - 1
        return 2 * pair, 2 * pair + 1

    @device_function
    def prefetch_pair(points: AffineArray, entries: I64Array, pair: int) -> None:
        if gathers:
            left, right = names_of(entries, pair)
            prefetch(points, 0 if left == NO_POINT else left & INDEX_MASK)
            prefetch(points, 0 if right == NO_POINT else right & INDEX_MASK)

    @device_function
    def x_of(points: AffineArray, summands: ElementArray, name: int) -> tuple[Element, bool]:
        """And whether the point is finite."""
        if gathers:
            x = points[0 if name == NO_POINT else name & INDEX_MASK].x
            return x, (name != NO_POINT) & (not is_zero(x))
        return summands[name], not is_zero(summands[name])

    @device_function
    def y_of(points: AffineArray, summands: ElementArray, y_offset: int, name: int) -> Element:
        """Of a finite point."""
        if gathers:
            y = points[0 if name == NO_POINT else name & INDEX_MASK].y
            minus_y = negate_nonzero(y)
            return minus_y if name & NEGATIVE else y
        return summands[y_offset + name]

    def add_pairs(
        block: int,
        sums: ElementArray,
        sums_as_norms: NormArray,
        degree: int,
        sums_y_offset: int,
        points: AffineArray,
        entries: I64Array,
        summands: ElementArray,
        y_offset: int,
        total: U32Array,
        skipped: int,
        limit: int,
        halvings: int,
        blocks: int,
        stride: int,
    ) -> None:
        """The blocks share the pairs equally, and each takes `stride` of them a step."""
        count = slice_length(total, skipped, limit) >> halvings
        share = ceil_div(count, blocks * stride) * stride
        start, end = block * share, min(count, (block + 1) * share)
        products, busy = _new_products(sums_as_norms), min(stride, end - start)
        for lane in lanes(busy):
            i = start + lane
            product = one_like(sums_as_norms[i])
            while i < end:
                left, right = names_of(entries, i)
                prefetch_pair(points, entries, min(i + _AHEAD_FORWARDS, end - 1))
                (px, p_is_finite), (qx, q_is_finite) = x_of(points, summands, left), x_of(points, summands, right)
                if p_is_finite & q_is_finite:
                    run = qx - px
                    if is_zero(run):  # a tangent, unless the points are opposite
                        run = y_of(points, summands, y_offset, left) + y_of(points, summands, y_offset, right)
                    if not is_zero(run):
                        sums_as_norms[degree * i] = product
                        product = loose_product(product, norm(run))
                i += stride
            products[lane] = product
        _invert_together(products, busy)
        for lane in lanes(busy):
            first, inverse = start + lane, products[lane]
            i = first + ceil_div(end - first, stride) * stride
            while i > first:
                i -= stride
                prefetch_pair(points, entries, max(i - _AHEAD_BACKWARDS, start))
                left, right = names_of(entries, i)
                (px, p_is_finite), (qx, q_is_finite) = x_of(points, summands, left), x_of(points, summands, right)
                run, inverse_norm = qx - px, sums_as_norms[degree * i]
                has_slope = p_is_finite & q_is_finite
                is_tangent = has_slope & is_zero(run)
                if is_tangent:
                    run = y_of(points, summands, y_offset, left) + y_of(points, summands, y_offset, right)
                    has_slope = not is_zero(run)
                if has_slope:
                    inverse_norm, inverse = loose_products(inverse, inverse_norm, norm(run))
                # Only now are there registers for these.
                py, qy = y_of(points, summands, y_offset, left), y_of(points, summands, y_offset, right)
                if has_slope:
                    rise = qy - py
                    if is_tangent:
                        xx = inline_square(px)
                        rise = xx + xx + xx
                    slope = loose_product(rise, invert_by_norm(run, inverse_norm))
                    sums[i] = x = inline_square(slope) - px - qx
                    sums[sums_y_offset + i] = inline_product(slope, px - x) - py
                elif p_is_finite == q_is_finite:
                    sums[i] = sums[sums_y_offset + i] = zero_like(px)
                elif p_is_finite:
                    sums[i], sums[sums_y_offset + i] = px, py
                else:
                    sums[i], sums[sums_y_offset + i] = qx, qy

    add_pairs.__name__ = name
    return kernel_over(COORDINATES, THREADS, RESIDENT_BLOCKS)(add_pairs)


add_gathered_pairs = _declare("add_gathered_pairs", gathers=True)
add_summed_pairs = _declare("add_summed_pairs", gathers=False)
