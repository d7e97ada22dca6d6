"""Spans for code that knows only its stream."""

import time

from field.device.base import DeviceArray, Event, HostArray, Stream
from field.device.compiling.cache import is_stored
from field.device.kernel import Kernel
from prover.timeline.recorder import Trace

FIRST_STAGE = "digits"
"""Of an MSM. What it does before its first kernel counts as this."""

_LEAST_COMPILE_SECONDS = 0.1
_prepared: set[tuple[str, Kernel]] = set()


def _name_of(kernel: Kernel) -> str | None:
    """Each stage of the MSM has a module of its name. A user's kernel goes by its own, and our others by none."""
    package, _, module = kernel.module.partition(".")
    if package == "msm":
        return module
    return None if is_stored(kernel.module) else kernel.function.__name__


class TracedStream(Stream):
    """Hands its work to a stream, and starts a span at each transfer and at each kernel of another name.

    Work without a name continues the open span, or else opens one with `name`.
    """

    def __init__(self, stream: Stream, trace: Trace, name: str, prefix: str = "") -> None:
        self.device = stream.device
        self.name = stream.name
        self._stream = stream
        self._trace = trace
        self._default = prefix + name
        self._prefix = prefix

    def _within(self, name: str | None = None) -> Stream:
        current = self._trace.open_name(self._stream)
        if (wanted := self._prefix + name if name else current or self._default) != current:
            self._trace.open(self._stream, wanted)
        return self._stream

    def launch(self, kernel: Kernel, blocks: int, *arguments: DeviceArray | int) -> None:
        if not blocks:
            return
        if (self.device.name, kernel) not in _prepared:
            self._prepare(kernel)
        self._within(_name_of(kernel)).launch(kernel, blocks, *arguments)

    def _prepare(self, kernel: Kernel) -> None:
        """The time that compiling takes is cut out of the open span."""
        before, start = self._stream.record(), time.perf_counter()
        self.device.prepare([kernel])
        if time.perf_counter() - start > _LEAST_COMPILE_SECONDS:
            self._trace.close_at(self._stream, before)
        _prepared.add((self.device.name, kernel))

    def upload(self, destination: DeviceArray, source: HostArray, pinned: bool = False) -> None:
        with self._trace.span(self._stream, "upload", "upload", source.nbytes):
            self._stream.upload(destination, source, pinned)

    def download(self, destination: HostArray, source: DeviceArray, pinned: bool = False) -> None:
        with self._trace.span(self._stream, "download", "download", source.nbytes):
            self._stream.download(destination, source, pinned)

    def copy(self, destination: DeviceArray, source: DeviceArray) -> None:
        self._within().copy(destination, source)

    def fill(self, array: DeviceArray, byte: int = 0) -> None:
        self._within().fill(array, byte)

    def record(self) -> Event:
        self._trace.close(self._stream)
        return self._stream.record()

    def wait(self, event: Event) -> None:
        self._trace.close(self._stream)
        self._stream.wait(event)
