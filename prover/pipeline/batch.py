"""Jobs, and the batches in which they cross the device. A batch of large proofs has one job."""

import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from field.device.base import DeviceArray, Event, Stream
from prover.formats.data import Densities
from prover.memory.pool import Assignment, Loan
from prover.memory.ring import Ring
from prover.protocol.groth16 import Blinded, Proof
from prover.protocol.pairing import GT
from prover.timeline.recorder import Trace


class HeadStart(NamedTuple):
    """The host's work that needs no MSM. A job alone in its batch starts it while the device works."""

    blinded: "Future[Blinded]"
    expected: "Future[GT]"


@dataclass(eq=False)
class Job:
    number: int
    blinding: tuple[int, int] | None
    outcome: "Future[Proof]" = field(default_factory=Future)
    ready: "Future[Assignment]" = field(default_factory=Future)
    """The assignment, once it has been read and checked."""
    loan: Loan | None = None
    """The job's own hold on the assignment's buffers, until it ends."""
    public: tuple[int, ...] = ()
    head_start: HeadStart | None = None


@dataclass(frozen=True)
class Arrival:
    """A vector that a stream may use after the events."""

    buffer: DeviceArray
    length: int
    events: list[Event]
    reason: str


class Batch:
    """Receives its four vectors (witness, a, b, c) in that order, and answers for giving each back to the ring."""

    def __init__(self, jobs: list[Job], trace: Trace, vectors: Ring) -> None:
        self.jobs, self.trace, self._vectors = jobs, trace, vectors
        self.assignments = [job.ready.result() for job in jobs]
        self.evaluated = bool(self.assignments[0].sides)
        self.next_arrival: Callable[[], Arrival] = self._next_delivered
        self._delivered: queue.SimpleQueue[Arrival | BaseException | None] = queue.SimpleQueue()
        self._delivering = False
        self._held: dict[int, Arrival] = {}

    @property
    def densities(self) -> Densities:
        assert self.assignments[0].densities
        return self.assignments[0].densities

    def expect_delivery(self) -> None:
        self._delivering = True

    def deliver(self, arrivals: Iterator[Arrival]) -> None:
        """Runs on the uploading thread, ahead of the thread that receives."""
        try:
            for arrival in arrivals:
                self._delivered.put(arrival)
        except BaseException as error:
            self._delivered.put(error)
        self._delivered.put(None)

    def _next_delivered(self) -> Arrival:
        arrival = self._delivered.get()
        if isinstance(arrival, BaseException):
            raise arrival
        assert arrival
        return arrival

    def receive(self, stream: Stream) -> DeviceArray:
        arrival = self.next_arrival()
        self._held[arrival.buffer.address] = arrival
        self.trace.wait(stream, arrival.events, arrival.reason)
        return arrival.buffer[: arrival.length]

    def arrival_of(self, vector: DeviceArray) -> list[Event]:
        return self._held[vector.address].events

    def release(self, vector: DeviceArray, last_uses: list[Event]) -> None:
        self._vectors.give(self._held.pop(vector.address).buffer, last_uses)

    def abandon(self, settle: Callable[[], None]) -> None:
        """After a failure: gives back what is held and what is still to come. `settle` waits for all device work."""
        settle()
        while self._held:
            self._vectors.give(self._held.popitem()[1].buffer, [])
        while self._delivering and (arrival := self._delivered.get()):
            if isinstance(arrival, Arrival):
                self._vectors.give(arrival.buffer, arrival.events)
        self._delivering = False
        settle()

    def close(self) -> None:
        """`next_arrival` refers back to the batch, which would keep its buffers until the collector next ran."""
        del self.next_arrival
        self.assignments.clear()
