"""Brings a batch's vectors to the device, ahead of the kernels that use them."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from field.device.base import DeviceArray, Event, HostArray
from prover.memory.condensed import Condenser
from prover.memory.matrices import TemplateMatrices
from prover.memory.pool import Assignment
from prover.pipeline.batch import Arrival, Batch
from prover.pipeline.engine import Engine
from prover.pipeline.jobs import SharedPass
from prover.protocol.key import WITNESS_QUERIES
from prover.timeline.recorder import Trace

_FREE_VECTOR = "a free vector"


def arrivals_of(engine: Engine, batch: Batch) -> Iterator[Arrival]:
    """Takes a vector for the witness and for each that the quotient needs, and uploads what the assignments have."""
    ring, quotient, stream = engine.stages.vectors, engine.stages.quotient, engine.uploader.stream
    if (shared := batch.jobs[0].shared) and shared.inputs:
        _make_shared_pass(engine, batch.trace, shared)
    for name in ("witness", *quotient.sides, *[""] * (quotient.spares + engine.plan.borrows_scratch)):
        length = len(batch.jobs) * (engine.key.wire_count if name == "witness" else engine.key.domain_size)
        buffer, events = ring.take()
        try:
            if name == "witness" and batch.packed:
                arrival = Arrival(
                    buffer, length, [_synthesize(engine, batch.trace, batch.assignments, buffer, events)], "synthesis"
                )
            elif name == "witness" or (name and batch.evaluated):
                batch.trace.wait(stream, events, _FREE_VECTOR)
                _upload(engine, batch, name, buffer[:length])
                arrival = Arrival(buffer, length, [stream.record()], f"upload {name}")
            else:
                arrival = Arrival(buffer, length, events, _FREE_VECTOR)
        except BaseException:
            engine.settle()
            ring.give((buffer, []))
            raise
        yield arrival


def _synthesize(
    engine: Engine, trace: Trace, inputs: list[Assignment], vector: DeviceArray, free: list[Event]
) -> Event:
    """Uploads each job's inputs, and computes its witness from them while earlier proofs run."""
    stages, uploads = engine.stages, engine.uploader.stream
    stream, matrices = stages.synthesis_stream, stages.matrices
    assert isinstance(matrices, TemplateMatrices)
    trace.wait(stream, free, _FREE_VECTOR)
    for i, assignment in enumerate(inputs):
        with stages.packed.borrow(trace, uploads, stream) as packed:
            engine.uploader.upload(trace, "inputs", packed, assignment.witness, pinned=False)
            trace.wait(stream, [uploads.record()], "upload inputs")
            with trace.span(stream, "synthesis"):
                matrices.loaded.synthesize(stream, packed, vector[i * engine.key.wire_count :])
    return stream.record()


def _make_shared_pass(engine: Engine, trace: Trace, shared: SharedPass) -> None:
    """Computes each witness once for its patterns. Taking every vector puts this after all earlier proofs."""
    stages, key, (inputs, shared.inputs) = engine.stages, engine.key, (shared.inputs, list[Assignment]())
    stream, residence = stages.synthesis_stream, stages.residence
    queries = [query for query in WITNESS_QUERIES if key.lengths[query] and (shared.with_b_g1 or query != "b_g1")]
    with contextlib.ExitStack() as held:
        borrow = functools.partial(stages.vectors.borrow, trace, stream)
        witness, work, scratch, *_ = (held.enter_context(borrow()) for _ in range(stages.vectors.size))
        if not engine.plan.borrows_scratch:
            scratch = held.enter_context(stages.scratch.borrow(trace, stream))
        condenser = Condenser(stream, key, queries, len(inputs), stages.index, work, scratch)
        for index, assignment in enumerate(inputs):
            _synthesize(engine, trace, [assignment], witness, [])
            with trace.span(stream, "patterns"):
                condenser.add_witness(witness, index)
            if not condenser.fits():
                return
        condensed = condenser.lay_out()
        for query, out in condensed.items():
            stored = residence.queries[query]
            with trace.span(stream, f"shared pass {query}"), residence.open(stored, stream, trace) as chunks:
                condenser.condense(query, out, chunks, max(stored.lengths), stages.wires.get(query[0]))
        shared.queries = condensed


def _upload(engine: Engine, batch: Batch, name: str, vector: DeviceArray) -> None:
    length = len(vector) // len(batch.jobs)
    for i, assignment in enumerate(batch.assignments):
        source, place = getattr(assignment, name), vector[i * length : (i + 1) * length]
        engine.uploader.stream.fill(place[len(source) :])
        engine.uploader.upload(batch.trace, name, place[: len(source)], source, _is_pinned(assignment, source))


def _is_pinned(assignment: Assignment, values: HostArray) -> bool:
    """A caller may have replaced a lent array by one of their own."""
    loan = assignment.loan
    if not loan or not loan.pool.pinned:
        return False
    return any(np.may_share_memory(values, buffer) for buffer in loan.buffers)
