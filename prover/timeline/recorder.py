"""Records spans of host and device work on one clock, keeping only the latest.

Asking the device for a proof's times takes about a millisecond, so that waits until someone reads the timeline.
"""

import collections
import contextlib
import math
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from field.device import Device, DeviceError
from field.device.base import Event, Stream
from prover.timeline.span import Span, SpanKind
from prover.timeline.timeline import Timeline

MOST_SPANS = 20_000
_SHORTEST_WAIT = 50e-6
_ANCHOR_SECONDS = 5.0
"""A device's clock drifts from the host's, so it is read again whenever it is this old and the device is idle."""
_ANCHOR_TRIES, _PROMPT_SECONDS = 4, 1e-3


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
        (name, kind, nbytes, _), start = self.opened, self.anchor.time + offset
        return Span(self.lane, name, kind, start, start + seconds, nbytes, self.proof)


class SpanRecorder:
    def __init__(self, device: Device) -> None:
        self._device, self._origin = device, time.perf_counter()
        self._unread: collections.deque[Span | _DeviceSpan] = collections.deque(maxlen=MOST_SPANS)
        self._unread_count, self._adding = 0, threading.Lock()
        self._spans: collections.deque[Span] = collections.deque(maxlen=MOST_SPANS)
        self._count, self._reading = 0, threading.Lock()
        self.anchor: _Anchor | None = None

    def now(self) -> float:
        return time.perf_counter() - self._origin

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

    def add(self, spans: Sequence[Span | _DeviceSpan]) -> None:
        with self._adding:
            self._unread.extend(spans)
            self._unread_count += len(spans)

    @contextlib.contextmanager
    def host(self, lane: str, name: str, kind: SpanKind, proof: int | None = None, nbytes: int = 0) -> Iterator[None]:
        start = self.now()
        try:
            yield
        finally:
            if _is_shown(kind, (end := self.now()) - start):
                self.add([Span(lane, name, kind, start, end, nbytes, proof)])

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
            return Timeline(self._spans, device=repr(self._device), dropped=self._count - len(self._spans))


def _is_shown(kind: SpanKind, seconds: float) -> bool:
    return kind != "wait" or seconds >= _SHORTEST_WAIT


def _timed(spans: list[Span | _DeviceSpan]) -> Iterator[Span]:
    measured = {}
    for index, span in enumerate(spans):
        if isinstance(span, _DeviceSpan):
            with contextlib.suppress(DeviceError):  # a device that has broken since can tell no times
                measured[index] = span.measure()
    for index, span in enumerate(spans):
        if isinstance(span, Span):
            yield span
        elif index in measured:
            yield span.placed(*measured[index])


class Trace:
    """The device's spans for one proof or batch. They are timed by events, and published once all have happened."""

    def __init__(self, recorder: SpanRecorder, proof: int | None) -> None:
        self.recorder, self.proof, self._anchor, self._began = recorder, proof, recorder.anchor, recorder.now()
        self._open: dict[Stream, _OpenSpan] = {}
        self._closed: list[tuple[str, _OpenSpan, Event]] = []

    @contextlib.contextmanager
    def span(self, stream: Stream, name: str, kind: SpanKind = "kernel", nbytes: int = 0) -> Iterator[None]:
        self._open[stream] = _OpenSpan(name, kind, nbytes, stream.record())
        try:
            yield
            self._closed.append((stream.name, self._open[stream], stream.record()))
        finally:
            del self._open[stream]

    def wait(self, stream: Stream, events: list[Event], reason: str) -> None:
        """Makes the stream wait. A span that is open is cut around the wait, which thus never counts as work."""
        if not events:
            return
        before = stream.record()
        for event in events:
            stream.wait(event)
        after = stream.record()
        self._closed.append((stream.name, _OpenSpan(reason, "wait", 0, before), after))
        if interrupted := self._open.get(stream):
            self._closed.append((stream.name, interrupted, before))
            self._open[stream] = _OpenSpan(interrupted.name, interrupted.kind, 0, after)

    def publish(self) -> None:
        assert self._anchor
        closed, self._closed = self._closed, []
        self.recorder.add([_DeviceSpan(*span, self._anchor, self.proof, self._began) for span in closed])
