"""Brings a batch's vectors to the device, ahead of the kernels that use them."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from field.device.base import DeviceArray, Event, HostArray
from prover.memory.matrices import TemplateMatrices
from prover.memory.pool import Assignment
from prover.pipeline.batch import Arrival, Batch
from prover.pipeline.jobs import SharedPass
from prover.pipeline.loaded import LoadedKey
from prover.pipeline.shared_pass import QueryShortener
from prover.protocol.key import witness_queries
from prover.timeline.recorder import Trace

_FREE_VECTOR = "a free vector"


def arrivals_of(loaded: LoadedKey, batch: Batch) -> Iterator[Arrival]:
    """Takes a vector for the witness and for each that the quotient needs, and uploads what the assignments have."""
    key, plan, quotient, stream = loaded.key, loaded.plan, loaded.quotient, loaded.uploader.stream
    if (shared := batch.jobs[0].shared) and shared.inputs:
        _make_shared_pass(loaded, batch.trace, shared)
    for name in ("witness", *quotient.sides, *[""] * (quotient.spares + plan.borrows_scratch)):
        length = len(batch.jobs) * (key.wire_count if name == "witness" else key.domain_size)
        buffer, free = loaded.vectors.take()
        try:
            if name == "witness" and batch.packed:
                awaited = [_synthesize(loaded, batch.trace, batch.assignments, buffer, free)], "synthesis"
            elif name == "witness" or (name and batch.evaluated):
                # The driver ends this wait only once the key's chunks leave the bus free.
                batch.trace.wait(stream, free, f"{_FREE_VECTOR} or the bus" if plan.streamed_bytes else _FREE_VECTOR)
                _upload(loaded, batch, name, buffer[:length])
                awaited = [stream.record()], f"upload {name}"
            else:
                awaited = free, _FREE_VECTOR
        except BaseException:
            loaded.settle()
            loaded.vectors.give((buffer, []))
            raise
        yield Arrival(buffer, length, awaited)


def _synthesize(
    loaded: LoadedKey, trace: Trace, inputs: list[Assignment], vector: DeviceArray, free: list[Event]
) -> Event:
    """Uploads each job's inputs, and computes its witness from them while earlier proofs run."""
    stream, uploads = loaded.synthesis_stream, loaded.uploader.stream
    assert isinstance(loaded.matrices, TemplateMatrices)
    trace.wait(stream, free, _FREE_VECTOR)
    for i, assignment in enumerate(inputs):
        with loaded.packed.borrow(trace, uploads, stream) as packed:
            loaded.uploader.upload(trace, "inputs", packed, assignment.witness, pinned=False)
            trace.wait(stream, [uploads.record()], "upload inputs")
            with trace.span(stream, "synthesis"):
                loaded.matrices.loaded.synthesize(stream, packed, vector[i * loaded.key.wire_count :])
    return stream.record()


def _make_shared_pass(loaded: LoadedKey, trace: Trace, shared: SharedPass) -> None:
    """Computes each witness once for its patterns. Taking every vector puts this after all earlier proofs."""
    inputs, shared.inputs = shared.inputs, []
    stream = loaded.synthesis_stream
    queries = [loaded.queries[name] for name in witness_queries(shared.has_r) if loaded.key.lengths[name]]
    with contextlib.ExitStack() as held:
        borrow = functools.partial(loaded.vectors.borrow, trace, stream)
        witness, work, scratch, *_ = (held.enter_context(borrow()) for _ in range(loaded.vectors.size))
        if not loaded.plan.borrows_scratch:
            scratch = held.enter_context(loaded.scratch.borrow(trace, stream))
        shortener = QueryShortener(loaded, queries, len(inputs), work, scratch)
        for index, assignment in enumerate(inputs):
            _synthesize(loaded, trace, [assignment], witness, [])
            with trace.span(stream, "patterns"):
                shortener.add_witness(witness, index)
            if not shortener.fits():
                return
        shared.queries = shortener.shorten(trace)


def _upload(loaded: LoadedKey, batch: Batch, name: str, vector: DeviceArray) -> None:
    length = len(vector) // len(batch.jobs)
    sources = [getattr(assignment, name) for assignment in batch.assignments]
    places = [vector[i * length : i * length + len(source)] for i, source in enumerate(sources)]
    pinned = list(map(_is_pinned, batch.assignments, sources))
    uploader = loaded.uploader
    if len(sources) > 1 and all(pinned):  # a span for each would cost the host more than the upload
        with batch.trace.span(uploader.stream, name, "upload", sum(source.nbytes for source in sources)):
            for place, source in zip(places, sources, strict=True):
                uploader.stream.upload(place, source, pinned=True)
    else:
        for upload in zip(places, sources, pinned, strict=True):
            uploader.upload(batch.trace, name, *upload)


def _is_pinned(assignment: Assignment, values: HostArray) -> bool:
    """A caller may have replaced a lent array by one of their own."""
    loan = assignment.loan
    if not loan or not loan.pool.pinned:
        return False
    return any(np.may_share_memory(values, buffer) for buffer in loan.buffers)
