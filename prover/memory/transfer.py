"""The four ways from host memory to the device. The slower three exist so that their cost can be seen."""

import collections
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from field.device.base import DeviceArray, Event, HostArray, Stream
from field.device.kinds import U8
from field.device.order import this_thread
from field.workers import Workers
from prover.memory.budget import Budget
from prover.memory.plan import STAGING_CHUNKS
from prover.timeline.recorder import Trace

Transfer = Literal["pageable", "register", "staged", "pinned"]
Bytes = NDArray[np.uint8]


class StagingRing:
    """Pinned chunks that several threads fill while earlier ones upload. One thread at a time may use it."""

    def __init__(self, budget: Budget, chunk_bytes: int) -> None:
        self.chunk_bytes = chunk_bytes
        memory = budget.on_host(U8, STAGING_CHUNKS * chunk_bytes).reshape(STAGING_CHUNKS, -1)
        self._chunks: collections.deque[tuple[Bytes, Event | None]] = collections.deque((row, None) for row in memory)
        self.workers = Workers("stage", STAGING_CHUNKS - 1)
        weakref.finalize(self, self.workers.stop).atexit = False

    def upload(self, stream: Stream, pieces: Iterable[tuple[DeviceArray, Callable[[Bytes], object]]]) -> Iterator[int]:
        """Uploads to each destination what its function writes into a chunk. Yields its index once that is enqueued."""
        filling: collections.deque[tuple[Bytes, DeviceArray, Future[None]]] = collections.deque()

        def fill(chunk: Bytes, last_upload: Event | None, write: Callable[[Bytes], object]) -> None:
            if last_upload:
                last_upload.synchronize()
            write(chunk)

        remaining, index = iter(pieces), 0
        try:
            while True:
                while self._chunks and (piece := next(remaining, None)):
                    (destination, write), (chunk, last_upload) = piece, self._chunks.popleft()
                    task = functools.partial(fill, chunk[: destination.nbytes], last_upload, write)
                    filling.append((chunk, destination, self.workers.submit(task)))
                if not filling:
                    return
                chunk, destination, filled = filling[0]
                filled.result()
                stream.upload(destination, chunk[: destination.nbytes], pinned=True)
                self._chunks.append((chunk, stream.record()))
                filling.popleft()
                yield index
                index += 1
        finally:
            for _, _, filled in filling:
                filled.exception()
            self._chunks.extend((chunk, None) for chunk, _, _ in filling)


class Uploader:
    def __init__(self, stream: Stream, mode: Transfer, staging: StagingRing) -> None:
        self.stream, self._mode, self._staging = stream, mode, staging

    def upload(self, trace: Trace, name: str, destination: DeviceArray, source: HostArray, pinned: bool) -> None:
        stream, size = self.stream, source.nbytes
        if pinned or self._mode == "pageable" or not size:
            with trace.span(stream, name, "upload", size):
                stream.upload(destination, source, pinned)
            if not pinned and stream.device.is_gpu:  # the driver has held this thread meanwhile
                this_thread.follow(stream.order.causes)
            return
        if self._mode != "register":
            self._upload_staged(trace, name, destination.view(U8), source.reshape(-1).view(np.uint8))
            return
        stream.synchronize()  # so that the span holds the registration, and not a wait for a free vector
        with trace.recorder.host("stage", name, "stage", trace.proof, size), stream.device.registered(source):
            try:
                with trace.span(stream, name, "upload", size):
                    stream.upload(destination, source, pinned=True)
            finally:
                stream.synchronize()

    def _upload_staged(self, trace: Trace, name: str, destination: DeviceArray, source: Bytes) -> None:
        self.stream.synchronize()
        step = self._staging.chunk_bytes
        pieces = (
            (destination[first : first + len(part)], functools.partial(np.copyto, src=part))
            for first in range(0, len(source), step)
            for part in [source[first : first + step]]
        )
        with (
            trace.recorder.host("stage", name, "stage", trace.proof, len(source)),
            trace.span(self.stream, name, "upload", len(source)),
        ):
            collections.deque(self._staging.upload(self.stream, pieces), maxlen=0)
