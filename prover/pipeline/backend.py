"""The pipeline's backend of `groth16.prove`. Its methods only enqueue a batch's work, and return at once."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from field.device.base import DeviceArray, Event, Recording, Stream
from field.device.kinds import U8
from field.values.point import GroupPoint
from msm.digits import OTHERS
from msm.pippenger import Bases, Classes, Scalars, classify, enqueue_msm
from msm.plan import Plan
from prover.formats.scalars import ints_from_limbs
from prover.memory.residence import Stored
from prover.pipeline.batch import Batch
from prover.pipeline.deferred import Deferred
from prover.pipeline.stages import Results, Stages
from prover.protocol.key import WITNESS_QUERIES


class DeviceBackend(contextlib.ExitStack):
    """Scalars are a device array that holds each proof's vector, end to end, and points are `Deferred`.

    It is also the quotient's `Workspace`. Leaving it gives back the scratch memory that it has borrowed.
    """

    def __init__(self, stages: Stages, batch: Batch, results: Results, with_b_g1: bool) -> None:
        super().__init__()
        self._stages, self._batch, self._results, self._key = stages, batch, results, stages.key
        self._count, self._trace = len(batch.jobs), batch.trace
        self._queries = [query for query in WITNESS_QUERIES if with_b_g1 or query != "b_g1"]
        self._classes: dict[str, Classes] = {}
        self._scratch: DeviceArray | None = None
        self._witness_ready: Event | None = None
        self.plans: dict[str, Plan] = {}
        self.downloads: dict[str, Event] = {}
        """After each event, that query's sums are on the host."""
        stages.use_densities(batch.densities)
        self.witness = batch.receive(stages.witness_stream)
        self._condensed = shared.queries if (shared := batch.jobs[0].shared) else {}

    def public_values(self) -> list[tuple[int, ...]]:
        public, wires = slice(1, self._key.public_count + 1), self._key.wire_count
        if self._batch.packed:  # this waits for the synthesis, as classifying would
            to_host = self._stages.witness_stream.to_host
            values = [to_host(self.witness[i * wires :][public]) for i in range(self._count)]
        else:
            values = [assignment.witness[public] for assignment in self._batch.assignments]
        joined, count = ints_from_limbs(np.concatenate(values)), self._key.public_count
        return [tuple(joined[i * count : (i + 1) * count]) for i in range(self._count)]

    def g1(self, point: GroupPoint) -> Deferred:
        return Deferred.of(group := self._key.group_of("a"), group.pack([point]))

    def g2(self, point: GroupPoint) -> Deferred:
        return Deferred.of(group := self._key.group_of("b_g2"), group.pack([point]))

    def msm(self, query: str, values: DeviceArray) -> Deferred:
        stages, group, scalars = self._stages, self._key.group_of(query), self._scalars_of(query, values)
        result = Deferred.of(group, query)
        if stages.replaced.msm:
            from prover.pipeline.replacing import replaced_msm  # only now, since it imports the vectors

            stream = stages.quotient_stream if query == "h" else stages.witness_stream
            result = Deferred.of(group, replaced_msm(stages, self._trace, stream, query, scalars))
        else:
            # Proofs small enough to batch gain more from recorded launches, and from not waiting for counts.
            if stages.plan.batch == 1 and not self._classes:
                self._classify()
            stream, scratch = self._place_for(query)
            sums, on_host = self._results.room[query]
            with self._trace.span(stream, f"MSM {query}"):
                self.plans[query] = plan = self._enqueue_msm(stream, query, sums, scratch, scalars)
            sums = sums[: self._count * plan.vector_sums]
            with self._trace.span(stream, "sums", "download", sums.nbytes):
                stream.download(on_host[: len(sums)], sums, pinned=True)
            self.downloads[query] = stream.record()
        if query == "h":
            self.release(values)
        return result

    def _place_for(self, query: str) -> tuple[Stream, DeviceArray]:
        """The stream and the scratch memory of an MSM."""
        stages = self._stages
        if stages.side_lanes and not self._witness_ready:
            self._witness_ready = stages.witness_stream.record()
        if self._witness_ready and query in stages.side_lanes:
            stages.side_lanes[query][0].wait(self._witness_ready)
            return stages.side_lanes[query]
        stream = stages.quotient_stream if query == "h" else stages.witness_stream
        if query == "h" and stages.plan.borrows_scratch:
            self.callback(self.release, vector := self.spare())
            return stream, self._batch.whole(vector).view(U8)
        if self._scratch is None:
            self._scratch = self.enter_context(stages.scratch.borrow(self._trace, stream))
        return stream, self._scratch

    def _enqueue_msm(
        self, stream: Stream, query: str, sums: DeviceArray, scratch: DeviceArray, scalars: Scalars
    ) -> Plan:
        stages, stored = self._stages, self._points_of(query)

        def enqueue(target: Stream) -> Plan:
            with stages.residence.open(stored, stream, self._trace) as chunks:
                bases = Bases(self._key.group_of(query), stored.lengths, chunks, stored.streams, stages.plan.parts)
                choices = self._classes.get(query), stages.replaced.window_bits
                return enqueue_msm(target, sums, scratch, bases, scalars, *choices)

        if stages.plan.batch == 1 or self._count not in (1, stages.plan.batch):  # other counts seldom recur
            return enqueue(stream)
        # A key that takes batches is resident, and its launches depend on nothing but these.
        if (key := (query, self._count, scalars.values.address, scratch.address)) not in stages.replays:
            plan = enqueue(recording := Recording(stream.device))
            stages.replays[key] = stream.replayer(recording), plan
        replay, plan = stages.replays[key]
        replay()
        return plan

    def _points_of(self, query: str) -> Stored:
        residence = self._stages.residence
        stored = (residence.shifted or residence.queries)[query]
        return replace(stored, chunks=[short.points]) if (short := self._condensed.get(query)) else stored

    def _scalars_of(self, query: str, values: DeviceArray) -> Scalars:
        key = self._key
        if short := self._condensed.get(query):
            return Scalars(values, short.wires)
        if query == "h":
            return Scalars(values, None, self._count, key.domain_size)
        if query == "l":
            return Scalars(values[key.wire_count - key.lengths["l"] :], None, self._count, key.wire_count)
        return Scalars(values, self._stages.wires[query[0]], self._count, key.wire_count)

    def _classify(self) -> None:
        """The one wait in mid-proof: the counts choose the windows. The last proof's H keeps the device busy."""
        stages, stream, parts, first = self._stages, self._stages.witness_stream, {}, 0
        members = stages.members | {query: short.members for query, short in self._condensed.items()}
        with self._trace.span(stream, "classify"):
            for query in self._queries:
                lengths, scalars = self._points_of(query).lengths, self._scalars_of(query, self.witness)
                parts[query] = slice(first, first := first + 2 * len(lengths))
                classify(stream, members[query], stages.counts[parts[query]], lengths, scalars)
        with self._trace.span(stream, "counts", "download", 4 * first):
            stream.download(stages.host_counts[:first], stages.counts[:first], pinned=True)
        stream.synchronize()
        for query, part in parts.items():
            self._classes[query] = Classes(members[query], stages.host_counts[part].reshape(-1, 2).tolist())

    def quotient(self, evaluate: Callable[[str], DeviceArray]) -> DeviceArray:
        stages, batch, stream = self._stages, self._batch, self._stages.quotient_stream
        self.close()  # the witness's MSMs are all enqueued, so their scratch memory goes back
        for query in stages.side_lanes.keys() & self.downloads.keys():
            stages.witness_stream.wait(self.downloads[query])
        self._scratch, self._witness_done = None, stages.witness_stream.record()
        if self._msms_fill_the_device():
            batch.trace.wait(stream, [self._witness_done], "the witness's MSMs")
        if batch.evaluated:
            batch.release(self.witness, [self._witness_done])
        else:
            batch.trace.wait(stream, *batch.arrival_of(self.witness))
        if stages.replaced.quotient:
            from prover.pipeline.replacing import replaced_quotient

            return replaced_quotient(stages, self._trace, evaluate, self)
        return stages.quotient.compute(stream, evaluate, self)

    def _msms_fill_the_device(self) -> bool:
        """Whether they are dense, and spread over several streams. NTTs then find no gaps, and only slow them down."""
        stages, classes = self._stages, self._classes.get("l")
        if not classes or 2 * sum(counts[OTHERS] for counts in classes.counts) <= self._key.wire_count:
            return False
        # With scratch memory of its own, H's MSM gains more by starting early.
        return bool(stages.side_lanes) or (self.plans["l"].streams > 1 and stages.plan.scratch_count == 1)

    def evaluate(self, side: str) -> DeviceArray:
        """An assignment's own rows, or the sparse product. The witness goes back after its last use."""
        batch, stream = self._batch, self._stages.quotient_stream
        vector = batch.receive(stream)
        if not batch.evaluated:
            with self._trace.span(stream, f"{side.upper()}.w"):
                self._multiply(stream, side, vector)
            if side == self._stages.quotient.sides[-1]:
                batch.release(self.witness, [self._witness_done, stream.record()])
        return vector

    def _multiply(self, stream: Stream, side: str, product: DeviceArray) -> None:
        """After the constraints come the appended rows: A has each input in one, and B and C are empty there."""
        key, stages, inputs = self._key, self._stages, self._key.public_count + 1
        assert stages.matrices and stages.row_count
        rows = stages.row_count - inputs
        stream.fill(product[rows:])
        least_wire = stages.quotient.least_wire
        stages.matrices.multiply(stream, self._trace, side, self.witness, product, self._count, least_wire)
        for i in range(self._count if side == "a" else 0):
            stream.copy(product[i * key.domain_size + rows :], self.witness[i * key.wire_count :][:inputs])

    def spare(self) -> DeviceArray:
        return self._batch.receive(self._stages.quotient_stream)

    def release(self, vector: DeviceArray) -> None:
        self._batch.release(vector, [self._stages.quotient_stream.record()])

    def stage(self, name: str) -> AbstractContextManager[None]:
        return self._trace.span(self._stages.quotient_stream, name)

    def last_events(self) -> list[Event]:
        """After these, the device has finished with the batch."""
        return [self._witness_done, self._stages.quotient_stream.record()]
