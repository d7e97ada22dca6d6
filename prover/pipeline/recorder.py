"""Records spans of host and device work on one clock, keeping only the latest."""

import collections
import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from field.device import Device, Event, Stream
from prover.pipeline.timeline import Timeline
from prover.pipeline.timeline_span import Span, SpanKind

MOST_SPANS = 20_000
_SHORTEST_WAIT = 50e-6
_ANCHOR_SECONDS = 5.0
"""A device's clock drifts from the host's, so it is read again whenever it is this old and the device is idle."""


class Recorder:
    def __init__(self, device: Device) -> None:
        self._device, self._origin = device, time.perf_counter()
        self._spans: collections.deque[Span] = collections.deque(maxlen=MOST_SPANS)
        self._count, self._lock = 0, threading.Lock()
        self.anchor: tuple[Event, float] | None = None
        """An event, and its time on this clock."""

    def now(self) -> float:
        return time.perf_counter() - self._origin

    def set_anchor(self, idle_stream: Stream) -> None:
        if self.anchor is None or self.now() - self.anchor[1] > _ANCHOR_SECONDS:
            event, now = idle_stream.record(), self.now()
            event.synchronize()
            self.anchor = event, now

    def add(self, span: Span) -> None:
        if span.kind != "wait" or span.end - span.start >= _SHORTEST_WAIT:
            with self._lock:
                self._spans.append(span)
                self._count += 1

    @contextlib.contextmanager
    def host(self, lane: str, name: str, kind: SpanKind, proof: int | None = None, nbytes: int = 0) -> Iterator[None]:
        start = self.now()
        try:
            yield
        finally:
            self.add(Span(lane, name, kind, start, self.now(), nbytes, proof))

    def timeline(self) -> Timeline:
        with self._lock:
            spans, dropped = list(self._spans), self._count - len(self._spans)
        return Timeline(spans, device=repr(self._device), dropped=dropped)


@dataclass
class _OpenSpan:
    name: str
    kind: SpanKind
    nbytes: int
    start: Event


class Trace:
    """The device's spans for one proof or batch. They are timed by events, and read once all have happened."""

    def __init__(self, recorder: Recorder, proof: int | None) -> None:
        self.recorder, self.proof, self._anchor = recorder, proof, recorder.anchor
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
        anchor, anchor_time = self._anchor
        closed, self._closed = self._closed, []
        for lane, span, end in closed:
            end.synchronize()
            start = anchor_time + span.start.seconds_since(anchor)
            seconds = max(0.0, end.seconds_since(span.start))
            self.recorder.add(Span(lane, span.name, span.kind, start, start + seconds, span.nbytes, self.proof))
