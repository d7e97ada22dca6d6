"""Decides, before anything is allocated, what lives on the device and what streams to it.

Room goes first to what a proof cannot do without, then to a third vector and to fair scratch memory, then to keeping
the matrices and the key resident, then to more scratch memory and vectors. Last comes b_g1, which only a proof with
fixed blinding reads. A small key also gets multiples of its points, if all of that still fits beside them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from field.device.card import Card
from field.device.kinds import size_of
from field.groups import groups_of
from field.integers import ceil_div
from field.parameters import SCALAR_BYTES
from msm.pippenger import SUMS_PER_VECTOR
from msm.plan import Plan, choose_plan, least_scratch_bytes
from ntt.transform import table_bytes
from prover.display import html_table
from prover.memory.budget import Budget, format_size
from prover.protocol.key import QUERIES, QUOTIENT_QUERY, KeyShape, witness_queries
from prover.protocol.quotient import quotient_of
from prover.protocol.replaced import BUILT_IN, Replaced

DEVICE_BATCHES = 2
"""How many are on the device at once: one runs while the next is uploaded and enqueued."""
STAGING_CHUNKS = 8
CHUNK_SLOTS = 2
PARALLEL_QUERIES = witness_queries(has_r=False)[1:]
"""Those that get a stream and scratch memory of their own, where four MSMs run at once."""
MATRICES = "matrices"

_MOST_BATCH = 64
_MOST_SHARING = 16
_MOST_CHUNK = 384 * 2**20
_MOST_STAGING_CHUNK = 16 * 2**20
_LEAST_CHUNK = 3 * 2**10
_LEAST_SCRATCH = 2**18
_MOST_SMALL = 2**17


class _Tuning(NamedTuple):
    batch_points: int
    """Small proofs go through each launch together, until they amount to this many points."""
    multiples: int
    """Of each point of a small key. A CPU would take longer to make them than to prove."""
    four_msms: int
    """Up to this domain, it takes all four of a proof's MSMs at once to fill the device."""
    two_msms: int = 2**23
    """Up to this one it takes two: one of the witness's, beside the quotient's."""


_ON_A_GPU = _Tuning(batch_points=2**20, multiples=8, four_msms=2**21)
_ON_THE_CPU = _Tuning(batch_points=2**11, multiples=1, four_msms=2**10)


def _tuning(budget: Budget) -> _Tuning:
    return _ON_A_GPU if budget.card else _ON_THE_CPU


def is_small(key: KeyShape) -> bool:
    """Whether launches and hand-overs between threads cost its proofs more than their arithmetic does.

    Such proofs go in batches, over multiples of the key's points, and their witnesses are read without a hand-over.
    """
    return max(key.domain_size, key.wire_count) <= _MOST_SMALL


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
    """The most proofs that share one pass over the witness's queries. More than one where those stream or are large."""
    classifies_quotient: bool = False
    """Whether there is room to list H's nonzero scalars. It pays where a derived key's MSM has the device to itself."""
    side_scratch_bytes: int = 0
    """For each of `PARALLEL_QUERIES`, or 0 where they share the witness's stream."""
    parts: int = 1
    """If more than one, the device also holds this many multiples of each of the key's points."""
    card: Card | None = None
    """The GPU that its MSMs are planned for."""

    @property
    def streamed_bytes(self) -> int:
        return sum(self.sizes.values()) - sum(self.resident.values())

    @property
    def streams_witness_queries(self) -> bool:
        return any(self.resident[name] < self.sizes[name] for name in witness_queries(has_r=False))

    def rows(self) -> list[tuple[str, str]]:
        rows = [
            (name, f"{format_size(size)}, " + (f"{format_size(streamed)} streamed" if streamed else "resident"))
            for name, size in self.sizes.items()
            for streamed in [size - self.resident[name]]
            if size
        ]
        if self.parts > 1:
            rows.append(("multiples", format_size(self.parts * sum(self.sizes[query] for query in QUERIES))))
        rows.append(("vectors", f"{self.vectors} of {format_size(self.batch * self.vector_length * SCALAR_BYTES)}"))
        rows.append(("scratch", f"{self.scratch_count} of {format_size(self.scratch_bytes)}"))
        if self.side_scratch_bytes:
            rows.append(("side scratch", f"{len(PARALLEL_QUERIES)} of {format_size(self.side_scratch_bytes)}"))
        return [*rows, ("on the device", format_size(self.device_bytes))]

    def __repr__(self) -> str:
        return "\n".join(f"{name:14}{text}" for name, text in self.rows())

    def _repr_html_(self) -> str:
        return html_table("Memory plan", dict(self.rows()))


def result_bytes(key: KeyShape, batch: int) -> int:
    return batch * SUMS_PER_VECTOR * sum(size_of(key.group_of(query).point) for query in QUERIES)


def _rounded_chunk(key: KeyShape, size: int, most: int) -> int:
    """Whole points of either group."""
    return max(_LEAST_CHUNK, min(most, size)) // key.curve.g2_bytes * key.curve.g2_bytes


def most_parts(budget: Budget, key: KeyShape) -> int:
    return _tuning(budget).multiples if is_small(key) else 1


def plan_memory(budget: Budget, key: KeyShape, circuit: CircuitNeeds, replaced: Replaced = BUILT_IN) -> MemoryPlan:
    vector_length = max(key.domain_size, key.wire_count)
    batch = max(1, min(_MOST_BATCH, _tuning(budget).batch_points // vector_length))
    if replaced.functions or not is_small(key):  # a caller's function takes one proof at a time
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
    if batch > 1 and not replaced.window_bits and (parts := most_parts(budget, key)) > 1:
        richer = _Planner(*needs, parts=parts).plan()
        plan = richer if richer and richer.side_scratch_bytes else plan  # side scratch means that no query streams
    if replaced.msm:
        plan = replace(plan, borrows_scratch=False, shared_pass=1)
    # Beside what streams, the host needs room for one job's buffers.
    vector = vector_length * SCALAR_BYTES
    job_bytes = 0 if circuit.packed_scalars else (1 if circuit.table_bytes else 4) * vector
    needed = (
        plan.streamed_bytes
        + job_bytes
        + STAGING_CHUNKS * plan.staging_bytes
        + DEVICE_BATCHES * result_bytes(key, batch)
    )
    needed += 2 * plan.chunk_bytes if plan.streamed_bytes else 0  # a piece that only partly fits streams whole
    needed += 8 * (len(QUERIES) + sum(plan.sizes.values()) // plan.chunk_bytes)  # the counts of scalars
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


@dataclass
class _Planner:
    """For one size of batch."""

    budget: Budget
    key: KeyShape
    batch: int
    circuit: CircuitNeeds
    window_bits: int | None
    streaming: bool = False
    parts: int = 1

    def __post_init__(self) -> None:
        budget, key, batch, circuit = self.budget, self.key, self.batch, self.circuit
        self._runs_two_msms = key.domain_size <= _tuning(budget).two_msms
        self._vector_length = max(key.domain_size, key.wire_count)
        self._vector = vector = batch * self._vector_length * SCALAR_BYTES
        self._sizes = {MATRICES: circuit.matrix_bytes} | {query: key.query_bytes(query) for query in QUERIES}
        stored, quotient = sum(self._sizes.values()), quotient_of(key)
        self._staging = _rounded_chunk(key, max(stored, vector) // STAGING_CHUNKS, _MOST_STAGING_CHUNK)
        self._least_chunk = _rounded_chunk(key, stored // 512, _MOST_CHUNK)
        self._least_vectors = 3 if circuit.table_bytes else quotient.least_vectors
        self._least_scratch = max(_LEAST_SCRATCH * batch, 2 * self._staging, vector // 16)
        if self.window_bits:
            forced = least_scratch_bytes(
                groups_of(key.curve)[1], budget.device, budget.card, self.window_bits, batch, self.streaming
            )
            self._least_scratch = max(self._least_scratch, forced)
        wire_maps = {query.side: key.lengths[name] for name, query in QUERIES.items() if query.side}
        index_words = sum(key.lengths[query] for query in witness_queries()) + sum(wire_maps.values())
        index_words += 4 * stored // self._least_chunk + 64
        tables = quotient.transforms * table_bytes(key.scalars, key.log_size) + circuit.fixed_bytes(batch)
        multiples = self.parts * key.nbytes if self.parts > 1 else 0
        self._essential = budget.reserve + tables + 4 * index_words + result_bytes(key, batch) + multiples
        self._essential += self._least_vectors * vector + self._least_scratch
        self.least = self._essential + CHUNK_SLOTS * self._least_chunk
        """The device memory below which there is no plan."""

    def plan(self) -> MemoryPlan | None:
        if self.least > self.budget.gpu.limit:
            return None
        sizes, vector, room = self._sizes, self._vector, _Room(self.budget.gpu.limit - self._essential)
        vectors, scratch, scratch_count = self._least_vectors, self._least_scratch, 1
        # Long chunks let an MSM pair its points. Where little of the key could stay anyway, they get half of the room.
        chunk = max(self._least_chunk, room.left // 16, min(room.left // 4, sum(sizes.values()) // 128))
        chunk = _rounded_chunk(self.key, chunk, _MOST_CHUNK)
        liked, most_scratch = self._scratch_wanted()
        # The slots for streaming are set aside unless everything fits, with all the scratch memory and vectors.
        if sum(sizes.values()) + (4 + self._runs_two_msms - vectors) * vector + most_scratch - scratch > room.left:
            room.left -= CHUNK_SLOTS * chunk

        scratch += room.take_up_to(max(0, min(liked, vector) - scratch))
        if vectors < 3 and room.take(vector):
            vectors = 3
        seldom_read = [name for name, query in QUERIES.items() if query.needs_r]
        resident = {name: room.take_up_to(size, chunk) for name, size in sizes.items() if name not in seldom_read}
        scratch += room.take_up_to(liked - scratch)
        if room.take(vector):  # so that c need not wait for the witness's MSMs to end
            vectors += 1
        classifies = False
        if not self._runs_two_msms:
            if self.key.derived and resident[QUOTIENT_QUERY] == sizes[QUOTIENT_QUERY]:
                classifies = room.take(4 * self.key.lengths[QUOTIENT_QUERY])
            scratch += room.take_up_to(most_scratch - liked)
        elif room.take(scratch + vector):
            scratch_count, vectors = 2, vectors + 1
        side = self._parallel_scratch() if scratch_count > 1 else 0
        if len(PARALLEL_QUERIES) * side + sum(sizes[name] for name in seldom_read) > room.left:
            side = 0
        room.left -= len(PARALLEL_QUERIES) * side
        resident |= {name: room.take_up_to(sizes[name], chunk) for name in seldom_read}

        plan = MemoryPlan(
            *(self.batch, self._vector_length, vectors, scratch, scratch_count, chunk, self._staging, sizes, resident),
            device_bytes=self.budget.gpu.limit - room.left,
            borrows_scratch=scratch < min(liked, vector),
            classifies_quotient=classifies,
            side_scratch_bytes=side,
            parts=self.parts,
            card=self.budget.card,
        )
        shares = self.circuit.packed_scalars and (plan.streams_witness_queries or not self._runs_two_msms)
        return replace(plan, shared_pass=_MOST_SHARING) if shares else plan

    def _msm_plan(self, query: str) -> Plan:
        group, count = self.key.group_of(query), self.parts * self.key.lengths[query]
        choices: dict[str, Any] = {"window_bits": self.window_bits, "parts": self.parts, "card": self.budget.card}
        return choose_plan(group, self.budget.device, count, vectors=self.batch, **choices)

    def _scratch_wanted(self) -> tuple[int, int]:
        """What comes before a fourth vector, and all that is of use: one MSM's and two, or half of one's and one."""
        plans = [self._msm_plan(query) for query in (QUERIES if self._runs_two_msms else [QUOTIENT_QUERY])]
        whole = max(plan.scratch_bytes for plan in plans)
        liked = max(self._least_scratch, whole if self._runs_two_msms else ceil_div(whole, 2))
        return liked, 2 * liked

    def _parallel_scratch(self) -> int:
        if self.key.domain_size > _tuning(self.budget).four_msms or self.window_bits:
            return 0
        return max(_LEAST_SCRATCH * self.batch, *(self._msm_plan(query).scratch_bytes for query in PARALLEL_QUERIES))
