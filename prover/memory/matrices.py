"""A circuit's flat matrices in memory, which multiply a batch's witnesses."""

from collections.abc import Callable

import numpy as np

from field.device.base import DeviceArray, Stream
from field.device.kinds import U32, size_of
from field.fields import FieldType
from prover.memory.budget import Budget
from prover.memory.chunks import Chunk, Chunked, ChunkStore
from prover.memory.circuit import PreparedCircuit
from prover.memory.plan import MATRICES, MemoryPlan
from prover.r1cs.products import RowBlock
from prover.timeline.recorder import Trace


class FlatMatrices:
    """Blocks of rows, of which those that do not fit stream from pinned memory."""

    def __init__(
        self,
        budget: Budget,
        plan: MemoryPlan,
        store: ChunkStore,
        field: FieldType,
        circuit: PreparedCircuit,
        advance: Callable[[int], object],
    ) -> None:
        self._store = store
        stream = store.stream
        self._piece_count = circuit.needs.piece_scalars
        self._pieces = budget.on_device(field, plan.batch * self._piece_count)
        """The partial sums of long rows."""
        self._coefficients = budget.on_device(field, len(circuit.coefficients))
        stream.upload(self._coefficients, circuit.coefficients)
        self._sides: dict[str, tuple[list[RowBlock], Chunked]] = {}
        room = plan.resident[MATRICES]
        all_fit = room == plan.sizes[MATRICES]
        for side, matrix in circuit.matrices.items():
            blocks: list[RowBlock] = []
            chunks: list[Chunk] = []
            for block, parts in matrix.blocks(2**30 if all_fit else plan.chunk_bytes // size_of(U32)):
                room -= block.words * size_of(U32)
                if all_fit or room >= 0:
                    chunks.append(packed := budget.on_device(U32, block.words))
                    for part in parts:
                        stream.upload(packed[: len(part)], part)
                        packed = packed[len(part) :]
                    stream.synchronize()
                else:
                    chunks.append(np.concatenate(parts, out=budget.on_host(U32, block.words)))
                blocks.append(block)
                advance(block.words * size_of(U32))
            self._sides[side] = blocks, Chunked(f"matrix {side.upper()}", U32, chunks)
        stream.synchronize()

    def multiply(
        self,
        stream: Stream,
        trace: Trace,
        side: str,
        witnesses: DeviceArray,
        products: DeviceArray,
        count: int,
        least_wire: int,
    ) -> None:
        """Both arrays hold `count` vectors, end to end. What lies past the last constraint is left alone."""
        (blocks, chunked), pieces = self._sides[side], self._pieces[: count * self._piece_count]
        with self._store.open(chunked, stream, trace) as chunks:
            for block, packed in zip(blocks, chunks, strict=True):
                block.enqueue(stream, packed, self._coefficients, witnesses, pieces, products, count, least_wire)
