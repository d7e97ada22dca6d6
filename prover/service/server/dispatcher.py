"""Takes accepted jobs to the provers, and their results to the store. It lives on the daemon's event loop.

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

from prover.errors import InputError
from prover.pipeline.keyring import KeyFiles
from prover.service.errors import UnavailableError
from prover.service.filecoin import is_resident
from prover.service.jobs import ERROR_OF_CAUSE, JobRecord, State
from prover.service.provers import Proved, Provers
from prover.service.server.keys import KeyFolder
from prover.service.server.results import ResultWriter
from prover.service.server.schedule import Partition, Schedule
from prover.service.server.spool import Spool
from prover.service.server.store import Store

_RETRY_SECONDS = 2.0
_CANCEL_POLL_SECONDS = 0.5

log = logging.getLogger("groth16")


@dataclasses.dataclass
class _Queue:
    """Resident keys have processes of their own, and so a queue that no other key can hold up."""

    schedule: Schedule = dataclasses.field(default_factory=Schedule)
    in_flight: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    partitions: int = 0
    """Those that are waiting or running."""


class Dispatcher:
    """Nothing runs before `start`."""

    def __init__(self, keys: KeyFolder, spool: Spool, store: Store, provers: Provers) -> None:
        self.keys = keys
        self.spool = spool
        self.store = store
        self.provers = provers
        self.results = ResultWriter(spool, store, self._forget)
        self.active: dict[str, JobRecord] = {}
        self.obstacles: dict[str, str] = {}
        """Why a key's jobs wait, where that is not for their turn."""
        self._loop: asyncio.AbstractEventLoop | None = None
        self._will_dispatch = False
        self._queues = _Queue(), _Queue()
        self._paused: set[str] = set()
        self._unproved: dict[JobRecord, dict[int, Future[Proved] | None]] = {}
        """For each job whose end is not decided yet: the partitions that are left, and their latest attempts."""
        self._ended: dict[str, asyncio.Event] = {}
        provers.on_change = functools.partial(self._on_loop, self._dispatch)
        unfinished = store.unfinished()
        spool.sweep({job.id for job in unfinished})
        for job in unfinished:
            self.add(dataclasses.replace(job, state="queued"))

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._dispatch()

    @property
    def partitions(self) -> int:
        return sum(queue.partitions for queue in self._queues)

    def queue_of(self, key: str) -> _Queue:
        return self._queues[is_resident(key)]

    def jobs_before(self, job: JobRecord) -> int:
        """How many unfinished jobs in its queue are of higher priority, or of the same and older."""
        rivals = (other for other in self.active.values() if is_resident(other.key) == is_resident(job.key))
        return 0 if job.ended else sum((-other.rank, other.number) < (-job.rank, job.number) for other in rivals)

    def add(self, job: JobRecord) -> None:
        """The store and the spool have it already."""
        self.active[job.id] = job
        self._ended[job.id] = asyncio.Event()
        self._unproved[job] = left = dict.fromkeys(set(range(job.kind.partitions)) - job.proved)
        self.queue_of(job.key).partitions += len(left)
        self.queue_of(job.key).schedule.add(job, left)
        self._dispatch_soon()

    async def wait(self, job_id: str, seconds: float | None) -> JobRecord | None:
        """The job, unless it had ended before."""
        if job := self.active.get(job_id):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._ended[job_id].wait()
        return job

    async def cancel(self, job_id: str) -> None:
        """Kernels that a device already has run to their end. All other work stops."""
        if (job := self.active.get(job_id)) in self._unproved:
            self._end(job, "cancelled")
            self._dispatch()
        while job_id in self.active:
            await self.wait(job_id, _CANCEL_POLL_SECONDS)
            if job_id in self.active and self.results.problem:
                raise UnavailableError(f"the job has stopped, but that cannot be stored yet: {self.results.problem}")

    def _on_loop(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the daemon has stopped, and the store has the job
            if self._loop:
                self._loop.call_soon_threadsafe(function, *arguments)

    def _dispatch_soon(self) -> None:
        """Once for all the jobs and results of this turn of the loop, so that they share a look at the keys."""
        if self._loop and not self._will_dispatch:
            self._will_dispatch = True
            self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._will_dispatch = False
        found: dict[str, KeyFiles] = {}
        for queue in self._queues if self._loop else ():
            while partition := queue.schedule.peek(self._paused):
                job = partition.job
                if not self.provers.has_room(job.key, +queue.in_flight):
                    break
                queue.schedule.take(partition)
                try:
                    files = found[job.key] = found.get(job.key) or self.keys.find(job.key)
                except (InputError, UnavailableError) as error:  # a folder that is not mounted yet must cost no job
                    self._postpone(partition, error)
                    continue
                job.resumed = job.resumed or time.time()
                if job.key not in self.obstacles:  # or it runs only once this attempt has succeeded
                    job.run(job.resumed)
                queue.in_flight[job.key] += 1
                work = job.kind.work(functools.partial(self.spool.path, job.id), partition.index)
                self._unproved[job][partition.index] = future = self.provers.prove(files, work, job.rank)
                future.add_done_callback(functools.partial(self._on_loop, self._take_result, partition))

    def _take_result(self, partition: Partition, future: Future[Proved]) -> None:
        job = partition.job
        self.queue_of(job.key).in_flight[job.key] -= 1
        if job not in self._unproved:
            pass
        elif isinstance(error := future.exception(), UnavailableError):
            self._postpone(partition, error)
        else:
            self.obstacles.pop(job.key, None)
            job.run(time.time())
            if error:
                self._end(job, "failed", error)
            else:
                self.results.add_proof(job, partition.index, future.result())
                self.queue_of(job.key).partitions -= 1
                del self._unproved[job][partition.index]
                if not self._unproved[job]:
                    self._end(job, "done")
        self._dispatch_soon()

    def _postpone(self, partition: Partition, error: Exception) -> None:
        def resume() -> None:
            self._paused.remove(key)
            self._dispatch()

        key = partition.job.key
        self.obstacles[key] = self.keys.without_paths(error)
        partition.job.postpone()
        self.queue_of(key).schedule.put_back(partition)
        if key not in self._paused:
            self._paused.add(key)
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, resume)

    def _end(self, job: JobRecord, state: State, error: BaseException | None = None) -> None:
        if left := self._unproved.pop(job):
            self.queue_of(job.key).partitions -= len(left)
            self.queue_of(job.key).schedule.remove(job)
        for future in filter(None, left.values()):
            future.cancel()
        if job.key in self.obstacles and not any(other.key == job.key for other in self._unproved):
            del self.obstacles[job.key]
        now = time.time()
        ended = dataclasses.replace(job, state=state, finished=now, ran=job.seconds(now)[1])
        if error:
            ended.error = self.keys.without_paths(error)
            ended.cause = next((name for name, kind in ERROR_OF_CAUSE.items() if isinstance(error, kind)), "device")
            log.info("job %s failed: %s", job.id, ended.error)
        self.results.add_end(ended)

    def _forget(self, ended: JobRecord) -> None:
        vars(self.active.pop(ended.id)).update(vars(ended))  # for those who wait for it
        self._ended.pop(ended.id).set()
