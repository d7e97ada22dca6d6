"""`record` and `span`, as a user calls them."""

import threading

import numpy as np
import pytest

import prover
from field import FrVector, G1Vector
from field.jit import Buffer, launch
from msm import msm
from ntt import ntt
from prover import InputError, Prover, Timeline
from prover.timeline import nvtx
from tests.cases import CASE
from tests.field.arrays.test_kernel_language import histogram

MIXED = CASE["mixed"]


def named(timeline, kind):
    return [span.name for span in timeline.spans if span.kind == kind]


def ancestors(timeline, span):
    by_id, found, pending = {each.id: each for each in timeline.spans}, set(), [*span.after, *span.until]
    while pending:
        if (cause := by_id.get(pending.pop())) and cause not in found:
            found.add(cause)
            pending += cause.after + cause.until
    return found


def test_operations_go_by_the_names_that_the_user_called(device, tmp_path):
    a, counts = FrVector.random(64, seed=1, device=device), Buffer.zeros(np.uint32, 16, device=device)
    with prover.record():  # which loads the kernels
        launch(histogram, 64, counts, ntt(a) * a, 0, 64)
    with prover.record() as recording:
        product = ntt(a) * a
        launch(histogram, 64, counts, product.copy(), 0, 64)
        assert named(recording.timeline, "kernel") == ["ntt", "mul", "copy", "histogram"]
        np.asarray(counts)
    a + a
    timeline = recording.timeline
    assert named(timeline, "kernel") == ["ntt", "mul", "copy", "histogram"] and timeline.device == repr(device)
    assert [span.nbytes for span in timeline.spans if span.kind == "download"] == [64]
    assert all(0 <= span.start <= span.end <= timeline.bounds[1] for span in timeline.spans)
    timeline.save(tmp_path / "saved.json")
    assert Timeline.load(tmp_path / "saved.json") == timeline


def test_an_msm_shows_its_stages_within_the_users_spans(device):
    points, scalars = G1Vector.random(600, seed=1, device=device), FrVector.random(600, seed=2, device=device)
    expected = msm(points, scalars)
    with prover.record() as recording, prover.span("commit"):
        assert msm(points, scalars) == expected
    stages = list(dict.fromkeys(named(recording.timeline, "kernel")))
    assert stages in (["digits", "sort", *pairs, "accumulate", "reduce"] for pairs in ([], ["pairs"]))
    outer, inner = (span for span in recording.timeline.spans if span.kind == "host")
    assert (outer.name, inner.name) == ("commit", "msm") and outer.lane != inner.lane
    assert {span.name for span in ancestors(recording.timeline, outer)} >= set(stages)


def test_recordings_nest_hear_every_thread_and_survive_an_error(device):
    a = FrVector([1, 2], device=device)
    a * a, a + a
    with prover.record() as outer:
        with pytest.raises(ZeroDivisionError), prover.record() as inner, prover.span("fails"):
            a * a, 1 / 0
        (thread := threading.Thread(target=lambda: a + a, name="other")).start()
        thread.join()
    assert [span.name for span in inner.timeline.spans] == ["fails", "mul"]
    assert [span.name for span in outer.timeline.spans] == ["fails", "mul", "add"]
    assert outer.timeline.spans[-1].lane == "vectors of other"


def test_nothing_is_timed_without_a_recording(device, monkeypatch):
    a, events = FrVector([1, 2], device=device), []
    stream_type = type(device.stream())
    record = stream_type.record
    monkeypatch.setattr(stream_type, "record", lambda stream: events.append(1) or record(stream))
    with prover.record():
        pass
    with prover.span("unheard"):
        a + a
    assert len(events) <= 2  # the one that the operation waits for, and perhaps a mark on a GPU's queue
    with pytest.raises(InputError, match="takes a name"), prover.span(3):
        pass


def test_a_proof_shows_stages_only_when_asked_and_its_spans_know_their_causes(device):
    with Prover(MIXED.key, device=device) as opened:
        opened.prove(MIXED.witness)
        with prover.record() as plain, opened.span("mine"):
            opened.prove(MIXED.witness)
        with prover.record(detail=True) as detailed:
            opened.prove(MIXED.witness)
    assert {span.proof for span in plain.timeline.spans} == {None, 1}
    assert "MSM h" in named(plain.timeline, "kernel") and "mine" in named(opened.timeline, "host")
    assert {"MSM h: sort", "MSM b_g2: reduce"} <= set(named(detailed.timeline, "kernel"))
    for timeline in plain.timeline, detailed.timeline:
        (verify,) = (span for span in timeline.spans if span.name == "verify")
        work = {span for span in timeline.spans if span.kind in ("read", "upload", "kernel", "download")}
        assert work <= ancestors(timeline, verify)
    transform = next(span for span in timeline.spans if span.name == "NTTs a")
    assert not {span.name for span in ancestors(timeline, transform)} & {"verify", "MSM h: sort", "NTTs b"}


def test_a_profiler_gets_a_range_for_each_span(device, monkeypatch):
    started, ended = [], []
    monkeypatch.setattr(nvtx, "profiler", True)
    monkeypatch.setattr(nvtx, "start_range", lambda name: started.append(name) or name)
    monkeypatch.setattr(nvtx, "end_range", ended.append)
    with prover.span("mine"), Prover(MIXED.key, device=device) as opened:
        opened.prove(MIXED.witness)
    assert {"mine", "MSM h", "verify"} <= set(started) and sorted(started) == sorted(ended)
