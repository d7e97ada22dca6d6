"""The batches in which jobs cross the device. A batch of large proofs has one job."""

import queue
from collections.abc import Callable, Iterator
from typing import NamedTuple

from field.device.base import DeviceArray, Event, Stream
from field.device.order import NO_CAUSES, Causes, this_thread
from prover.formats.data import Densities
from prover.memory.chunks import Awaited
from prover.memory.pool import PackedInputs
from prover.memory.ring import Ring
from prover.pipeline.jobs import ProofJob
from prover.timeline.recorder import Trace


class Arrival(NamedTuple):
    """A vector, at the start of a buffer, that a stream may use after the awaited events."""

    buffer: DeviceArray
    length: int
    awaited: Awaited
    causes: Causes = NO_CAUSES
    """Those of the thread that delivers it."""


class Batch:
    """Receives its vectors in order, the witness and then the quotient's, and answers for giving each one back."""

    def __init__(self, jobs: list[ProofJob], slot: int, trace: Trace, vectors: Ring, takes_sides: bool) -> None:
        self.jobs = jobs
        self.slot = slot
        """Which copy of each query's `host_sums` it has."""
        self.trace = trace
        self.assignments = [job.ready.result() for job in jobs]
        self.evaluated = takes_sides and bool(self.assignments[0].sides)
        self.packed = isinstance(self.assignments[0], PackedInputs)
        self.last_side_upload: Awaited = [], ""
        """The quotient waits for it, so a key that streams lets it go first."""
        self.next_arrival: Callable[[], Arrival] = self._next_delivered
        self._vectors = vectors
        self._delivered: queue.SimpleQueue[Arrival | BaseException | None] = queue.SimpleQueue()
        self._delivering = False
        self._held: dict[int, Arrival] = {}

    @property
    def densities(self) -> Densities:
        assert self.assignments[0].densities
        return self.assignments[0].densities

    def deliver(self, arrivals: Iterator[Arrival], start_receiver: Callable[[], None]) -> None:
        """Runs on the uploading thread, ahead of the thread that receives."""
        self._delivering = True
        try:
            start_receiver()
            try:
                for arrival in arrivals:
                    self._delivered.put(arrival._replace(causes=this_thread.causes))
            except BaseException as error:
                self._delivered.put(error)
        finally:
            self._delivered.put(None)

    def _next_delivered(self) -> Arrival:
        arrival = self._delivered.get()
        if isinstance(arrival, BaseException):
            raise arrival
        self._delivering = arrival is not None
        assert arrival
        this_thread.follow(arrival.causes)
        return arrival

    def receive(self, stream: Stream) -> DeviceArray:
        arrival = self.next_arrival()
        self._held[arrival.buffer.address] = arrival
        self.trace.wait(stream, *arrival.awaited)
        return arrival.buffer[: arrival.length]

    def arrival_of(self, vector: DeviceArray) -> Arrival:
        return self._held[vector.address]

    def release(self, vector: DeviceArray, last_uses: list[Event]) -> None:
        self._vectors.give((self._held.pop(vector.address).buffer, last_uses))

    def abandon(self, settle: Callable[[], None]) -> None:
        """After a failure: gives back what is held and what is still to come. `settle` waits for all device work."""
        settle()
        while self._held:
            self._vectors.give((self._held.popitem()[1].buffer, []))
        while self._delivering and (arrival := self._delivered.get()):
            if isinstance(arrival, Arrival):
                self._vectors.give((arrival.buffer, arrival.awaited[0]))
        self._delivering = False
        settle()

    def close(self) -> None:
        """`next_arrival` refers back to the batch, which would keep its buffers until the next garbage collection."""
        del self.next_arrival
        self.assignments.clear()
