"""Writing or hashing on another thread, while the caller keeps the device busy."""

import collections
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from types import TracebackType
from typing import Any, Self

from field.workers import Workers

_MOST_WAITING_BYTES = 1 << 29

Chunk = bytes | memoryview


class Background:
    """Gives chunks to `consume` in order. Leaving the block waits for them all, and raises what it raised."""

    def __init__(self, consume: Callable[[Any], object]) -> None:
        self._consume = consume
        self._waiting: collections.deque[tuple[Future[None], int]] = collections.deque()
        self._abandoned = False

    def __enter__(self) -> Self:
        self._thread = Workers("groth16 background")
        return self

    def put(self, chunk: Chunk) -> None:
        self.put_each([chunk], len(chunk))

    def put_each(self, chunks: Iterable[Chunk], held_bytes: int = 0) -> None:
        """A generator runs on the other thread too."""

        def consume() -> None:
            for chunk in chunks:
                if self._abandoned:
                    return
                self._consume(chunk)

        waiting = self._waiting
        while waiting and (waiting[0][0].done() or sum(size for _, size in waiting) > _MOST_WAITING_BYTES):
            waiting.popleft()[0].result()
        waiting.append((self._thread.submit(consume), held_bytes))

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            while self._waiting and error is None:
                self._waiting.popleft()[0].result()
        finally:
            self._abandoned = True
            self._thread.close()
