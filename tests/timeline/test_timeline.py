"""Timelines: their arithmetic, their charts and their traces."""

import io
import itertools
import json
import pickle
from dataclasses import FrozenInstanceError, replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import image, pyplot
from matplotlib.figure import Figure

from prover.errors import InputError
from prover.timeline.span import Span
from prover.timeline.timeline import Timeline, plot_stacked
from tests.cases import data_file

TIMELINE = Timeline(
    [
        Span("key upload", "h", "upload", 100, 101, 10**9),
        Span("upload", "a", "upload", 101, 103, 8 * 10**9, 0),
        Span("quotient", "upload a", "wait", 100.5, 103, proof=0),
        Span("quotient", "NTTs", "kernel", 103, 106, proof=0),
        Span("witness MSMs", "MSM l", "kernel", 104, 107, proof=0),
        Span("read 10", "witness", "read", 106, 109, 3 * 10**9, 1),
        Span("read 2", "witness", "read", 108, 109, 3 * 10**9, 1),
        Span("quotient", "MSM h", "kernel", 109, 109.5, proof=1),
        Span("host 0", "verify", "host", 109.5, 110, proof=1),
    ],
    device="cuda:0 (a card)",
    title="two $proofs$ <&>",
    dropped=3,
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_busy_share_is_the_union_of_kernels():
    summary = TIMELINE.summary()
    assert (summary.seconds, summary.gpu_busy) == (10, 0.45)


def test_transfers_that_run_side_by_side_share_their_time():
    rates = [(t.kind, t.name, t.nbytes, t.seconds, t.gb_per_second) for t in TIMELINE.summary().transfers]
    assert rates == [("read", "witness", 6e9, 3, 2), ("upload", "h", 1e9, 1, 1), ("upload", "a", 8e9, 2, 4)]


def test_idle_gaps_say_what_they_waited_for():
    summary = TIMELINE.summary()
    gaps = [(gap.start, gap.seconds, gap.waited_for) for gap in summary.idle_gaps]
    assert gaps == [(0, 3, "upload a"), (7, 2, "read witness"), (9.5, 0.5, "verify")]
    assert all(part in str(summary) for part in ("45.0% of 10.00 s", "4.00 GB/s", "waiting for read witness"))


def test_a_gap_is_not_blamed_on_a_brief_wait_or_on_a_waiting_reader():
    spans = [
        Span("stage", "b", "stage", 5, 9),
        Span("stage", "a", "stage", 0, 5),
        Span("quotient", "upload b", "wait", 9, 10),
        Span("quotient", "NTTs", "kernel", 10, 11),
        Span("read 0", "host buffers", "wait", 0, 11),
    ]
    assert Timeline(spans).summary().idle_gaps[0].waited_for == "stage a, stage b"


def test_between_clips_spans_and_keeps_their_rates():
    part = TIMELINE.excerpt(2, 4)
    assert [(span.name, span.start, span.end) for span in part.spans] == [
        ("a", 102, 103),
        ("upload a", 102, 103),
        ("NTTs", 103, 104),
    ]
    assert (part.summary().gpu_busy, part.summary().transfers[0].gb_per_second) == (0.5, 4)
    assert (part.device, part.title) == (TIMELINE.device, TIMELINE.title)


def test_between_counts_time_in_which_nothing_was_recorded():
    summary = TIMELINE.excerpt(-10, 10).summary()
    assert (summary.seconds, summary.gpu_busy, summary.idle_gaps[0].seconds) == (20, 0.225, 13)
    with pytest.raises(ValueError, match="before its start"):
        TIMELINE.excerpt(2, 1)


def test_between_takes_the_clocks_times_and_excerpt_the_charts():
    span = TIMELINE.spans[3]
    assert TIMELINE.between(span.start, span.end) == TIMELINE.between(103, 106) == TIMELINE.excerpt(3, 6)
    assert TIMELINE.excerpt(2).excerpt(1, 4) == TIMELINE.between(102).between(103, 106) == TIMELINE.excerpt(3, 6)
    assert TIMELINE.between(3, 6).spans == ()


def test_each_stage_has_its_time():
    summary = Timeline([*TIMELINE.spans, Span("other", "NTTs", "kernel", 105, 108)]).summary()
    stages = [(stage.name, stage.count, stage.seconds) for stage in summary.stages]
    assert stages == [("NTTs", 2, 5), ("MSM l", 1, 3), ("MSM h", 1, 0.5), ("verify", 1, 0.5)]
    assert "5.00 s in 2 kernel spans" in str(summary)


def test_an_uploads_rate_counts_its_pinning():
    spans = [Span("stage", "a", "stage", 0, 8, 8 * 10**9), Span("upload", "a", "upload", 6, 7, 8 * 10**9)]
    assert Timeline(spans).summary().upload_gb_per_second == 1


def test_stacked_timelines_take_labels():
    for figure in (
        plot_stacked([TIMELINE] * 2, labels=["old", "new"]),
        plot_stacked({"old": TIMELINE, "new": TIMELINE}),
    ):
        assert [ax.get_title("left").partition(":")[0] for ax in figure.axes] == ["old", "new"]
    with pytest.raises(ValueError, match="as many labels, not 1"):
        plot_stacked([TIMELINE] * 2, ["old"])


def test_a_timeline_is_a_snapshot():
    spans = list(TIMELINE.spans)
    timeline = Timeline(spans)
    spans.clear()
    assert timeline.spans == TIMELINE.spans
    with pytest.raises(FrozenInstanceError):
        timeline.title = "another"


@pytest.mark.parametrize("timeline", [Timeline([]), Timeline([Span("host 0", "verify", "host", 1, 1)])], ids=repr)
def test_a_timeline_of_no_length(timeline):
    assert (timeline.summary().seconds, timeline.summary().gpu_busy, timeline.summary().idle_gaps) == (0, 0, ())
    assert timeline.to_bytes(".png").startswith(b"\x89PNG")


def test_the_chart_has_lanes_in_the_order_of_a_proof():
    ax = Figure().subplots()
    assert TIMELINE.plot(ax) is ax
    lanes = ["GPU", "read 2", "read 10", "key upload", "upload", "quotient", "witness MSMs", "host 0"]
    assert [label.get_text() for label in ax.get_yticklabels()] == lanes
    assert ax.get_title("left").endswith("GPU busy 45% of 10.00 s")
    assert "3 earlier spans dropped" in ax.get_title("right")
    assert "CPU busy" in replace(TIMELINE, device="cpu (2 cores)").plot().get_title("left")


def test_host_steps_take_as_few_rows_as_ran_at_once():
    times = {"host 7": (0, 2), "host 3": (1, 3), "host 12": (2, 4), "host 5": (5, 6), "helper 4": (7, 8)}
    ax = Timeline([Span(lane, "verify", "host", *interval) for lane, interval in times.items()]).plot()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["GPU", "helper 4", "host 3", "host 5"]


def test_the_chart_is_red_where_the_gpu_is_idle():
    red, green, blue, _ = np.moveaxis(image.imread(io.BytesIO(TIMELINE.to_bytes(".png"))), 2, 0)
    idle = ((red > 0.8) & (green < 0.3)).sum(axis=1)
    busy = ((red < 0.2) & (blue < 0.3)).sum(axis=1)
    row = idle.argmax()
    assert busy[row] / (busy[row] + idle[row]) == pytest.approx(0.45, abs=0.02)


def test_only_names_that_fit_are_drawn():
    spans = [Span("quotient", "roomy", "kernel", 0, 9.9, proof=0), Span("quotient", "cramped", "kernel", 9.9, 10)]
    svg = Timeline(spans).to_bytes(".svg")
    assert b"roomy" in svg and b"cramped" not in svg


def test_many_spans_make_few_shapes():
    spans = [Span(f"lane {i % 4}", "step", "kernel", i, i + 0.5, proof=i // 20) for i in range(20_000)]
    assert sum(1 for _ in ElementTree.fromstring(Timeline(spans).to_bytes(".svg")).iter()) < 1000


def test_stacked_timelines_share_their_axis():
    upper, lower = plot_stacked([TIMELINE, TIMELINE.excerpt(3, 7)]).axes
    assert upper.get_xlim() == lower.get_xlim() == (0, 10)
    assert "busy 100%" in lower.get_title("left")


def test_reprs():
    assert repr(Timeline(TIMELINE.spans, "cpu")) == "<Timeline on cpu: 2 proofs, 9 spans, 10.000 s>"
    page = TIMELINE._repr_html_()
    assert "data:image/png" in page and "45.0%" in page and "<&>" not in page


@pytest.mark.parametrize(("name", "start"), [("t.png", b"\x89PNG"), ("t.SVG", b"<?xml"), ("t.json", b"{")])
def test_the_suffix_chooses_the_format(tmp_path, name, start):
    TIMELINE.save(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_other_suffixes_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"t\.pdf.*\.png"):
        TIMELINE.save(tmp_path / "t.pdf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("timeline", [TIMELINE, TIMELINE.excerpt(1 / 3, 4.1), Timeline([])], ids=repr)
def test_a_trace_loads_back(tmp_path, timeline):
    timeline.save(tmp_path / "t.json")
    assert Timeline.load(tmp_path / "t.json") == timeline


def test_events_of_one_thread_never_overlap():
    spans = [Span("stage", "a", "stage", 5 + start, 7 + start) for start in range(4)]
    events = [event for event in json.loads(Timeline(spans).to_bytes(".json"))["traceEvents"] if event["ph"] == "X"]
    assert [(event["ts"], event["dur"]) for event in events] == [(start * 1e6, 2e6) for start in range(4)]
    assert all(first["tid"] != second["tid"] for first, second in itertools.pairwise(events))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"version":2', b'"version":3', "upgrade"),
        (b'"version":2', b'"version":"2"', "not a timeline"),
        (b"otherData", b"metadata", "not a timeline"),
        (b"]}", b"", "truncated"),
        (b'"cat":"kernel"', b'"cat":"other"', "damaged"),
        (b'"start":103', b'"start":NaN', "damaged"),
        (b'"start":103', b'"start":999', "damaged"),
        (b'"bytes":0', b'"bytes":"0"', "damaged"),
        (b'"traceEvents":[', b'"traceEvents":[7,', "damaged"),
    ],
)
def test_bad_traces_are_refused(tmp_path, old, new, cause):
    (tmp_path / "t.json").write_bytes(TIMELINE.to_bytes(".json").replace(old, new))
    with pytest.raises(InputError, match=rf"t\.json: .*{cause}"):
        Timeline.load(tmp_path / "t.json")


def test_a_timeline_that_the_second_release_pickled_opens():
    timeline = pickle.loads(data_file("release/timeline_with_instants.pickle").read_bytes())
    assert timeline == Timeline.load(data_file("release/timeline.json"))
