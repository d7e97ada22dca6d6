"""What ran when, as plain data that can be summarised, drawn and saved."""

import base64
import html
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from field.device.card import Card
from prover.files.output import open_outputs
from prover.files.source import AnyPath, Readable, file_error
from prover.timeline.chrome_trace import read_trace, trace_of
from prover.timeline.span import TimelineData
from prover.timeline.summary import Summary, summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SUFFIXES = ".png", ".svg", ".json"


class Timeline(TimelineData):
    def between(self, start: float, end: float | None = None) -> "Timeline":
        """The part between two times of `Prover.clock`, a span or `bounds`. A span that is cut keeps its rate."""
        end = max(start, self.bounds[1]) if end is None else end
        if end < start:
            raise ValueError(f"the interval ends {start - end:.6g} seconds before its start")
        spans = []
        for span in self.spans:
            first, last = max(start, span.start), min(end, span.end)
            if (first, last) == (span.start, span.end):
                spans.append(span)
            elif first < last:
                nbytes = round(span.nbytes * (last - first) / span.seconds)
                spans.append(replace(span, start=first, end=last, nbytes=nbytes))
        return replace(self, spans=tuple(spans), bounds=(start, end))

    def excerpt(self, start: float, end: float | None = None) -> "Timeline":
        """`between`, in seconds from the timeline's start, as on its chart."""
        return self.between(self.bounds[0] + start, None if end is None else self.bounds[0] + end)

    def summary(self) -> Summary:
        return replace(summarize(self.spans, self.bounds), prediction=self.prediction)

    def what_if(
        self,
        *,
        upload_gb_per_second: float | None = None,
        kernel_speed: float | Mapping[str, float] = 1.0,
        card: Card | str | None = None,
    ) -> "Timeline":
        """A prediction: the same spans, each after those that it waited for, but at other speeds.

        `kernel_speed` is 2 for kernels twice as fast, or has such a factor for each of some names. A `card` sets the
        kernels' speeds and the bus's rate, and the other two arguments then go on top of it.
        """
        from prover.timeline.what_if import predict  # it imports the MSM's cost model

        return predict(self, upload_gb_per_second, kernel_speed, card)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws a lane for each stream and a colour for each proof, on new pyplot axes unless some are given."""
        from prover.timeline import chart  # matplotlib takes half a second to import

        if ax is None:
            return plot_stacked([self]).axes[0]
        chart.draw(self, ax)
        return ax

    def save(self, path: AnyPath) -> None:
        """Writes a chart (.png or .svg), or a Chrome trace (.json) that Perfetto opens and `load` reads."""
        suffix = timeline_suffix(path)
        with open_outputs([path]) as (file,):
            file.write(self.to_bytes(suffix))

    def to_bytes(self, suffix: str) -> bytes:
        """What `save` writes for a name with this suffix."""
        if suffix == ".json":
            return trace_of(self)
        from prover.timeline import chart

        return chart.render(self, suffix[1:])

    @classmethod
    def load(cls, path: Readable) -> "Timeline":
        return cls(**read_trace(path))

    def __repr__(self) -> str:
        proofs = len({span.proof for span in self.spans} - {None})
        title, device = f" {self.title!r}" if self.title else "", f" on {self.device}" if self.device else ""
        counts = f"{proofs:,} proof{'s' * (proofs != 1)}, {len(self.spans):,} span{'s' * (len(self.spans) != 1)}"
        predicted = f", predicted for {self.prediction}" if self.prediction else ""
        return f"<Timeline{title}{device}{predicted}: {counts}, {self.bounds[1] - self.bounds[0]:.3f} s>"

    def _repr_html_(self) -> str:
        source = f"data:image/png;base64,{base64.b64encode(self.to_bytes('.png')).decode()}"
        image = f'<img src="{source}" alt="{html.escape(repr(self))}" style="max-width: 100%">'
        return f"{image}<pre>{html.escape(str(self.summary()))}</pre>"


def plot_stacked(
    timelines: Iterable[Timeline] | Mapping[str, Timeline], labels: Iterable[str] | None = None
) -> "Figure":
    """A pyplot figure with the timelines above each other, each from its own start, on one time axis.

    The labels, or the keys of a dict, stand in for their titles.
    """
    from matplotlib import pyplot

    from prover.timeline import chart

    if isinstance(timelines, Mapping):
        return plot_stacked(list(timelines.values()), list(map(str, timelines)) if labels is None else labels)
    if not (stack := list(timelines)):
        raise ValueError("there is no timeline to plot")
    if labels is not None:
        if len(titles := [labels] if isinstance(labels, str) else list(labels)) != len(stack):
            raise ValueError(f"{len(stack)} timelines need as many labels, not {len(titles)}")
        stack = [replace(timeline, title=str(title)) for timeline, title in zip(stack, titles, strict=True)]
    return chart.draw_stacked(stack, pyplot.figure())


def timeline_suffix(path: AnyPath) -> str:
    """The suffix that decides how a timeline is written to this path."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        remedy = "choose .png or .svg for a chart, or .json for a Chrome trace"
        raise file_error(path, "is not a name that a timeline can be saved under", remedy)
    return suffix
