"""Things that are used in turn. For device buffers, events keep a new user from starting before the last one ends."""

import contextlib
import queue
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from field.device.base import DeviceArray, Event, Stream
from field.device.order import Causes, this_thread
from prover.errors import ClosedError
from prover.timeline.recorder import Trace

T = TypeVar("T")


class Slots(Generic[T]):
    def __init__(self, items: Iterable[T]) -> None:
        self._free: queue.SimpleQueue[tuple[T, Causes] | None] = queue.SimpleQueue()
        for item in items:
            self.give(item)
        self.size = self.free

    @property
    def free(self) -> int:
        return self._free.qsize()

    def take(self) -> T:
        """The one given back longest ago. Blocks while all are taken."""
        if (entry := self._free.get()) is None:
            self.close()
            raise ClosedError("the prover is closed")
        item, causes = entry
        this_thread.follow(causes)
        return item

    def give(self, item: T) -> None:
        self._free.put((item, this_thread.causes))

    def close(self) -> None:
        """Wakes whoever waits, or will wait, for one that may never come back."""
        self._free.put(None)


class Ring(Slots[tuple[DeviceArray, list[Event]]]):
    """Each buffer goes with the events that end its last use."""

    def __init__(self, name: str, buffers: Iterable[DeviceArray]) -> None:
        self._name = name
        super().__init__((buffer, []) for buffer in buffers)

    def rewind(self) -> None:
        """Puts the buffers in one fixed order. None may be taken, nor still in use on the device."""
        for buffer in sorted((self.take()[0] for _ in range(self.size)), key=lambda buffer: buffer.address):
            self.give((buffer, []))

    @contextlib.contextmanager
    def borrow(self, trace: Trace, *streams: Stream) -> Iterator[DeviceArray]:
        """For work on these streams, of which the first touches the buffer first."""
        buffer, last_uses = self.take()
        try:
            trace.wait(streams[0], last_uses, self._name)
            last_uses = []
            yield buffer
        finally:
            try:
                last_uses += [stream.record() for stream in streams]
            finally:
                self.give((buffer, last_uses))
