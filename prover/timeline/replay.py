"""Plays a timeline's spans again, with some of them longer or shorter.

Each span starts after those that it came after, and the host's delay in between stays as it was. Kernels that run side
by side share the device equally, and uploads take turns on the bus. Host steps take as long as they did.
"""

import bisect
import collections
import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from prover.errors import InputError
from prover.timeline.span import Interval, Span, merged, turns_on_bus
from prover.timeline.summary import SHORTEST_WAIT, label_of

Stretch = Callable[[Span], float]
"""How many times as long a kernel or an upload takes, or the staging for one."""

_CLOCK_SKEW = 1e-4
"""Between the host's clock and the device's, in seconds."""


@dataclass(eq=False)
class _Point:
    """The start or the end of a span."""

    span: Span | None
    recorded: float
    is_start: bool = False
    time: float = -math.inf
    """In the replay. Until no cause is `pending`, it is a lower bound."""
    pending: int = 0
    effects: list[tuple["_Point", float]] = field(default_factory=list)
    """Later points, each with its delay."""
    last_cause: Span | None = None


def _is_device_work(span: Span) -> bool:
    """Not so a user's function in place of a stage, if its own launches were recorded."""
    return span.kind in ("kernel", "upload") and not span.until


def _own_seconds(spans: Sequence[Span]) -> dict[Span, float]:
    """What each kernel and each upload would have taken alone."""
    spans = list(filter(_is_device_work, spans))
    seconds = {span: 0.0 for span in spans if span.kind == "kernel"}
    edges = [(time, is_end, span) for span in seconds for is_end, time in enumerate((span.start, span.end))]
    running: set[Span] = set()
    share = last = 0.0
    for time, is_end, span in sorted(edges, key=lambda edge: edge[:2]):
        share += (time - last) / len(running) if running else 0.0
        last = time
        seconds[span] += share if is_end else -share
        (running.remove if is_end else running.add)(span)
    return seconds | {span: sum(end - start for start, end in turns) for span, turns in turns_on_bus(spans)}


class _Graph:
    """The points, and the order among them."""

    def __init__(self, spans: Sequence[Span], bounds: Interval, stretch: Stretch) -> None:
        self.origin = _Point(None, bounds[0], time=bounds[0])
        self.starts = {span.id: _Point(span, span.start, is_start=True) for span in spans}
        self.ends = {span.id: _Point(span, span.end) for span in spans}
        self._stretch = stretch
        self._bus_busy = merged((span.start, span.end) for span in spans if span.kind == "upload")
        for span in spans:
            start, end = self.starts[span.id], self.ends[span.id]
            self._link(start, span.after, self.origin)
            if not _is_device_work(span):
                self._link(end, span.until, start)

    def _link(self, point: _Point, causes: Sequence[int], first: _Point) -> None:
        """The time since the last of the causes was the host's, so that cause keeps it as a delay."""
        links = [(first, first.recorded, 0.0)]
        links += [self._reached(point, self.starts[cause]) for cause in causes if cause in self.starts]
        last = max(reversed(links), key=lambda link: link[1])
        for link in links:
            cause, recorded, delay = link
            if link is last:
                delay += self._host_delay(cause, recorded, point)
            cause.effects.append((point, delay))
            point.pending += 1

    def _reached(self, point: _Point, start: _Point) -> tuple[_Point, float, float]:
        """What the point waited for in a span: a point, the recorded time, and the seconds between in the replay."""
        assert start.span and point.span
        cause = start.span
        if not _is_device_work(cause):
            has_ended = cause.end <= point.recorded and point.span.id not in cause.until
            return (self.ends[cause.id], cause.end, 0.0) if has_ended else (start, cause.start, 0.0)
        if cause.end <= point.recorded + _CLOCK_SKEW:
            return self.ends[cause.id], cause.end, 0.0
        elapsed = max(0.0, point.recorded - cause.start)  # it waited for an event within the span
        return start, cause.start + elapsed, elapsed * self._stretch(cause)

    def _host_delay(self, cause: _Point, since: float, point: _Point) -> float:
        """No delay if an upload was waiting for the bus instead. One within a span of staging goes with the rate."""
        if point.is_start and point.span and point.span.kind == "upload":
            index = bisect.bisect_left(self._bus_busy, (point.recorded,))
            if index and self._bus_busy[index - 1][1] > max(since, point.recorded - _CLOCK_SKEW):
                return 0.0
        around = [cause.span] * cause.is_start + [point.span] * (not point.is_start)
        factor = next((self._stretch(span) for span in around if span and span.kind == "stage"), 1.0)
        return factor * max(0.0, point.recorded - since)


class _Player:
    """Gives each point its time, in order."""

    def __init__(self, graph: _Graph, work: dict[Span, float]) -> None:
        self._graph = graph
        self._work = work
        self._now = graph.origin.time
        self._due: list[tuple[float, int, _Point]] = []
        self._serial = itertools.count()
        self._kernels: dict[_Point, float] = {}
        """The end of each one that runs, and the seconds that it would still take alone."""
        self._waiting_uploads: list[_Point] = []
        self._upload_end: _Point | None = None

    def play(self) -> None:
        self._happen(self._graph.origin)
        while self._due or self._kernels or self._waiting_uploads:
            due = self._due[0][0] if self._due else math.inf
            if self._waiting_uploads and not self._upload_end and due > self._now + _CLOCK_SKEW / 2:
                self._start_upload()
                continue
            first = min(self._kernels, key=self._kernels.__getitem__, default=None)
            if first and (end := self._now + self._kernels[first] * len(self._kernels)) <= due:
                self._advance(end)
                del self._kernels[first]
                self._happen(first)
            else:
                self._advance(due)
                self._arrive(heapq.heappop(self._due)[2])

    def _advance(self, time: float) -> None:
        for end in self._kernels:
            self._kernels[end] -= (time - self._now) / len(self._kernels)
        self._now = time

    def _arrive(self, point: _Point) -> None:
        if point.is_start and (span := point.span) and span in self._work:
            if span.kind == "upload":
                self._waiting_uploads.append(point)
                return
            self._kernels[self._graph.ends[span.id]] = self._work[span]
        if point is self._upload_end:
            self._upload_end = None
        self._happen(point)

    def _start_upload(self) -> None:
        """Those that wait go in the order that the driver gave them in the recording."""
        point = min(self._waiting_uploads, key=lambda each: each.span.end if each.span else 0.0)
        self._waiting_uploads.remove(point)
        assert point.span
        self._upload_end = self._graph.ends[point.span.id]
        self._schedule(self._upload_end, self._now + self._work[point.span])
        self._happen(point)

    def _schedule(self, point: _Point, time: float) -> None:
        heapq.heappush(self._due, (max(time, self._now), next(self._serial), point))

    def _happen(self, point: _Point) -> None:
        point.time = self._now
        for effect, delay in point.effects:
            if self._now + delay > effect.time:
                effect.time, effect.last_cause = self._now + delay, point.span
            effect.pending -= 1
            if not effect.pending:
                self._schedule(effect, effect.time)


def replay(recorded: Sequence[Span], bounds: Interval, stretch: Stretch) -> tuple[list[Span], Interval]:
    spans = [span for span in recorded if span.kind != "wait"]
    if any(span.id is None for span in spans):
        raise InputError("this timeline does not hold what its spans waited for: record it again, with this version")
    if len({span.id for span in spans}) < len(spans):
        raise InputError("this timeline joins the spans of several processes: record one prover's, to replay it")
    graph = _Graph(spans, bounds, stretch)
    _Player(graph, {span: seconds * stretch(span) for span, seconds in _own_seconds(spans).items()}).play()
    if any(point.pending for points in (graph.starts, graph.ends) for point in points.values()):
        raise InputError("this timeline is damaged, since its spans wait for each other: record it again")
    played = [replace(span, start=graph.starts[span.id].time, end=graph.ends[span.id].time) for span in spans]
    rest = bounds[1] - max((span.end for span in spans), default=bounds[0])
    end = max((span.end for span in played), default=bounds[0]) + rest
    return [*played, *_waits(played, graph)], (bounds[0], end)


def _waits(played: list[Span], graph: _Graph) -> Iterator[Span]:
    """A gap between two kernel spans of a lane is a wait for the later one's last cause, if that was on the device."""
    lanes = collections.defaultdict(list)
    for span in sorted(played, key=lambda span: span.start):
        if span.kind in ("kernel", "download"):
            lanes[span.lane].append(span)
    for lane, spans in lanes.items():
        for earlier, span in itertools.pairwise(spans):
            cause = graph.starts[span.id].last_cause
            if cause and cause.lane != lane and _is_device_work(cause) and span.start - earlier.end >= SHORTEST_WAIT:
                name = cause.name if cause.kind == "kernel" else label_of(cause.kind, cause.name)
                yield Span(lane, name, "wait", earlier.end, span.start, proof=span.proof)
