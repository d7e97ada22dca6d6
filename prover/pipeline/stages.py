"""The streams and the working memory that a key's proofs take turns in."""

import itertools
from collections.abc import Callable

import numpy as np

from field.device.base import DeviceArray, HostArray
from field.device.kinds import U8, U32, size_of
from msm.pippenger import SUMS_PER_VECTOR
from msm.plan import Plan
from ntt.transform import table_bytes
from prover.formats.data import Densities
from prover.memory.budget import Budget
from prover.memory.circuit import PreparedCircuit
from prover.memory.matrices import Matrices
from prover.memory.plan import RESULT_SLOTS, SIDE_QUERIES, MemoryPlan, result_bytes
from prover.memory.residence import Residence
from prover.memory.ring import Ring, Slots
from prover.protocol.key import QUERIES, WITNESS_QUERIES, KeyShape
from prover.protocol.quotient import quotient_of
from prover.protocol.replaced import Replaced


class Results:
    """Where a batch's MSMs leave their sums: on the device, which all batches share, and then on the host."""

    def __init__(self, key: KeyShape, batch: int, on_device: DeviceArray, on_host: HostArray) -> None:
        self.room: dict[str, tuple[DeviceArray, HostArray]] = {}
        """For each query's sums, in both places."""
        count, end = batch * SUMS_PER_VECTOR, 0
        for query in QUERIES:
            kind = key.group_of(query).point
            place = slice(end, end := end + count * size_of(kind))
            self.room[query] = on_device[place].view(kind), on_host[place].view(np.uint64).reshape(count, -1)

    def copy_sums(self, query: str, count: int) -> HostArray:
        return self.room[query][1][:count].copy()


class Stages:
    """The witness's MSMs run on one stream, and the quotient and its MSM on another. One thread enqueues on both."""

    def __init__(
        self,
        budget: Budget,
        plan: MemoryPlan,
        key: KeyShape,
        residence: Residence,
        circuit: PreparedCircuit,
        replaced: Replaced,
    ) -> None:
        device, field, quotient = budget.device, key.scalars, quotient_of(key)
        self.key, self.plan, self.residence, self.replaced, self._budget = key, plan, residence, replaced, budget
        self.witness_stream = device.stream("witness MSMs", urgent=True)
        self.quotient_stream = device.stream("quotient")
        self.side_lanes = {
            query: (device.stream(f"MSM {query}", urgent=True), budget.on_device(U8, plan.side_scratch_bytes))
            for query in (SIDE_QUERIES if plan.side_scratch_bytes else ())
        }
        """A stream and scratch memory for each MSM that runs beside the witness's stream."""
        self.replays: dict[tuple[str, int, int, int], tuple[Callable[[], None], Plan]] = {}
        """Recorded MSMs, by their query, their count of proofs, and the addresses of their scalars and scratch."""
        self._charged = budget.reserve + quotient.transforms * table_bytes(field, key.log_size)
        budget.gpu.charge(self._charged)
        self.quotient = quotient(self.quotient_stream, key)
        vectors = (budget.on_device(field, plan.batch * plan.vector_length) for _ in range(plan.vectors))
        self.vectors = Ring("a free vector", vectors)
        self.scratch = Ring(
            "scratch memory", (budget.on_device(U8, plan.scratch_bytes) for _ in range(plan.scratch_count))
        )
        sums = budget.on_device(U8, result_bytes(key, plan.batch))
        self.results = Slots(Results(key, plan.batch, sums, budget.on_host(U8, len(sums))) for _ in range(RESULT_SLOTS))
        self.row_count, packed = circuit.facts.row_count, circuit.needs.packed_scalars
        self.synthesis_stream = device.stream("synthesis", urgent=True) if packed else self.witness_stream
        self.packed = Ring("room for inputs", [budget.on_device(field, packed)] if packed else [])
        self.matrices: Matrices | None = None
        ends = list(itertools.accumulate((key.lengths[query] for query in WITNESS_QUERIES), initial=0))
        self.index = budget.on_device(U32, ends[-1])
        """It holds `members`, or else the condensed queries of a shared pass."""
        self.members = {query: self.index[ends[i] : ends[i + 1]] for i, query in enumerate(WITNESS_QUERIES)}
        """For each query, the points whose scalars are 1, -1 or anything else but zero."""
        self.wires = {side: budget.on_device(U32, key.lengths[query]) for side, query in (("a", "a"), ("b", "b_g1"))}
        self._densities: Densities | None = None

    def finish_loading(self) -> None:
        words = 2 * sum(len(self.residence.queries[query].chunks) for query in WITNESS_QUERIES)
        self.counts, self.host_counts = self._budget.on_device(U32, words), self._budget.on_host(U32, words)

    def use_densities(self, densities: Densities) -> None:
        if densities is not self._densities:
            self._densities = None
            for side, flags in (("a", densities.a), ("b", densities.b)):
                self.witness_stream.upload(self.wires[side], wires := self.key.wire_map(flags))
                self.witness_stream.synchronize()
                del wires
            self._densities = densities

    def rewind(self) -> None:
        """While no proof runs. Each lone proof then gets the same buffers, and so replays the first one's graphs."""
        self.vectors.rewind()
        self.scratch.rewind()

    def wake_waiters(self) -> None:
        for slots in (self.vectors, self.scratch, self.packed, self.results, self.residence.slots):
            slots.close()

    def close(self) -> None:
        """Drops the memory itself, since the traceback of a failed job may keep this object alive."""
        self._budget.gpu.refund(self._charged)
        for holder in (self.vectors, self.scratch, self.packed, self.residence, self):
            vars(holder).clear()
