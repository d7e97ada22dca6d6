"""The pipeline's backend of `groth16.prove`. Its methods only enqueue a batch's work, and return at once."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np

from field.device.base import DeviceArray, Event, HostArray, Recording, Stream
from field.device.kinds import U8
from field.groups import groups_of
from field.values.point import GroupPoint
from msm.digits import OTHERS
from msm.pippenger import Bases, Classes, Scalars, classify, enqueue_msm
from msm.plan import Plan
from prover.formats.scalars import ints_from_limbs
from prover.pipeline.batch import Batch
from prover.pipeline.deferred import Deferred
from prover.pipeline.loaded import LoadedKey, LoadedQuery
from prover.protocol.key import QUOTIENT_QUERY, witness_queries
from prover.protocol.replaced import Replaced
from prover.timeline.traced_stream import FIRST_STAGE, TracedStream


@functools.lru_cache(maxsize=256, typed=True)
def _packed(known: GroupPoint) -> Deferred:
    """Every proof takes the same five points of its key."""
    group = groups_of(known.curve)[known.degree - 1]
    return Deferred.of(group, group.pack([known]))


class DeviceBackend(contextlib.ExitStack):
    """Scalars are a device array that holds each proof's vector, end to end, and points are `Deferred`.

    It is also the quotient's `Workspace`. Leaving it gives back the scratch memory that it has borrowed.
    """

    def __init__(self, loaded: LoadedKey, replaced: Replaced, batch: Batch, has_r: bool) -> None:
        super().__init__()
        self._loaded = loaded
        self._replaced = replaced
        self._batch = batch
        self._has_r = has_r
        self._trace = batch.trace
        self._count = len(batch.jobs)
        self._classes: dict[str, Classes] = {}
        self._scratch: DeviceArray | None = None
        self.plans: dict[str, Plan] = {}
        self.downloads: dict[str, tuple[Event, HostArray]] = {}
        """After each event, that query's sums are in the array."""
        loaded.use_densities(batch.densities)
        self.witness = batch.receive(loaded.witness_stream)
        self._witness_ready = loaded.witness_stream.record() if loaded.plan.side_scratch_bytes else None
        self._queries = loaded.queries | shared.queries if (shared := batch.jobs[0].shared) else loaded.queries

    def public_values(self) -> list[tuple[int, ...]]:
        count, wires = self._loaded.key.public_count, self._loaded.key.wire_count
        if self._batch.packed:  # this waits for the synthesis, as classifying would
            to_host = self._loaded.witness_stream.to_host
            values = [to_host(self.witness[i * wires + 1 :][:count]) for i in range(self._count)]
        else:
            values = [assignment.witness[1 : count + 1] for assignment in self._batch.assignments]
        joined = ints_from_limbs(np.concatenate(values))
        return [tuple(joined[i * count : (i + 1) * count]) for i in range(self._count)]

    def point(self, known: GroupPoint) -> Deferred:
        return _packed(known)

    def msm(self, name: str, values: DeviceArray) -> Deferred:
        query = self._queries[name]
        stream, scalars = query.stream, query.scalars(values, self._count)
        if self._witness_ready and query.scratch:
            stream.wait(self._witness_ready)
        if function := self._replaced.msm_of(name):
            from prover.pipeline.replacing import replaced_msm  # only now, since it imports the vectors

            result = Deferred.of(query.group, replaced_msm(function, self._loaded, self._trace, query, scalars))
        else:
            # Proofs small enough to batch gain more from recorded launches, and from not waiting for counts.
            if self._loaded.plan.batch == 1 and query.members is not None and name not in self._classes:
                if name == QUOTIENT_QUERY:
                    self._classify(stream, [name], values)
                else:
                    self._classify(self._loaded.witness_stream, witness_queries(self._has_r), values)
            scratch = query.scratch or self._borrow_scratch(query)
            with self._trace.span(stream, f"MSM {name}: {FIRST_STAGE}" if self._trace.detail else f"MSM {name}"):
                self.plans[name] = plan = self._enqueue_msm(query, scratch, scalars)
            sums = query.sums[: self._count * plan.vector_sums]
            on_host = query.host_sums[self._batch.slot, : len(sums)]
            with self._trace.span(stream, "sums", "download", sums.nbytes):
                stream.download(on_host, sums, pinned=True)
            self.downloads[name] = stream.record(), on_host
            result = Deferred.of(query.group, name)
        if name == QUOTIENT_QUERY:
            self.release(values)
        return result

    def _borrow_scratch(self, query: LoadedQuery) -> DeviceArray:
        if query.name == QUOTIENT_QUERY and self._loaded.plan.borrows_scratch:
            self.callback(self.release, vector := self.spare())
            return self._batch.arrival_of(vector).buffer.view(U8)
        if self._scratch is None:
            self._scratch = self.enter_context(self._loaded.scratch.borrow(self._trace, query.stream))
        return self._scratch

    def _enqueue_msm(self, query: LoadedQuery, scratch: DeviceArray, scalars: Scalars) -> Plan:
        memory = self._loaded.plan

        def enqueue(target: Stream) -> Plan:
            points = query.multiples or query.points
            with self._loaded.store.open(points, query.stream, self._trace, self._batch.last_side_upload) as chunks:
                bases = Bases(query.group, points.lengths, chunks, points.is_streamed, memory.parts)
                choices = self._classes.get(query.name), self._replaced.window_bits
                return enqueue_msm(target, query.sums, scratch, bases, scalars, *choices, card=memory.card)

        if self._trace.detail:
            return enqueue(TracedStream(query.stream, self._trace, FIRST_STAGE, f"MSM {query.name}: "))
        if memory.batch == 1 or self._count not in (1, memory.batch):  # other counts seldom recur
            return enqueue(query.stream)
        # A key that takes batches is resident, and its launches depend on nothing but these.
        if (case := (self._count, scalars.values.address, scratch.address)) not in query.replays:
            plan = enqueue(recording := Recording(query.stream.device))
            query.replays[case] = query.stream.replayer(recording), plan
        replay, plan = query.replays[case]
        replay()
        return plan

    def _classify(self, stream: Stream, names: Sequence[str], values: DeviceArray) -> None:
        """It waits for the counts, since they choose the windows."""
        loaded, found, end = self._loaded, [], 0
        with self._trace.span(stream, "classify"):
            for query in map(self._queries.__getitem__, names):
                place = slice(end, end := end + 2 * len(query.points.chunks))
                assert query.members is not None
                classify(stream, query.members, loaded.counts[place], query.points.lengths, query.scalars(values, 1))
                found.append((query.name, query.members, loaded.host_counts[place]))
        with self._trace.span(stream, "counts", "download", 4 * end):
            stream.download(loaded.host_counts[:end], loaded.counts[:end], pinned=True)
        stream.synchronize()
        self._classes |= {name: Classes(members, counts.reshape(-1, 2).tolist()) for name, members, counts in found}

    def quotient(self, evaluate: Callable[[str], DeviceArray]) -> DeviceArray:
        loaded, batch, stream = self._loaded, self._batch, self._loaded.quotient_stream
        self.close()  # the witness's MSMs are all enqueued, so their scratch memory goes back
        self._scratch = None
        for name, (event, _) in self.downloads.items():
            if self._queries[name].scratch:
                loaded.witness_stream.wait(event)
        self._witness_done = loaded.witness_stream.record()
        if self._msms_fill_the_device():
            batch.trace.wait(stream, [self._witness_done], "the witness's MSMs")
        if batch.evaluated:
            batch.release(self.witness, [self._witness_done])
        else:
            batch.trace.wait(stream, *batch.arrival_of(self.witness).awaited)
        if self._replaced.quotient:
            from prover.pipeline.replacing import replaced_quotient

            return replaced_quotient(self._replaced.quotient, loaded, self._trace, evaluate, self)
        return loaded.quotient.compute(stream, evaluate, self)

    def _msms_fill_the_device(self) -> bool:
        """Whether they are dense, and large or on several streams. NTTs then find no gaps, and only slow them down."""
        memory, classes = self._loaded.plan, self._classes.get("l")  # which has nearly every wire
        if not classes or 2 * sum(counts[OTHERS] for counts in classes.counts) <= self._loaded.key.wire_count:
            return False
        # With scratch memory of its own, H's MSM gains more by starting early.
        return bool(memory.side_scratch_bytes) or memory.scratch_count == 1

    def evaluate(self, side: str) -> DeviceArray:
        """An assignment's own rows, or the sparse product. The witness goes back after its last use."""
        batch, stream = self._batch, self._loaded.quotient_stream
        vector = batch.receive(stream)
        if batch.evaluated:
            batch.last_side_upload = batch.arrival_of(vector).awaited
            size = self._loaded.key.domain_size
            # A fill is a kernel. On the upload's stream it would keep the bus idle until an MSM's blocks made room.
            for i, assignment in enumerate(batch.assignments):
                stream.fill(vector[i * size + len(assignment.sides[side]) : (i + 1) * size])
            return vector
        with self._trace.span(stream, f"{side.upper()}.w"):
            self._multiply(stream, side, vector)
        if side == self._loaded.quotient.sides[-1]:
            batch.release(self.witness, [self._witness_done, stream.record()])
        return vector

    def _multiply(self, stream: Stream, side: str, product: DeviceArray) -> None:
        """After the constraints come the appended rows: A has each input in one, and B and C are empty there."""
        loaded, key = self._loaded, self._loaded.key
        assert loaded.row_count
        inputs = key.public_count + 1
        rows = loaded.row_count - inputs
        stream.fill(product[rows:])
        least_wire = int(side in key.folded)
        if loaded.structure:
            for i in range(self._count):
                own = product[i * key.domain_size : (i + 1) * key.domain_size]
                loaded.structure.evaluate(stream, side, self.witness[i * key.wire_count :], own, least_wire)
        else:
            assert loaded.matrices
            loaded.matrices.multiply(stream, self._trace, side, self.witness, product, self._count, least_wire)
        for i in range(self._count if side == "a" else 0):
            stream.copy(product[i * key.domain_size + rows :], self.witness[i * key.wire_count :][:inputs])

    def spare(self) -> DeviceArray:
        return self._batch.receive(self._loaded.quotient_stream)

    def release(self, vector: DeviceArray) -> None:
        self._batch.release(vector, [self._loaded.quotient_stream.record()])

    def stage(self, name: str) -> AbstractContextManager[None]:
        return self._trace.span(self._loaded.quotient_stream, name)

    def last_events(self) -> list[Event]:
        """After these, the device has finished with the batch."""
        return [self._witness_done, self._loaded.quotient_stream.record()]
