"""Brings a batch's vectors to the device, ahead of the kernels that use them."""

import collections
import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from field.device.base import DeviceArray, HostArray, Stream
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
                batch.trace.wait(loaded.synthesis_stream, free, _FREE_VECTOR)
                for i, inputs in enumerate(batch.assignments):
                    _synthesize(loaded, batch.trace, loaded.synthesis_stream, inputs, buffer[i * key.wire_count :])
                awaited = [loaded.synthesis_stream.record()], "synthesis"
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


def _synthesize(loaded: LoadedKey, trace: Trace, stream: Stream, inputs: Assignment, vector: DeviceArray) -> None:
    """Uploads a job's inputs, and computes its witness from them while earlier proofs run."""
    uploads = loaded.uploader.stream
    assert loaded.structure
    with loaded.packed.borrow(trace, uploads, stream) as packed:
        loaded.uploader.upload(trace, "inputs", packed, inputs.witness, pinned=False)
        trace.wait(stream, [uploads.record()], "upload inputs")
        loaded.structure.place(stream, packed, vector)
    with trace.span(stream, "synthesis"):
        loaded.structure.synthesize(stream, vector)


def _make_shared_pass(loaded: LoadedKey, trace: Trace, shared: SharedPass) -> None:
    """Computes each witness once for its patterns. Taking every vector puts this after all earlier proofs."""
    inputs, shared.inputs = shared.inputs, []
    stream = loaded.synthesis_stream
    queries = [loaded.queries[name] for name in witness_queries(shared.has_r) if loaded.key.lengths[name]]
    with contextlib.ExitStack() as held:
        borrow = functools.partial(loaded.vectors.borrow, trace, stream, *loaded.pattern_streams)
        work, *witnesses = (held.enter_context(borrow()) for _ in range(loaded.vectors.size))
        if loaded.plan.borrows_scratch:
            scratch = witnesses[0]  # by then its witness has been read
        else:
            scratch = held.enter_context(loaded.scratch.borrow(trace, stream))
        shortener = QueryShortener(loaded, queries, len(inputs), work, scratch)
        # A synthesis is a chain of narrow launches, so several run side by side in the time of one.
        turns = collections.deque(
            (*each, stream.record()) for each in zip(loaded.pattern_streams, witnesses, strict=False)
        )
        for index, assignment in enumerate(inputs):
            own_stream, witness, free = turns.popleft()
            trace.wait(own_stream, [free], _FREE_VECTOR)
            _synthesize(loaded, trace, own_stream, assignment, witness)
            trace.wait(stream, [own_stream.record()], "synthesis")
            with trace.span(stream, "patterns"):
                shortener.add_witness(witness, index)
            turns.append((own_stream, witness, stream.record()))
            if index in (0, len(inputs) - 1) and not shortener.fits():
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
