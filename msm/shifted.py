"""Multiples of points that serve many MSMs.

With P, 2^b P, 2^2b P, ... stored side by side, each takes b bits of P's scalar. There are as many additions as before,
but fewer windows: so fewer buckets to reduce, and a chain of only b doublings for the host.
"""

from field.curve import AffineArray, double, from_affine, to_affine
from field.device.base import DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.language import lanes
from field.fields import COORDINATES
from field.groups import Group, group_of
from field.integers import ceil_div

_THREADS = 64


@kernel_over(COORDINATES, _THREADS)
def shift_points(block: int, shifted: AffineArray, points: AffineArray, count: int, parts: int, bits: int) -> None:
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        shifted[i * parts] = points[i]
        multiple = from_affine(points[i])
        for part in range(1, parts):
            for _ in range(bits):
                multiple = double(multiple)
            shifted[i * parts + part] = to_affine(multiple)


def bits_per_part(group: Group, parts: int) -> int:
    """How many of its scalar's bits each of a point's multiples takes."""
    return ceil_div(group.scalars.bits, parts)


def enqueue_shifts(stream: Stream, shifted: DeviceArray, points: DeviceArray, parts: int) -> None:
    """`parts` is a power of two, and `shifted` has room for that many multiples of each point."""
    group, count = group_of(points.kind), len(points)
    bits = bits_per_part(group, parts)
    stream.launch_over(shift_points[group.field], count, shifted[: count * parts], points, count, parts, bits)
