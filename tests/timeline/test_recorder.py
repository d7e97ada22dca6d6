"""The recorder asks the device for times only when the timeline is read."""

import pytest

from field.device import DeviceError
from prover.timeline import recorder as recording
from prover.timeline.recorder import SpanRecorder, Trace


@pytest.fixture
def recorder(stream, monkeypatch):
    monkeypatch.setattr(recording, "MOST_SPANS", 10)
    recorder = SpanRecorder(stream.device)
    recorder.set_anchor(stream)
    return recorder


def record(recorder, stream, number):
    """Two spans, named by their numbers."""
    trace = Trace(recorder, None)
    with recorder.host("host", str(number), "host"), trace.span(stream, str(number + 1)):
        pass
    stream.synchronize()
    trace.publish()


def test_spans_keep_their_numbers_however_seldom_they_are_read(recorder, stream):
    recorded = 0
    for count in (2, 0, 6, 4, 30, 10, 2):
        for number in range(recorded, recorded := recorded + count, 2):
            record(recorder, stream, number)
        timeline = recorder.timeline()
        assert timeline.dropped == max(0, recorded - 10)
        assert [int(span.name) for span in timeline.spans] == list(range(timeline.dropped, recorded))


def test_a_device_that_breaks_costs_only_its_unread_spans(recorder, stream, monkeypatch):
    def refuse(*_):
        raise DeviceError("an illegal memory access")

    record(recorder, stream, 0)
    recorder.timeline()
    monkeypatch.setattr(type(stream.record()), "seconds_since", refuse)
    record(recorder, stream, 2)
    assert [span.name for span in recorder.timeline().spans] == ["0", "1", "2"]


def test_ctrl_c_while_reading_loses_no_span(recorder, stream, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    record(recorder, stream, 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(stream.record()), "seconds_since", interrupt)
        recorder.timeline()
    assert [span.name for span in recorder.timeline().spans] == ["0", "1"]


def test_a_delayed_reading_of_the_devices_clock_does_not_shift_the_spans(stream, monkeypatch):
    """The first event happens a minute after it was recorded, as far as the host's clock can tell."""
    recorder, readings = SpanRecorder(stream.device), iter([0.0, 60.0, 60.0, 60.0])
    monkeypatch.setattr(recorder, "now", lambda: next(readings))
    recorder.set_anchor(stream)
    assert recorder.anchor.time == 60.0


def test_no_span_starts_before_it_was_enqueued_even_if_every_reading_was_delayed(recorder, stream):
    recorder.anchor.time -= 60
    before = recorder.now()
    record(recorder, stream, 0)
    after = recorder.now()
    assert [before - 1e-3 < span.start <= span.end < after + 1e-3 for span in recorder.timeline().spans] == [True] * 2
