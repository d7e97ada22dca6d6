"""The order in which waiting partitions go to the devices."""

import heapq
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from prover.service.jobs import JobRecord


@dataclass(frozen=True, order=True)
class Partition:
    urgency: int
    arrival: int
    index: int
    job: JobRecord = field(compare=False)


class Schedule:
    """Higher priority first. Within one, keys take turns, the oldest job's first.

    A turn takes all of a key's jobs that were waiting when it began, so they are batched, and no key starves.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, list[Partition]] = {}
        self._arrivals = 0
        self._turn: tuple[str, int, int] | None = None
        """The key, its urgency, and the last arrival that the turn takes."""

    def add(self, job: JobRecord, partitions: Iterable[int]) -> None:
        self._arrivals += 1
        for index in partitions:
            self.put_back(Partition(-job.rank, self._arrivals, index, job))

    def put_back(self, partition: Partition) -> None:
        heapq.heappush(self._waiting.setdefault(partition.job.key, []), partition)

    def remove(self, job: JobRecord) -> None:
        if rest := sorted(partition for partition in self._waiting.pop(job.key, ()) if partition.job is not job):
            self._waiting[job.key] = rest

    def peek(self, paused: Collection[str] = ()) -> Partition | None:
        firsts = {key: heap[0] for key, heap in self._waiting.items() if key not in paused}
        best = min(firsts.values(), default=None)
        own = firsts.get(self._turn[0]) if self._turn else None
        return own if best and own and own.urgency == best.urgency and self._is_in_turn(own) else best

    def take(self, partition: Partition) -> None:
        """Removes what `peek` gave."""
        key = partition.job.key
        if not self._is_in_turn(partition):
            self._turn = key, partition.urgency, self._arrivals
        heapq.heappop(self._waiting[key])
        if not self._waiting[key]:
            del self._waiting[key]

    def _is_in_turn(self, partition: Partition) -> bool:
        turn = self._turn
        return turn is not None and turn[:2] == (partition.job.key, partition.urgency) and partition.arrival <= turn[2]
