"""Decides, before anything is allocated, what lives on the device and what streams to it.

Room goes first to what a proof cannot do without, then to a third vector and to fair scratch memory, then to keeping
the matrices and the key resident, then to more scratch memory and vectors. Last comes b_g1, which only a proof with
fixed blinding reads. A small key also gets multiples of its points, if all of that still fits beside them.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from field.device import Device
from field.device.kinds import size_of
from field.parameters import SCALAR_BYTES
from msm.pippenger import SUMS_PER_VECTOR
from msm.plan import choose_plan, least_scratch_bytes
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
        plan, needed = _plan_batch(*needs, streaming=False)
        if plan and plan.streamed_bytes and replaced.window_bits:
            plan, needed = _plan_batch(*needs, streaming=True)
        if batch == 1 or (plan and not plan.streamed_bytes):
            break
        batch //= 2
    if plan is None:
        raise budget.gpu.refusal(needed)
    if batch > 1 and not replaced.window_bits and (parts := most_parts(budget.device, key)) > 1:
        richer, _ = _plan_batch(*needs, streaming=False, parts=parts)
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


def _plan_batch(
    budget: Budget,
    key: KeyShape,
    batch: int,
    circuit: CircuitNeeds,
    window_bits: int | None,
    streaming: bool,
    parts: int = 1,
) -> tuple[MemoryPlan | None, int]:
    """The plan, or None if there is none, and the least device memory that has one."""
    quotient, vector_length = quotient_of(key), max(key.domain_size, key.wire_count)
    vector = batch * vector_length * SCALAR_BYTES
    # Streaming is cheapest under the longest compute, so H is the last to stay.
    sizes = {MATRICES: circuit.matrix_bytes}
    sizes |= {query: key.query_bytes(query) for query in ("b_g2", "a", "l", "h", "b_g1")}
    stored = sum(sizes.values())
    staging = _rounded_chunk(key, max(stored, vector) // STAGING_CHUNKS, _MOST_STAGING_CHUNK)
    least_chunk = _rounded_chunk(key, stored // 512, _MOST_CHUNK)
    vectors = 3 if circuit.table_bytes else quotient.least_vectors
    index_words = sum(key.lengths[query] for query in (*WITNESS_QUERIES, "a", "b_g1")) + 4 * stored // least_chunk + 64
    fixed = budget.reserve + quotient.transforms * table_bytes(key.scalars, key.log_size) + circuit.fixed_bytes(batch)
    fixed += 4 * index_words + result_bytes(key, batch) + (parts * key.nbytes if parts > 1 else 0)
    least_scratch = max(_LEAST_SCRATCH * batch, 2 * staging, vector // 16)
    if window_bits:
        least_scratch = max(
            least_scratch, least_scratch_bytes(key.group_of("b_g2"), budget.device, window_bits, batch, streaming)
        )
    least = fixed + vectors * vector + least_scratch + CHUNK_SLOTS * least_chunk
    if least > budget.gpu.limit:
        return None, least

    is_small = key.domain_size <= _SMALL_DOMAIN
    choose = functools.partial(choose_plan, vectors=batch, window_bits=window_bits, parts=parts)
    plans = [
        choose(key.group_of(query), budget.device, parts * key.lengths[query])
        for query in (QUERIES if is_small else ["h"])
    ]
    liked = max(least_scratch, *(plan.stream_bytes for plan in plans))
    room = budget.gpu.limit - fixed - vectors * vector - least_scratch
    chunk = _rounded_chunk(key, max(least_chunk, room // 16), _MOST_CHUNK)
    more_scratch = max(0, min(liked, vector) - least_scratch)
    most_scratch = liked * (2 if is_small else plans[0].streams)
    # The slots for streaming are set aside unless everything fits, with all the scratch memory and vectors.
    all_fit = stored + (4 + is_small - vectors) * vector + most_scratch - least_scratch <= room
    room -= 0 if all_fit else CHUNK_SLOTS * chunk
    more_scratch = min(more_scratch, room)
    scratch, room = least_scratch + more_scratch, room - more_scratch
    if vectors < 3 and room >= vector:
        vectors, room = 3, room - vector
    resident = dict.fromkeys(sizes, 0)

    def keep(name: str) -> int:
        resident[name] = sizes[name] if sizes[name] <= room else room // chunk * chunk
        return resident[name]

    for name in sizes:
        room -= 0 if name == "b_g1" else keep(name)
    extra = min(room, liked - scratch)
    scratch, room, scratch_count = scratch + extra, room - extra, 1
    if room >= vector:  # so that c need not wait for the witness's MSMs to end
        vectors, room = vectors + 1, room - vector
    if not is_small:  # for an MSM's second stream
        extra = min(room, most_scratch - liked)
        scratch, room = scratch + extra, room - extra
    elif room >= scratch + vector:
        scratch_count, vectors, room = 2, vectors + 1, room - scratch - vector
    side = (
        max(_LEAST_SCRATCH * batch, *(plans[QUERIES.index(query)].stream_bytes for query in SIDE_QUERIES))
        if scratch_count > 1
        else 0
    )
    if (
        key.domain_size > _MOST_SIDE_BY_SIDE[budget.device.is_gpu]
        or window_bits
        or len(SIDE_QUERIES) * side + sizes["b_g1"] > room
    ):
        side = 0
    room -= len(SIDE_QUERIES) * side
    room -= keep("b_g1")
    used = budget.gpu.limit - room
    shares = circuit.packed_scalars and any(resident[query] < sizes[query] for query in ("b_g2", "a", "l"))
    places = sizes, resident, used, scratch < min(liked, vector), _MOST_SHARING if shares else 1, side, parts
    return MemoryPlan(batch, vector_length, vectors, scratch, scratch_count, chunk, staging, *places), least
