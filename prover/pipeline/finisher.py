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
from prover.pipeline.deferred import Deferred, MsmResult, Resolver, steps_of
from prover.pipeline.engine import Engine
from prover.pipeline.jobs import Job, Jobs
from prover.protocol.groth16 import require_hidden
from prover.protocol.proof import Proof

T = TypeVar("T")

_GROUPS_PER_BATCH = 2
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
    """The half of the verification that needs no proof. Only a job that is alone in its batch has it."""
    sums: dict[str, HostArray] = field(default_factory=dict)
    """Of each MSM that has ended."""
    early: dict[Deferred, Callable[[], Limbs]] = field(default_factory=dict)
    """The points that threads are already computing."""

    @functools.cached_property
    def steps(self) -> list[Deferred]:
        """B's come first: G2 takes three times as long."""
        a, b, c = self.points
        return list(dict.fromkeys(step for point in (b, a, c) for step in steps_of(point)))

    def result_of(self, query: str, chosen: range) -> Limbs:
        return finish_msm(self.plans[query], self.sums[query], chosen, len(self.jobs))


class Finisher:
    def __init__(self, engine: Engine, jobs: Jobs, crew: Crew) -> None:
        self._engine, self._jobs, self._crew = engine, jobs, crew
        self._hosts, self._helpers = crew.hire("host", core_count()), crew.hire("helper", core_count())

    def _start(self, workers: Workers, job: Job, name: str, task: Callable[[], T]) -> Future[T]:
        def traced() -> T:
            with self._engine.recorder.host(lane(), name, "host", job.number):
                return task()

        return workers.submit(traced)

    def start_expectation(self, job: Job, public: Sequence[int]) -> Future[Any]:
        expect = functools.partial(self._engine.verifier.expectation, public)
        return self._start(self._hosts, job, "public inputs", expect)

    def start_early(self, pending: Pending) -> None:
        """For a job that is alone, starts on each point that can be computed by now, while the device works."""
        early, job = pending.early, pending.jobs[0]
        for point in pending.steps if len(pending.jobs) == 1 else ():
            if point in early:
                continue
            if isinstance(point, MsmResult):
                if point.query in pending.sums:
                    task = functools.partial(pending.result_of, point.query, range(1))
                    early[point] = self._start(self._helpers, job, f"sum {point.query}", task).result
            elif all(needed in early for needed in steps_of(point) if needed is not point):
                task = functools.partial(Resolver(range(1), dict(early)), point)
                early[point] = self._start(self._helpers, job, "blinding", task).result

    def finish(self, pending: Pending) -> None:
        """Ends every job of the batch, on other threads."""
        count = len(pending.jobs)
        step = ceil_div(count, _GROUPS_PER_BATCH)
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
                if pending.expected:
                    verdicts = [verifier.meets(proofs[0], pending.expected, self._helpers.submit)]
                else:
                    verdicts = verifier.verify_all(proofs, publics)
                results = list(map(self._outcome, jobs, proofs, publics, verdicts))
        except BaseException as error:
            results = [error] * len(jobs)
        for job, result in zip(jobs, results, strict=True):
            self._jobs.end(job, result)

    def _assemble(self, pending: Pending, chosen: range) -> list[ProofPoints]:
        ready = dict(pending.early)
        for point in pending.steps:
            if isinstance(point, MsmResult) and point not in ready:
                ready[point] = self._helpers.submit(functools.partial(pending.result_of, point.query, chosen)).result
        a, b, c = pending.points
        b_limbs = ready.get(b) or self._helpers.submit(functools.partial(Resolver(chosen, dict(ready)), b)).result
        resolve, curve = Resolver(chosen, ready), self._engine.key.curve
        a_points, c_points = (point.group.unpack(resolve(point)) for point in (a, c))
        b_points = b.group.unpack(b_limbs())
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
