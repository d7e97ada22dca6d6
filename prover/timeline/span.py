"""What a timeline is made of."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from field.device.card import Card

SpanKind = Literal["read", "stage", "upload", "kernel", "download", "wait", "host", "synthesis"]
Interval = tuple[float, float]

_STEPS = "synthesis", "read", "stage", "upload", "kernel", "download", "host", "wait"

Instant = float
"""Pickled timelines may name it."""


@dataclass(frozen=True)
class Span:
    """One step of work, in seconds on the clock that all spans of a timeline share."""

    lane: str
    name: str
    """For a wait, what was waited for."""
    kind: SpanKind
    start: float
    end: float
    nbytes: int = 0
    proof: int | None = None
    """None for loading a key, and for work outside a proof."""
    id: int | None = None
    """Other spans name it by this. A wait has none."""
    after: tuple[int, ...] = ()
    """The spans that had to come first. What those came after is left out."""
    until: tuple[int, ...] = ()
    """The spans that a host thread waited for within this one."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True, repr=False)
class TimelineData:
    """What a `Timeline` holds, for the modules that draw, save and replay it."""

    spans: Sequence[Span]
    device: str = ""
    title: str = ""
    dropped: int = 0
    """How many earlier spans were forgotten, to bound memory."""
    bounds: Interval = None  # type: ignore[assignment]
    """The time that it covers: from the first span to the last, unless given."""
    card: Card | None = None
    """The GPU's figures."""
    planned_for: Card | None = None
    """The card that its prover's plans were made for, if that is another."""
    device_bytes: int = 0
    """The device memory that its prover held, if that is known."""
    prediction: str = ""
    """What `what_if` assumed. It is empty for a timeline that was measured."""

    def __post_init__(self) -> None:
        vars(self)["spans"] = spans = tuple(self.spans)
        if not self.bounds:
            vars(self)["bounds"] = min((s.start for s in spans), default=0.0), max((s.end for s in spans), default=0.0)


def shifted(spans: Iterable[Span], seconds: float) -> list[Span]:
    return [replace(span, start=span.start + seconds, end=span.end + seconds) for span in spans]


def _family(lane: str) -> str:
    return lane.rstrip("0123456789")


def parts_of(name: str) -> tuple[str, str]:
    """The work and its stage, of a name such as "MSM h: sort". For any other name, that twice."""
    work, _, stage = name.partition(": ")
    return work, stage or work


def lanes_of(spans: Iterable[Span]) -> list[str]:
    """The lanes in the order in which a proof passes through them."""
    steps: dict[str, int] = {}
    for span in spans:
        steps[span.lane] = min(_STEPS.index(span.kind), steps.get(span.lane, len(_STEPS)))

    def place(lane: str) -> tuple[int, str, int]:
        only_waits = _STEPS[steps[lane]] == "wait"  # Such a lane admits work, so it comes first.
        return -1 if only_waits else steps[lane], _family(lane), len(lane)

    return sorted(sorted(steps), key=place)


def packed(spans: Sequence[Span]) -> list[Span]:
    """Moves each host step to the first lane of its pool that is free, since any of the threads may have taken it."""
    steps = sorted((span for span in spans if span.kind == "host"), key=lambda span: span.start)
    ends = dict.fromkeys(lanes_of(steps), float("-inf"))
    result = [span for span in spans if span.kind != "host"]
    for span in steps:
        free = (lane for lane, end in ends.items() if _family(lane) == _family(span.lane) and end <= span.start)
        lane = next(free, span.lane)
        ends[lane] = span.end
        result.append(replace(span, lane=lane))
    return result


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    """The union, as intervals that are in order and do not touch."""
    union: list[Interval] = []
    for start, end in sorted(intervals):
        if union and start <= union[-1][1]:
            union[-1] = union[-1][0], max(end, union[-1][1])
        elif start < end:
            union.append((start, end))
    return union


def covered(intervals: Iterable[Interval]) -> float:
    return sum(end - start for start, end in merged(intervals))


def turns_on_bus(spans: Iterable[Span]) -> Iterator[tuple[Span, list[Interval]]]:
    """Each upload, and when it had the bus. Of two that overlap, the one that ends later was waiting for the other."""
    taken: list[Interval] = []
    for span in sorted((span for span in spans if span.kind == "upload"), key=lambda span: span.end):
        overlaps = []
        while taken and taken[-1][1] > span.start:
            overlaps.append(taken.pop())
        yield span, gaps_between(overlaps[::-1], (span.start, span.end))
        taken.append((min([span.start, *(start for start, _ in overlaps)]), span.end))


def busy_intervals(spans: Iterable[Span]) -> list[Interval]:
    """When a kernel runs, in any lane."""
    return merged((span.start, span.end) for span in spans if span.kind == "kernel")


def gaps_between(union: list[Interval], bounds: Interval) -> list[Interval]:
    edges = [bounds[0], *(edge for interval in union for edge in interval), bounds[1]]
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]
