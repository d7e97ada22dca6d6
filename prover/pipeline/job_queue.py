"""The first steps of a job: its witness gets buffers, and is read or computed. Then jobs leave here in batches."""

import collections
import functools
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from typing import TypeVar

from field.device.host import core_count
from prover.errors import InputError
from prover.memory.pool import Assignment, PackedInputs
from prover.pipeline.engine import Engine
from prover.pipeline.jobs import ProofJob, ProofJobs, SharedPass
from prover.pipeline.thread_pools import ThreadPools
from prover.pipeline.witnesses import Witness

T = TypeVar("T")

_MOST_READERS = 8
_LINGER_SECONDS = 0.02
_SHARING_SECONDS = 0.05
_POLL_SECONDS = 0.002
_FEWEST_FOR_A_RESIDENT_KEY = 5
"""A shared pass adds every point once, where each proof would add half of them."""


class JobQueue:
    def __init__(self, engine: Engine, jobs: ProofJobs, pools: ThreadPools, on_ready: Callable[[], None]) -> None:
        self._engine = engine
        self._jobs = jobs
        self._pools = pools
        self._on_ready = on_ready
        # Two threads, to avoid a deadlock. A file waits on the opener for free buffers. If a lent assignment queued
        # behind it, that assignment could be holding the very buffers that the file waits for.
        self._opener, self._acceptor = pools.add("open"), pools.add("accept")
        if engine.witnesses.takes_inputs:
            self._fillers = pools.add("synthesis", core_count())
        else:
            self._fillers = pools.add("read", max(2, min(_MOST_READERS, core_count() // 2)))
        self._unbatched: set[ProofJob] = set()
        self._waiting: collections.deque[ProofJob] = collections.deque()

    def submit(self, job: ProofJob, witness: Witness) -> None:
        """Runs on the caller's thread, where Ctrl-C can come between any two steps. It never blocks."""
        try:
            self._jobs.add(job)
            self._unbatched.add(job)
            if isinstance(witness, Assignment):
                job.hold(witness.loan)
            needs_buffers = isinstance(witness, str | os.PathLike | Mapping)
            self._pools.post(self._opener if needs_buffers else self._acceptor, self._open, job, witness)
        except BaseException as error:
            if job.taken.acquire(blocking=False):
                self._unbatched.discard(job)
                self._jobs.end(job, error if isinstance(error, InputError) else CancelledError())
            if not isinstance(error, InputError):
                self._jobs.require_open()
                raise

    def wait_for_earlier(self, timeout: float | None) -> None:
        """Returns once every witness submitted so far has its buffers."""
        try:
            self._opener.submit(lambda: None).result(timeout)
        except TimeoutError:
            raise TimeoutError("earlier witnesses still wait for room in the host memory budget") from None
        except RuntimeError:
            self._jobs.require_open()
            raise

    def _open(self, job: ProofJob, witness: Witness) -> None:
        """Jobs get buffers in order, so that a later one never holds what an earlier one waits for."""
        if not job.taken.acquire(blocking=False):
            return
        try:
            try:
                opened = _unless_cancelled(job, self._engine.witnesses.open, job, witness)
            finally:
                self._jobs.take_turn(job)  # after the buffers, since their holder may need its turn to give them back
            if isinstance(opened, Assignment):
                job.ready.set_result(opened)
            else:
                job.ready = self._fillers.submit(functools.partial(_unless_cancelled, job, opened))
        except BaseException as error:
            job.ready.set_exception(error)
        self.append(job)

    def append(self, job: ProofJob) -> None:
        self._waiting.append(job)
        self._on_ready()

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def next_batch(self) -> list[ProofJob]:
        """The next job, and those behind it that are ready and alike. One thread calls this."""
        jobs: list[ProofJob] = []
        while len(jobs) < self._engine.plan.batch and (self._next_is_ready_soon(len(jobs)) if jobs else self._waiting):
            job = self._waiting[0]
            error = job.ready.exception()
            if jobs and not error and not _alike(job.ready.result(), jobs[0].ready.result()):
                break
            self._waiting.popleft()
            self._unbatched.discard(job)
            if error or job.outcome.cancelled():
                self._jobs.end(job, error or CancelledError())
            else:
                jobs.append(job)
        if len(jobs) == 1 and self._engine.plan.shared_pass > 1 and self._engine.overlap and not jobs[0].shared:
            self._share_pass(jobs[0])
        return jobs

    def _share_pass(self, first: ProofJob) -> None:
        plan = self._engine.plan
        group = [first] if _has_packed_inputs(first) else []
        while group and len(group) < plan.shared_pass and self._can_join_soon(len(group)):
            group.append(self._waiting[len(group) - 1])
        if len(group) >= (2 if plan.streams_witness_queries else _FEWEST_FOR_A_RESIDENT_KEY):
            shared = SharedPass([job.ready.result() for job in group], any(job.fixed_blinding for job in group))
            for job in group:
                job.shared = shared

    def _can_join_soon(self, grouped: int) -> bool:
        """Waiting a little for another job pays if the key streams, and is free while other jobs are unfinished."""
        streams = self._engine.plan.streams_witness_queries
        has_come = _poll(
            lambda: len(self._waiting) >= grouped, lambda: streams or len(self._jobs) > grouped, _SHARING_SECONDS
        )
        return has_come and _has_packed_inputs(self._waiting[grouped - 1])

    def _next_is_ready_soon(self, batched: int) -> bool:
        """A launch costs more than a small witness takes to read, so a batch lingers for jobs already submitted.

        It also lingers while a batch's worth of others are unfinished. Otherwise a caller who replaces each proof
        that ends would get batches of one, which take the host several times as long.
        """

        def is_worth_waiting() -> bool:
            is_busy = len(self._jobs) - batched >= self._engine.plan.batch
            return self._engine.overlap and (is_busy or bool(self._unbatched))

        return _poll(lambda: self.has_waiting and self._waiting[0].ready.done(), is_worth_waiting, _LINGER_SECONDS)


def _poll(has_happened: Callable[[], bool], is_worth_waiting: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not has_happened():
        if not is_worth_waiting() or time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _unless_cancelled(job: ProofJob, step: Callable[..., T], *arguments: object) -> T:
    if job.outcome.cancelled():
        raise CancelledError
    return step(*arguments)


def _has_packed_inputs(job: ProofJob) -> bool:
    return not job.ready.exception() and isinstance(job.ready.result(), PackedInputs)


def _alike(one: Assignment, other: Assignment) -> bool:
    forms = {(isinstance(each, PackedInputs), bool(each.sides)) for each in (one, other)}
    return len(forms) == 1 and one.densities is other.densities
