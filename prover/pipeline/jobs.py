"""Jobs, and the one place where each of them ends."""

import itertools
import threading
import traceback
from concurrent.futures import CancelledError, Future, InvalidStateError
from dataclasses import dataclass, field

from field.workers import SafeFuture
from prover.errors import ClosedError, InputError, ProofError
from prover.memory.pool import Assignment, Loan
from prover.memory.ring import Slots
from prover.pipeline.loaded import LoadedQuery
from prover.protocol.proof import Proof

_NO_ASSIGNMENT: Future[Assignment] = Future()
"""What a job that has ended holds, so that its own can be freed."""


@dataclass(eq=False)
class SharedPass:
    """For jobs that follow one another. The first to reach the device makes the pass, and empties `inputs`."""

    inputs: list[Assignment]
    has_r: bool
    queries: dict[str, LoadedQuery] = field(default_factory=dict)
    """It stays empty if the witnesses have too many wires that are not bits."""


@dataclass(eq=False)
class ProofJob:
    """One proof to be made."""

    number: int
    fixed_blinding: tuple[int, int] | None
    outcome: "Future[Proof]" = field(default_factory=SafeFuture)
    ready: "Future[Assignment]" = field(default_factory=Future)
    """The assignment, once it has been read and checked."""
    loan: Loan | None = None
    """The buffers that the job holds until it ends."""
    shared: SharedPass | None = None
    has_turn: bool = False
    retried: bool = False
    """Whether its proof failed with the derived key, and is being made without."""
    taken: threading.Lock = field(default_factory=threading.Lock)
    """Acquired once and never released: by the thread that opens the witness, or by an interrupted `submit`."""

    def hold(self, loan: Loan | None) -> None:
        self.loan = loan
        if loan:
            loan.hold(self)


class ProofJobs:
    """Those that have not ended. `end` must run for each, and only once the device has finished with its buffers."""

    def __init__(self, one_at_a_time: bool) -> None:
        self._unfinished: set[ProofJob] = set()
        self._numbers = itertools.count()
        self._lock = threading.RLock()
        self._closed = False
        self._turn = Slots([None]) if one_at_a_time else None

    def __len__(self) -> int:
        return len(self._unfinished)

    def new(self, fixed_blinding: tuple[int, int] | None) -> ProofJob:
        return ProofJob(next(self._numbers), fixed_blinding)

    def require_open(self) -> None:
        if self._closed:
            raise ClosedError("the prover is closed")

    def add(self, job: ProofJob) -> None:
        with self._lock:
            self.require_open()
            self._unfinished.add(job)

    def take_turn(self, job: ProofJob) -> None:
        """Without overlap, waits until the job before has ended."""
        if self._turn:
            self._turn.take()
            job.has_turn = True

    def end(self, job: ProofJob, result: Proof | BaseException) -> None:
        if isinstance(result, BaseException):
            drop_frames(result)
        if job.loan:
            job.loan.release(job)
        job.loan, job.shared, job.ready = None, None, _NO_ASSIGNMENT
        if self._turn and job.has_turn:
            job.has_turn = False
            self._turn.give(None)
        try:
            if isinstance(result, Proof):
                job.outcome.set_result(result)
            else:
                job.outcome.set_exception(result)
        except InvalidStateError:
            if job.outcome.cancelled():
                job.outcome.set_running_or_notify_cancel()  # only this wakes `concurrent.futures.wait`
        self._unfinished.discard(job)

    def unfinished(self) -> list[ProofJob]:
        return list(self._unfinished)

    def refuse_more(self) -> list[ProofJob]:
        """Returns the jobs that are left."""
        with self._lock:
            self._closed = True
            return list(self._unfinished)

    def stop_turns(self) -> None:
        if self._turn:
            self._turn.close()


def drop_frames(error: BaseException) -> None:
    """A traceback's frames keep buffers from the pool for as long as the caller keeps the error. Its text stays."""
    if error.__traceback__ and not isinstance(error, InputError | ProofError | CancelledError):
        error.add_note("In the pipeline:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
    error.__traceback__ = None
    for earlier in (error.__cause__, error.__context__):
        if earlier and earlier.__traceback__:
            drop_frames(earlier)
