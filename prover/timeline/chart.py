"""Timelines as matplotlib charts."""

import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter

from prover.timeline.span import Interval, Span, TimelineData, busy_intervals, gaps_between, lanes_of, packed, parts_of
from prover.timeline.summary import duration_text, summarize

# Red means an idle GPU and nothing else, so no proof has it.
_PROOF_COLOURS = (
    *("#7fb2e5", "#f2c14e", "#7cc48f", "#b9a0de", "#62cbd0"),
    *("#c9a77c", "#bcd35f", "#8f9bea", "#f5e07a", "#a5d8c4"),
)
_PREDICTION_COLOUR = "#8a4b00"
_KEY_COLOUR, _BUSY_COLOUR, _IDLE_COLOUR, _NOTE_COLOUR = "#bfc4ca", "#27323f", "#e02f2f", "#5c6670"

_WIDTH_INCHES, _LANE_INCHES, _TITLE_INCHES, _FOOT_INCHES, _DPI = 13, 0.29, 0.5, 0.8, 130
_BAR_HEIGHT = 0.8
_OVERVIEW_ROW = -1.25
_LABEL_POINTS, _LETTER_WIDTH = 7.5, 0.62
_LEAST_OUTLINED_SHARE = 1 / 400
"""An outline would hide a bar that takes less of the time axis than this."""
_MOST_SPANS_WITH_HAIRLINES = 2000
"""A hairline shows a span that is thinner than a pixel, but many of them would look like solid work."""


class _Bar(NamedTuple):
    start: float
    end: float
    row: float
    label: str


def render(timeline: TimelineData, image_format: str) -> bytes:
    """The chart as an image. pyplot stays out of it, so any thread may call this, with or without a display."""
    image = io.BytesIO()
    draw_stacked([timeline], Figure()).savefig(image, format=image_format, dpi=_DPI)
    return image.getvalue()


def draw_stacked(timelines: Sequence[TimelineData], figure: Figure) -> Figure:
    figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(len(timelines))
    axes = grid.subplots(sharex=True, squeeze=False)[:, 0]
    longest = max(timeline.bounds[1] - timeline.bounds[0] for timeline in timelines)
    colours = _name_colours(timelines)
    rows = [draw(timeline, ax, longest, colours) for timeline, ax in zip(timelines, axes, strict=True)]
    for ax in axes:
        ax.label_outer()
    grid.set_height_ratios(rows)
    figure.set_size_inches(_WIDTH_INCHES, sum(rows) * _LANE_INCHES + len(rows) * _TITLE_INCHES + _FOOT_INCHES)
    figure.legend(handles=_legend(timelines, colours), loc="outside lower center", ncols=8, frameon=False, fontsize=9)
    return figure


def _name_colours(timelines: Sequence[TimelineData]) -> dict[str, str]:
    """Where there is no proof to tell from another, colours tell the longest kernels apart, in order of first use."""
    spans = [span for timeline in timelines for span in timeline.spans]
    if any(span.proof is not None for span in spans):
        return {}
    seconds: dict[str, float] = defaultdict(float)
    for span in spans:
        if span.kind == "kernel":
            seconds[span.name] += span.seconds
    longest = sorted(seconds, key=seconds.__getitem__)[-len(_PROOF_COLOURS) :]
    return dict(zip((name for name in seconds if name in longest), _PROOF_COLOURS, strict=False))


def draw(timeline: TimelineData, ax: Axes, axis_seconds: float = 0.0, colours: dict[str, str] | None = None) -> float:
    """Time counts from the timeline's start, on an axis at least `axis_seconds` long. Returns the height in rows."""
    spans = packed(timeline.spans)
    lanes, seconds = lanes_of(spans), timeline.bounds[1] - timeline.bounds[0]
    axis_seconds = max(axis_seconds, seconds) or 1.0
    _draw_overview(timeline, ax, len(lanes))
    colours = _name_colours([timeline]) if colours is None else colours
    _draw_spans(spans, timeline.bounds[0], ax, lanes, axis_seconds, colours)
    _draw_frame(timeline, ax, lanes, axis_seconds)
    if 0 < seconds < 0.9 * axis_seconds:
        ax.axvline(seconds, color=_BUSY_COLOUR, linewidth=1)
        note = f"done {duration_text(axis_seconds - seconds)} sooner"
        ax.text((seconds + axis_seconds) / 2, _OVERVIEW_ROW, note, ha="center", va="center", weight="bold")
    return len(lanes) - _OVERVIEW_ROW


def _processor(timeline: TimelineData) -> str:
    return "CPU" if timeline.device.startswith("cpu") else "GPU"


def _draw_overview(timeline: TimelineData, ax: Axes, lane_count: int) -> None:
    """A row that says busy or idle, with the idle time shaded across all lanes."""
    origin = timeline.bounds[0]

    def bars(intervals: list[Interval], label: str, row: float = _OVERVIEW_ROW) -> list[_Bar]:
        return [_Bar(start - origin, end - origin, row, label) for start, end in intervals]

    busy = busy_intervals(timeline.spans)
    idle = gaps_between(busy, timeline.bounds)
    middle, height = (_OVERVIEW_ROW + lane_count) / 2, lane_count - _OVERVIEW_ROW
    _fill(ax, bars(idle, "", middle), height, facecolor=_IDLE_COLOUR, alpha=0.13, zorder=0.5)
    for state, colour in ((bars(busy, "busy"), _BUSY_COLOUR), (bars(idle, "idle"), _IDLE_COLOUR)):
        _fill(ax, state, 1.0, facecolor=colour)
        ax.add_artist(_Labels(ax, state, color="white", weight="bold"))


def _draw_spans(
    spans: list[Span], origin: float, ax: Axes, lanes: list[str], axis_seconds: float, colours: dict[str, str]
) -> None:
    rows = {lane: row for row, lane in enumerate(lanes)}
    first_proof = min((span.proof for span in spans if span.proof is not None), default=0)
    work: dict[str, list[_Bar]] = defaultdict(list)
    waits: dict[str, list[_Bar]] = defaultdict(list)
    for span in spans:
        if span.proof is not None:
            colour = _PROOF_COLOURS[(span.proof - first_proof) % len(_PROOF_COLOURS)]
        else:
            colour = colours.get(span.name, _KEY_COLOUR) if span.kind == "kernel" else _KEY_COLOUR
        bar = _Bar(span.start - origin, span.end - origin, rows[span.lane], span.name)
        (waits if span.kind == "wait" else work)[colour].append(bar)
    for colour, bars in waits.items():
        _fill(ax, bars, _BAR_HEIGHT, facecolor="none", edgecolor=colour, hatch="////", alpha=0.6, zorder=0.8)
    for colour, bars in work.items():
        wide = [bar for bar in bars if bar.end - bar.start >= _LEAST_OUTLINED_SHARE * axis_seconds]
        hairline = 0.4 if len(spans) <= _MOST_SPANS_WITH_HAIRLINES else 0.0
        _fill(ax, bars, _BAR_HEIGHT, facecolor=colour, edgecolor=colour, linewidth=hairline)
        _fill(ax, wide, _BAR_HEIGHT, facecolor="none", edgecolor="white", linewidth=0.5, zorder=1.5)
    ax.add_artist(_Labels(ax, [bar for bars in work.values() for bar in bars], color="black"))
    ax.add_artist(_Labels(ax, [bar for bars in waits.values() for bar in bars], color=_NOTE_COLOUR, style="italic"))


def _draw_frame(timeline: TimelineData, ax: Axes, lanes: list[str], axis_seconds: float) -> None:
    ax.set(xlim=(0, axis_seconds), ylim=(len(lanes) - 0.4, _OVERVIEW_ROW - 0.6))
    ax.set_yticks([_OVERVIEW_ROW, *range(len(lanes))], [_processor(timeline), *lanes], fontsize=9, parse_math=False)
    ax.get_yticklabels()[0].set(fontweight="bold", fontsize=11)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    unit, scale = ("seconds", 1) if axis_seconds >= 1 else ("milliseconds", 1000)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds * scale:g}"))
    ax.set_xlabel(unit)

    summary = summarize(timeline.spans, timeline.bounds)
    headline = f"{_processor(timeline)} busy {summary.gpu_busy:.0%} of {duration_text(summary.seconds)}"
    title = f"{timeline.title}: {headline}" if timeline.title else headline
    title, colour = (f"Prediction. {title}", _PREDICTION_COLOUR) if timeline.prediction else (title, "black")
    ax.set_title(title, loc="left", fontsize=13, fontweight="bold", color=colour, parse_math=False)
    source = f"for {timeline.prediction}\nfrom a run on {timeline.device}" if timeline.prediction else timeline.device
    notes = [source, f"{timeline.dropped:,} earlier spans dropped" if timeline.dropped else ""]
    ax.set_title("; ".join(filter(None, notes)), loc="right", fontsize=9, color=_NOTE_COLOUR, parse_math=False)


def _legend(timelines: Sequence[TimelineData], colours: dict[str, str]) -> list[Patch]:
    spans = [span for timeline in timelines for span in timeline.spans]
    entries = [Patch(color=_IDLE_COLOUR, label="idle: no kernel runs")]
    if colours:
        entries += [Patch(color=colour, label=name.replace("$", r"\$")) for name, colour in colours.items()]
        return [*entries, Patch(color=_KEY_COLOUR, label="the rest")]
    entries.append(Patch(color=_PROOF_COLOURS[0], label="work, in one colour for each proof"))
    if any(span.kind == "wait" for span in spans):
        entries.append(Patch(fill=False, edgecolor=_PROOF_COLOURS[0], hatch="////", linewidth=0, label="waiting"))
    if others := [span for span in spans if span.proof is None]:
        labels = {
            "synthesis" if span.kind == "synthesis" else "loading the key" if span.lane == "load" else "other work"
            for span in others
        }
        entries.append(Patch(color=_KEY_COLOUR, label=", or ".join(sorted(labels))))
    return entries


def _fill(ax: Axes, bars: Sequence[_Bar], height: float, linewidth: float = 0.0, **style: Any) -> None:
    """All the bars as one path, which is fast. Unsnapped, those thinner than a pixel add up to their true share."""
    if bars:
        start, end, row = np.array([bar[:3] for bar in bars]).T
        top, bottom = row - height / 2, row + height / 2
        corners = np.array([[start, top], [end, top], [end, bottom], [start, bottom]]).transpose(2, 0, 1)
        patch = PathPatch(Path.make_compound_path_from_polys(corners), linewidth=linewidth, snap=False, **style)
        patch.set_in_layout(False)
        ax.add_artist(patch)


class _Labels(Artist):
    """The names of the bars that are wide enough for them. That is decided on drawing, so zooming shows more."""

    def __init__(self, ax: Axes, bars: Sequence[_Bar], **style: Any) -> None:
        super().__init__()
        self.set(zorder=3, in_layout=False)
        self._ax, self._bars = ax, bars
        self._extents = np.array([(bar.start, bar.end) for bar in bars]).reshape(-1, 2)
        self._letters = np.array([len(parts_of(bar.label)[1]) + 0.5 for bar in bars])
        self._text = Text(ha="center", va="center_baseline", size=_LABEL_POINTS, parse_math=False, **style)
        self._text.set(figure=ax.figure, transform=ax.transData)

    def draw(self, renderer: RendererBase) -> None:
        left, right = sorted(self._ax.get_xlim())
        start, end = self._extents.clip(left, right).T
        pixels = (end - start) / (right - left) * self._ax.bbox.width
        room = pixels / renderer.points_to_pixels(_LABEL_POINTS * _LETTER_WIDTH)
        for index in np.flatnonzero(room >= self._letters).tolist():
            _, _, row, label = self._bars[index]
            text = label if room[index] > len(label) else parts_of(label)[1]
            self._text.set(x=(start[index] + end[index]) / 2, y=row, text=text)
            self._text.draw(renderer)
