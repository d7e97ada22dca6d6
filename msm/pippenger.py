"""Pippenger's method, from scalars on the device to a point on the host."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from field.device.base import DeviceArray, HostArray, Stream
from field.device.card import Card
from field.device.cpu import run_on_host
from field.device.kernel import Kernel
from field.groups import Group, group_of
from field.integers import ceil_div
from field.parameters import SCALAR_BYTES
from msm import accumulate, digits, pairs, reduce, sort
from msm.buckets import Buckets
from msm.digits import ONES, OTHERS
from msm.entries import NO_POINT
from msm.plan import Plan, choose_plan, plan_ones

SUMS_PER_VECTOR = 8 * SCALAR_BYTES
"""The most points that the device hands to the host for one result: the ones' sum, and a window for each bit."""


def kernels_of(group: Group) -> list[Kernel]:
    over_field = (
        *(pairs.add_runs, accumulate.accumulate, accumulate.accumulate_spills),
        *(reduce.collect_sums, reduce.merge_runs),
    )
    return [
        *(kernel[group.field] for kernel in over_field),
        *(digits.classify[group.scalars], digits.list_digits[group.scalars]),
        digits.list_ones,
        *(sort.count_keys, sort.sum_counts, sort.scan_tile_sums, sort.place_keys, sort.scatter_keys),
    ]


@dataclass(frozen=True)
class Bases:
    """Affine points that reach the device a chunk at a time."""

    group: Group
    lengths: Sequence[int]
    chunks: Iterable[DeviceArray]
    """One is in use only until the next is asked for."""
    streamed: bool = False
    """Whether the chunks can be gone through only once."""
    parts: int = 1
    """More than one if the points are `msm.shifted`. Their scalars are then not classified."""

    @classmethod
    def of(cls, points: DeviceArray) -> "Bases":
        step = NO_POINT - 1
        chunks = [points[first : min(len(points), first + step)] for first in range(0, len(points), step)]
        return cls(group_of(points.kind), [len(chunk) for chunk in chunks], chunks)


@dataclass(frozen=True)
class Scalars:
    """Plain scalars below r. Point i's is values[wires[i]], or values[i] without `wires`."""

    values: DeviceArray
    wires: DeviceArray | None = None
    vectors: int = 1
    """How many MSMs over the same points to do at once. Each one's values start `stride` after the last one's."""
    stride: int = 0

    def part(self, first: int, count: int) -> tuple[DeviceArray, DeviceArray | None]:
        if self.wires is None:
            return self.values[first : first + count + (self.vectors - 1) * self.stride], None
        return self.values, self.wires[first : first + count]


@dataclass(frozen=True)
class Classes:
    """What `classify` found: its `members`, and on the host its counts of (ones, others) for each chunk."""

    members: DeviceArray
    counts: Sequence[Sequence[int]]


def classify(
    stream: Stream, members: DeviceArray, counts: DeviceArray, lengths: Sequence[int], scalars: Scalars
) -> None:
    """Sorts one vector of scalars into zeros, ones and others, chunk by chunk. `counts` takes two for each chunk."""
    stream.fill(counts)
    first = 0
    for chunk, length in enumerate(lengths):
        values, wires = scalars.part(first, length)
        stream.launch(
            digits.classify[values.kind],
            ceil_div(length, digits.CLASSIFY_TILE),
            *(members[first : first + length], counts[2 * chunk : 2 * chunk + 2]),
            *(values, wires or counts, wires is not None, length),
        )
        first += length


def enqueue_msm(
    stream: Stream,
    sums: DeviceArray,
    scratch: DeviceArray,
    bases: Bases,
    scalars: Scalars,
    classes: Classes | None = None,
    window_bits: int | None = None,
    pair_rounds: int | None = None,
    card: Card | None = None,
) -> Plan:
    """Enqueues all of the device's work, allocating nothing. `finish_msm` turns a copy of `sums` into the results."""
    group, vectors, parts = bases.group, scalars.vectors, bases.parts
    counts = [(0, length) for length in bases.lengths] if classes is None else classes.counts
    others = [each[OTHERS] for each in counts]
    plan = choose_plan(
        *(group, stream.device, sum(others)),
        longest=max(others, default=0),
        vectors=vectors,
        scratch_bytes=len(scratch),
        one_sweep=bases.streamed,
        window_bits=window_bits,
        pair_rounds=pair_rounds,
        parts=parts,
        card=card,
    )
    rows = vectors * plan.windows if any(others) else 0
    piece = max(1, plan.piece // parts) * parts  # points that share a scalar stay together
    # The ones get a plan of their own, in the scratch memory that the buckets leave.
    spare, most_ones = scratch[plan.bucket_bytes :], max((each[ONES] for each in counts), default=0)
    ones_plan = plan_ones(plan, most_ones, len(spare), pair_rounds) if most_ones else None

    stream.fill(sums[: vectors * plan.vector_sums])
    buckets = Buckets(stream, plan, scratch)
    for first_row in range(0, max(1, rows), plan.swept_rows):
        swept, first = range(first_row, min(rows, first_row + plan.swept_rows)), 0
        buckets.clear(len(swept))
        for chunk, points in enumerate(bases.chunks):
            ones, count = counts[chunk]
            if classes and ones_plan and swept.start == 0:
                Buckets(stream, ones_plan, spare).add_ones(sums, points, classes.members[first : first + ones])
            for start in range(0, count, piece):
                stop = min(count, start + piece)
                if classes and count < len(points):
                    values, wires = scalars.part(first, len(points))
                    members = classes.members[first + len(points) - count :][start:stop]
                    buckets.add_digits(points, values, scalars.stride, wires, members, swept)
                else:
                    values, wires = scalars.part((first + start) // parts, (stop - start) // parts)
                    buckets.add_digits(points[start:stop], values, scalars.stride, wires, None, swept)
            first += len(points)
        buckets.reduce(sums[vectors + swept.start * plan.row_sums :], len(swept))
    return plan


def finish_msm(plan: Plan, sums: HostArray, chosen: range = range(1), vectors: int = 1) -> NDArray[np.uint64]:
    """The results of a run of the `vectors`, as affine points."""
    field, windows = plan.group.field, plan.windows
    ones, rows = sums[chosen.start :], sums[vectors + chosen.start * windows * plan.row_sums :]
    results = np.empty((len(chosen), 2 * field.limbs), np.uint64)
    shape = windows, plan.window_bits, plan.row_sums, plan.part_bits
    run_on_host(reduce.combine_sums[field], 1, results, len(chosen), ones, rows, *shape)
    return results
