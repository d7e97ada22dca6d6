"""Writes results to the store, off the path that feeds the devices. It lives on the daemon's event loop."""

import asyncio
import collections
import logging
import time
from collections.abc import Callable

from prover.service.errors import StorageError
from prover.service.jobs import Job
from prover.service.provers import Proved
from prover.service.server.spool import Spool
from prover.service.server.store import Store

RECENT_SECONDS = 60.0
_RECENT_JOBS = 100
_RETRY_SECONDS = 1.0
_FORGET_SECONDS = 60.0

log = logging.getLogger("groth16")


class Recorder:
    """`on_ended` is called for a job once its end is in the store and its witnesses are deleted."""

    def __init__(self, spool: Spool, store: Store, on_ended: Callable[[Job], None]) -> None:
        self._spool, self._store, self._on_ended = spool, store, on_ended
        self.ended_counts, self._counting = store.ended_counts(), asyncio.Lock()
        self.proof_count = 0
        self.latest_done: collections.deque[Job] = collections.deque(maxlen=_RECENT_JOBS)
        self.problem: StorageError | None = None
        """Why results wait in memory."""
        self._commits: collections.deque[tuple[float, int]] = collections.deque()
        """When each recent one ended, and its proofs."""
        self._proofs: list[tuple[Job, int, Proved]] = []
        self._ends: list[Job] = []
        self._has_news = asyncio.Event()

    def add_proof(self, job: Job, partition: int, proved: Proved) -> None:
        self._proofs.append((job, partition, proved))
        self._has_news.set()

    def add_end(self, ended: Job) -> None:
        self._ends.append(ended)
        self._has_news.set()

    def recent_proofs(self) -> int:
        self._forget_old_commits()
        return sum(count for _, count in self._commits)

    async def keep_recording(self) -> None:
        """Results that arrive during one commit share the next."""
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            proofs, ends, self._proofs, self._ends = self._proofs, self._ends, [], []
            changed = {job.id: job for job, _, _ in proofs} | {job.id: job for job in ends}
            rows = [(job.id, partition, proved) for job, partition, proved in proofs]
            async with self._counting:
                await self._insist(self._store.record, rows, list(changed.values()))
                self.proof_count += len(proofs)
                self._commits.append((time.monotonic(), len(proofs)))
                self._forget_old_commits()
                for job, partition, _ in proofs:
                    job.proved.add(partition)
                if ends:
                    await asyncio.to_thread(self._delete_witnesses, ends)
                self.latest_done += (job for job in ends if job.state == "done")
                for job in ends:
                    self.ended_counts[job.state] += 1
                    self._on_ended(job)

    async def keep_forgetting(self, age: float) -> None:
        def forget() -> None:
            self._store.forget(time.time() - age)
            self.ended_counts = self._store.ended_counts()

        while True:
            async with self._counting:
                await self._insist(forget)
            await asyncio.sleep(min(max(age, 1.0), _FORGET_SECONDS))

    def _forget_old_commits(self) -> None:
        while self._commits and self._commits[0][0] < time.monotonic() - RECENT_SECONDS:
            self._commits.popleft()

    def _delete_witnesses(self, jobs: list[Job]) -> None:
        for job in jobs:
            try:
                self._spool.delete(job.id, job.file_count)
            except OSError as error:
                log.warning("the witnesses of job %s cannot be deleted: %s", job.id, error.strerror)

    async def _insist(self, write: Callable[..., None], *arguments: object) -> None:
        while True:
            try:
                await asyncio.to_thread(write, *arguments)
            except StorageError as error:
                self.problem = error
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self.problem = None
                return
