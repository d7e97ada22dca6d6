"""The NTT over a group: points in place of values, and multiples of points in place of products.

A multiple costs as much as 100 butterflies' additions, so all that counts is the multiples. Stages go in pairs, as in
radix 4, where a quarter of them are by the fourth root of unity. On a BLS12 curve that is a unit times the seed, which
costs under half as much as another scalar. Scaling is folded into the twiddles.
"""

from collections.abc import Callable

from field.arrays.glv import RESIDENT_BLOCKS, THREADS, Multiplier, one_wave
from field.arrays.point_sums import affine_sum, slope_denominator
from field.arrays.storage import allocate
from field.curve import Affine, AffineArray
from field.device.base import DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.kinds import U32, U32Array
from field.device.language import lanes
from field.element import is_zero, one_like, power
from field.fields import COORDINATES, SCALARS, ElementArray
from field.groups import group_of
from field.inversion import invert

_MOST_ON_A_CPU = 2**14
"""Multiples between two waits, so that Ctrl-C is answered within seconds."""


@kernel_over(COORDINATES, THREADS, RESIDENT_BLOCKS)
def point_butterflies(
    block: int, points: AffineArray, products: ElementArray, first: int, count: int, half: int, width: int, threads: int
) -> None:
    """(p, q) becomes (p + q, p - q), for points `half` apart. A thread's butterflies share one inversion."""
    for lane in lanes(width):
        thread = block * width + lane
        last = thread - threads
        product = one_like(points[0].x)
        for last in range(thread, count, threads):
            low = first + last + (first + last & -half)
            products[last] = product
            denominator = slope_denominator(points[low], points[low + half])
            if not is_zero(denominator):
                product *= denominator
        inverse = invert(product)
        for i in range(last, thread - 1, -threads):
            low = first + i + (first + i & -half)
            p, q = points[low], points[low + half]
            denominator = slope_denominator(p, q)
            own = inverse * products[i]
            if not is_zero(denominator):
                inverse *= denominator
            for side in range(2):
                points[low + side * half] = affine_sum(p, Affine(q.x, -q.y if side else q.y), own)


@kernel_over(SCALARS, THREADS)
def list_twiddles(
    block: int,
    places: U32Array,
    twiddles: ElementArray,
    first: int,
    count: int,
    stage: int,
    quarter: int,
    constants: ElementArray,
) -> None:
    """For the last quarter of each of a stage's 2^stage runs, then for the third, and then for the second.

    The constants are the root and the scale. Only the first run has yet to be scaled.
    """
    for lane in lanes(min(THREADS, count - block * THREADS)):
        i = block * THREADS + lane
        run = first + i & (1 << stage) - 1  # so a warp's twiddles are mostly the same
        turn, offset = divmod(first + i >> stage, quarter)
        twiddle = power(constants[0], (turn or 3) * offset << stage)
        places[i] = (4 * run + 3 - turn) * quarter + offset
        twiddles[i] = twiddle if run else twiddle * constants[1]


def points_to_reversed(
    stream: Stream, points: DeviceArray, root: int, scale: int, advance: Callable[[float], object] = lambda share: None
) -> None:
    """In place, from natural to bit-reversed order. Waits for the result, and tells `advance` of each share done."""
    group = group_of(points.kind)
    size = len(points)
    multiplier = Multiplier(stream, group, size if stream.device.is_gpu else min(size, _MOST_ON_A_CPU))
    room = multiplier.capacity
    places, twiddles, products = (allocate(stream.device, kind, room) for kind in (U32, group.scalars, group.field))
    fourth_root = pow(root, size // 4, group.curve.r)
    constants = stream.to_device(group.scalars, group.scalars.pack([root, scale, fourth_root]))
    blocks, width = one_wave(stream.device, group.field, room)

    def butterflies(half: int) -> None:
        for first in range(0, size // 2, room):
            arguments = points, products, first, min(room, size // 2 - first), half, width, blocks * width
            stream.launch(point_butterflies[group.field], blocks, *arguments)

    def multiply(stage: int, quarters: int, factor: DeviceArray | None = None) -> None:
        for first in range(0, quarters * size // 4, room):
            count = min(room, quarters * size // 4 - first)
            arguments = places, twiddles, first, count, stage, size >> stage + 2, constants
            stream.launch_over(list_twiddles[group.scalars], count, *arguments)
            multiplier.multiply_at(points, places[:count], factor or twiddles[:count])
            stream.synchronize()
            advance(2 * count / (size * size.bit_length()))

    run = size
    for stage in range(0, size.bit_length() - 1, 2):
        run = size >> stage
        butterflies(run // 2)
        if run >= 4:
            multiply(stage, 1, constants[2:])
            butterflies(run // 4)
        if run > 4:
            multiply(stage, 3)
    multiplier.multiply(points[:run], constants[1:2])
    stream.synchronize()
