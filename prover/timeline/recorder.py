"""Records spans of host and device work on one clock, keeping only the latest.

Asking the device for a proof's times takes about a millisecond, so that waits until someone reads the timeline.
"""

import collections
import contextlib
import math
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from field.device import Device, DeviceError
from field.device.base import Event, Stream
from field.device.card import Card
from field.device.order import NO_CAUSES, Causes, this_thread
from prover.timeline import nvtx
from prover.timeline.span import Span, SpanKind
from prover.timeline.summary import SHORTEST_WAIT
from prover.timeline.timeline import Timeline

MOST_SPANS = 20_000
_ANCHOR_SECONDS = 5.0
"""A device's clock drifts from the host's, so it is read again whenever it is this old and the device is idle."""
_ANCHOR_TRIES, _PROMPT_SECONDS = 4, 1e-3


@dataclass(eq=False)
class Listener:
    """Learns which recorders get spans while it is in `LISTENERS`, and how many each had before."""

    detail: bool
    recorders: dict["SpanRecorder", int] = field(default_factory=dict)


LISTENERS: list[Listener] = []


@dataclass
class _Anchor:
    event: Event
    time: float
    """The earliest that the event can have happened, by the host's clock."""


class _OpenSpan(NamedTuple):
    name: str
    kind: SpanKind
    nbytes: int
    start: Event
    id: int | None = None
    after: Causes = NO_CAUSES
    nvtx_range: Any = None


class _DeviceSpan(NamedTuple):
    lane: str
    opened: _OpenSpan
    end: Event
    anchor: _Anchor
    proof: int | None
    not_before: float

    def measure(self) -> tuple[float, float]:
        """Seconds from the anchor to the start, and from there to the end.

        A span cannot start before it was enqueued. If it seems to, the anchor's event was delayed, and is moved.
        """
        self.end.synchronize()
        offset = self.opened.start.seconds_since(self.anchor.event)
        self.anchor.time = max(self.anchor.time, self.not_before - offset)
        return offset, max(0.0, self.end.seconds_since(self.opened.start))

    def placed(self, offset: float, seconds: float) -> Span:
        name, kind, nbytes, _, number, after, _ = self.opened
        start = self.anchor.time + offset
        return Span(self.lane, name, kind, start, start + seconds, nbytes, self.proof, number, (*after.values(),))


_Unread = _DeviceSpan | tuple[Any, ...]
"""A host's span is its fields, since making a `Span` would take a small proof longer than noting its causes does."""


class SpanRecorder:
    def __init__(self, device: Device | None) -> None:
        self.device = device
        self.device_bytes = 0
        self.planned_for: Card | None = None
        self.origin = time.perf_counter()
        self._unread: collections.deque[_Unread] = collections.deque(maxlen=MOST_SPANS)
        self._unread_count, self._adding = 0, threading.Lock()
        self._spans: collections.deque[Span] = collections.deque(maxlen=MOST_SPANS)
        self._count, self._reading = 0, threading.Lock()
        self.anchor: _Anchor | None = None

    def now(self) -> float:
        return time.perf_counter() - self.origin

    def set_anchor(self, idle_stream: Stream) -> None:
        """Another process on the GPU can delay the event, which would shift every span, so the promptest try counts."""
        if self.anchor is None or self.now() - self.anchor.time > _ANCHOR_SECONDS:
            least_delay = math.inf
            for _ in range(_ANCHOR_TRIES):
                now, event = self.now(), idle_stream.record()
                event.synchronize()
                if (delay := self.now() - now) < least_delay:
                    least_delay, self.anchor = delay, _Anchor(event, now)
                if delay < _PROMPT_SECONDS:
                    break

    def add(self, spans: Sequence[_Unread]) -> None:
        with self._adding:
            for listener in LISTENERS[:]:
                listener.recorders.setdefault(self, self._count + self._unread_count)
            self._unread.extend(spans)
            self._unread_count += len(spans)

    @contextlib.contextmanager
    def host(self, lane: str, name: str, kind: SpanKind, proof: int | None = None, nbytes: int = 0) -> Iterator[None]:
        start = self.now()
        number, after = (None, NO_CAUSES) if kind == "wait" else this_thread.begin(lane)
        nvtx_range = nvtx.profiler and nvtx.start_range(f"wait for {name}" if kind == "wait" else name)
        try:
            yield
        finally:
            end = self.now()
            if nvtx.profiler:
                nvtx.end_range(nvtx_range)
            if number is not None:
                until = (*filter(number.__ne__, this_thread.resume(lane, number).values()),)
                self.add([(lane, name, kind, start, end, nbytes, proof, number, (*after.values(),), until)])
            elif _is_shown(kind, end - start):
                self.add([(lane, name, kind, start, end, nbytes, proof)])

    def add_ended(self, lane: str, name: str, kind: SpanKind, start: float, proof: int, nbytes: int) -> None:
        """For a step of this thread that turns out to be a span only at its end."""
        number, after = this_thread.begin(lane)
        self.add([(lane, name, kind, start, self.now(), nbytes, proof, number, (*after.values(),))])

    def timeline(self) -> Timeline:
        """Each one continues the last: its spans are numbered from `dropped`, and keep their numbers."""
        with self._reading:
            with self._adding:
                unread, count = list(self._unread), self._unread_count
            # This is the slow step, so the spans stay in place until it is over, in case of Ctrl-C.
            news = [span for span in _timed(unread) if _is_shown(span.kind, span.seconds)]
            with self._adding:
                self._unread_count -= count
                while len(self._unread) > self._unread_count:
                    self._unread.popleft()
            if lost := count - len(unread):
                self._spans.clear()
            self._spans.extend(news)
            self._count += lost + len(news)
            return Timeline(
                self._spans,
                device=repr(self.device) if self.device else "",
                dropped=self._count - len(self._spans),
                card=self.device.card if self.device else None,
                planned_for=self.planned_for,
                device_bytes=self.device_bytes,
            )


def _is_shown(kind: SpanKind, seconds: float) -> bool:
    return kind != "wait" or seconds >= SHORTEST_WAIT


def _timed(spans: list[_Unread]) -> Iterator[Span]:
    measured = {}
    for index, span in enumerate(spans):
        if isinstance(span, _DeviceSpan):
            with contextlib.suppress(DeviceError):  # a device that has broken since can tell no times
                measured[index] = span.measure()
    for index, span in enumerate(spans):
        if not isinstance(span, _DeviceSpan):
            yield Span(*span)
        elif index in measured:
            yield span.placed(*measured[index])


class Trace:
    """The device's spans for one proof or batch. They are timed by events, and published once all have happened.

    A stream has at most one open span, in the `lane` or else in one named after the stream.
    """

    def __init__(self, recorder: SpanRecorder, proof: int | None, lane: str = "") -> None:
        self.recorder = recorder
        self.proof = proof
        self.detail = any(listener.detail for listener in LISTENERS[:])
        self._lane = lane
        self._anchor = recorder.anchor
        self._began = recorder.now()
        self._open: dict[Stream, _OpenSpan] = {}
        self._closed: list[tuple[str, _OpenSpan, Event]] = []

    def open_name(self, stream: Stream) -> str | None:
        return self._open[stream].name if stream in self._open else None

    def open(self, stream: Stream, name: str, kind: SpanKind = "kernel", nbytes: int = 0) -> None:
        """Ends the stream's open span, if it has one, where the new one starts."""
        start = stream.record()
        if stream in self._open:
            self.close_at(stream, start)
        self._open_at(stream, start, name, kind, nbytes)

    def close(self, stream: Stream) -> None:
        if stream in self._open:
            self.close_at(stream, stream.record())

    def _open_at(self, stream: Stream, start: Event, name: str, kind: SpanKind, nbytes: int) -> None:
        number, after = stream.order.begin(self._lane or stream.name)
        nvtx_range = nvtx.profiler and nvtx.start_range(name)
        self._open[stream] = _OpenSpan(name, kind, nbytes, start, number, after, nvtx_range)

    def close_at(self, stream: Stream, end: Event | None) -> _OpenSpan | None:
        """Without an end, the span is dropped."""
        if opened := self._open.pop(stream, None):
            if nvtx.profiler:
                nvtx.end_range(opened.nvtx_range)
            if end:
                self._closed.append((self._lane or stream.name, opened, end))
        return opened

    def span(self, stream: Stream, name: str, kind: SpanKind = "kernel", nbytes: int = 0) -> "_Closing":
        """Opens a span now, for a `with` block to close."""
        self.open(stream, name, kind, nbytes)
        return _Closing(self, stream)

    def wait(self, stream: Stream, events: list[Event], reason: str) -> None:
        """Makes the stream wait. A span that is open is cut around the wait, which thus never counts as work."""
        if not events:
            return
        before = stream.record()
        for event in events:
            stream.wait(event)
        after = stream.record()
        self._closed.append((self._lane or stream.name, _OpenSpan(reason, "wait", 0, before), after))
        if interrupted := self.close_at(stream, before):
            self._open_at(stream, after, interrupted.name, interrupted.kind, 0)

    def publish(self) -> None:
        assert self._anchor
        closed, self._closed = self._closed, []
        self.recorder.add([_DeviceSpan(*span, self._anchor, self.proof, self._began) for span in closed])


class _Closing:
    """A generator would cost a small proof three times the calls."""

    def __init__(self, trace: Trace, stream: Stream) -> None:
        self._trace = trace
        self._stream = stream

    def __enter__(self) -> None:
        pass

    def __exit__(self, failure: object, *_: object) -> None:
        stream = self._stream
        self._trace.close_at(stream, None if failure else stream.record())
