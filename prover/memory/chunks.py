"""A query or a matrix in memory: chunks that stay on the device, and chunks that stream from pinned memory."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from field.device.base import DeviceArray, Event, HostArray, Stream
from field.device.kinds import U8, Kind, size_of
from prover.memory.budget import Budget
from prover.memory.plan import CHUNK_SLOTS, MemoryPlan
from prover.memory.ring import Ring
from prover.memory.transfer import StagingRing
from prover.protocol.key import KeySource
from prover.timeline.recorder import Trace

Chunk = DeviceArray | HostArray
Awaited = tuple[list[Event], str]
"""Events, and what the timeline calls a wait for them."""


@dataclass(frozen=True)
class Chunked:
    name: str
    kind: Kind
    chunks: list[Chunk]

    @property
    def lengths(self) -> list[int]:
        return [len(chunk) for chunk in self.chunks]

    @property
    def is_streamed(self) -> bool:
        return any(isinstance(chunk, np.ndarray) for chunk in self.chunks)

    def with_starts(self) -> Iterator[tuple[int, Chunk]]:
        return zip(itertools.accumulate(self.lengths, initial=0), self.chunks, strict=False)


class ChunkStore:
    """Places and fills a key's chunks, and streams those that lie on the host."""

    def __init__(self, budget: Budget, plan: MemoryPlan, stream: Stream, overlap: bool) -> None:
        self._budget = budget
        self._plan = plan
        self.stream = stream
        count = (CHUNK_SLOTS if overlap else 1) if plan.streamed_bytes else 0
        self.slots = Ring("a free chunk", (budget.on_device(U8, plan.chunk_bytes) for _ in range(count)))

    def open(
        self, data: Chunked, stream: Stream, trace: Trace, urgent_upload: Awaited = ([], "")
    ) -> AbstractContextManager[Iterable[DeviceArray]]:
        """The chunks, for work on `stream`. If some stream, they can be gone through only once.

        Only the first chunk may take the bus before `urgent_upload` has ended.
        """
        if data.is_streamed:
            return contextlib.closing(self._stream_chunks(data, stream, trace, urgent_upload))
        return contextlib.nullcontext([chunk for chunk in data.chunks if isinstance(chunk, DeviceArray)])

    def _stream_chunks(
        self, data: Chunked, stream: Stream, trace: Trace, urgent_upload: Awaited
    ) -> Generator[DeviceArray, None, None]:
        """The host runs ahead of the device, so a chunk uploads while the last one computes."""
        for index, chunk in enumerate(data.chunks):
            if index == 1:
                trace.wait(self.stream, *urgent_upload)
            if isinstance(chunk, DeviceArray):
                yield chunk
                continue
            with self.slots.borrow(trace, self.stream, stream) as slot:
                arrived = slot.view(data.kind)[: len(chunk)]
                with trace.span(self.stream, data.name, "upload", chunk.nbytes):
                    self.stream.upload(arrived, chunk, pinned=True)
                trace.wait(stream, [self.stream.record()], f"upload {data.name}")
                yield arrived

    def place(self, query: str, kind: Kind, saved: HostArray | None = None) -> Chunked:
        """Room for a query. If `saved` is given, it is filled from that, and what streams does so straight from it."""
        length = self._plan.sizes[query] // size_of(kind)
        resident = self._plan.resident[query] // size_of(kind)
        step = max(1, length) if resident == length else self._plan.chunk_bytes // size_of(kind)
        chunks: list[Chunk] = []
        for first in range(0, length, step):
            count = min(step, length - first)
            if first >= resident:
                chunks.append(self._budget.on_host(kind, count) if saved is None else saved[first : first + count])
                continue
            chunks.append(chunk := self._budget.on_device(kind, count))
            if saved is not None:
                self.stream.upload(chunk, saved[first : first + count], pinned=True)
        return Chunked(f"key {query}", kind, chunks)

    def save(self, data: Chunked) -> HostArray:
        """A copy in pinned memory."""
        saved = self._budget.on_host(data.kind, sum(data.lengths))
        try:
            for first, chunk in data.with_starts():
                if isinstance(chunk, DeviceArray):
                    self.stream.download(saved[first : first + len(chunk)], chunk, pinned=True)
                else:
                    saved[first : first + len(chunk)] = chunk
        finally:
            self.stream.synchronize()
        return saved

    def read(
        self,
        points: Chunked,
        source: KeySource,
        query: str,
        staging: StagingRing,
        scratch: DeviceArray,
        advance: Callable[[int], object],
    ) -> None:
        """Reads, decodes and checks a query a piece at a time."""
        raw = scratch[: staging.chunk_bytes]
        decoded = scratch[staging.chunk_bytes :].view(points.kind)
        step = staging.chunk_bytes // size_of(points.kind)
        raw_size = source.raw_size(query)
        pieces = [
            (start + first, chunk[first : min(len(chunk), first + step)])
            for start, chunk in points.with_starts()
            for first in range(0, len(chunk), step)
        ]
        reads = ((raw[: len(piece) * raw_size], functools.partial(source.read, query, at)) for at, piece in pieces)
        for index in staging.upload(self.stream, reads):
            first, piece = pieces[index]
            on_device = piece if isinstance(piece, DeviceArray) else decoded[: len(piece)]
            source.decode(self.stream, query, first, on_device, raw[: len(piece) * raw_size])
            if isinstance(piece, np.ndarray):
                self.stream.download(piece, on_device, pinned=True)
            advance(piece.nbytes)
        source.conclude(self.stream, query)
