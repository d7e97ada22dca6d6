"""One pass over a key's queries for several witnesses that are mostly bits, such as a sector's partitions.

A wire's *pattern* is its bit in each witness. Wires of one pattern can share one point, the sum of theirs. Only a
*wide* wire, which is neither 0 nor 1 in some witness, needs its own. What is left fits the device.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from field.curve import AffineArray
from field.device.base import DeviceArray, Stream
from field.device.kernel import Kernel, kernel_over
from field.device.kinds import U8, U32, Kind, U32Array, size_of
from field.device.language import atomic_add, lanes
from field.element import is_zero, plain_one_like, raw_element
from field.fields import COORDINATES, SCALARS, ElementArray, ScalarArray
from field.groups import Group, groups_of
from msm.digits import NO_WIRE
from msm.labels import normalize_buckets, sum_by_label
from msm.plan import Plan, plan_labels
from prover.protocol.key import KeyShape

_THREADS = 256
_WIDE = 1 << 31
_MOST_LABELLED = 2**24


@kernel_over(SCALARS, _THREADS)
def mark_patterns(
    block: int, patterns: U32Array, wide_count: U32Array, witness: ElementArray, count: int, bit: int
) -> None:
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        wire = block * _THREADS + lane
        if witness[wire] == plain_one_like(witness[wire]):
            patterns[wire] |= 1 << bit
        elif not is_zero(witness[wire]) and not patterns[wire] & _WIDE:
            patterns[wire] |= _WIDE
            atomic_add(wide_count, 0, 1)


@kernel_over(COORDINATES, _THREADS)
def label_points(
    block: int,
    labels: ScalarArray,
    kept_points: AffineArray,
    kept_wires: U32Array,
    kept_count: U32Array,
    pattern_count: int,
    patterns: U32Array,
    points: AffineArray,
    wires: U32Array,
    mapped: int,
    first: int,
    count: int,
) -> None:
    """Labels each point with its pattern, or keeps it if it is wide. Any wire of a pattern can stand for them all."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        wire = wires[first + i] if mapped else first + i
        pattern = 0 if wire == NO_WIRE else patterns[wire]
        if pattern & _WIDE:
            place = pattern_count + atomic_add(kept_count, 0, 1)
            kept_points[place], kept_wires[place], pattern = points[i], wire, 0
        elif pattern and kept_wires[pattern - 1] == NO_WIRE:
            kept_wires[pattern - 1] = wire
        labels[i] = raw_element(labels[i], (pattern,))


def sharing_kernels(key: KeyShape) -> set[Kernel]:
    families = label_points, normalize_buckets
    return {mark_patterns[key.scalars], *(family[group.field] for family in families for group in groups_of(key.curve))}


@dataclass(frozen=True)
class Condensed:
    """A short query that gives the same sums as the key's own, for these witnesses."""

    points: DeviceArray
    wires: DeviceArray
    members: DeviceArray
    """Room to classify its scalars."""


class Condenser:
    """It works in two of the proof's vectors, and leaves the short queries in `home`."""

    def __init__(
        self,
        stream: Stream,
        key: KeyShape,
        queries: list[str],
        witnesses: int,
        home: DeviceArray,
        work: DeviceArray,
        scratch: DeviceArray,
    ) -> None:
        self._stream, self._key, self._scratch, self._home = stream, key, scratch.view(U8), home.view(U8)
        self._pattern_count, self._queries, self._wide = 2**witnesses - 1, queries, 0
        self._labels = work[: min(_MOST_LABELLED, len(work) // 2)]
        words = work[len(work) // 2 :].view(U32)
        self._counter, self._patterns = words[:1], words[1 : 1 + key.wire_count]
        stream.fill(words[: 1 + key.wire_count])

    def _plan(self, group: Group, longest: int) -> Plan:
        return plan_labels(group, self._stream.device, self._pattern_count, longest, len(self._scratch))

    def add_witness(self, witness: DeviceArray, index: int) -> None:
        count = self._key.wire_count
        arguments = self._patterns, self._counter, witness, count, index
        self._stream.launch_over(mark_patterns[witness.kind], count, *arguments)

    def fits(self) -> bool:
        """Whether there is room for the wide wires found so far. Waits for their count."""
        self._wide, groups = int(self._stream.to_host(self._counter)[0]), list(map(self._key.group_of, self._queries))
        each = sum(size_of(group.affine) + 2 * size_of(U32) for group in groups)
        scratch = max(self._plan(group, len(self._labels)).scratch_bytes for group in groups)
        return (self._pattern_count + self._wide) * each <= len(self._home) and scratch <= len(self._scratch)

    def lay_out(self) -> dict[str, Condensed]:
        """Once all the witnesses are added, and `fits` has said so."""
        length, rest = self._pattern_count + self._wide, self._home

        def take(kind: Kind) -> DeviceArray:
            nonlocal rest
            array, rest = rest.view(kind)[:length], rest[length * size_of(kind) :]
            return array

        points = {query: take(self._key.group_of(query).affine) for query in self._queries}  # first, to align them
        return {query: Condensed(points[query], take(U32), take(U32)) for query in self._queries}

    def condense(
        self, query: str, out: Condensed, chunks: Iterable[DeviceArray], longest: int, wires: DeviceArray | None
    ) -> None:
        """Without `wires`, the query has a point for each of the last wires."""
        stream, group, step = self._stream, self._key.group_of(query), len(self._labels)

        def labelled() -> Iterator[tuple[DeviceArray, DeviceArray]]:
            first = 0 if wires else self._key.wire_count - self._key.lengths[query]
            for chunk in chunks:
                for start in range(0, len(chunk), step):
                    points = chunk[start : min(len(chunk), start + step)]
                    stream.launch_over(
                        label_points[group.field],
                        len(points),
                        *(self._labels, out.points, out.wires, self._counter, self._pattern_count, self._patterns),
                        *(points, wires or self._counter, wires is not None, first, len(points)),
                    )
                    yield points, self._labels[: len(points)]
                    first += len(points)

        stream.fill(self._counter)
        stream.fill(out.wires, 0xFF)  # NO_WIRE
        plan = self._plan(group, min(longest, step))
        sum_by_label(stream, plan, out.points[: self._pattern_count], self._scratch, labelled())
