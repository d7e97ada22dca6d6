"""Device buffers that are reused in turn. Events, not the host, keep a new user from starting before the last ends."""

import contextlib
import queue
from collections.abc import Iterable, Iterator

from field.device.base import DeviceArray, Event, Stream
from prover.timeline.recorder import Trace


class Ring:
    def __init__(self, name: str, buffers: Iterable[DeviceArray]) -> None:
        self._name = name
        self._free: queue.SimpleQueue[tuple[DeviceArray, list[Event]]] = queue.SimpleQueue()
        for buffer in buffers:
            self.give(buffer, [])
        self.size = self.free

    @property
    def free(self) -> int:
        return self._free.qsize()

    def take(self) -> tuple[DeviceArray, list[Event]]:
        """The buffer given back longest ago, with the events that end its last use. Blocks while all are taken."""
        return self._free.get()

    def give(self, buffer: DeviceArray, last_uses: list[Event]) -> None:
        self._free.put((buffer, last_uses))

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
                self.give(buffer, last_uses)
