"""Timelines as Chrome's trace events, which Perfetto opens."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from field.device.card import Card
from prover.files.source import Readable, Source
from prover.timeline.span import Interval, Span, SpanKind, TimelineData, lanes_of

FORMAT, VERSION = "numba-groth16 timeline", 2
"""Version 2 added what each span waited for, the card and its memory, and the mark of a prediction."""

_CARDS = "card", "planned_for"
_MAX_BYTES = 256 << 20
_MICROSECONDS = 1e6
_RECORD_AGAIN = "record one with `--timeline FILE.json`"


def trace_of(timeline: TimelineData) -> bytes:
    about = vars(timeline) | {key: vars(card) for key in _CARDS if (card := getattr(timeline, key))}
    spans, bounds = about.pop("spans"), about.pop("bounds")
    heading = str(timeline.title or timeline.device or "groth16")
    heading += f", predicted for {timeline.prediction}" if timeline.prediction else ""
    events = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": heading}}]
    thread_of = {}
    for thread, (lane, row) in enumerate(_rows(spans), 1):
        for name, arguments in (("thread_name", {"name": lane}), ("thread_sort_index", {"sort_index": thread})):
            events.append({"ph": "M", "pid": 1, "tid": thread, "name": name, "args": arguments})
        thread_of.update(dict.fromkeys(row, thread))
    events += [_event(span, thread_of[index], bounds[0]) for index, span in enumerate(spans)]
    other = {"format": FORMAT, "version": VERSION, **about, "start": bounds[0], "end": bounds[1]}
    document = {"otherData": other, "traceEvents": events}
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


def _rows(spans: Sequence[Span]) -> Iterator[tuple[str, list[int]]]:
    """Each lane's spans by index, in as many rows as keep them apart: viewers drop events that overlap in a thread."""
    rows: dict[str, list[list[int]]] = defaultdict(list)
    for index, span in sorted(enumerate(spans), key=lambda entry: entry[1].start):
        for row in rows[span.lane]:
            if spans[row[-1]].end <= span.start:
                row.append(index)
                break
        else:
            rows[span.lane].append([index])
    return ((lane, row) for lane in lanes_of(spans) for row in rows[lane])


def _event(span: Span, thread: int, origin: float) -> dict[str, Any]:
    # Viewers count whole nanoseconds, so the exact times go into the arguments.
    start, end = (round((time - origin) * _MICROSECONDS, 3) for time in (span.start, span.end))
    exact = {"lane": span.lane, "proof": span.proof, "bytes": span.nbytes, "start": span.start, "end": span.end}
    links = {"id": span.id, "after": span.after, "until": span.until}
    return {
        "ph": "X",
        "pid": 1,
        "tid": thread,
        "name": f"wait for {span.name}" if span.kind == "wait" else span.name,
        "cat": span.kind,
        "ts": start,
        "dur": round(end - start, 3),
        "args": exact | {key: value for key, value in links.items() if value not in (None, ())},
    }


def read_trace(path: Readable) -> dict[str, Any]:
    """The fields of a timeline."""
    source = Source.of(path)
    if source.size > _MAX_BYTES:
        raise source.error(f"is too large for a timeline, at over {_MAX_BYTES >> 20} MiB", "check the path")
    data = source.read(0, source.size)
    try:
        document = json.loads(data)
        about = document["otherData"]
        version = _typed(about["version"], int) if about["format"] == FORMAT else None
    except (ValueError, LookupError, TypeError, RecursionError):
        version = None
    if version is None:
        raise source.error("is truncated, or not a timeline that groth16 saved as JSON", _RECORD_AGAIN)
    if version > VERSION:
        raise source.error(f"is a timeline of version {version}, newer than {VERSION}", "upgrade numba-groth16")
    try:
        return {
            "spans": [_span(event) for event in document["traceEvents"] if event["ph"] == "X"],
            "device": _typed(about["device"], str),
            "title": _typed(about["title"], str),
            "dropped": _count(about["dropped"]),
            "bounds": _interval(about),
            **{key: Card(**about[key]) for key in _CARDS if about.get(key) is not None},
            "device_bytes": _count(about.get("device_bytes", 0)),
            "prediction": _typed(about.get("prediction", ""), str),
        }
    except (ValueError, LookupError, TypeError, OverflowError):
        raise source.error("is a damaged timeline: a value is missing or out of range", _RECORD_AGAIN) from None


def _span(event: dict[str, Any]) -> Span:
    name, kind, arguments = _typed(event["name"], str), event["cat"], event["args"]
    if kind not in get_args(SpanKind):
        raise ValueError(kind)
    name = name.removeprefix("wait for ") if kind == "wait" else name
    lane = _typed(arguments["lane"], str)
    proof = None if arguments["proof"] is None else _count(arguments["proof"])
    number = _count(arguments["id"]) if "id" in arguments else None
    after, until = (tuple(map(_count, _typed(arguments.get(key, []), list))) for key in ("after", "until"))
    return Span(lane, name, kind, *_interval(arguments), _count(arguments["bytes"]), proof, number, after, until)


def _typed(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError(value)
    return value


def _count(value: Any) -> int:
    if not 0 <= _typed(value, int) < 2**63:
        raise ValueError(value)
    return int(value)


def _interval(holder: dict[str, Any]) -> Interval:
    start, end = (float(_typed(holder[key], int, float)) for key in ("start", "end"))
    if not math.isfinite(end - start) or end < start:
        raise ValueError(start, end)
    return start, end
