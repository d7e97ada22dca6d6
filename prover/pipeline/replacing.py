"""Calls a caller's own MSM or quotient from the pipeline.

The function gets copies, which lie outside the memory budget, so it may change or keep them. The stream waits for it.
"""

import contextlib
from collections.abc import Iterator

import numpy as np

from field.arrays.elements import FieldVector, vector_over
from field.arrays.points import vector_of_points
from field.arrays.storage import copy_into, copy_of, download
from field.device.base import DeviceArray, Stream
from msm.digits import NO_WIRE
from msm.pippenger import Scalars
from prover.formats.data import Limbs
from prover.pipeline.loaded import LoadedKey, LoadedQuery
from prover.protocol.plain import KeyDomain, call_msm
from prover.protocol.quotient import Evaluate, Workspace
from prover.protocol.replaced import MsmFunction, QuotientFunction, name_of
from prover.timeline.recorder import Trace


def _vector_of(plain: DeviceArray) -> FieldVector:
    vector = vector_over(plain.kind)
    return vector._of(vector._from_plain(copy_of(plain)))


@contextlib.contextmanager
def _timed(trace: Trace, stream: Stream, name: str) -> Iterator[None]:
    stream.synchronize()
    with trace.recorder.host(stream.name, name, "kernel", trace.proof):
        yield


def replaced_msm(function: MsmFunction, loaded: LoadedKey, trace: Trace, query: LoadedQuery, scalars: Scalars) -> Limbs:
    stream = query.stream
    rest = points = stream.device.empty(query.group.affine, sum(query.points.lengths))
    with loaded.store.open(query.points, stream, trace) as chunks:
        for chunk in chunks:
            stream.copy(rest, chunk)
            rest = rest[len(chunk) :]
    with _timed(trace, stream, f"{name_of(function)} {query.name}"):
        values = _vector_of(scalars.values)
        if scalars.wires is None:
            values = values[: len(points)]
        else:  # a .zkey has infinity for a wire that the matrix lacks, so that wire's own value does no harm
            wires = download(scalars.wires)
            values = values[np.where(wires == NO_WIRE, np.arange(len(wires)), wires)]
        return query.group.pack([call_msm(function, query.name, vector_of_points(query.group)._of(points), values)])


def replaced_quotient(
    function: QuotientFunction, loaded: LoadedKey, trace: Trace, evaluate: Evaluate, space: Workspace
) -> DeviceArray:
    """It takes the same vectors as the built-in quotient, since those are what the uploader sends."""
    stream, built_in = loaded.quotient_stream, loaded.quotient
    sides: dict[str, FieldVector] = {}
    for side in built_in.sides:
        vector = evaluate(side)
        stream.synchronize()
        sides[side] = _vector_of(vector)
        if side == "a":
            result = vector
        else:
            space.release(vector)
    for _ in range(built_in.spares):
        space.release(space.spare())
    with _timed(trace, stream, name_of(function)):
        if "c" not in sides:
            sides["c"] = sides["a"] * sides["b"]
        copy_into(result, KeyDomain(loaded.key).call_quotient(function, sides.__getitem__)._to_plain())
    return result
