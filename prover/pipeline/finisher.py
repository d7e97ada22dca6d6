"""A proof's last steps, on the host: its points are assembled from the MSMs' sums, and then verified."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from field.device.base import HostArray
from field.device.host import core_count
from field.integers import ceil_div
from field.workers import Workers, lane
from msm.pippenger import finish_msm
from msm.plan import Plan
from prover.formats.data import Limbs, ProofPoints
from prover.pipeline.crew import Crew
from prover.pipeline.deferred import Deferred, MsmResult, Multiple, Resolver, leaves
from prover.pipeline.engine import Engine
from prover.pipeline.jobs import Job, Jobs
from prover.protocol.groth16 import require_hidden
from prover.protocol.proof import Proof
from prover.protocol.verify import Paired

T = TypeVar("T")

_MOST_GROUPS = 4
"""A batch's proofs are assembled and verified in groups: few, since each hands the GIL over many times."""


@dataclass
class Pending:
    """A batch whose device work is enqueued."""

    jobs: list[Job]
    publics: list[tuple[int, ...]]
    points: tuple[Deferred, ...]
    """A, B and C."""
    plans: dict[str, Plan]
    expected: Future[Any] | None
    """The factor of the verification that needs no proof. Only a job that is alone in its batch has it."""
    paired: Future[Paired] | None = None
    """Likewise e(A, B), once their MSMs have ended."""
    sums: dict[str, HostArray] = field(default_factory=dict)
    """Of each MSM that has ended."""
    early: dict[Deferred, Callable[[], Limbs]] = field(default_factory=dict)
    """The points that threads are already computing."""

    def resolver(self, chosen: range) -> Resolver:
        def result_of(query: str) -> Limbs:
            return finish_msm(self.plans[query], self.sums[query], chosen, len(self.jobs))

        return Resolver(chosen, result_of, dict(self.early))


class Finisher:
    def __init__(self, engine: Engine, jobs: Jobs, crew: Crew) -> None:
        self._engine, self._jobs, self._crew = engine, jobs, crew
        self._cores = core_count()
        self._hosts, self._helpers = crew.hire("host", self._cores), crew.hire("helper", self._cores)

    def _start(self, workers: Workers, job: Job, name: str, task: Callable[[], T]) -> Future[T]:
        def traced() -> T:
            with self._engine.recorder.host(lane(), name, "host", job.number):
                return task()

        return workers.submit(traced)

    def start_expectation(self, job: Job, public: Sequence[int]) -> Future[Any]:
        expect = functools.partial(self._engine.verifier.expectation, public)
        return self._start(self._hosts, job, "public inputs", expect)

    def start_blinding(self, pending: Pending) -> None:
        """For a job that is alone, computes the multiples of the key's own points while the device works."""
        for leaf in {leaf for point in pending.points for leaf in leaves(point) if isinstance(leaf, Multiple)}:
            self._start_early(pending, "blinding", leaf)

    def start_after(self, pending: Pending, query: str) -> None:
        """Starts on A and B once their MSMs have ended, so that only C and its pairing are left after H's."""
        a, b, c = pending.points
        if query == "b_g2":
            self._start_early(pending, "assemble B", b)
        elif all(each in pending.sums for each in pending.plans if each != "h") and query != "h":
            self._start_early(pending, "assemble A", a, *(term for term in c.terms if not _is_h(term)))
            self._start_pairing(pending)

    def _start_pairing(self, pending: Pending) -> None:
        if len(pending.jobs) > 1:
            return
        resolve, points, verifier = pending.resolver(range(1)), pending.points[:2], self._engine.verifier

        def pair() -> Paired:
            return verifier.pair(*(point.group.unpack(resolve(point))[0] for point in points))

        pending.paired = self._start(self._helpers, pending.jobs[0], "pair A, B", pair)

    def _start_early(self, pending: Pending, name: str, *points: Deferred) -> None:
        if len(pending.jobs) > 1:
            return
        resolve = pending.resolver(range(1))
        done = self._start(self._helpers, pending.jobs[0], name, lambda: {point: resolve(point) for point in points})
        pending.early |= {point: functools.partial(_once_done, done, point) for point in points}

    def finish(self, pending: Pending) -> None:
        """Ends every job of the batch, on other threads. With many in flight, whole batches keep the cores busy."""
        if not pending.paired:  # replaced MSMs have no downloads to start it after
            self._start_pairing(pending)
        count, in_flight = len(pending.jobs), max(1, len(self._jobs))
        step = ceil_div(count, max(1, min(_MOST_GROUPS, self._cores * count // in_flight)))
        for first in range(0, count, step):
            self._crew.post(self._hosts, self._finish, pending, range(first, min(count, first + step)))

    def _finish(self, pending: Pending, chosen: range) -> None:
        jobs, recorder = [pending.jobs[i] for i in chosen], self._engine.recorder
        results: Sequence[Proof | BaseException]
        try:
            with recorder.host(lane(), "assemble", "host", jobs[0].number):
                proofs = self._assemble(pending, chosen)
            with recorder.host(lane(), "verify", "host", jobs[0].number):
                verifier, publics = self._engine.verifier, [pending.publics[i] for i in chosen]
                if pending.expected and pending.paired:
                    verdicts = [verifier.meets(proofs[0], pending.expected, pending.paired)]
                else:
                    verdicts = verifier.verify_all(proofs, publics)
                results = list(map(self._outcome, jobs, proofs, publics, verdicts))
        except BaseException as error:
            results = [error] * len(jobs)
        for job, result in zip(jobs, results, strict=True):
            self._jobs.end(job, result)

    def _assemble(self, pending: Pending, chosen: range) -> list[ProofPoints]:
        resolve, curve, (a, b, c) = pending.resolver(chosen), self._engine.key.curve, pending.points
        for term in c.terms:
            if _is_h(term):
                resolve(term)  # before waiting for the terms that other threads compute
        c_points, a_points, b_points = (point.group.unpack(resolve(point)) for point in (c, a, b))
        return [ProofPoints(*points, curve) for points in zip(a_points, b_points, c_points, strict=True)]

    def _outcome(self, job: Job, points: ProofPoints, public: tuple[int, ...], verified: bool) -> Proof | Exception:
        diagnosis = self._engine.diagnosis
        try:
            if not verified:
                return diagnosis.explain_failure(job.ready.result())
            if self._engine.forgeable:  # such a key may accept a false witness too
                diagnosis.check_satisfied(job.ready.result())
            elif job.fixed_blinding is None:
                require_hidden(points.a, self._engine.key.name)
        except Exception as error:
            return error
        return Proof(points, public)


def _is_h(term: Deferred) -> bool:
    return isinstance(term, MsmResult) and term.query == "h"


def _once_done(points: Future[dict[Deferred, Limbs]], point: Deferred) -> Limbs:
    return points.result()[point]
