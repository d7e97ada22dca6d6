"""Decides, before anything is allocated, what lives on the device and what streams to it.

Room goes first to what a proof cannot do without, then to a third vector and to fair scratch memory, then to keeping
the matrices and the key resident, then to more scratch memory and vectors. Last comes b_g1, which only a proof with
fixed blinding reads. A small key also gets multiples of its points, if all of that still fits beside them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from field.device import Device
from field.device.kinds import size_of
from field.parameters import SCALAR_BYTES
from msm.pippenger import SUMS_PER_VECTOR
from msm.plan import Plan, choose_plan, least_scratch_bytes
from ntt.transform import table_bytes
from prover.display import html_table
from prover.memory.budget import Budget, format_size
from prover.protocol.key import QUERIES, WITNESS_QUERIES, KeyShape
from prover.protocol.quotient import quotient_of
from prover.protocol.replaced import BUILT_IN, Replaced

RESULT_SLOTS = 3
"""Batches between the start of their MSMs and the reading of their results."""
STAGING_CHUNKS = 8
CHUNK_SLOTS = 2

_BATCH_POINTS, _MOST_BATCH = {True: 2**20, False: 2**11}, 64
"""Small proofs go through each launch together, until they amount to this many points on a GPU or a CPU."""
_LONGEST_BATCHED = 2**17
"""A longer witness gains more from having its zeros and ones counted first."""
_PARTS = {True: 8, False: 1}
"""Multiples kept of each point of a key that takes batches. A CPU would take longer to make them than to prove."""
_SMALL_DOMAIN = 2**23
"""Up to here an MSM's narrow steps matter, so the witness's MSMs get scratch memory to run beside the quotient's."""
_MOST_CHUNK, _MOST_STAGING_CHUNK, _LEAST_CHUNK = 384 * 2**20, 16 * 2**20, 3 * 2**10
_LEAST_SCRATCH = 2**18
_MOST_SHARING = 16
SIDE_QUERIES = "a", "l"
_MOST_SIDE_BY_SIDE = {True: 2**21, False: 2**10}
"""Up to this domain one MSM cannot fill a GPU, or the CPU, so a proof's four run side by side."""
MATRICES = "matrices"


@dataclass(frozen=True)
class CircuitNeeds:
    """All zero for a key without its circuit."""

    matrix_bytes: int = 0
    """Of flat matrices, which may stream."""
    table_bytes: int = 0
    """Of coefficients or templates, which stay on the device."""
    piece_scalars: int = 0
    """The pieces of one matrix's long rows."""
    packed_scalars: int = 0
    """The inputs from which the device computes a witness."""

    def fixed_bytes(self, batch: int) -> int:
        return self.table_bytes + (batch * self.piece_scalars + self.packed_scalars) * SCALAR_BYTES


@dataclass(frozen=True, repr=False)
class MemoryPlan:
    batch: int
    """The most proofs that share each launch."""
    vector_length: int
    """Scalars in a buffer that holds one proof's witness, a, b or c."""
    vectors: int
    scratch_bytes: int
    scratch_count: int
    chunk_bytes: int
    """Of each piece that streams."""
    staging_bytes: int
    """Of each chunk of the pinned ring through which ordinary memory and key files go."""
    sizes: Mapping[str, int]
    """Bytes of each query, and of the matrices."""
    resident: Mapping[str, int]
    """How many of those bytes may stay on the device."""
    device_bytes: int
    borrows_scratch: bool = False
    """Whether H's MSM works in a vector that the quotient has finished with, which is larger than the scratch."""
    shared_pass: int = 1
    """The most proofs that share one pass over the witness's queries. More than one only where those stream."""
    side_scratch_bytes: int = 0
    """For each of `SIDE_QUERIES`, where their MSMs have streams of their own."""
    parts: int = 1
    """If more than one, the device also holds this many multiples of each of the key's points."""

    @property
    def streamed_bytes(self) -> int:
        return sum(self.sizes.values()) - sum(self.resident.values())

    def _rows(self) -> list[tuple[str, str]]:
        rows = [
            (name, f"{format_size(size)}, " + ("resident" if kept == size else f"{format_size(size - kept)} streamed"))
            for name, size in self.sizes.items()
            for kept in [self.resident[name]]
            if size
        ]
        if self.parts > 1:
            rows.append(("multiples", format_size(self.parts * sum(self.sizes[query] for query in QUERIES))))
        rows.append(("vectors", f"{self.vectors} of {format_size(self.batch * self.vector_length * SCALAR_BYTES)}"))
        rows.append(("scratch", f"{self.scratch_count} of {format_size(self.scratch_bytes)}"))
        if self.side_scratch_bytes:
            rows.append(("side scratch", f"{len(SIDE_QUERIES)} of {format_size(self.side_scratch_bytes)}"))
        return [*rows, ("on the device", format_size(self.device_bytes))]

    def __repr__(self) -> str:
        return "\n".join(f"{name:14}{text}" for name, text in self._rows())

    def _repr_html_(self) -> str:
        return html_table("Memory plan", dict(self._rows()))


def result_bytes(key: KeyShape, batch: int) -> int:
    return batch * SUMS_PER_VECTOR * sum(size_of(key.group_of(query).point) for query in QUERIES)


def _rounded_chunk(key: KeyShape, size: int, most: int) -> int:
    """Whole points of either group."""
    return max(_LEAST_CHUNK, min(most, size)) // key.curve.g2_bytes * key.curve.g2_bytes


def most_parts(device: Device, key: KeyShape) -> int:
    return _PARTS[device.is_gpu] if max(key.domain_size, key.wire_count) <= _LONGEST_BATCHED else 1


def plan_memory(budget: Budget, key: KeyShape, circuit: CircuitNeeds, replaced: Replaced = BUILT_IN) -> MemoryPlan:
    vector_length = max(key.domain_size, key.wire_count)
    batch = max(1, min(_MOST_BATCH, _BATCH_POINTS[budget.device.is_gpu] // vector_length))
    if replaced.functions or vector_length > _LONGEST_BATCHED:  # a caller's function takes one proof at a time
        batch = 1
    while True:
        needs = budget, key, batch, circuit, replaced.window_bits
        plan = (planner := _Planner(*needs)).plan()
        if plan and plan.streamed_bytes and replaced.window_bits:
            plan = (planner := _Planner(*needs, streaming=True)).plan()
        if batch == 1 or (plan and not plan.streamed_bytes):
            break
        batch //= 2
    if plan is None:
        raise budget.gpu.refusal(planner.least)
    if batch > 1 and not replaced.window_bits and (parts := most_parts(budget.device, key)) > 1:
        richer = _Planner(*needs, parts=parts).plan()
        plan = richer if richer and richer.side_scratch_bytes else plan  # side scratch means that no query streams
    if replaced.msm:
        plan = replace(plan, borrows_scratch=False, shared_pass=1)
    # Beside what streams, the host needs room for one job's buffers.
    vector = vector_length * SCALAR_BYTES
    job_bytes = 0 if circuit.packed_scalars else (1 if circuit.table_bytes else 4) * vector
    needed = (
        plan.streamed_bytes + job_bytes + STAGING_CHUNKS * plan.staging_bytes + RESULT_SLOTS * result_bytes(key, batch)
    )
    needed += 2 * plan.chunk_bytes if plan.streamed_bytes else 0  # a piece that only partly fits streams whole
    needed += 8 * (len(WITNESS_QUERIES) + sum(plan.sizes.values()) // plan.chunk_bytes)  # the counts of scalars
    if needed > budget.host.limit:
        raise budget.host.refusal(needed, needed + 3 * vector if job_bytes == vector else None)
    return plan


@dataclass
class _Room:
    """The bytes of device memory that have no use yet."""

    left: int

    def take(self, size: int) -> bool:
        """All of it, or nothing."""
        fits = size <= self.left
        self.left -= size if fits else 0
        return fits

    def take_up_to(self, size: int, step: int = 1) -> int:
        """All of it, or as many whole steps as fit."""
        taken = size if size <= self.left else self.left // step * step
        self.left -= taken
        return taken


class _Planner:
    """For one size of batch. `least` is the device memory below which there is no plan."""

    def __init__(
        self,
        budget: Budget,
        key: KeyShape,
        batch: int,
        circuit: CircuitNeeds,
        window_bits: int | None,
        streaming: bool = False,
        parts: int = 1,
    ) -> None:
        self._budget, self._key, self._batch, self._window_bits, self._parts = budget, key, batch, window_bits, parts
        self._is_small, self._synthesizes = key.domain_size <= _SMALL_DOMAIN, bool(circuit.packed_scalars)
        self._vector_length = max(key.domain_size, key.wire_count)
        self._vector = vector = batch * self._vector_length * SCALAR_BYTES
        # Streaming is cheapest under the longest compute, so H is the last to stay.
        self._sizes = {MATRICES: circuit.matrix_bytes}
        self._sizes |= {query: key.query_bytes(query) for query in ("b_g2", "a", "l", "h", "b_g1")}
        stored, quotient = sum(self._sizes.values()), quotient_of(key)
        self._staging = _rounded_chunk(key, max(stored, vector) // STAGING_CHUNKS, _MOST_STAGING_CHUNK)
        self._least_chunk = _rounded_chunk(key, stored // 512, _MOST_CHUNK)
        self._least_vectors = 3 if circuit.table_bytes else quotient.least_vectors
        self._least_scratch = max(_LEAST_SCRATCH * batch, 2 * self._staging, vector // 16)
        if window_bits:
            forced = least_scratch_bytes(key.group_of("b_g2"), budget.device, window_bits, batch, streaming)
            self._least_scratch = max(self._least_scratch, forced)
        index_words = sum(key.lengths[query] for query in (*WITNESS_QUERIES, "a", "b_g1"))
        index_words += 4 * stored // self._least_chunk + 64
        tables = quotient.transforms * table_bytes(key.scalars, key.log_size) + circuit.fixed_bytes(batch)
        multiples = parts * key.nbytes if parts > 1 else 0
        self._essential = budget.reserve + tables + 4 * index_words + result_bytes(key, batch) + multiples
        self._essential += self._least_vectors * vector + self._least_scratch
        self.least = self._essential + CHUNK_SLOTS * self._least_chunk

    def plan(self) -> MemoryPlan | None:
        if self.least > self._budget.gpu.limit:
            return None
        sizes, vector, room = self._sizes, self._vector, _Room(self._budget.gpu.limit - self._essential)
        vectors, scratch, scratch_count = self._least_vectors, self._least_scratch, 1
        chunk = _rounded_chunk(self._key, max(self._least_chunk, room.left // 16), _MOST_CHUNK)
        liked, most_scratch = self._scratch_wanted()
        # The slots for streaming are set aside unless everything fits, with all the scratch memory and vectors.
        if sum(sizes.values()) + (4 + self._is_small - vectors) * vector + most_scratch - scratch > room.left:
            room.left -= CHUNK_SLOTS * chunk

        scratch += room.take_up_to(max(0, min(liked, vector) - scratch))
        if vectors < 3 and room.take(vector):
            vectors = 3
        resident = {name: room.take_up_to(size, chunk) for name, size in sizes.items() if name != "b_g1"}
        scratch += room.take_up_to(liked - scratch)
        if room.take(vector):  # so that c need not wait for the witness's MSMs to end
            vectors += 1
        if not self._is_small:  # for an MSM's second stream
            scratch += room.take_up_to(most_scratch - liked)
        elif room.take(scratch + vector):
            scratch_count, vectors = 2, vectors + 1
        side = self._take_side_scratch(room) if scratch_count > 1 else 0
        resident["b_g1"] = room.take_up_to(sizes["b_g1"], chunk)

        shares = self._synthesizes and any(resident[query] < sizes[query] for query in ("b_g2", "a", "l"))
        return MemoryPlan(
            *(self._batch, self._vector_length, vectors, scratch, scratch_count, chunk, self._staging, sizes, resident),
            device_bytes=self._budget.gpu.limit - room.left,
            borrows_scratch=scratch < min(liked, vector),
            shared_pass=_MOST_SHARING if shares else 1,
            side_scratch_bytes=side,
            parts=self._parts,
        )

    def _msm_plan(self, query: str) -> Plan:
        group, count = self._key.group_of(query), self._parts * self._key.lengths[query]
        return choose_plan(
            group, self._budget.device, count, vectors=self._batch, window_bits=self._window_bits, parts=self._parts
        )

    def _scratch_wanted(self) -> tuple[int, int]:
        """What the MSMs would like for one stream, and for all of their streams."""
        plans = [self._msm_plan(query) for query in (QUERIES if self._is_small else ["h"])]
        liked = max(self._least_scratch, *(plan.stream_bytes for plan in plans))
        return liked, liked * (2 if self._is_small else plans[0].streams)

    def _take_side_scratch(self, room: _Room) -> int:
        """The bytes for each of `SIDE_QUERIES`, or 0 unless the whole key fits beside them."""
        if self._key.domain_size > _MOST_SIDE_BY_SIDE[self._budget.device.is_gpu] or self._window_bits:
            return 0
        side = max(_LEAST_SCRATCH * self._batch, *(self._msm_plan(query).stream_bytes for query in SIDE_QUERIES))
        if len(SIDE_QUERIES) * side + self._sizes["b_g1"] > room.left:
            return 0
        room.left -= len(SIDE_QUERIES) * side
        return side
