"""Replays of small timelines whose answers can be worked out by hand, and of the GPU's recordings."""

from dataclasses import replace

import pytest

from field import Card
from prover import InputError, Timeline
from prover.bench.proofs import prediction_of
from prover.timeline.span import Span
from tests.cases import ROOT, data_file

GB = 10**9
CARD = Card("recorded", 100, 2.0, 80 * GB, 3000, 50)
# Two jobs with one buffer each: an upload of a second, two seconds of kernels, and half a second on the host.
TWO_JOBS = Timeline(
    [
        Span("upload", "a", "upload", 0, 1, 40 * GB, 0, id=1),
        Span("upload", "a", "upload", 1, 2, 40 * GB, 1, id=2, after=(1,)),
        Span("compute", "MSM h: sort", "kernel", 1, 3, 0, 0, id=3, after=(1,)),
        Span("compute", "other", "kernel", 3, 5, 0, 1, id=4, after=(2, 3)),
        Span("host", "verify", "host", 5.25, 5.75, 0, 1, id=5, after=(4,)),
    ],
    bounds=(0, 6),
    card=CARD,
    device_bytes=10 * GB,
)


def times(timeline):
    return [(round(span.start, 9), round(span.end, 9)) for span in timeline.spans if span.kind != "wait"]


def seconds(timeline):
    return timeline.summary().seconds


def recording(name):
    return Timeline.load(ROOT / f"notebooks/recordings/{name}.json")


def test_a_slower_bus_is_hidden_until_it_is_the_longer():
    assert seconds(TWO_JOBS.what_if(upload_gb_per_second=20)) == pytest.approx(7)
    slow = TWO_JOBS.what_if(upload_gb_per_second=10)
    assert times(slow) == [(0, 4), (4, 8), (4, 6), (8, 10), (10.25, 10.75)] and seconds(slow) == pytest.approx(11)
    assert [(span.name, span.start, span.end) for span in slow.spans if span.kind == "wait"] == [("upload a", 6, 8)]
    assert times(slow.what_if(upload_gb_per_second=40)) == times(TWO_JOBS)


@pytest.mark.parametrize(("speed", "expected"), [(1, 6), (4, 3.5), (0.5, 10), ({"MSM h": 2}, 5), ({"sort": 0.5}, 8)])
def test_kernel_speeds(speed, expected):
    assert seconds(TWO_JOBS.what_if(kernel_speed=speed)) == pytest.approx(expected)


def test_kernels_share_the_device_and_uploads_take_turns():
    spans = [
        Span("upload", "a", "upload", 0, 1, GB, id=1),
        Span("key upload", "key", "upload", 1, 2, GB, id=2),  # it waited for the bus alone
        Span("one", "long", "kernel", 0, 3, id=3),
        Span("two", "short", "kernel", 1, 3, id=4, after=(1,)),
    ]
    assert times(Timeline(spans).what_if()) == [(0, 1), (1, 2), (0, 3), (1, 3)]
    assert times(Timeline(spans).what_if(upload_gb_per_second=0.25)) == [(0, 4), (4, 8), (0, 2), (4, 5)]


def test_an_upload_that_waited_for_the_bus_is_not_the_slower_for_it():
    spans = [Span("upload", "a", "upload", 0, 3, GB, id=1), Span("key upload", "key", "upload", 0, 2, 2 * GB, id=2)]
    assert [each.gb_per_second for each in Timeline(spans).summary().transfers] == [1, 1]
    assert times(Timeline(spans).what_if(upload_gb_per_second=2)) == [(1, 1.5), (0, 1)]


def test_the_rate_includes_staging():
    spans = [
        Span("stage", "a", "stage", 0, 4, GB, id=1, until=(2,)),
        Span("upload", "a", "upload", 2, 3, GB, id=2, after=(1,)),
    ]
    assert times(Timeline(spans).what_if(upload_gb_per_second=1)) == [(0, 1), (0.5, 0.75)]


def test_a_span_of_the_host_stretches_with_what_it_waits_for():
    spans = [
        Span("main", "mine", "host", 0, 4, id=1, until=(2,)),
        Span("vectors", "ntt", "kernel", 1, 3, id=2, after=(1,)),
        Span("upload", "a", "upload", 2, 2.5, GB, id=3, after=(2,)),  # after an event half way through
    ]
    assert times(Timeline(spans).what_if(kernel_speed=0.5)) == [(0, 6), (1, 5), (3, 3.5)]


def test_a_card_sets_the_kernels_and_the_bus():
    halved = Card("halved", 50, 2.0, 40 * GB, 1500, 25)
    upload, _, msm, other, _ = (span.seconds for span in TWO_JOBS.what_if(card=halved).spans[:5])
    assert (upload, other) == pytest.approx((2, 4)) and 3.8 < msm <= 4.1
    assert times(TWO_JOBS.what_if(card=CARD)) == times(TWO_JOBS)
    assert TWO_JOBS.what_if(card="rtx-4090", upload_gb_per_second=10).spans[0].seconds == pytest.approx(4)


def test_a_run_with_another_cards_plans_is_scaled_from_those_plans():
    """They suit the recorded card less well than its own, so less of the MSM's time is owed to the change of card."""
    starved = replace(CARD, name="starved", memory_gb_per_second=300)
    from_own, from_other = (each.what_if(card=starved) for each in (TWO_JOBS, replace(TWO_JOBS, planned_for=starved)))
    assert 2 < from_other.spans[2].seconds < from_own.spans[2].seconds
    assert prediction_of(replace(TWO_JOBS, planned_for=starved))["predicted_seconds"] == seconds(from_other)


def test_a_prediction_says_so_wherever_it_goes(tmp_path):
    predicted = TWO_JOBS.what_if(card="rtx-4090", kernel_speed=2)
    predicted.save(tmp_path / "saved.json")
    assert Timeline.load(tmp_path / "saved.json") == predicted and "rtx-4090" in predicted.excerpt(1).prediction
    assert "predict" in repr(predicted) and "predict" in str(predicted.summary()) and not TWO_JOBS.prediction
    predicted.save(tmp_path / "chart.svg")
    assert "Prediction" in (tmp_path / "chart.svg").read_text()


@pytest.mark.parametrize(
    ("timeline", "arguments", "words"),
    [
        *((TWO_JOBS, {"upload_gb_per_second": bad}, "positive") for bad in (0, -1, float("nan"), "13")),
        (TWO_JOBS, {"kernel_speed": {"NTT": 2}}, "choose from MSM h, other, sort"),
        (TWO_JOBS, {"card": "rtx-9"}, "unknown card"),
        (TWO_JOBS, {"card": replace(CARD, memory_bytes=8 * GB)}, "gpu_memory"),
        (replace(TWO_JOBS, card=None), {"card": "h100"}, "use kernel_speed"),
        (Timeline(TWO_JOBS.spans * 2), {}, "several processes"),
        (Timeline([replace(span, after=(7 - span.id,)) for span in TWO_JOBS.spans[2:4]]), {}, "damaged"),
    ],
)
def test_what_cannot_be_replayed_is_refused(timeline, arguments, words):
    with pytest.raises(InputError, match=words):
        timeline.what_if(**arguments)


def test_a_timeline_of_the_first_version_opens_but_has_nothing_to_replay():
    with pytest.raises(InputError, match="record it again"):
        Timeline.load(data_file("release/timeline.json")).what_if()


@pytest.mark.parametrize("name", ["pinned-overlapped", "register-serial", "budget-2560MiB-slow-bus", "sector-23GiB"])
def test_a_gpus_recording_replays_to_its_own_time(name):
    recorded = recording(name)
    assert seconds(recorded.what_if()) == pytest.approx(seconds(recorded), rel=0.02)


@pytest.mark.parametrize(
    ("recorded", "other"),
    [
        ("pinned-overlapped", "pageable-overlapped"),
        ("pinned-overlapped", "staged-overlapped"),
        ("pinned-serial", "staged-serial"),
        ("budget-2560MiB", "budget-2560MiB-slow-bus"),
        ("budget-2560MiB-slow-bus", "budget-2560MiB"),
    ],
)
def test_one_recording_predicts_another_from_its_upload_rate(recorded, other):
    real = recording(other).summary()
    predicted = recording(recorded).what_if(upload_gb_per_second=real.upload_gb_per_second)
    assert seconds(predicted) == pytest.approx(real.seconds, rel=0.1)
