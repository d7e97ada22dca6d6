"""Brings a batch's vectors to the device, ahead of the kernels that use them."""

from collections.abc import Iterator

from field.device.base import DeviceArray, Event, HostArray
from prover.memory.matrices import TemplateMatrices
from prover.memory.pool import Assignment
from prover.pipeline.batch import Arrival, Batch
from prover.pipeline.engine import Engine

_FREE_VECTOR = "a free vector"


def arrivals_of(engine: Engine, batch: Batch) -> Iterator[Arrival]:
    """Takes a vector for the witness and for each that the quotient needs, and uploads what the assignments have."""
    ring, quotient, stream = engine.stages.vectors, engine.stages.quotient, engine.uploader.stream
    for name in ("witness", *quotient.sides, *[""] * quotient.spares):
        length = len(batch.jobs) * (engine.key.wire_count if name == "witness" else engine.key.domain_size)
        buffer, events = ring.take()
        try:
            if name == "witness" and batch.packed:
                arrival = Arrival(buffer, length, [_synthesize(engine, batch, buffer, events)], "synthesis")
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


def _synthesize(engine: Engine, batch: Batch, vector: DeviceArray, free: list[Event]) -> Event:
    """Uploads each job's inputs, and computes its witness from them while earlier proofs run."""
    stages, trace, uploads = engine.stages, batch.trace, engine.uploader.stream
    stream, matrices = stages.synthesis_stream, stages.matrices
    assert isinstance(matrices, TemplateMatrices)
    trace.wait(stream, free, _FREE_VECTOR)
    for i, assignment in enumerate(batch.assignments):
        with stages.packed.borrow(trace, uploads, stream) as packed:
            engine.uploader.upload(trace, "inputs", packed, assignment.witness, pinned=False)
            trace.wait(stream, [uploads.record()], "upload inputs")
            with trace.span(stream, "synthesis"):
                matrices.loaded.synthesize(stream, packed, vector[i * engine.key.wire_count :])
    return stream.record()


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
    return any(0 <= values.ctypes.data - buffer.ctypes.data < buffer.nbytes for buffer in loan.buffers)
