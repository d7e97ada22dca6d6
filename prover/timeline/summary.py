"""A timeline in a few figures: how busy the GPU was, how fast data moved, and what the GPU waited for."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from prover.timeline.span import Interval, Span, SpanKind, busy_intervals, covered, gaps_between, turns_on_bus

_TRANSFER_KINDS = "read", "stage", "upload", "download"
_STAGE_KINDS = "synthesis", "kernel", "host"
_CAUSE_KINDS = "wait", "upload", "stage", "read", "synthesis", "host", "download"
"""The most direct explanation of an idle GPU comes first."""
SHORTEST_WAIT = 50e-6
"""Seconds. Shorter ones are not shown."""
_LISTED_GAPS = 5
_LISTED_CAUSES = 4
_LEAST_CAUSE_SHARE = 0.1


@dataclass(frozen=True)
class Transfer:
    """All the spans of one kind and name."""

    kind: SpanKind
    name: str
    nbytes: int
    seconds: float
    """Spans that run side by side count once. An upload's include pinning or staging, but no wait for the bus."""

    @property
    def gb_per_second(self) -> float:
        return self.nbytes / self.seconds / 1e9 if self.seconds else 0.0


@dataclass(frozen=True)
class Stage:
    """All the spans of one kind and name that compute."""

    kind: SpanKind
    name: str
    count: int
    seconds: float
    """Spans that run side by side count once. Different stages overlap, so their times can add up to more than all."""


@dataclass(frozen=True)
class IdleGap:
    start: float
    """Seconds after the timeline's start."""
    seconds: float
    waited_for: str
    """Empty if nothing was recorded meanwhile."""


@dataclass(frozen=True)
class Summary:
    seconds: float
    gpu_busy: float
    """The share of the time in which a kernel runs, from 0 to 1."""
    transfers: tuple[Transfer, ...]
    idle_gaps: tuple[IdleGap, ...]
    """The longest few, longest first."""
    stages: tuple[Stage, ...] = ()
    """Longest first."""
    prediction: str = ""

    @property
    def upload_gb_per_second(self) -> float:
        uploads = [transfer for transfer in self.transfers if transfer.kind == "upload"]
        seconds = sum(upload.seconds for upload in uploads)
        return sum(upload.nbytes for upload in uploads) / seconds / 1e9 if seconds else 0.0

    def __str__(self) -> str:
        opening = f"a prediction for {self.prediction}: kernels run" if self.prediction else "kernels ran"
        lines = [f"{opening} for {self.gpu_busy:.1%} of {duration_text(self.seconds)}"]
        if self.stages:
            width = max(len(stage.name) for stage in self.stages)
            lines.append("stages:")
            lines += [
                f"  {stage.name:<{width}} {duration_text(stage.seconds):>9} in {stage.count:,} {stage.kind}"
                f" span{'s' * (stage.count != 1)}"
                for stage in self.stages
            ]
        if self.transfers:
            labels = [label_of(transfer.kind, transfer.name) for transfer in self.transfers]
            width = max(map(len, labels))
            lines.append("transfers:")
            lines += [
                f"  {label:<{width}} {_size_text(transfer.nbytes):>10} in {duration_text(transfer.seconds):>8}"
                f" {transfer.gb_per_second:7.2f} GB/s"
                for label, transfer in zip(labels, self.transfers, strict=True)
            ]
        if self.idle_gaps:
            lines.append("longest idle gaps:")
            lines += [
                f"  {duration_text(gap.seconds):>8} at {duration_text(gap.start):>8}"
                + (f", waiting for {gap.waited_for}" if gap.waited_for else "")
                for gap in self.idle_gaps
            ]
        return "\n".join(lines)


def summarize(spans: Sequence[Span], bounds: Interval) -> Summary:
    busy, seconds = busy_intervals(spans), bounds[1] - bounds[0]
    longest = heapq.nlargest(_LISTED_GAPS, gaps_between(busy, bounds), key=lambda gap: gap[1] - gap[0])
    gaps = tuple(IdleGap(start - bounds[0], end - start, _cause(spans, start, end)) for start, end in longest)
    share = min(1.0, covered(busy) / seconds) if seconds else 0.0
    return Summary(seconds, share, _transfers(spans), gaps, _stages(spans))


def duration_text(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.{1 if seconds >= 0.01 else 2}f} ms"


def _size_text(nbytes: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if nbytes >> power:
            return f"{nbytes / 2**power:.1f} {unit}"
    return f"{nbytes} B"


def label_of(kind: str, name: str) -> str:
    return name if kind in ("wait", "host") or name.startswith(kind) else f"{kind} {name}"


def _grouped(spans: Iterable[Span], kinds: Sequence[str]) -> dict[tuple[SpanKind, str], list[Span]]:
    groups: dict[tuple[SpanKind, str], list[Span]] = {}
    for span in spans:
        if span.kind in kinds:
            groups.setdefault((span.kind, span.name), []).append(span)
    return groups


def _seconds(spans: Iterable[Span]) -> float:
    return covered((span.start, span.end) for span in spans)


def _stages(spans: Sequence[Span]) -> tuple[Stage, ...]:
    stages = (Stage(*key, len(group), _seconds(group)) for key, group in _grouped(spans, _STAGE_KINDS).items())
    return tuple(sorted(stages, key=lambda stage: -stage.seconds))


def _transfers(spans: Sequence[Span]) -> tuple[Transfer, ...]:
    groups, transfers = _grouped((span for span in spans if span.nbytes), _TRANSFER_KINDS), []
    on_bus: dict[str, list[Interval]] = defaultdict(list)
    for span, turns in turns_on_bus(span for span in spans if span.nbytes):
        on_bus[span.name] += turns
    for (kind, name), group in groups.items():
        preparing = [(span.start, span.end) for span in groups.get(("stage", name), [])]
        seconds = covered(on_bus[name] + preparing) if kind == "upload" else _seconds(group)
        transfers.append(Transfer(kind, name, sum(span.nbytes for span in group), seconds))
    return tuple(sorted(transfers, key=lambda transfer: _TRANSFER_KINDS.index(transfer.kind)))


def _cause(spans: Sequence[Span], start: float, end: float) -> str:
    """The main spans of the most direct kind that fills half of the gap, or else of the kind that fills most."""
    parts: dict[str, dict[str, list[Interval]]] = {kind: defaultdict(list) for kind in _CAUSE_KINDS}
    kernel_lanes = {span.lane for span in spans if span.kind == "kernel"}
    for span in spans:
        if span.kind == "wait" and span.lane not in kernel_lanes:
            continue  # A reader that is ahead waits because the GPU is behind, not the other way round.
        if span.kind in parts and span.start < end and start < span.end:
            parts[span.kind][span.name].append((max(start, span.start), min(end, span.end)))

    def filled(kind: str) -> float:
        return min((end - start) / 2, covered(part for group in parts[kind].values() for part in group))

    kind = max(_CAUSE_KINDS, key=filled)
    seconds = {name: covered(group) for name, group in parts[kind].items()}
    longest = heapq.nlargest(_LISTED_CAUSES, seconds, key=seconds.__getitem__)
    main = [name for name in longest if seconds[name] >= _LEAST_CAUSE_SHARE * seconds[longest[0]]]
    return ", ".join(label_of(kind, name) for name in sorted(main, key=lambda name: min(parts[kind][name])))
