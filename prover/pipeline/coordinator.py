"""Moves jobs through the pipeline, with a thread for each step so that none waits for another's turn:

    open -> read -> upload -> enqueue kernels -> collect -> assemble and verify

Threads only enqueue device work, and events order it. Whatever happens to a job, `_end` runs once for it, and only
after the device has finished with its buffers.
"""

import atexit
import collections
import contextlib
import functools
import itertools
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait

from field.device import DeviceError
from field.device.base import Event, HostArray
from field.device.host import core_count
from field.integers import ceil_div
from field.parameters import R
from field.workers import Workers, lane
from msm.pippenger import finish_msm
from msm.plan import Plan
from prover.errors import ClosedError, InputError, ProofError
from prover.formats.detect import SMALL_WITNESS_BYTES
from prover.formats.scalars import ints_from_limbs
from prover.memory.plan import RESULT_SLOTS
from prover.memory.pool import Assignment
from prover.pipeline.batch import Arrival, Batch, Job
from prover.pipeline.engine import Engine
from prover.pipeline.finish import finish_proofs, start_early
from prover.pipeline.intake import Witness
from prover.pipeline.stages import Results
from prover.protocol.groth16 import Proof
from prover.timeline.recorder import Trace

_MOST_READERS = 8
_LINGER_SECONDS = 0.02
_GROUPS_PER_BATCH = 2
"""A batch's proofs are assembled and verified in groups: few, since each hands the GIL over many times."""

_unclosed: set["Coordinator"] = set()


@atexit.register
def _close_all() -> None:
    """Not left to `weakref.finalize`, whose exit handler fails if another thread makes a finaliser meanwhile."""
    for coordinator in _unclosed.copy():
        coordinator.close()


class Coordinator:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._opener, self._readers = Workers("open"), Workers("read", max(2, min(_MOST_READERS, core_count() // 2)))
        # An assignment in memory must not queue behind a file, which may be waiting for that assignment's buffers.
        self._acceptor = Workers("accept")
        self._last_file: list[Future[None]] = []
        self._uploader, self._enqueuer, self._collector = Workers("upload"), Workers("enqueue"), Workers("collect")
        self._hosts, self._helpers = Workers("host", core_count()), Workers("helper", core_count())
        self._waiting: collections.deque[Job] = collections.deque()
        self._unfinished: set[Job] = set()
        self._numbers = itertools.count()
        self._lock, self._closed = threading.RLock(), False
        self._closing = threading.Lock()
        # Forming a batch only when the device can soon take it lets small jobs gather meanwhile.
        self._batches = threading.Semaphore(RESULT_SLOTS - 1 if engine.overlap else 1)
        self._on_device = self._unadmitted = 0
        self._one_job = None if engine.overlap else threading.Semaphore(1)
        _unclosed.add(self)

    def submit(self, witness: Witness, blinding: tuple[int, int] | None) -> Future[Proof]:
        """Never blocks. A fault of the witness is the future's, and cancelling the future skips the job if it can."""
        if blinding is not None and not (len(blinding) == 2 and all(type(v) is int and 0 <= v < R for v in blinding)):
            raise InputError("fixed blinding is two integers, each at least 0 and below the scalar modulus r")
        with self._lock:
            if self._closed:
                raise ClosedError("the prover is closed")
            job = Job(next(self._numbers), blinding)
            if isinstance(witness, Assignment) and witness.loan:
                try:
                    witness.loan.hold()
                except InputError as error:
                    job.outcome.set_exception(error.with_traceback(None))
                    return job.outcome
                job.loan = witness.loan
            self._unfinished.add(job)
            self._unadmitted += 1
            if isinstance(witness, str | os.PathLike):
                self._last_file = [self._opener.submit(functools.partial(self._open, job, witness))]
            else:
                self._acceptor.submit(functools.partial(self._open, job, witness))
        return job.outcome

    def lend(self, evaluated: bool, timeout: float | None) -> Assignment:
        """Files already submitted get their buffers first: the borrower may wait for their proofs before releasing."""
        with self._lock:
            if self._closed:
                raise ClosedError("the prover is closed")
            intake = self.engine.intake
        if wait(self._last_file, timeout).not_done:
            raise TimeoutError("earlier witnesses still wait for room in the host memory budget")
        return intake.lend((intake.row_count or intake.key.domain_size) if evaluated else None, timeout)

    def _open(self, job: Job, witness: Witness) -> None:
        try:
            try:
                if job.outcome.cancelled():
                    raise CancelledError
                if isinstance(witness, str | os.PathLike):
                    size, read = self._open_file(job, witness)
                else:
                    size, read = 0, functools.partial(self.engine.intake.accept, witness)
            finally:
                if self._one_job:  # after the buffers, since their holder may need its turn to give them back
                    self._one_job.acquire()
            if size > SMALL_WITNESS_BYTES:
                job.ready = self._readers.submit(read)
            else:
                job.ready.set_result(read())
        except BaseException as error:
            job.ready.set_exception(error)
        self._waiting.append(job)
        self._uploader.submit(self._start_batch)

    def _open_file(self, job: Job, path: str | os.PathLike[str]) -> tuple[int, Callable[[], Assignment]]:
        """Files get their buffers in order, so that a later one never holds what an earlier one waits for."""
        recorder = self.engine.recorder
        with recorder.host(lane(), "host buffers", "wait", job.number):
            job.loan, size, read = self.engine.intake.open_file(path)

        def traced_read() -> Assignment:
            with recorder.host(lane(), "witness", "read", job.number, size):
                return read()

        return size, traced_read

    def _admit(self) -> list[Job]:
        """The next job, and those behind it that are ready and alike."""
        jobs: list[Job] = []
        while len(jobs) < self.engine.plan.batch and (self._next_is_ready_soon() if jobs else self._waiting):
            job = self._waiting[0]
            error = job.ready.exception()
            if jobs and not error and not _alike(job.ready.result(), jobs[0].ready.result()):
                break
            self._waiting.popleft()
            with self._lock:
                self._unadmitted -= 1
            if error or job.outcome.cancelled():
                self._end(job, error or CancelledError())
            else:
                jobs.append(job)
        return jobs

    def _next_is_ready_soon(self) -> bool:
        """A launch costs more than a small witness takes to read, so a batch lingers for jobs already submitted."""
        deadline = time.monotonic() + _LINGER_SECONDS
        while not (ready := bool(self._waiting) and self._waiting[0].ready.done()):
            if not self._unadmitted or not self.engine.overlap or time.monotonic() > deadline:
                break
            time.sleep(_LINGER_SECONDS / 10)
        return ready

    def _start_batch(self) -> None:
        if not self._waiting:  # an earlier batch took this call's job along
            return
        engine = self.engine
        self._batches.acquire()
        if not (jobs := self._admit()):
            self._batches.release()
            return
        for job in jobs:
            job.public = tuple(ints_from_limbs(job.ready.result().witness[1 : engine.key.public_count + 1]))
        if len(jobs) == 1:
            jobs[0].head_start = start_early(engine, jobs[0], self._hosts, self._helpers)
        if not self._on_device:
            with contextlib.suppress(DeviceError):  # the batch's first call reports it
                engine.recorder.set_anchor(engine.uploader.stream)
        with self._lock:
            self._on_device += 1
        batch = Batch(jobs, Trace(engine.recorder, jobs[0].number), engine.stages.vectors)
        if engine.overlap:
            batch.expect_delivery()
            self._enqueuer.submit(functools.partial(self._enqueue, batch))
            batch.deliver(self._arrivals(batch))
        else:
            batch.next_arrival = functools.partial(self._arrive_alone, self._arrivals(batch))
            self._enqueuer.submit(functools.partial(self._enqueue, batch))

    def _arrivals(self, batch: Batch) -> Iterator[Arrival]:
        """Takes a vector for each of the witness, a, b and c, and uploads those that the assignments have."""
        engine, vectors, stream = self.engine, self.engine.stages.vectors, self.engine.uploader.stream
        for name in ("witness", "a", "b", "c"):
            length = engine.key.wire_count if name == "witness" else engine.key.domain_size
            buffer, events = vectors.take()
            if name != "witness" and not (batch.evaluated and (name != "c" or engine.stages.quotient.reads_c)):
                yield Arrival(buffer, len(batch.jobs) * length, events, "a free vector")
                continue
            try:
                batch.trace.wait(stream, events, "a free vector")
                for i, assignment in enumerate(batch.assignments):
                    source, place = getattr(assignment, name), buffer[i * length : (i + 1) * length]
                    stream.fill(place[len(source) :])
                    engine.uploader.upload(
                        batch.trace, name, place[: len(source)], source, _is_pinned(assignment, source)
                    )
                arrival = Arrival(buffer, len(batch.jobs) * length, [stream.record()], f"upload {name}")
            except BaseException:
                engine.settle()
                vectors.give(buffer, [])
                raise
            yield arrival

    def _arrive_alone(self, arrivals: Iterator[Arrival]) -> Arrival:
        """Without overlap, an upload starts when the device is idle, and nothing starts until it has ended."""
        self.engine.settle()
        arrival = next(arrivals)
        self.engine.settle()
        return arrival

    def _enqueue(self, batch: Batch) -> None:
        stages = self.engine.stages
        results = stages.results.get()
        try:
            plans, done = stages.enqueue(batch, results)
        except BaseException as error:
            batch.abandon(self.engine.settle)
            self._leave_device(batch, results, error)
        else:
            self._collector.submit(functools.partial(self._collect, batch, results, plans, done))

    def _collect(self, batch: Batch, results: Results, plans: dict[str, Plan], done: Event) -> None:
        try:
            done.synchronize()
            sums = results.copy_sums(len(batch.jobs))
            batch.trace.publish()
        except BaseException as error:
            self.engine.settle()
            self._leave_device(batch, results, error)
            return
        self._leave_device(batch, results)
        count = len(batch.jobs)
        step = ceil_div(count, _GROUPS_PER_BATCH)
        for first in range(0, count, step):
            chosen = range(first, min(count, first + step))
            self._hosts.submit(functools.partial(self._finish, batch.jobs, chosen, plans, sums))

    def _leave_device(self, batch: Batch, results: Results, error: BaseException | None = None) -> None:
        batch.close()
        self.engine.stages.results.put(results)
        with self._lock:
            self._on_device -= 1
        self._batches.release()
        for job in batch.jobs if error else ():
            self._end(job, error)

    def _finish(self, batch: list[Job], chosen: range, plans: dict[str, Plan], sums: dict[str, HostArray]) -> None:
        jobs = [batch[i] for i in chosen]
        results: Sequence[Proof | BaseException]
        try:
            points = {
                query: self._helpers.submit(functools.partial(finish_msm, plan, sums[query], chosen, len(batch)))
                for query, plan in plans.items()
            }
            results = finish_proofs(self.engine, jobs, points, self._helpers)
        except BaseException as error:
            results = [error] * len(jobs)
        for job, result in zip(jobs, results, strict=True):
            self._end(job, result)

    def _end(self, job: Job, result: Proof | BaseException | None) -> None:
        if isinstance(result, BaseException):
            _drop_frames(result)
        if job.loan:
            job.loan.release()
        job.loan, job.ready = None, Future()
        with self._lock:
            self._unfinished.remove(job)
        if self._one_job:
            self._one_job.release()
        if job.outcome.set_running_or_notify_cancel():
            if isinstance(result, Proof):
                job.outcome.set_result(result)
            else:
                job.outcome.set_exception(result)

    @property
    def _all_workers(self) -> tuple[Workers, ...]:
        """Each gives tasks only to later ones."""
        intake = self._opener, self._acceptor, self._readers
        return *intake, self._uploader, self._enqueuer, self._collector, self._hosts, self._helpers

    def has_this_thread(self) -> bool:
        return any(workers.has_this_thread() for workers in self._all_workers)

    def close(self) -> None:
        """Cancels the jobs that are left, waits for those on the device, and frees all memory. It can be repeated."""
        with self._lock:
            self._closed = True
            unfinished = list(self._unfinished)
        for job in unfinished:
            job.outcome.cancel()
        with self._closing:
            if self in _unclosed:
                self.engine.intake.pool.close()
                for workers in self._all_workers:
                    workers.close()
                _unclosed.remove(self)
                self.engine.close()


def _drop_frames(error: BaseException) -> None:
    """A traceback's frames keep buffers from the pool for as long as the caller keeps the error. Its text stays."""
    if error.__traceback__ and not isinstance(error, InputError | ProofError | CancelledError):
        error.add_note("In the pipeline:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
    error.__traceback__ = None
    for earlier in (error.__cause__, error.__context__):
        if earlier and earlier.__traceback__:
            _drop_frames(earlier)


def _alike(one: Assignment, other: Assignment) -> bool:
    return one.densities is other.densities and bool(one.sides) == bool(other.sides)


def _is_pinned(assignment: Assignment, values: HostArray) -> bool:
    """A caller may have replaced a lent array by one of their own."""
    loan = assignment.loan
    if not loan or not loan.pool.pinned:
        return False
    return any(0 <= values.ctypes.data - buffer.ctypes.data < buffer.nbytes for buffer in loan.buffers)
