"""Moves jobs through the pipeline, with a thread for each step so that none waits for another's turn:

    job_queue: open, read    here: upload, enqueue, collect    finisher: assemble, verify

Threads only enqueue device work, and events order it.
"""

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future

import numpy as np

from field.device import DeviceError
from field.device.base import Event
from field.workers import FORKED
from prover.errors import ClosedError, InputError
from prover.memory.plan import DEVICE_BATCHES
from prover.memory.pool import Assignment
from prover.memory.ring import Slots
from prover.pipeline.backend import DeviceBackend
from prover.pipeline.batch import Arrival, Batch
from prover.pipeline.engine import Engine
from prover.pipeline.finisher import Finisher, Pending, Sums
from prover.pipeline.job_queue import JobQueue
from prover.pipeline.jobs import ProofJob, ProofJobs, drop_frames
from prover.pipeline.thread_pools import ThreadPools
from prover.pipeline.uploads import arrivals_of
from prover.pipeline.witnesses import Witness
from prover.protocol import groth16
from prover.protocol.derived.source import DerivedChoice
from prover.protocol.proof import Proof
from prover.timeline.recorder import Trace

_unclosed: set["Coordinator"] = set()
_inherited: list["Coordinator"] = []


@atexit.register
def _close_all() -> None:
    """Not left to `weakref.finalize`, whose exit handler fails if another thread makes a finaliser meanwhile."""
    for coordinator in _unclosed.copy():
        coordinator.close()


def _disown_all() -> None:
    """A forked child has none of their threads, so it neither closes them nor frees what the parent's device uses."""
    _inherited.extend(_unclosed)
    _unclosed.clear()


os.register_at_fork(after_in_child=_disown_all)


class Coordinator:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.jobs = ProofJobs(one_at_a_time=not engine.overlap)
        self._pools = ThreadPools(self._break)
        self._process = os.getpid()
        self._closing = threading.Lock()
        self._fault: BaseException | None = None
        # Forming a batch only when the device can soon take it lets small jobs gather meanwhile.
        self._slots = Slots(range(DEVICE_BATCHES if engine.overlap else 1))
        _unclosed.add(self)
        try:
            self._queue = JobQueue(engine, self.jobs, self._pools, self._on_ready)
            self._uploader, self._enqueuer, self._collector = map(self._pools.add, ("upload", "enqueue", "collect"))
            self._finisher = Finisher(engine, self.jobs, self._pools, self._prove_again)
        except BaseException:
            self.close()
            raise

    def _require_usable(self) -> None:
        if self._process != os.getpid():
            raise ClosedError(FORKED)
        if self._fault:
            raise ClosedError(f"the prover has closed after an internal error: {self._fault!r}")
        self.jobs.require_open()

    def submit(self, witness: Witness, fixed_blinding: tuple[int, int] | None) -> Future[Proof]:
        """Never blocks. A fault of the witness is the future's, and cancelling the future skips the job if it can."""
        groth16.check_fixed_blinding(self.engine.key.curve, fixed_blinding)
        self._require_usable()
        self._queue.submit(job := self.jobs.new(fixed_blinding), witness)
        return job.outcome

    def lend(self, evaluated: bool, timeout: float | None) -> Assignment:
        """Files already submitted get their buffers first: the borrower may wait for their proofs before releasing."""
        self._require_usable()
        reader = self.engine.witnesses
        self._queue.wait_for_earlier(timeout)
        return reader.lend((reader.circuit.row_count or reader.key.domain_size) if evaluated else None, timeout)

    def _on_ready(self) -> None:
        self._pools.post(self._uploader, self._start_batch)

    def _prove_again(self, job: ProofJob) -> None:
        """For a proof that failed with the derived key. Only a proof without it tells which of the two is at fault."""
        job.retried = True
        try:
            self._queue.append(job)
        except RuntimeError:  # the threads have stopped
            self.jobs.end(job, ClosedError("the prover is closed"))

    def _follow_derived_choice(self, choice: DerivedChoice) -> None:
        """The key is loaded without its derived key while a job is retried, and for good once that is set aside."""
        jobs = self.jobs.unfinished()
        wanted = not choice.set_aside and not any(job.retried for job in jobs)
        if wanted == bool(self.engine.key.derived):
            return
        for workers in (self._enqueuer, self._collector):  # until every batch has left the device
            workers.submit(lambda: None).result()
        for job in jobs:
            job.shared = None
        self.engine.pool.trim()
        try:
            self.engine.loaded.close()
            self.engine.load_choice(choice, wanted)
        except InputError as error:  # which a job would be blamed for
            raise ClosedError(f"the key cannot be loaded again, to try its derived key: {error}") from None

    def _start_batch(self) -> None:
        if not self._queue.has_waiting:  # an earlier batch took this call's job along
            return
        engine = self.engine
        if engine.derived:
            self._follow_derived_choice(engine.derived)
        slot, loaded = self._slots.take(), engine.loaded
        if not (jobs := self._queue.next_batch()):
            self._slots.give(slot)
            return
        if self._slots.free == self._slots.size - 1:  # the device is idle
            loaded.rewind()
            with contextlib.suppress(DeviceError):  # the batch's first call reports it
                engine.recorder.set_anchor(loaded.uploader.stream)
        batch = Batch(jobs, slot, Trace(engine.recorder, jobs[0].number), loaded.vectors, not engine.key.derived)
        arrivals = arrivals_of(loaded, batch)
        start_enqueueing = functools.partial(self._pools.post, self._enqueuer, self._enqueue, batch)
        if not engine.overlap:
            batch.next_arrival = functools.partial(self._arrive_alone, arrivals)
            start_enqueueing()
        elif engine.plan.batch > 1:  # such small uploads are not worth a handover between threads
            batch.next_arrival = arrivals.__next__
            self._enqueue(batch)
        else:
            batch.deliver(arrivals, start_enqueueing)

    def _arrive_alone(self, arrivals: Iterator[Arrival]) -> Arrival:
        """Without overlap, an upload starts when the device is idle, and nothing starts until it has ended."""
        self.engine.loaded.settle()
        arrival = next(arrivals)
        self.engine.loaded.settle()
        return arrival

    def _enqueue(self, batch: Batch) -> None:
        engine, key, jobs = self.engine, self.engine.key, batch.jobs
        try:
            blindings = groth16.draw_blinding(key.curve, [job.fixed_blinding for job in jobs])
            blinding = groth16.Blinding(*np.array(blindings, object).T)
            with DeviceBackend(engine.loaded, engine.replaced, batch, has_r=blinding.r.any()) as backend:
                publics = backend.public_values()
                expected = self._finisher.start_signals(jobs[0], publics[0]) if self._is_lone(batch) else None
                a, b, c = groth16.prove(backend, key.header, backend.witness, blinding)
            sums = Sums(backend.plans, backend.downloads, len(jobs))
            pending = Pending(jobs, publics, a, b, c, sums, expected, bool(key.derived))
            last = backend.last_events()
            if len(self.jobs) == 1:  # a wait for the device takes a core, which other jobs could use
                # A small key's MSMs end soon, and this thread goes on sooner than another would wake.
                self._finisher.start_pairing(pending, self._uploader if engine.plan.batch > 1 else None)
        except BaseException as error:
            batch.abandon(engine.loaded.settle)
            self._leave_device(batch, error)
        else:
            self._pools.post(self._collector, self._collect, batch, pending, last)

    def _is_lone(self, batch: Batch) -> bool:
        """Spreading a proof's last steps over threads ends it sooner, but takes the GIL from jobs that wait.

        That slows only keys small enough to run all four MSMs at once.
        """
        return len(batch.jobs) == 1 and not (self._queue.has_waiting and self.engine.plan.side_scratch_bytes)

    def _collect(self, batch: Batch, pending: Pending, last: list[Event]) -> None:
        try:
            self._finisher.start_early(pending)
            pending.sums.wait_for({*pending.a.queries, *pending.b.queries, *pending.c.queries})
            for event in last:
                event.synchronize()
            batch.trace.publish()
        except BaseException as error:
            self.engine.loaded.settle()
            self._leave_device(batch, error)
        else:
            self._leave_device(batch)
            self._finisher.finish(pending)

    def _leave_device(self, batch: Batch, error: BaseException | None = None) -> None:
        batch.close()
        self._slots.give(batch.slot)
        if error:
            for job in batch.jobs:
                self.jobs.end(job, error)

    def _break(self, error: BaseException) -> None:
        """An error in the bookkeeping may have lost buffers for good. So every wait ends, and the prover closes."""
        if self._fault is None:
            self._fault = error
            drop_frames(error)
            self.jobs.stop_turns()
            self._slots.close()
            self.engine.loaded.wake_waiters()
            self.close_soon()

    def has_this_thread(self) -> bool:
        return self._pools.has_this_thread()

    def close_soon(self) -> None:
        """Closes on a new thread: the caller may be one of ours, or a finaliser that interrupts one holding a lock."""
        try:
            threading.Thread(target=self.close, name="close").start()
        except RuntimeError:  # Python is exiting and closes it, or no thread can start
            for job in self.jobs.refuse_more():
                job.outcome.cancel()

    def close(self) -> None:
        """Cancels the jobs that are left, waits for those on the device, and frees all memory. It can be repeated."""
        if self._process != os.getpid():
            return
        for job in self.jobs.refuse_more():
            if not self._fault:
                job.outcome.cancel()
        with self._closing:
            if self in _unclosed:
                self.engine.pool.close()
                self._pools.close()
                self.engine.close()
                if self._fault:
                    for job in self.jobs.refuse_more():
                        self.jobs.end(job, self._fault)
                _unclosed.remove(self)
