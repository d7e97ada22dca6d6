"""A proof's last steps, on the host: its points are assembled from the MSMs' sums, and then verified."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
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
    early: dict[Deferred, Callable[[], Limbs]]
    """The points that threads are already computing."""
    expected: Future[Any] | None
    """The half of the verification that needs no proof. Only a job that is alone in its batch has it."""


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

    def start_blinding(self, job: Job, points: Sequence[Deferred]) -> dict[Deferred, Callable[[], Limbs]]:
        """Computes the multiples of the key's own points while the device works."""
        return {
            leaf: self._start(self._helpers, job, "blinding", functools.partial(Resolver(range(1), {}), leaf)).result
            for leaf in {leaf for point in points for leaf in leaves(point) if isinstance(leaf, Multiple)}
        }

    def finish(self, pending: Pending, sums: dict[str, HostArray]) -> None:
        """Ends every job of the batch, on other threads."""
        count = len(pending.jobs)
        step = ceil_div(count, _GROUPS_PER_BATCH)
        for first in range(0, count, step):
            self._crew.post(self._hosts, self._finish, pending, sums, range(first, min(count, first + step)))

    def _finish(self, pending: Pending, sums: dict[str, HostArray], chosen: range) -> None:
        jobs, recorder = [pending.jobs[i] for i in chosen], self._engine.recorder
        results: Sequence[Proof | BaseException]
        try:
            with recorder.host(lane(), "assemble", "host", jobs[0].number):
                proofs = self._assemble(pending, sums, chosen)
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

    def _assemble(self, pending: Pending, sums: dict[str, HostArray], chosen: range) -> list[ProofPoints]:
        ready = dict(pending.early)
        # B comes first: G2 takes three times as long, so it runs beside the other two.
        a, b, c = pending.points
        for leaf in (*leaves(b), *leaves(a), *leaves(c)):
            if isinstance(leaf, MsmResult) and leaf not in ready:
                arguments = pending.plans[leaf.query], sums[leaf.query], chosen, len(pending.jobs)
                ready[leaf] = self._helpers.submit(functools.partial(finish_msm, *arguments)).result
        b_limbs = self._helpers.submit(functools.partial(Resolver(chosen, dict(ready)), b))
        resolve, curve = Resolver(chosen, ready), self._engine.key.curve
        a_points, c_points = (point.group.unpack(resolve(point)) for point in (a, c))
        b_points = b.group.unpack(b_limbs.result())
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
