"""One pass over a key's queries, for several witnesses that are mostly bits, such as a sector's partitions.

It leaves on the device a short query in place of each of the key's, which gives the same sums for these witnesses.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from field.device.base import DeviceArray
from field.device.kinds import U8, U32, Kind, size_of
from field.groups import Group
from msm.labels import sum_by_label
from msm.patterns import label_points, mark_patterns
from msm.plan import Plan, plan_labels
from prover.pipeline.loaded import LoadedKey, LoadedQuery
from prover.timeline.recorder import Trace

_MOST_LABELLED = 2**24


class QueryShortener:
    """It works in two of the proof's vectors, and leaves the short queries in the key's `index`."""

    def __init__(
        self, loaded: LoadedKey, queries: list[LoadedQuery], witnesses: int, work: DeviceArray, scratch: DeviceArray
    ) -> None:
        self._loaded = loaded
        self._queries = queries
        self._stream = loaded.synthesis_stream
        self._scratch = scratch.view(U8)
        self._pattern_count = 2**witnesses - 1
        self._wide_count = 0
        self._labels = work[: min(_MOST_LABELLED, len(work) // 2)]
        words = work[len(work) // 2 :].view(U32)[: 1 + loaded.key.wire_count]
        self._counter, self._patterns = words[:1], words[1:]
        self._stream.fill(words)

    def _plan(self, group: Group, longest: int) -> Plan:
        device, card = self._stream.device, self._loaded.plan.card
        return plan_labels(group, device, self._pattern_count, longest, len(self._scratch), card)

    def add_witness(self, witness: DeviceArray, index: int) -> None:
        arguments = self._patterns, self._counter, witness, len(self._patterns), index
        self._stream.launch_over(mark_patterns[witness.kind], len(self._patterns), *arguments)

    def fits(self) -> bool:
        """Whether there is room for the wide wires found so far. Waits for their count."""
        self._wide_count = int(self._stream.to_host(self._counter)[0])
        each = sum(size_of(query.group.affine) + 2 * size_of(U32) for query in self._queries)
        scratch = max(self._plan(query.group, len(self._labels)).scratch_bytes for query in self._queries)
        needed = (self._pattern_count + self._wide_count) * each
        return needed <= self._loaded.index.nbytes and scratch <= len(self._scratch)

    def shorten(self, trace: Trace) -> dict[str, LoadedQuery]:
        """Once all the witnesses are added, and `fits` has said so."""
        length, rest = self._pattern_count + self._wide_count, self._loaded.index.view(U8)

        def take(kind: Kind) -> DeviceArray:
            nonlocal rest
            array, rest = rest.view(kind)[:length], rest[length * size_of(kind) :]
            return array

        stream, short = self._stream, {}
        all_points = [take(query.group.affine) for query in self._queries]  # first, to align them
        for query, points in zip(self._queries, all_points, strict=True):
            wires, name = take(U32), query.name
            with (
                trace.span(stream, f"shared pass {name}"),
                self._loaded.store.open(query.points, stream, trace) as chunks,
            ):
                stream.fill(self._counter)
                stream.fill(wires, 0xFF)  # NO_WIRE
                plan = self._plan(query.group, min(max(query.points.lengths), len(self._labels)))
                labelled = self._labelled(query, chunks, points, wires)
                sum_by_label(stream, plan, points[: self._pattern_count], self._scratch, labelled)
            chunked = replace(query.points, chunks=[points])
            short[name] = replace(query, points=chunked, wires=wires, first_scalar=0, members=take(U32))
        return short

    def _labelled(
        self, query: LoadedQuery, chunks: Iterable[DeviceArray], short_points: DeviceArray, short_wires: DeviceArray
    ) -> Iterator[tuple[DeviceArray, DeviceArray]]:
        first, step = query.first_scalar, len(self._labels)
        for chunk in chunks:
            for start in range(0, len(chunk), step):
                points = chunk[start : min(len(chunk), start + step)]
                self._stream.launch_over(
                    label_points[query.group.field],
                    len(points),
                    *(self._labels, short_points, short_wires, self._counter, self._pattern_count, self._patterns),
                    *(points, query.wires or self._counter, query.wires is not None, first, len(points)),
                )
                yield points, self._labels[: len(points)]
                first += len(points)
