"""The NTT over a group: points in place of values, and multiples of points in place of products.

A multiple costs as much as 25 butterflies' additions, so the transform is plain radix 2, and all that counts is the
number of multiples: at most n / 2 for each stage but the last. Scaling is folded into them.
"""

from field.arrays.glv import Multiplier
from field.arrays.point_sums import affine_sum, slope_denominator
from field.arrays.storage import allocate
from field.curve import Affine, AffineArray
from field.device.base import DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.kinds import U32, U32Array
from field.device.language import lanes
from field.element import power
from field.fields import COORDINATES, ScalarArray
from field.groups import group_of
from field.inversion import invert

_THREADS = 128


@kernel_over(COORDINATES, _THREADS)
def point_butterflies(
    block: int,
    points: AffineArray,
    places: U32Array,
    twiddles: ScalarArray,
    first: int,
    count: int,
    stage: int,
    half: int,
    constants: ScalarArray,
) -> None:
    """Gentleman-Sande: (p, q) becomes (p + q, p - q), and each difference is listed with its twiddle, for later.

    The constants are the root and the scale. Only the first of a stage's 2^stage runs has yet to be scaled.
    """
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        offset, run = first + i >> stage, first + i & (1 << stage) - 1  # so a warp's twiddles are mostly the same
        low = 2 * half * run + offset
        p, q = points[low], points[low + half]
        inverse = invert(slope_denominator(p, q))
        for side in range(2):
            points[low + side * half] = affine_sum(p, Affine(q.x, -q.y if side else q.y), inverse)
        twiddle = power(constants[0], offset << stage)
        places[i], twiddles[i] = low + half, twiddle if run else twiddle * constants[1]


def points_to_reversed(stream: Stream, points: DeviceArray, root: int, scale: int) -> None:
    """In place, from natural to bit-reversed order. Waits for the result."""
    group = group_of(points.kind)
    butterflies = len(points) // 2
    multiplier = Multiplier(stream, group, butterflies)
    places, twiddles = (allocate(stream.device, kind, multiplier.capacity) for kind in (U32, group.scalars))
    constants = stream.to_device(group.scalars, group.scalars.pack([root, scale]))
    for stage in range(butterflies.bit_length()):
        half = butterflies >> stage
        for first in range(0, butterflies, multiplier.capacity):
            count = min(multiplier.capacity, butterflies - first)
            arguments = points, places, twiddles, first, count, stage, half, constants
            stream.launch_over(point_butterflies[group.field], count, *arguments)
            if half > 1:
                multiplier.multiply_at(points, places[:count], twiddles[:count])
    multiplier.multiply(points[: min(2, len(points))], constants[1:])  # the last stage's first run
    stream.synchronize()
