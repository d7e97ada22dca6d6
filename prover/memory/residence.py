"""The key in memory: chunks that stay on the device, and chunks that stream from pinned memory."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from field.device.base import DeviceArray, HostArray, Stream
from field.device.kinds import U8, Kind, size_of
from msm.shifted import enqueue_shifts
from prover.memory.budget import Budget
from prover.memory.plan import CHUNK_SLOTS, MemoryPlan
from prover.memory.ring import Ring
from prover.memory.transfer import StagingRing
from prover.protocol.key import KeyShape, KeySource
from prover.timeline.recorder import Trace

Chunk = DeviceArray | HostArray


@dataclass(frozen=True)
class Stored:
    name: str
    kind: Kind
    chunks: list[Chunk]

    @property
    def lengths(self) -> list[int]:
        return [len(chunk) for chunk in self.chunks]

    @property
    def streams(self) -> bool:
        return any(isinstance(chunk, np.ndarray) for chunk in self.chunks)


class Residence:
    def __init__(self, budget: Budget, plan: MemoryPlan, key: KeyShape, overlap: bool) -> None:
        self._budget, self._plan, self._key = budget, plan, key
        self.stream = budget.device.stream("key upload")
        slots = (CHUNK_SLOTS if overlap else 1) if plan.streamed_bytes else 0
        self.slots = Ring("a free chunk", (budget.on_device(U8, plan.chunk_bytes) for _ in range(slots)))
        self.queries: dict[str, Stored] = {}
        self.shifted: dict[str, Stored] = {}
        """The queries' multiples, where the plan has room for them."""

    def open(self, stored: Stored, stream: Stream, trace: Trace) -> AbstractContextManager[Iterable[DeviceArray]]:
        """The chunks, for work on `stream`. If some stream, they can be gone through only once."""
        if stored.streams:
            return contextlib.closing(self._stream_chunks(stored, stream, trace))
        return contextlib.nullcontext([chunk for chunk in stored.chunks if isinstance(chunk, DeviceArray)])

    def _stream_chunks(self, stored: Stored, stream: Stream, trace: Trace) -> Generator[DeviceArray, None, None]:
        """The host runs ahead of the device, so a chunk uploads while the last one computes."""
        for chunk in stored.chunks:
            if isinstance(chunk, DeviceArray):
                yield chunk
                continue
            with self.slots.borrow(trace, self.stream, stream) as slot:
                arrived = slot.view(stored.kind)[: len(chunk)]
                with trace.span(self.stream, stored.name, "upload", chunk.nbytes):
                    self.stream.upload(arrived, chunk, pinned=True)
                trace.wait(stream, [self.stream.record()], f"upload {stored.name}")
                yield arrived

    def _pieces_of(self, query: str, length: int) -> list[tuple[slice, bool]]:
        """Each chunk's points, and whether it stays on the device."""
        point_bytes = size_of(self._key.group_of(query).affine)
        kept = self._plan.resident[query] // point_bytes
        step = max(1, length) if kept == length else self._plan.chunk_bytes // point_bytes
        return [(slice(first, min(length, first + step)), first < kept) for first in range(0, length, step)]

    def shift_queries(self) -> None:
        parts = self._plan.parts
        for query, stored in self.queries.items() if parts > 1 else ():
            shifted = self.shifted[query] = Stored(stored.name, stored.kind, [])
            for chunk in stored.chunks:
                assert isinstance(chunk, DeviceArray)
                shifted.chunks.append(multiples := self._budget.on_device(stored.kind, parts * len(chunk)))
                enqueue_shifts(self.stream, multiples, chunk, parts)
        self.stream.synchronize()

    def save_query(self, query: str) -> HostArray:
        """A copy of the query's decoded points, in pinned memory."""
        stored = self.queries[query]
        rest = points = self._budget.on_host(stored.kind, sum(stored.lengths))
        try:
            for chunk in stored.chunks:
                part, rest = rest[: len(chunk)], rest[len(chunk) :]
                if isinstance(chunk, DeviceArray):
                    self.stream.download(part, chunk, pinned=True)
                else:
                    np.copyto(part, chunk)
        finally:
            self.stream.synchronize()
        return points

    def restore_query(self, query: str, points: HostArray) -> None:
        """Takes what `save_query` gave. Chunks that stream do so straight from it."""
        kind = self._key.group_of(query).affine
        stored = self.queries[query] = Stored(f"key {query}", kind, [])
        for piece, stays in self._pieces_of(query, len(points)):
            if stays:
                stored.chunks.append(chunk := self._budget.on_device(kind, len(points[piece])))
                self.stream.upload(chunk, points[piece], pinned=True)
            else:
                stored.chunks.append(points[piece])

    def load_query(
        self,
        source: KeySource,
        query: str,
        staging: StagingRing,
        scratch: DeviceArray,
        advance: Callable[[int], object],
    ) -> None:
        """Reads, decodes and checks a query a piece at a time."""
        kind, length, stream = self._key.group_of(query).affine, source.shape.lengths[query], self.stream
        places = self._pieces_of(query, length)
        chunks: list[Chunk] = [
            (self._budget.on_device if stays else self._budget.on_host)(kind, place.stop - place.start)
            for place, stays in places
        ]
        self.queries[query] = Stored(f"key {query}", kind, chunks)

        raw, decoded = scratch[: staging.chunk_bytes], scratch[staging.chunk_bytes :].view(kind)
        piece, raw_size = staging.chunk_bytes // size_of(kind), source.raw_size(query)
        pieces = [
            (place.start + first, chunk[first : min(len(chunk), first + piece)])
            for (place, _), chunk in zip(places, chunks, strict=True)
            for first in range(0, len(chunk), piece)
        ]
        reads = ((raw[: len(part) * raw_size], functools.partial(source.read, query, first)) for first, part in pieces)
        for index in staging.upload(stream, reads):
            first, part = pieces[index]
            points = part if isinstance(part, DeviceArray) else decoded[: len(part)]
            source.decode(stream, query, first, points, raw[: len(part) * raw_size])
            if isinstance(part, np.ndarray):
                stream.download(part, points, pinned=True)
            advance(part.nbytes)
        source.conclude(stream, query)
