"""Halves a sorted list of points by adding neighbours in affine form: 5M + 1S a sum, where XYZZ takes 8M + 2S.

The sort pads each bucket to a multiple of 2^rounds, so that neighbours always share a bucket. A thread takes many
pairs and inverts all their denominators at once (Montgomery's trick), keeping the running products where the sums
will go. Sums are stored as all x, then all y, since the first sweep reads only x.
"""

from collections.abc import Callable
from typing import Annotated

from field.curve import Affine, AffineArray, is_affine_infinity
from field.device.kernel import KernelFamily, kernel_over
from field.device.kinds import Array, I64Array, U32Array
from field.device.language import device_function, lanes
from field.element import inline_product, inline_square, is_zero, one_like, zero_like
from field.fields import COORDINATES, Element, ElementArray
from field.integers import ceil_div
from field.inversion import invert, invert_by_norm, norm
from msm.entries import INDEX_MASK, NO_POINT, point_of, slice_length

THREADS = 128
RESIDENT_BLOCKS = {4: 5, 6: 4, 8: 3, 12: 2}

NormArray = Annotated[Array[Element], lambda field: field.base]


@device_function
def gathered_point(points: AffineArray, entries: I64Array, summands: ElementArray, y_offset: int, i: int) -> Affine:
    return point_of(points, entries[i])


@device_function
def summed_point(points: AffineArray, entries: I64Array, summands: ElementArray, y_offset: int, i: int) -> Affine:
    return Affine(summands[i], summands[y_offset + i])


@device_function
def _gathered_x(points: AffineArray, entries: I64Array, summands: ElementArray, i: int) -> Element:
    index = entries[i] & INDEX_MASK
    x = points[0 if index == NO_POINT else index].x
    return zero_like(x) if index == NO_POINT else x


@device_function
def _summed_x(points: AffineArray, entries: I64Array, summands: ElementArray, i: int) -> Element:
    return summands[i]


@device_function
def _run(p: Affine, q: Affine) -> Element:
    """The denominator of the slope through p and q: a chord's, or a tangent's. Zero where the sum needs no slope."""
    if is_affine_infinity(p) or is_affine_infinity(q):
        return zero_like(p.x)
    return p.y + q.y if p.x == q.x else q.x - p.x


def _declare(name: str, point_at: Callable[..., Affine], x_at: Callable[..., Element]) -> KernelFamily:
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
        for lane in lanes(min(stride, end - start)):
            first = i = start + lane
            product = one_like(sums_as_norms[i])
            while i < end:
                left, right = x_at(points, entries, summands, 2 * i), x_at(points, entries, summands, 2 * i + 1)
                run = right - left
                if is_zero(run) or is_zero(left) or is_zero(right):
                    p = point_at(points, entries, summands, y_offset, 2 * i)
                    run = _run(p, point_at(points, entries, summands, y_offset, 2 * i + 1))
                if not is_zero(run):
                    sums_as_norms[degree * i] = product
                    product *= norm(run)
                i += stride
            inverse = invert(product)
            while i > first:
                i -= stride
                p = point_at(points, entries, summands, y_offset, 2 * i)
                q = point_at(points, entries, summands, y_offset, 2 * i + 1)
                product, run = sums_as_norms[degree * i], _run(p, q)
                if not is_zero(run):
                    rise, x_sum = q.y - p.y, p.x + q.x
                    if p.x == q.x:
                        xx = inline_square(p.x)
                        rise = xx + xx + xx
                    slope = inline_product(rise, invert_by_norm(run, inverse * product))
                    inverse *= norm(run)
                    x = inline_square(slope) - x_sum
                    p = Affine(x, inline_product(slope, p.x - x) - p.y)
                elif is_affine_infinity(p):
                    p = q
                elif not is_affine_infinity(q):
                    p = Affine(run, run)  # opposite points
                sums[i], sums[sums_y_offset + i] = p

    add_pairs.__name__ = name
    return kernel_over(COORDINATES, THREADS, RESIDENT_BLOCKS)(add_pairs)


add_gathered_pairs = _declare("add_gathered_pairs", gathered_point, _gathered_x)
add_summed_pairs = _declare("add_summed_pairs", summed_point, _summed_x)
