"""A verifier's MSM, over points in a NumPy array. The device's takes a dozen kernels, a plan and a stream."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from field.curve import AffineArray, PointArray, add, add_affine, double, infinity_like, to_affine
from field.device.cpu import run_on_host
from field.device.kernel import kernel_over
from field.element import is_zero, raw_bits, scalar_bits
from field.fields import COORDINATES, ScalarArray
from field.groups import Group
from field.integers import ceil_div, round_up
from field.multiples import sums_of_rows
from field.values.point import GroupPoint

_LEAST_FOR_BUCKETS = 48
_MOST_CORES = 8
"""Each one that helps must be woken, under the GIL."""


@kernel_over(COORDINATES, threads=1)
def _sum_windows(
    block: int,
    sums: AffineArray,
    buckets: PointArray,
    points: AffineArray,
    scalars: ScalarArray,
    count: int,
    bits: int,
    span: int,
) -> None:
    """Pippenger's method, over `span` bits of the scalars in each block."""
    first = block << bits
    end = min((block + 1) * span, scalar_bits(scalars[0]))
    total = infinity_like(points[0].x)
    for start in range(end - 1 - (end - 1) % bits, block * span - 1, -bits):
        for i in range(count):
            digit = raw_bits(scalars[i], start, min(bits, end - start))
            if digit:
                buckets[first + digit] = add_affine(buckets[first + digit], points[i])
        for _ in range(bits):
            if not is_zero(total.zz):
                total = double(total)
        running = infinity_like(points[0].x)
        for digit in range((1 << bits) - 1, 0, -1):
            running = add(running, buckets[first + digit])
            total = add(total, running)
            buckets[first + digit] = infinity_like(points[0].x)
    sums[block] = to_affine(total)


def msm_on_host(group: Group, points: NDArray[np.uint64], scalars: Sequence[int]) -> GroupPoint:
    if len(points) != len(scalars):  # the kernel checks no bounds
        raise ValueError(f"{len(points)} points have {len(scalars)} scalars")
    if len(points) >= _LEAST_FOR_BUCKETS:
        scalars = [int(scalar) % group.curve.r for scalar in scalars]
        packed = group.scalars.pack(scalars, montgomery=False)
        bits = min(12, 2 * len(points).bit_length() // 3)
        span = round_up(ceil_div(group.scalars.bits, _MOST_CORES), bits)
        shifts = range(0, max(1, max(scalars).bit_length()), span)
        sums = np.empty((len(shifts), points.shape[1]), np.uint64)
        buckets = np.zeros((len(sums) << bits, 2 * points.shape[1]), np.uint64)
        run_on_host(_sum_windows[group.field], len(sums), sums, buckets, points, packed, len(points), bits, span)
        points, scalars = sums, [1 << shift for shift in shifts]
    return group.unpack(sums_of_rows(group, points[None], scalars))[0]
