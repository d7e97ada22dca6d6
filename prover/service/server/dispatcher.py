"""Takes accepted jobs to the provers, and their results to the store. It lives on the daemon's event loop.

A device gets its next partition as soon as one returns. Commits and deletions follow, off that path, and a job
shows as ended only once the store has it.
"""

import asyncio
import collections
import contextlib
import dataclasses
import functools
import logging
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import Future

from prover.errors import InputError, ProofError
from prover.service.errors import UnavailableError
from prover.service.jobs import Cause, Job, State
from prover.service.provers import Proved, Provers, Work
from prover.service.server.keys import KeyFolder
from prover.service.server.schedule import Partition, Schedule
from prover.service.server.spool import Spool
from prover.service.server.store import Store

_RETRY_SECONDS = 2.0
_FORGET_SECONDS = 60.0

log = logging.getLogger("groth16")


class Dispatcher:
    def __init__(self, keys: KeyFolder, spool: Spool, store: Store, provers: Provers) -> None:
        self.keys, self.spool, self.store, self.provers = keys, spool, store, provers
        self.active: dict[str, Job] = {}
        self.ended_counts, self._counting = store.ended_counts(), asyncio.Lock()
        self.obstacles: dict[str, str] = {}
        """Why a key's jobs wait, where that is not for their turn."""
        self.proof_count = 0
        self._loop = asyncio.get_running_loop()
        self._schedule, self._paused = Schedule(), set[str]()
        self._in_flight: collections.Counter[str] = collections.Counter()
        self._unproved: dict[str, int] = {}
        """For each job whose end is not decided yet, how many partitions are left."""
        self._ended: dict[str, asyncio.Event] = {}
        self._new_proofs: list[tuple[str, int, Proved]] = []
        self._new_ends: list[Job] = []
        self._has_news = asyncio.Event()
        provers.on_change = functools.partial(self._on_loop, self._dispatch)
        unfinished = store.unfinished()
        spool.sweep({job.id for job in unfinished})
        for job in unfinished:
            self._enqueue(dataclasses.replace(job, state="queued"))
        self._dispatch()

    @property
    def partitions(self) -> int:
        """Those that are waiting or running."""
        return sum(self._unproved.values())

    def add(self, job: Job) -> None:
        """The store and the spool have it already."""
        self._enqueue(job)
        self._dispatch()

    def find(self, job_id: str) -> Job | None:
        return self.active.get(job_id) or self.store.job(job_id)

    async def wait(self, job_id: str, seconds: float | None) -> None:
        if ended := self._ended.get(job_id):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), seconds)

    async def cancel(self, job_id: str) -> None:
        """Partitions that a device has already run to their end, and their proofs are dropped."""
        if job_id in self._unproved:
            self._end(self.active[job_id], "cancelled")
            self._dispatch()
        await self.wait(job_id, None)

    def _enqueue(self, job: Job) -> None:
        self.active[job.id], self._ended[job.id] = job, asyncio.Event()
        self._unproved[job.id] = len(job.sizes) - len(job.proved)
        self._schedule.add(job)

    def _on_loop(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the daemon has stopped, and the store has the job
            self._loop.call_soon_threadsafe(function, *arguments)

    def _dispatch(self) -> None:
        find = functools.cache(self.keys.find)
        while (partition := self._schedule.peek(self._paused)) and self.provers.has_room(
            partition.job.key, +self._in_flight
        ):
            job = partition.job
            self._schedule.take(partition)
            try:
                files = find(job.key)
            except InputError as error:  # a folder that is not mounted yet must not cost every job
                self._postpone(partition, error)
                continue
            job.state, job.started = "running", job.started or time.time()
            self._in_flight[job.key] += 1
            future = self.provers.prove(files, self._work(partition), job.rank)
            future.add_done_callback(functools.partial(self._on_loop, self._take_result, partition))

    def _work(self, partition: Partition) -> Work:
        job, index = partition.job, partition.index
        name = "the witness" if len(job.sizes) == 1 else f"partition {index}"
        return Work(self.spool.path(job.id, index), name, uploaded=True)

    def _take_result(self, partition: Partition, future: Future[Proved]) -> None:
        job, error = partition.job, future.exception()
        self._in_flight[job.key] -= 1
        if not isinstance(error, UnavailableError):
            self.obstacles.pop(job.key, None)
        if job.id not in self._unproved:
            pass
        elif isinstance(error, UnavailableError):
            self._postpone(partition, error)
        elif error:
            self._fail(partition, error)
        else:
            self._new_proofs.append((job.id, partition.index, future.result()))
            self._has_news.set()
            self._unproved[job.id] -= 1
            if not self._unproved[job.id]:
                self._end(job, "done")
        self._dispatch()

    def _postpone(self, partition: Partition, error: Exception) -> None:
        def resume() -> None:
            self._paused.remove(key)
            self._dispatch()

        key, reason = partition.job.key, self.keys.without_paths(error)
        if self.obstacles.get(key) != reason:
            log.warning("jobs for %s wait, because %s", key, reason)
        self.obstacles[key], partition.job.state = reason, "queued"
        self._schedule.put_back(partition)
        if key not in self._paused:
            self._paused.add(key)
            self._loop.call_later(_RETRY_SECONDS, resume)

    def _fail(self, partition: Partition, error: BaseException) -> None:
        job, message = partition.job, self.keys.without_paths(error)
        cause: Cause = (
            "input" if isinstance(error, InputError) else "proof" if isinstance(error, ProofError) else "device"
        )
        self._end(job, "failed", message, cause)
        log.info("job %s failed: %s", job.id, message)

    def _end(self, job: Job, state: State, error: str | None = None, cause: Cause | None = None) -> None:
        if self._unproved.pop(job.id):
            self._schedule.remove(job)
        self._new_ends.append(dataclasses.replace(job, state=state, finished=time.time(), error=error, cause=cause))
        self._has_news.set()

    async def keep_recording(self) -> None:
        """Results that arrive during one commit share the next."""
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            proofs, ends, self._new_proofs, self._new_ends = self._new_proofs, self._new_ends, [], []
            going_on = {job_id for job_id, _, _ in proofs} - {job.id for job in ends}
            async with self._counting:
                await self._insist(self.store.record, proofs, [*(self.active[job_id] for job_id in going_on), *ends])
                self.proof_count += len(proofs)
                for job_id, index, _ in proofs:
                    self.active[job_id].proved.add(index)
                if ends:
                    await asyncio.to_thread(self._delete_witnesses, ends)
                for job in ends:
                    self.ended_counts[job.state] += 1
                    del self.active[job.id]
                    self._ended.pop(job.id).set()

    async def keep_forgetting(self, age: float) -> None:
        while True:
            await self._insist(self.store.forget, time.time() - age)
            async with self._counting:
                self.ended_counts = await asyncio.to_thread(self.store.ended_counts)
            await asyncio.sleep(min(max(age, 1.0), _FORGET_SECONDS))

    def _delete_witnesses(self, jobs: list[Job]) -> None:
        for job in jobs:
            try:
                self.spool.delete(job.id, len(job.sizes))
            except OSError as error:
                log.warning("the witnesses of job %s cannot be deleted: %s", job.id, error.strerror)

    async def _insist(self, write: Callable[..., None], *arguments: object) -> None:
        while True:
            try:
                return await asyncio.to_thread(write, *arguments)
            except sqlite3.Error as error:
                log.warning("the store cannot be written (%s); trying again", error)
                await asyncio.sleep(_RETRY_SECONDS)
