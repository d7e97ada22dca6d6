"""The first steps of a job: its witness gets buffers, and is read or computed. Then jobs leave here in batches."""

import collections
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError

from field.device.host import core_count
from field.workers import Workers, lane
from prover.errors import InputError
from prover.files.source import AnyPath
from prover.memory.pool import Assignment, PackedInputs
from prover.pipeline.crew import Crew
from prover.pipeline.engine import Engine
from prover.pipeline.intake import Witness
from prover.pipeline.jobs import Job, Jobs, SharedPass
from prover.timeline.span import Span

_MOST_READERS = 8
_LINGER_SECONDS, _SHARING_SECONDS = 0.02, 0.05


class Reception:
    def __init__(self, engine: Engine, jobs: Jobs, crew: Crew, on_ready: Callable[[], None]) -> None:
        self._engine, self._jobs, self._crew, self._on_ready = engine, jobs, crew, on_ready
        # Two threads, to avoid a deadlock. A file waits on the opener for free buffers. If a lent assignment queued
        # behind it, that assignment could be holding the very buffers that the file waits for.
        self._opener, self._acceptor = crew.hire("open"), crew.hire("accept")
        self._readers = crew.hire("read", max(2, min(_MOST_READERS, core_count() // 2)))
        self._calculators = crew.hire("synthesis", core_count()) if engine.intake.takes_inputs else None
        self._unadmitted: set[Job] = set()
        self._waiting: collections.deque[Job] = collections.deque()

    def receive(self, job: Job, witness: Witness) -> None:
        """Runs on the caller's thread, where Ctrl-C can come between any two steps. It never blocks."""
        try:
            self._jobs.add(job)
            self._unadmitted.add(job)
            if isinstance(witness, Assignment):
                job.hold(witness.loan)
            needs_buffers = isinstance(witness, str | os.PathLike | Mapping)
            self._crew.post(self._opener if needs_buffers else self._acceptor, self._open, job, witness)
        except BaseException as error:
            if job.claimed.acquire(blocking=False):
                self._unadmitted.discard(job)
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

    def _open(self, job: Job, witness: Witness) -> None:
        if not job.claimed.acquire(blocking=False):
            return
        try:
            try:
                if job.outcome.cancelled():
                    raise CancelledError
                fill, workers = self._get_buffers(job, witness)
            finally:
                self._jobs.take_turn(job)  # after the buffers, since their holder may need its turn to give them back
            if workers:
                job.ready = workers.submit(fill)
            else:
                job.ready.set_result(fill())
        except BaseException as error:
            job.ready.set_exception(error)
        self.put_back(job)

    def put_back(self, job: Job) -> None:
        self._waiting.append(job)
        self._on_ready()

    def _get_buffers(self, job: Job, witness: Witness) -> tuple[Callable[[], Assignment], Workers | None]:
        """Returns what fills them, and the threads for that if it is slow.

        Jobs get buffers in order, so that a later one never holds what an earlier one waits for.
        """
        intake, recorder = self._engine.intake, self._engine.recorder
        if not isinstance(witness, str | os.PathLike | Mapping):
            return lambda: intake.accept(witness), None
        if not isinstance(witness, Mapping) and self._engine.overlap and (small := self._read_small(job, witness)):
            return lambda: small, None
        with recorder.host(lane(), "host buffers", "wait", job.number):
            if isinstance(witness, Mapping):
                opened = intake.open_inputs(witness, job.outcome.cancelled)
            else:
                opened = intake.open_file(witness)
        loan, size, fill = opened
        job.hold(loan)
        if loan:
            loan.release()

        def traced() -> Assignment:
            if job.outcome.cancelled():
                raise CancelledError
            if isinstance(witness, Mapping):
                span = recorder.host(lane(), "synthesis" if job.loan else "inputs", "synthesis", job.number)
            else:
                span = recorder.host(lane(), "witness", "read", job.number, size)
            with span:
                return fill()

        return traced, self._calculators if isinstance(witness, Mapping) else self._readers

    def _read_small(self, job: Job, path: AnyPath) -> Assignment | None:
        recorder, start = self._engine.recorder, self._engine.recorder.now()
        if assignment := self._engine.intake.read_small(path):
            with assignment:  # the job becomes its only holder
                job.hold(assignment.loan)
            size = assignment.witness.nbytes
            recorder.add([Span(lane(), "witness", "read", start, recorder.now(), size, job.number)])
        return assignment

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def admit(self) -> list[Job]:
        """The next job, and those behind it that are ready and alike. One thread calls this."""
        jobs: list[Job] = []
        while len(jobs) < self._engine.plan.batch and (self._next_is_ready_soon(len(jobs)) if jobs else self._waiting):
            job = self._waiting[0]
            error = job.ready.exception()
            if jobs and not error and not _alike(job.ready.result(), jobs[0].ready.result()):
                break
            self._waiting.popleft()
            self._unadmitted.discard(job)
            if error or job.outcome.cancelled():
                self._jobs.end(job, error or CancelledError())
            else:
                jobs.append(job)
        if len(jobs) == 1 and self._engine.plan.shared_pass > 1 and self._engine.overlap and not jobs[0].shared:
            self._share_pass(jobs[0])
        return jobs

    def _share_pass(self, first: Job) -> None:
        """A pass over a key that streams is slow, so it pays to wait a little for the jobs that could share it."""
        group = [first] if _has_packed_inputs(first) else []
        while group and len(group) < self._engine.plan.shared_pass:
            if len(self._waiting) < len(group):
                time.sleep(_SHARING_SECONDS)
            if len(self._waiting) < len(group) or not _has_packed_inputs(job := self._waiting[len(group) - 1]):
                break
            group.append(job)
        if len(group) > 1:
            shared = SharedPass([job.ready.result() for job in group], any(job.fixed_blinding for job in group))
            for job in group:
                job.shared = shared

    def _next_is_ready_soon(self, admitted: int) -> bool:
        """A launch costs more than a small witness takes to read, so a batch lingers for jobs already submitted.

        It also lingers while a batch's worth of others are unfinished. Otherwise a caller who replaces each proof
        that ends would get batches of one, which take the host several times as long.
        """
        deadline = time.monotonic() + _LINGER_SECONDS
        while not (ready := bool(self._waiting) and self._waiting[0].ready.done()):
            is_busy = len(self._jobs) - admitted >= self._engine.plan.batch
            if not (self._unadmitted or is_busy) or not self._engine.overlap or time.monotonic() > deadline:
                break
            time.sleep(_LINGER_SECONDS / 10)
        return ready


def _has_packed_inputs(job: Job) -> bool:
    return not job.ready.exception() and isinstance(job.ready.result(), PackedInputs)


def _alike(one: Assignment, other: Assignment) -> bool:
    forms = {(isinstance(each, PackedInputs), bool(each.sides)) for each in (one, other)}
    return len(forms) == 1 and one.densities is other.densities
