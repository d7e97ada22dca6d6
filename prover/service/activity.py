"""A device's recent spans, which outlive its keys and its process."""

import collections
import dataclasses
import threading
import time
from collections.abc import Iterable, Mapping

from prover.timeline.span import Interval, Span, busy_intervals, covered, shifted
from prover.timeline.timeline import Timeline

_MOST_SPANS = 20_000
_RECENT_SECONDS = 60.0
_TRANSFERS = "read", "upload", "download"


class Activity:
    def __init__(self) -> None:
        self._spans: collections.deque[Span] = collections.deque(maxlen=_MOST_SPANS)
        self._lock = threading.Lock()
        self._since = time.time()

    def add(self, spans: Iterable[Span]) -> None:
        with self._lock:
            self._spans.extend(spans)
            if len(self._spans) == _MOST_SPANS:
                self._since = self._spans[0].start

    def between(self, start: float, end: float) -> list[Span]:
        with self._lock:
            spans = [span for span in self._spans if span.end > start and span.start < end]
        return list(Timeline(spans).between(start, max(start, end)).spans)

    def rates(self) -> tuple[float, dict[str, float]]:
        """The busy share, and each kind of transfer's bytes a second, over the last minute or what is kept of it."""
        now = time.time()
        start = max(self._since, now - _RECENT_SECONDS)
        spans = self.between(start, now)
        rates = {}
        for kind in _TRANSFERS:
            moves = [span for span in spans if span.kind == kind and span.nbytes]
            seconds = covered((span.start, span.end) for span in moves)
            rates[kind] = sum(span.nbytes for span in moves) / seconds if seconds else 0.0
        return covered(busy_intervals(spans)) / (now - start) if now > start else 0.0, rates


def timeline_of(spans: Mapping[str, list[Span]], device: str, title: str, bounds: Interval) -> Timeline:
    """Time counts from the start of `bounds`. With several workers, each lane starts with its worker's name."""
    named = [
        dataclasses.replace(span, lane=f"{worker} {span.lane}") if len(spans) > 1 else span
        for worker, own in spans.items()
        for span in own
    ]
    return Timeline(shifted(named, -bounds[0]), device, title, bounds=(0.0, max(0.0, bounds[1] - bounds[0])))
