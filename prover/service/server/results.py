"""Writes results to the store, off the path that feeds the devices. It lives on the daemon's event loop."""

import asyncio
import collections
import logging
import time
from collections.abc import Callable

from prover.service.errors import StorageError
from prover.service.jobs import JobRecord
from prover.service.provers import Proved
from prover.service.server.spool import Spool
from prover.service.server.store import Store

RECENT_SECONDS = 60.0
_RECENT_JOBS = 100
_RETRY_SECONDS = 1.0
_FORGET_SECONDS = 60.0

log = logging.getLogger("groth16")


class ResultWriter:
    """`on_ended` is called for a job once its end is in the store and its witnesses are deleted."""

    def __init__(self, spool: Spool, store: Store, on_ended: Callable[[JobRecord], None]) -> None:
        self._spool = spool
        self._store = store
        self._on_ended = on_ended
        self.ended_counts = store.ended_counts()
        self._counting = asyncio.Lock()
        self.proof_count = 0
        self.latest_done: collections.deque[JobRecord] = collections.deque(maxlen=_RECENT_JOBS)
        self.problem: StorageError | None = None
        """Why results wait in memory."""
        self._recent: collections.deque[float] = collections.deque()
        """When each recent proof was stored."""
        self._proofs: list[tuple[JobRecord, int, Proved]] = []
        self._ends: list[JobRecord] = []
        self._has_news = asyncio.Event()

    def add_proof(self, job: JobRecord, partition: int, proved: Proved) -> None:
        self._proofs.append((job, partition, proved))
        self._has_news.set()

    def add_end(self, ended: JobRecord) -> None:
        self._ends.append(ended)
        self._has_news.set()

    def recent_proofs(self) -> int:
        while self._recent and self._recent[0] < time.monotonic() - RECENT_SECONDS:
            self._recent.popleft()
        return len(self._recent)

    async def keep_writing(self) -> None:
        """Results that arrive during one commit share the next."""
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            proofs, self._proofs = self._proofs, []
            ends, self._ends = self._ends, []
            async with self._counting:
                await self._insist(self._write, proofs, ends)
                self.proof_count += len(proofs)
                self._recent += [time.monotonic()] * len(proofs)
                self.recent_proofs()  # which forgets the old ones
                for job, partition, _ in proofs:
                    job.proved.add(partition)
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

    def _write(self, proofs: list[tuple[JobRecord, int, Proved]], ends: list[JobRecord]) -> None:
        changed = {job.id: job for job, _, _ in proofs} | {job.id: job for job in ends}
        self._store.record(proofs, changed.values())
        for job in ends:
            try:
                self._spool.delete(job.id, len(job.kind.spooled_sizes))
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
