"""Takes accepted jobs to the provers, and their results to the recorder. It lives on the daemon's event loop.

A device gets its next partition as soon as one returns. A job shows as ended only once the store has it.
"""

import asyncio
import collections
import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future

from prover.errors import InputError, ProofError
from prover.service.errors import UnavailableError
from prover.service.jobs import Cause, Job, State, is_resident
from prover.service.provers import Proved, Provers, Vanilla, Work
from prover.service.server.keys import KeyFolder
from prover.service.server.recorder import Recorder
from prover.service.server.schedule import Partition, Schedule
from prover.service.server.spool import Spool
from prover.service.server.store import Store

_RETRY_SECONDS = 2.0
_CANCEL_POLL_SECONDS = 0.5

log = logging.getLogger("groth16")


@dataclasses.dataclass
class _Lane:
    """Resident keys have processes of their own, and so a queue that no other key can hold up."""

    schedule: Schedule = dataclasses.field(default_factory=Schedule)
    jobs: set[str] = dataclasses.field(default_factory=set)
    in_flight: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


class Dispatcher:
    """Nothing runs before `start`."""

    def __init__(self, keys: KeyFolder, spool: Spool, store: Store, provers: Provers) -> None:
        self.keys, self.spool, self.store, self.provers = keys, spool, store, provers
        self.recorder = Recorder(spool, store, self._forget)
        self.active: dict[str, Job] = {}
        self.obstacles: dict[str, str] = {}
        """Why a key's jobs wait, where that is not for their turn."""
        self._loop, self._is_started = asyncio.get_running_loop(), False
        self._lanes, self._paused = {True: _Lane(), False: _Lane()}, set[str]()
        self._unproved: dict[str, int] = {}
        """For each job whose end is not decided yet, how many partitions are left."""
        self._ended: dict[str, asyncio.Event] = {}
        self._sent: dict[str, set[Future[Proved]]] = collections.defaultdict(set)
        provers.on_change = functools.partial(self._on_loop, self._dispatch)
        unfinished = store.unfinished()
        spool.sweep({job.id for job in unfinished})
        for job in unfinished:
            self.add(dataclasses.replace(job, state="queued"))

    def start(self) -> None:
        self._is_started = True
        self._dispatch()

    @property
    def partitions(self) -> int:
        """Those that are waiting or running."""
        return sum(self._unproved.values())

    def partitions_beside(self, key: str) -> int:
        """Those in the key's own lane."""
        resident = sum(self._unproved.get(job_id, 0) for job_id in self._lanes[True].jobs)
        return resident if is_resident(key) else self.partitions - resident

    def jobs_before(self, job_id: str) -> int:
        """How many unfinished jobs are of higher priority, or of the same and older."""
        if not (job := self.active.get(job_id)):
            return 0
        rivals = map(self.active.__getitem__, self._lane_of(job).jobs)
        return sum((-other.rank, other.number) < (-job.rank, job.number) for other in rivals)

    def add(self, job: Job) -> None:
        """The store and the spool have it already."""
        self.active[job.id], self._ended[job.id] = job, asyncio.Event()
        self._unproved[job.id] = job.partitions - len(job.proved)
        self._lane_of(job).jobs.add(job.id)
        self._lane_of(job).schedule.add(job)
        self._dispatch()

    def find(self, job_id: str) -> Job | None:
        return self.active.get(job_id) or self.store.job(job_id)

    async def wait(self, job_id: str, seconds: float | None) -> None:
        if ended := self._ended.get(job_id):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), seconds)

    async def cancel(self, job_id: str) -> None:
        """Kernels that a device already has run to their end. All other work stops."""
        if job_id in self._unproved:
            self._end(self.active[job_id], "cancelled")
            self._dispatch()
        while job_id in self.active:
            await self.wait(job_id, _CANCEL_POLL_SECONDS)
            if job_id in self.active and self.recorder.problem:
                raise UnavailableError(f"the job has stopped, but that cannot be stored yet: {self.recorder.problem}")

    def _lane_of(self, job: Job) -> _Lane:
        return self._lanes[is_resident(job.key)]

    def _on_loop(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the daemon has stopped, and the store has the job
            self._loop.call_soon_threadsafe(function, *arguments)

    def _dispatch(self) -> None:
        find = functools.cache(self.keys.find)
        for lane in self._lanes.values() if self._is_started else ():
            while (partition := lane.schedule.peek(self._paused)) and self.provers.has_room(
                partition.job.key, +lane.in_flight
            ):
                job = partition.job
                lane.schedule.take(partition)
                try:
                    files = find(job.key)
                except (InputError, UnavailableError) as error:  # a folder that is not mounted yet must cost no job
                    self._postpone(partition, error)
                    continue
                job.resumed = job.resumed or time.time()
                if job.key not in self.obstacles:  # or it runs only once this attempt has succeeded
                    job.run(job.resumed)
                lane.in_flight[job.key] += 1
                future = self.provers.prove(files, self._work(partition), job.rank)
                self._sent[job.id].add(future)
                future.add_done_callback(functools.partial(self._on_loop, self._take_result, partition))

    def _work(self, partition: Partition) -> Work:
        job, index = partition.job, partition.index
        if job.statement:
            vanilla = Vanilla(job.id, job.statement, job.sizes, index)
            return Work(self.spool.path(job.id, 0), "the vanilla proof", uploaded=True, vanilla=vanilla)
        name = "the witness" if job.partitions == 1 else f"partition {index}"
        return Work(self.spool.path(job.id, index), name, uploaded=True, reduce_inputs=job.reduce_inputs)

    def _take_result(self, partition: Partition, future: Future[Proved]) -> None:
        job = partition.job
        self._lane_of(job).in_flight[job.key] -= 1
        if job.id not in self._unproved:
            return self._dispatch()
        self._sent[job.id].remove(future)
        if isinstance(error := future.exception(), UnavailableError):
            self._postpone(partition, error)
            return self._dispatch()
        self.obstacles.pop(job.key, None)
        job.run(time.time())
        if error:
            self._fail(job, error)
        else:
            self.recorder.add_proof(job, partition.index, future.result())
            self._unproved[job.id] -= 1
            if not self._unproved[job.id]:
                self._end(job, "done")
        self._dispatch()

    def _postpone(self, partition: Partition, error: Exception) -> None:
        def resume() -> None:
            self._paused.remove(key)
            self._dispatch()

        key = partition.job.key
        self.obstacles[key] = self.keys.without_paths(error)
        partition.job.postpone()
        self._lane_of(partition.job).schedule.put_back(partition)
        if key not in self._paused:
            self._paused.add(key)
            self._loop.call_later(_RETRY_SECONDS, resume)

    def _fail(self, job: Job, error: BaseException) -> None:
        message = self.keys.without_paths(error)
        cause: Cause = (
            "input" if isinstance(error, InputError) else "proof" if isinstance(error, ProofError) else "device"
        )
        self._end(job, "failed", message, cause)
        log.info("job %s failed: %s", job.id, message)

    def _end(self, job: Job, state: State, error: str | None = None, cause: Cause | None = None) -> None:
        if self._unproved.pop(job.id):
            self._lane_of(job).schedule.remove(job)
        for future in self._sent.pop(job.id, ()):
            future.cancel()
        if job.key in self.obstacles and not any(self.active[other].key == job.key for other in self._unproved):
            del self.obstacles[job.key]
        now = time.time()
        ending = {"state": state, "finished": now, "ran": job.seconds(now)[1], "error": error, "cause": cause}
        self.recorder.add_end(Job(**vars(job) | ending))

    def _forget(self, job: Job) -> None:
        del self.active[job.id]
        self._lane_of(job).jobs.remove(job.id)
        self._ended.pop(job.id).set()
