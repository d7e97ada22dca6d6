"""Sums points by label. It is one window of Pippenger's method, with a bucket for each label and no reduction."""

from collections.abc import Iterable

from field.curve import AffineArray, PointArray, to_affine
from field.device.base import DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.language import lanes
from field.fields import COORDINATES
from msm.buckets import Buckets
from msm.plan import Plan

_THREADS = 128


@kernel_over(COORDINATES, _THREADS)
def normalize_buckets(block: int, sums: AffineArray, buckets: PointArray, count: int) -> None:
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        sums[block * _THREADS + lane] = to_affine(buckets[block * _THREADS + lane])


def sum_by_label(
    stream: Stream,
    plan: Plan,
    sums: DeviceArray,
    scratch: DeviceArray,
    parts: Iterable[tuple[DeviceArray, DeviceArray]],
) -> None:
    """sums[k] becomes the affine sum of the points whose label is k + 1. A label of 0 leaves its point out.

    The plan is from `plan_labels`. Each part is some points, and their labels as plain scalars.
    """
    buckets = Buckets(stream, plan, scratch)
    buckets.clear(1)
    for points, labels in parts:
        for first in range(0, len(points), plan.piece):
            piece = slice(first, min(len(points), first + plan.piece))
            buckets.add_digits(points[piece], labels[piece], 0, None, None, range(1))
    kind, place = plan.layout["buckets"]
    stream.launch_over(normalize_buckets[plan.group.field], len(sums), sums, scratch[place].view(kind), len(sums))
