"""G1 and G2 of any curve, by kernels on the host. Each operation is one call, however many points it takes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.curve import AffineArray, PointArray, add, add_affine, double, infinity_like, to_affine
from field.device.cpu import run_on_host
from field.device.kernel import kernel_over
from field.element import is_zero, raw_bits, scalar_bits
from field.fields import COORDINATES, ScalarArray
from field.groups import Group, groups_of
from field.integers import ceil_div, round_up
from field.multiples import sum_multiples
from field.parameters import Curve, G1Coordinates
from field.subgroup import outsiders_on_host
from prover.formats.points import flatten
from prover.protocol.pairing.interface import AnyPoint, Groups, Point

_LEAST_FOR_BUCKETS = 48
_MOST_CORES = 8
"""Each one that helps must be woken, under the GIL."""


class CompiledGroups(Groups):
    def __init__(self, curve: Curve) -> None:
        self.curve, (self._g1, self._g2) = curve, groups_of(curve)

    def in_subgroups(self, points: Sequence[AnyPoint]) -> list[bool]:
        verdicts, groups = [True] * len(points), [self._group_of([point]) for point in points]
        for group in set(groups):
            chosen = [index for index, own in enumerate(groups) if own is group]
            for at in outsiders_on_host(group, group.pack(points[index] for index in chosen)):
                verdicts[chosen[at]] = False
        return verdicts

    def combine(self, points: Sequence[Point], scalars: Sequence[int]) -> Point:
        group = self._group_of(points)
        total: Point = _combine(group, group.pack(points), scalars)
        return total

    def scale(self, points: Sequence[Point], scalars: Sequence[int]) -> list[Point]:
        group = self._group_of(points)
        return group.unpack(sum_multiples(group, [(scalars, group.pack(points))])) if points else []

    def combiner(self, points: Sequence[G1Coordinates]) -> Callable[[Sequence[int]], G1Coordinates]:
        return functools.partial(_combine, self._g1, self._g1.pack(points))

    def _group_of(self, points: Sequence[AnyPoint]) -> Group:
        return self._g2 if any(len(flatten(point)) == 4 for point in points) else self._g1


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
    """Pippenger's method over `span` bits of the scalars. The `msm` package would take many kernels and a stream."""
    first, end, total = block << bits, min((block + 1) * span, scalar_bits(scalars[0])), infinity_like(points[0].x)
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
            total, buckets[first + digit] = add(total, running), infinity_like(points[0].x)
    sums[block] = to_affine(total)


def _combine(group: Group, points: NDArray[np.uint64], scalars: Sequence[int]) -> Any:
    if len(points) != len(scalars):  # the kernels check no bounds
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
    terms = [([scalar], point) for scalar, point in zip(scalars, points, strict=True)]
    return group.unpack(sum_multiples(group, terms))[0] if terms else None
