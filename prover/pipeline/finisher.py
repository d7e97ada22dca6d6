"""A proof's last steps, on the host: its points are assembled from the MSMs' sums, and then verified."""

import functools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from field.device.base import Event, HostArray
from field.device.host import core_count
from field.integers import ceil_div
from field.values.point import GroupPoint
from field.workers import Workers, thread_name
from msm.pippenger import finish_msm
from msm.plan import Plan
from prover.formats.data import Limbs, ProofPoints
from prover.pipeline.deferred import Deferred
from prover.pipeline.engine import Engine
from prover.pipeline.jobs import ProofJob, ProofJobs
from prover.pipeline.thread_pools import ThreadPools
from prover.protocol.groth16 import require_hidden
from prover.protocol.key import QUOTIENT_QUERY
from prover.protocol.proof import Proof
from prover.protocol.verification.verifier import Factor

T = TypeVar("T")
_Judged = tuple[list[ProofPoints], list[bool]]

_ONLY = range(1)
_MOST_GROUPS = 4
"""A batch's proofs are assembled and verified in groups: few, since each hands the GIL over many times."""


class _Paired(NamedTuple):
    a: GroupPoint
    b: GroupPoint
    factor: Factor


class _Early(NamedTuple):
    """What was started for a lone proof before its MSM of H ended."""

    expected: Future[Factor]
    paired: Future[_Paired]
    result_of: Callable[[str], Limbs]
    a: Callable[[], GroupPoint]


class Sums:
    """What a batch's MSMs leave in pinned memory. Any thread may wait for them."""

    def __init__(self, plans: dict[str, Plan], downloads: dict[str, tuple[Event, HostArray]], count: int) -> None:
        self._plans = plans
        self._downloads = downloads
        self._count = count
        self._copies: dict[str, HostArray] = {}

    def wait_for(self, queries: Iterable[str]) -> None:
        """The first copy stays. The collector has waited for each before another batch gets the pinned memory."""
        for query in queries:
            download, sums = self._downloads[query]
            download.synchronize()
            if query not in self._copies:  # each copy gives up the GIL
                self._copies.setdefault(query, sums.copy())

    def results(self, chosen: range) -> Callable[[str], Limbs]:
        """The results of a query's MSM for the `chosen` proofs, each computed when it is first asked for."""
        return functools.cache(lambda query: finish_msm(self._plans[query], self._copies[query], chosen, self._count))


@dataclass
class Pending:
    """A batch whose device work is enqueued."""

    jobs: list[ProofJob]
    publics: list[tuple[int, ...]]
    a: Deferred
    b: Deferred
    c: Deferred
    sums: Sums
    expected: Future[Factor] | None
    """The factor of the verification that needs no proof. Only a lone proof has it."""
    with_derived: bool
    early: _Early | None = None


class Finisher:
    def __init__(
        self, engine: Engine, jobs: ProofJobs, pools: ThreadPools, prove_again: Callable[[ProofJob], None]
    ) -> None:
        self._engine = engine
        self._jobs = jobs
        self._pools = pools
        self._prove_again = prove_again
        self._cores = core_count()
        self._hosts, self._helpers = pools.add("host", self._cores), pools.add("helper", self._cores)

    def _span(self, job: ProofJob, name: str) -> AbstractContextManager[None]:
        return self._engine.recorder.host(thread_name(), name, "host", job.number)

    def _start(self, job: ProofJob, name: str, task: Callable[[], T]) -> Future[T]:
        def traced() -> T:
            with self._span(job, name):
                return task()

        return self._helpers.submit(traced)

    def start_signals(self, job: ProofJob, public: Sequence[int]) -> Future[Factor]:
        return self._start(job, "public inputs", functools.partial(self._engine.verifier.factor_of_signals, public))

    def start_pairing(self, pending: Pending, workers: Workers | None = None) -> None:
        """For a lone proof, a helper or one of `workers` waits for the MSMs of A and B, and pairs the two."""
        if pending.early or not pending.expected:
            return
        # The helper does not refer to `pending`, since a cycle would keep a failed job's buffers from the pool.
        (job,), sums, deferred_a, deferred_b = pending.jobs, pending.sums, pending.a, pending.b
        result_of = sums.results(_ONLY)
        # The collector may ask for A too. Neither waits: one that comes too early computes its own.
        a = functools.cache(lambda: _assemble(deferred_a, _ONLY, result_of)[0])

        def pair() -> _Paired:
            sums.wait_for(deferred_b.queries + deferred_a.queries)
            with self._span(job, "assemble B, pair"):
                (b,) = _assemble(deferred_b, _ONLY, result_of)
                return _Paired(a(), b, self._engine.verifier.factor_of_a_and_b(a(), b))

        pending.early = _Early(pending.expected, (workers or self._helpers).submit(pair), result_of, a)

    def start_early(self, pending: Pending) -> None:
        """For a lone proof, starts on what needs no H, whose MSM ends last."""
        of_h, rest = pending.c.split(QUOTIENT_QUERY)
        pending.sums.wait_for(rest.queries)
        self.start_pairing(pending)
        # This thread collects any next job too, and would wait for the GIL after each kernel.
        if pending.early and len(self._jobs) == 1:
            with self._span(pending.jobs[0], "assemble A, C"):
                pending.early.a()
                pending.c = of_h + Deferred.of(rest.group, rest.compute(_ONLY, pending.early.result_of))

    def finish(self, pending: Pending) -> None:
        """Ends every job of the batch, on other threads. With many in flight, whole batches keep the cores busy."""
        count, in_flight = len(pending.jobs), max(1, len(self._jobs))
        if count == in_flight == 1 and self._engine.plan.batch > 1:  # one small proof is not worth a handover
            return self._finish(pending, _ONLY)
        step = ceil_div(count, max(1, min(_MOST_GROUPS, self._cores * count // in_flight)))
        for first in range(0, count, step):
            self._pools.post(self._hosts, self._finish, pending, range(first, min(count, first + step)))

    def _finish(self, pending: Pending, chosen: range) -> None:
        jobs, publics = pending.jobs[chosen.start : chosen.stop], pending.publics[chosen.start : chosen.stop]
        results: Sequence[Proof | BaseException | None]
        try:
            if pending.early:
                proofs, verdicts = self._complete_lone(pending, pending.early)
            else:
                proofs, verdicts = self._complete_group(pending, chosen)
            results = list(map(functools.partial(self._outcome, pending), jobs, proofs, publics, verdicts))
        except BaseException as error:
            results = [error] * len(jobs)
        for job, result in zip(jobs, results, strict=True):
            if result is None:
                self._prove_again(job)
            else:
                self._jobs.end(job, result)

    def _complete_lone(self, pending: Pending, early: _Early) -> _Judged:
        (job,), verifier = pending.jobs, self._engine.verifier
        with self._span(job, "assemble"):
            (c,) = _assemble(pending.c, _ONLY, early.result_of)
        with self._span(job, "verify"):
            of_c = verifier.factor_of_c(c)
            a, b, of_a_and_b = early.paired.result()
            points = ProofPoints(a, b, c, c.curve)
            in_groups = functools.partial(verifier.in_groups, [points])
            # Beside other jobs, one more thread only lengthens their wait for the GIL.
            tested = self._start(job, "subgroups", in_groups).result if len(self._jobs) == 1 else in_groups
            holds = verifier.accepts([of_a_and_b, early.expected.result(), of_c])
            return [points], [tested()[0] and holds]

    def _complete_group(self, pending: Pending, chosen: range) -> _Judged:
        first, result_of, curve = pending.jobs[chosen.start], pending.sums.results(chosen), self._engine.key.curve
        with self._span(first, "assemble"):
            a, b, c = (_assemble(point, chosen, result_of) for point in (pending.a, pending.b, pending.c))
            proofs = [ProofPoints(*points, curve) for points in zip(a, b, c, strict=True)]
        with self._span(first, "verify"):
            return proofs, self._engine.verifier.verify_all(proofs, pending.publics[chosen.start : chosen.stop])

    def _outcome(
        self, pending: Pending, job: ProofJob, points: ProofPoints, public: tuple[int, ...], verified: bool
    ) -> Proof | Exception | None:
        """None where the derived key may be at fault."""
        diagnosis = self._engine.diagnosis
        try:
            if not verified:
                failure = diagnosis.explain_failure(job.ready.result())  # it raises if the witness is seen to be false
                return None if pending.with_derived else failure
            if job.retried and not pending.with_derived and self._engine.derived:
                self._engine.derived.reject_as_unfit()
            if self._engine.forgery_risk:  # such a key may accept a false witness too
                diagnosis.check_satisfied(job.ready.result())
            require_hidden(points.a, self._engine.key.name)
        except Exception as error:
            return error
        return Proof(points, public)


def _assemble(point: Deferred, chosen: range, result_of: Callable[[str], Limbs]) -> list[GroupPoint]:
    return point.group.unpack(point.compute(chosen, result_of))
