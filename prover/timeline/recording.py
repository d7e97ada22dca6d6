"""Timelines of any work: `record` and `span`."""

import contextlib
import inspect
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from field.device.base import Stream
from field.device.compiling.cache import observe_compiles
from field.workers import thread_name
from prover.errors import InputError
from prover.timeline import nvtx
from prover.timeline.recorder import LISTENERS, Listener, SpanRecorder, Trace
from prover.timeline.span import Span, shifted
from prover.timeline.timeline import Timeline
from prover.timeline.traced_stream import FIRST_STAGE, TracedStream

T = TypeVar("T")

_LIBRARIES = "field", "msm", "ntt"
_OPERATIONS = {"init": "new vector", "truediv": "div", "rtruediv": "div", "radd": "add", "rsub": "sub"}


class _OfThread(threading.local):
    depth = 0
    """How many of the user's spans are open."""
    trace: Trace | None = None
    """That of the vector operation under way."""


_of_thread = _OfThread()
_recordings: list["Recording"] = []


class Recording:
    """What `record` gives. Its `timeline` counts from the start of the block."""

    def __init__(self, detail: bool) -> None:
        self._listener = Listener(detail)
        self._of_host = SpanRecorder(None)
        self._of_devices: dict[str, SpanRecorder] = {}
        self._start = time.perf_counter()
        self._final: Timeline | None = None

    @property
    def timeline(self) -> Timeline:
        """Within the block, the work that has ended so far."""
        return self._gather() if self._final is None else self._final

    def __repr__(self) -> str:
        return f"<recording of {self.timeline!r}>"

    def _repr_html_(self) -> str:
        return self.timeline._repr_html_()

    def _gather(self) -> Timeline:
        seconds = time.perf_counter() - self._start
        recorders = self._listener.recorders.copy()
        main = max(recorders, key=_rank, default=self._of_host)
        device = main.device
        spans: list[Span] = []
        dropped = 0
        timelines = {recorder: recorder.timeline() for recorder in recorders}
        for recorder, timeline in timelines.items():
            dropped += max(0, timeline.dropped - recorders[recorder])
            own = timeline.between(start := self._start - recorder.origin, start + seconds).spans
            if device and device.is_gpu and recorder.device and not recorder.device.is_gpu:  # they keep no GPU busy
                own = tuple(replace(each, lane=f"cpu {each.lane}", kind="host") for each in own if each.kind != "wait")
            spans += shifted(own, -start)
        spans.sort(key=lambda each: each.start)
        return replace(timelines.get(main, Timeline([])), spans=spans, dropped=dropped, bounds=(0.0, seconds))

    @contextlib.contextmanager
    def _observe(self, stream: Stream) -> Iterator[Stream]:
        """One vector operation. Those that it calls share its trace, since they share its stream."""
        name = _operation()
        with contextlib.ExitStack() as stack:
            if (trace := _of_thread.trace) is None:
                if name == "msm":
                    stack.enter_context(span(name))
                trace = stack.enter_context(self._tracing(stream))
            try:
                yield TracedStream(stream, trace, FIRST_STAGE if name == "msm" else name)
            finally:
                trace.close(stream)

    @contextlib.contextmanager
    def _tracing(self, stream: Stream) -> Iterator[Trace]:
        device = stream.device
        recorder = self._of_devices.get(device.name) or self._of_devices.setdefault(device.name, SpanRecorder(device))
        recorder.set_anchor(stream)
        is_main = threading.current_thread() is threading.main_thread()
        _of_thread.trace = trace = Trace(recorder, None, "vectors" if is_main else f"vectors of {thread_name()}")
        try:
            yield trace
        finally:
            _of_thread.trace = None
            trace.publish()


def _rank(recorder: SpanRecorder) -> tuple[int, int]:
    """A timeline is of one device: a GPU if any took part, and of its provers the one with the most memory."""
    return 1 + recorder.device.is_gpu if recorder.device else 0, recorder.device_bytes


def _operation() -> str:
    """The name of the function of ours that the user's code has called."""
    frame, name = inspect.currentframe(), ""
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] in _LIBRARIES:
            name = frame.f_code.co_name.strip("_")
        elif name and module != "contextlib":
            break
    return _OPERATIONS.get(name, name)


@contextlib.contextmanager
def _listed(entries: list[T], entry: T) -> Iterator[None]:
    entries.append(entry)
    try:
        yield
    finally:
        entries.remove(entry)


@contextlib.contextmanager
def record(*, detail: bool = False) -> Iterator[Recording]:
    """Records the work of every thread: proofs, `msm`, `ntt`, vector operations, copies, `launch` and `span`.

    With `detail`, a proof's MSMs show their stages, as a call of `msm` always does.
    """
    from field.arrays.storage import OBSERVERS  # only now: a prover needs no vectors

    recording = Recording(detail)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_listed(LISTENERS, recording._listener))
        stack.enter_context(_listed(OBSERVERS, recording._observe))
        stack.enter_context(_listed(_recordings, recording))
        if len(_recordings) == 1:
            stack.enter_context(observe_compiles(lambda name: span(f"compile {name}")))
        try:
            yield recording
        finally:
            recording._final = recording._gather()
            recording._listener.recorders.clear()


def span(name: str) -> contextlib.AbstractContextManager[None]:
    """Names this thread's work in a block, for each `record` that is under way, and for Nsight."""
    return span_in(next((each._of_host for each in _recordings[-1:]), None), name)


@contextlib.contextmanager
def span_in(recorder: SpanRecorder | None, name: str) -> Iterator[None]:
    if not isinstance(name, str) or not name:
        raise InputError(f"a span takes a name, not {name!r}")
    if recorder is None and not nvtx.profiler:
        yield
        return
    depth = _of_thread.depth
    lane = f"{thread_name()}, level {depth + 1}" if depth else thread_name()
    _of_thread.depth = depth + 1
    try:
        with (recorder or SpanRecorder(None)).host(lane, name, "host"):
            yield
    finally:
        _of_thread.depth = depth
