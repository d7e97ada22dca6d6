"""The batches in which jobs cross the device. A batch of large proofs has one job."""

import queue
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from field.device.base import DeviceArray, Event, Stream
from prover.formats.data import Densities
from prover.memory.pool import PackedInputs
from prover.memory.ring import Ring
from prover.pipeline.jobs import Job
from prover.timeline.recorder import Trace


@dataclass(frozen=True)
class Arrival:
    """A vector that a stream may use after the events."""

    buffer: DeviceArray
    length: int
    events: list[Event]
    reason: str


class Batch:
    """Receives its vectors in order, the witness and then the quotient's, and answers for giving each one back."""

    def __init__(self, jobs: list[Job], trace: Trace, vectors: Ring, takes_sides: bool) -> None:
        self.jobs, self.trace, self._vectors = jobs, trace, vectors
        self.assignments = [job.ready.result() for job in jobs]
        self.evaluated = takes_sides and bool(self.assignments[0].sides)
        self.packed = isinstance(self.assignments[0], PackedInputs)
        self.next_arrival: Callable[[], Arrival] = self._next_delivered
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
                    self._delivered.put(arrival)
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
        return arrival

    def receive(self, stream: Stream) -> DeviceArray:
        arrival = self.next_arrival()
        self._held[arrival.buffer.address] = arrival
        self.trace.wait(stream, arrival.events, arrival.reason)
        return arrival.buffer[: arrival.length]

    def whole(self, vector: DeviceArray) -> DeviceArray:
        """The buffer that it lies in."""
        return self._held[vector.address].buffer

    def arrival_of(self, vector: DeviceArray) -> tuple[list[Event], str]:
        arrival = self._held[vector.address]
        return arrival.events, arrival.reason

    def release(self, vector: DeviceArray, last_uses: list[Event]) -> None:
        self._vectors.give((self._held.pop(vector.address).buffer, last_uses))

    def abandon(self, settle: Callable[[], None]) -> None:
        """After a failure: gives back what is held and what is still to come. `settle` waits for all device work."""
        settle()
        while self._held:
            self._vectors.give((self._held.popitem()[1].buffer, []))
        while self._delivering and (arrival := self._delivered.get()):
            if isinstance(arrival, Arrival):
                self._vectors.give((arrival.buffer, arrival.events))
        self._delivering = False
        settle()

    def close(self) -> None:
        """`next_arrival` refers back to the batch, which would keep its buffers until the collector next ran."""
        del self.next_arrival
        self.assignments.clear()
