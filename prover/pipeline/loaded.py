"""A key on its device: a record for each query, the matrices, and the streams and buffers that proofs take turns in."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from field.device.base import DeviceArray, DeviceError, HostArray, Stream
from field.device.kinds import U8, U32
from field.groups import Group
from msm.pippenger import SUMS_PER_VECTOR, Scalars
from msm.plan import Plan
from msm.shifted import enqueue_shifts
from ntt.transform import table_bytes
from prover.display import bytes_bar
from prover.formats.data import Densities
from prover.memory.budget import Budget
from prover.memory.chunks import Chunked, ChunkStore
from prover.memory.circuit import PreparedCircuit
from prover.memory.matrices import FlatMatrices
from prover.memory.plan import DEVICE_BATCHES, PARALLEL_QUERIES, MemoryPlan
from prover.memory.ring import Ring
from prover.memory.transfer import StagingRing, Transfer, Uploader
from prover.protocol.key import QUERIES, KeyShape, KeySource, Query, witness_queries
from prover.protocol.quotient import quotient_of
from prover.r1cs.loaded import LoadedStructure
from prover.timeline.recorder import SpanRecorder, Trace

SavedPoints = dict[str, HostArray]
"""Each query's decoded points, in pinned memory."""


@dataclass(frozen=True, eq=False)
class LoadedQuery:
    """All that its MSM needs."""

    name: str
    group: Group
    points: Chunked
    multiples: Chunked | None
    """Used in place of the points, where the plan has room for them."""
    wires: DeviceArray | None
    """The wire of each point. Without it, the points take the scalars in order, from `first_scalar`."""
    first_scalar: int
    stride: int
    """From one proof's scalars to the next one's, in a batch."""
    members: DeviceArray | None
    """Room to classify its scalars."""
    stream: Stream
    scratch: DeviceArray | None
    """Only if the stream is its own."""
    sums: DeviceArray
    host_sums: HostArray
    """A copy of `sums` for each batch on the device."""
    replays: dict[tuple[int, int, int], tuple[Callable[[], None], Plan]] = field(default_factory=dict)
    """Its recorded MSMs, by their count of proofs and the addresses of their scalars and scratch."""

    def scalars(self, values: DeviceArray, count: int) -> Scalars:
        return Scalars(values[self.first_scalar :] if self.first_scalar else values, self.wires, count, self.stride)


class LoadedKey:
    """The witness's MSMs run on one stream, and the quotient and its MSM on another. One thread enqueues on both."""

    def __init__(
        self,
        key: KeyShape,
        points: KeySource | SavedPoints,
        circuit: PreparedCircuit,
        plan: MemoryPlan,
        budget: Budget,
        recorder: SpanRecorder,
        transfer: Transfer,
        overlap: bool,
        progress: bool,
    ) -> None:
        self.key = key
        self.plan = plan
        self.row_count = circuit.facts.row_count
        self._budget = budget
        self._streams: list[Stream] = []
        self._rings: list[Ring] = []
        self._densities: Densities | None = None
        self.staging = StagingRing(budget, plan.staging_bytes)
        self._charged = budget.reserve + quotient_of(key).transforms * table_bytes(key.scalars, key.log_size)
        budget.gpu.charge(self._charged)
        try:
            self._allocate(circuit.needs.packed_scalars, transfer, overlap)
            recorder.set_anchor(self.store.stream)
            with bytes_bar("loading the key", sum(plan.sizes.values()), progress) as bar:
                self.queries = {name: self._load(each, points, recorder, bar.update) for name, each in QUERIES.items()}
                self.matrices: FlatMatrices | None = None
                self.structure: LoadedStructure | None = None
                if circuit.facts.structure:
                    self.structure = LoadedStructure(circuit.facts.structure, self.store.stream, budget.on_device)
                elif circuit.matrices:
                    self.matrices = FlatMatrices(budget, plan, self.store, key.scalars, circuit, bar.update)
            words = 2 * sum(len(query.points.chunks) for query in self.queries.values())
            self.counts = budget.on_device(U32, words)
            self.host_counts = budget.on_host(U32, words)
            if circuit.facts.densities:
                self.use_densities(circuit.facts.densities)
        except BaseException:
            self.close()
            raise

    def _new_stream(self, name: str, urgent: bool = False) -> Stream:
        self._streams.append(stream := self._budget.device.stream(name, urgent))
        return stream

    def _allocate(self, packed_scalars: int, transfer: Transfer, overlap: bool) -> None:
        key, plan, on_device = self.key, self.plan, self._budget.on_device
        self.uploader = Uploader(self._new_stream("upload"), transfer, self.staging)
        self.store = ChunkStore(self._budget, plan, self._new_stream("key upload"), overlap)
        self.witness_stream = self._new_stream("witness MSMs", urgent=True)
        self.quotient_stream = self._new_stream("quotient")
        self.synthesis_stream = self._new_stream("synthesis", urgent=True) if packed_scalars else self.witness_stream
        sharing = range(1, plan.vectors) if plan.shared_pass > 1 else ()
        self.pattern_streams = [self._new_stream(f"patterns {number}") for number in sharing]
        self.quotient = quotient_of(key)(self.quotient_stream, key)
        vectors = (on_device(key.scalars, plan.batch * plan.vector_length) for _ in range(plan.vectors))
        self.vectors = Ring("a free vector", vectors)
        self.scratch = Ring("scratch memory", (on_device(U8, plan.scratch_bytes) for _ in range(plan.scratch_count)))
        self.packed = Ring("room for inputs", [on_device(key.scalars, packed_scalars)] if packed_scalars else [])
        self._rings += self.vectors, self.scratch, self.packed, self.store.slots
        self.index = self._unused_index = on_device(U32, sum(key.lengths[name] for name in witness_queries()))
        """It holds the `members` of the witness's queries, or else the short queries of a shared pass."""
        lengths = {query.side: key.lengths[name] for name, query in QUERIES.items() if query.side}
        self._wires = {side: on_device(U32, length) for side, length in lengths.items()}

    def _load(
        self, query: Query, source: KeySource | SavedPoints, recorder: SpanRecorder, advance: Callable[[int], object]
    ) -> LoadedQuery:
        key, plan, budget, store, name = self.key, self.plan, self._budget, self.store, query.name
        group, length = key.group_of(name), key.lengths[name]
        is_saved = isinstance(source, dict)
        with recorder.host("load", f"key {name}", "upload" if is_saved else "read", nbytes=key.query_bytes(name)):
            points = store.place(name, group.affine, source[name] if isinstance(source, dict) else None)
            if isinstance(source, KeySource):
                with self.scratch.borrow(Trace(recorder, None), store.stream) as scratch:
                    store.read(points, source, name, self.staging, scratch, advance)
            store.stream.synchronize()
        members = None
        if query.takes_witness:
            members, self._unused_index = self._unused_index[:length], self._unused_index[length:]
        elif plan.classifies_quotient:
            members = budget.on_device(U32, length)
        stream, own_scratch = self.witness_stream if query.takes_witness else self.quotient_stream, None
        if plan.side_scratch_bytes and name in PARALLEL_QUERIES:
            stream = self._new_stream(f"MSM {name}", urgent=True)
            own_scratch = budget.on_device(U8, plan.side_scratch_bytes)
        sum_count = plan.batch * SUMS_PER_VECTOR
        return LoadedQuery(
            name,
            group,
            points,
            multiples=self._multiples_of(points) if plan.parts > 1 else None,
            wires=self._wires[query.side] if query.side else None,
            first_scalar=key.wire_count - length if query.takes_witness and not query.side else 0,
            stride=key.wire_count if query.takes_witness else key.domain_size,
            members=members,
            stream=stream,
            scratch=own_scratch,
            sums=budget.on_device(group.point, sum_count),
            host_sums=budget.on_host(group.point, DEVICE_BATCHES * sum_count).reshape(DEVICE_BATCHES, sum_count, -1),
        )

    def _multiples_of(self, points: Chunked) -> Chunked:
        multiples = replace(points, chunks=[])
        for chunk in points.chunks:
            assert isinstance(chunk, DeviceArray)
            multiples.chunks.append(shifted := self._budget.on_device(points.kind, self.plan.parts * len(chunk)))
            enqueue_shifts(self.store.stream, shifted, chunk, self.plan.parts)
        self.store.stream.synchronize()
        return multiples

    def save(self) -> SavedPoints:
        return {name: self.store.save(query.points) for name, query in self.queries.items()}

    def use_densities(self, densities: Densities) -> None:
        if densities is not self._densities:
            self._densities = None
            for side, on_device in self._wires.items():
                self.witness_stream.upload(on_device, wires := self.key.wire_map(getattr(densities, side)))
                self.witness_stream.synchronize()
                del wires
            self._densities = densities

    def rewind(self) -> None:
        """While no proof runs. Each lone proof then gets the same buffers, and so replays the first one's graphs."""
        self.vectors.rewind()
        self.scratch.rewind()

    def settle(self) -> None:
        """Waits for everything enqueued so far. A broken device has nothing left running."""
        for stream in self._streams:
            with contextlib.suppress(DeviceError):
                stream.synchronize()

    def wake_waiters(self) -> None:
        for ring in vars(self).get("_rings", ()):  # it may be closed
            ring.close()

    def close(self) -> None:
        """Drops the memory itself, since the traceback of a failed job may keep this object. It can be repeated."""
        if budget := vars(self).get("_budget"):
            self.settle()
            self.staging.workers.close()
            budget.gpu.refund(self._charged)
            for holder in (*self._rings, self):
                vars(holder).clear()
            with contextlib.suppress(Exception):
                budget.device.release_dropped()
