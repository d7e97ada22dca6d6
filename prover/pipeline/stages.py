"""Enqueues a batch's device work: the witness's MSMs on one stream, and the quotient and its MSM on another."""

import queue
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from field import Fr
from field.device.base import DeviceArray, Event, HostArray, Stream
from field.device.kinds import U8, U32, size_of
from msm.pippenger import SUMS_PER_VECTOR, Bases, Classes, Scalars, classify, enqueue_msm
from msm.plan import Plan
from ntt.transform import table_bytes
from prover.formats.data import Densities
from prover.memory.budget import Budget
from prover.memory.plan import RESULT_SLOTS, MemoryPlan, result_bytes
from prover.memory.residence import Residence
from prover.memory.ring import Ring
from prover.pipeline.batch import Batch
from prover.protocol.groth16 import QUERY_GROUPS, WITNESS_QUERIES
from prover.protocol.key import KeyShape
from prover.protocol.quotient import QUOTIENTS


@dataclass(frozen=True)
class Results:
    """Where a batch's MSMs leave their sums, on the device and then on the host."""

    on_device: DeviceArray
    on_host: HostArray

    @staticmethod
    def span_of(query: str, vectors: int) -> slice:
        sizes = [vectors * SUMS_PER_VECTOR * size_of(group.point) for group in QUERY_GROUPS.values()]
        index = list(QUERY_GROUPS).index(query)
        return slice(sum(sizes[:index]), sum(sizes[: index + 1]))

    def copy_sums(self, vectors: int) -> dict[str, HostArray]:
        return {
            query: self.on_host[self.span_of(query, vectors)]
            .view(np.uint64)
            .reshape(vectors * SUMS_PER_VECTOR, -1)
            .copy()
            for query in QUERY_GROUPS
        }


class Stages:
    """Owns the device's working memory. Only one thread calls `enqueue`."""

    def __init__(self, budget: Budget, plan: MemoryPlan, key: KeyShape, residence: Residence, piece_count: int) -> None:
        device = budget.device
        self.key, self.residence, self._piece_count = key, residence, piece_count
        self.witness_stream = device.stream("witness MSMs", urgent=True)
        self.quotient_stream, self.download_stream = device.stream("quotient"), device.stream("download", urgent=True)
        self._charged = budget.reserve + QUOTIENTS[key.header.convention].TRANSFORMS * table_bytes(Fr, key.log_size)
        budget.gpu.charge(self._charged)
        self.quotient = QUOTIENTS[key.header.convention](self.quotient_stream, key.log_size)
        self.vectors = Ring(
            "a free vector", (budget.on_device(Fr, plan.batch * plan.vector_length) for _ in range(plan.vectors))
        )
        self.scratch = Ring(
            "scratch memory", (budget.on_device(U8, plan.scratch_bytes) for _ in range(plan.scratch_count))
        )
        self.results: queue.SimpleQueue[Results] = queue.SimpleQueue()
        for _ in range(RESULT_SLOTS):
            size = result_bytes(plan.batch)
            self.results.put(Results(budget.on_device(U8, size), budget.on_host(U8, size)))
        self._pieces = budget.on_device(Fr, plan.batch * piece_count)
        self._members = {query: budget.on_device(U32, key.lengths[query]) for query in WITNESS_QUERIES}
        self._wires = {side: budget.on_device(U32, key.lengths[query]) for side, query in (("a", "a"), ("b", "b_g1"))}
        self._densities: Densities | None = None
        self._budget = budget
        # Proofs small enough to batch gain more from fewer launches, and from not waiting for counts.
        self._classifies = plan.batch == 1

    def finish_loading(self) -> None:
        words = 2 * sum(len(self.residence.queries[query].chunks) for query in WITNESS_QUERIES)
        self._counts, self._host_counts = self._budget.on_device(U32, words), self._budget.on_host(U32, words)

    def close(self) -> None:
        """Drops the memory itself, since the traceback of a failed job may keep this object alive."""
        self._budget.gpu.refund(self._charged)
        for holder in (self.vectors, self.scratch, self.residence, self):
            vars(holder).clear()

    def use_densities(self, densities: Densities) -> None:
        if densities is not self._densities:
            self._densities = None
            for side, flags in (("a", densities.a), ("b", densities.b)):
                self.witness_stream.upload(self._wires[side], wires := self.key.wire_map(flags))
                self.witness_stream.synchronize()
                del wires
            self._densities = densities

    def enqueue(self, batch: Batch, results: Results) -> tuple[dict[str, Plan], Event]:
        """Returns each MSM's plan, and the event after which the results are on the host."""
        count, trace = len(batch.jobs), batch.trace
        self.use_densities(batch.densities)
        witness = batch.receive(self.witness_stream)
        scalars = {
            query: Scalars(witness[self.key.public_count + 1 :], None, count, self.key.wire_count)
            if query == "l"
            else Scalars(witness, self._wires[query[0]], count, self.key.wire_count)
            for query in WITNESS_QUERIES
        }
        classes = self._classify(batch, scalars) if self._classifies else {}
        plans = self._enqueue_msms(batch, self.witness_stream, results, scalars, classes)
        sides = _Sides(self, batch, witness)
        h = self.quotient.compute(self.quotient_stream, sides)
        plans |= self._enqueue_msms(
            batch, self.quotient_stream, results, {"h": Scalars(h, None, count, self.key.domain_size)}, {}
        )
        sides.release(h)

        download, size = self.download_stream, result_bytes(count)
        for stream in (self.witness_stream, self.quotient_stream):
            download.wait(stream.record())
        with trace.span(download, "sums", "download", size):
            download.download(results.on_host[:size], results.on_device[:size], pinned=True)
        return plans, download.record()

    def _classify(self, batch: Batch, scalars: dict[str, Scalars]) -> dict[str, Classes]:
        """The one read-back in mid-proof: the counts choose the windows. The last proof's H keeps the device busy."""
        stream, parts, first = self.witness_stream, {}, 0
        with batch.trace.span(stream, "classify"):
            for query in WITNESS_QUERIES:
                lengths = self.residence.queries[query].lengths
                parts[query] = slice(first, first := first + 2 * len(lengths))
                classify(stream, self._members[query], self._counts[parts[query]], lengths, scalars[query])
        with batch.trace.span(stream, "counts", "download", self._counts.nbytes):
            stream.download(self._host_counts, self._counts, pinned=True)
        stream.synchronize()
        return {
            query: Classes(self._members[query], self._host_counts[part].reshape(-1, 2).tolist())
            for query, part in parts.items()
        }

    def _enqueue_msms(
        self, batch: Batch, stream: Stream, results: Results, scalars: dict[str, Scalars], classes: dict[str, Classes]
    ) -> dict[str, Plan]:
        plans = {}
        with self.scratch.borrow(batch.trace, stream) as scratch:
            for query in scalars:
                stored, group = self.residence.queries[query], QUERY_GROUPS[query]
                sums = results.on_device[Results.span_of(query, len(batch.jobs))].view(group.point)
                with (
                    batch.trace.span(stream, f"MSM {query}"),
                    self.residence.open(stored, stream, batch.trace) as chunks,
                ):
                    bases = Bases(group, stored.lengths, chunks, stored.streams)
                    plans[query] = enqueue_msm(stream, sums, scratch, bases, scalars[query], classes.get(query))
        return plans

    def evaluate(self, batch: Batch, side: str, witness: DeviceArray, product: DeviceArray) -> None:
        """The sparse product, then the appended rows: A has each input in one, and B and C are empty there."""
        stream, count, key = self.quotient_stream, len(batch.jobs), self.key
        blocks, stored = self.residence.matrices[side]
        rows, pieces = (
            sum(block.rows for block in blocks if not block.is_pieces),
            self._pieces[: count * self._piece_count],
        )
        with batch.trace.span(stream, f"{side.upper()}.w"):
            with self.residence.open(stored, stream, batch.trace) as chunks:
                for block, packed in zip(blocks, chunks, strict=True):
                    block.enqueue(stream, packed, self.residence.coefficients, witness, pieces, product, count)
            for i in range(count):
                rest = product[i * key.domain_size + rows : (i + 1) * key.domain_size]
                stream.fill(rest)
                if side == "a":
                    stream.copy(rest, witness[i * key.wire_count :][: key.public_count + 1])


class _Sides:
    """The quotient's `Evaluations`: uploaded, or computed from the witness, which is released after its last use."""

    def __init__(self, stages: Stages, batch: Batch, witness: DeviceArray) -> None:
        self._stages, self._batch, self._witness, self._stream = stages, batch, witness, stages.quotient_stream
        self._computed = "" if batch.evaluated else "abc" if stages.quotient.reads_c else "ab"
        self._witness_done = stages.witness_stream.record()
        if self._computed:
            batch.trace.wait(self._stream, batch.arrival_of(witness), "upload witness")
        else:
            batch.release(witness, [self._witness_done])

    def take(self, side: str) -> DeviceArray:
        vector = self._batch.receive(self._stream)
        if side in self._computed:
            self._stages.evaluate(self._batch, side, self._witness, vector)
            if side == self._computed[-1]:
                self._batch.release(self._witness, [self._witness_done, self._stream.record()])
        return vector

    def release(self, vector: DeviceArray) -> None:
        self._batch.release(vector, [self._stream.record()])

    def stage(self, name: str) -> AbstractContextManager[None]:
        return self._batch.trace.span(self._stream, name)
