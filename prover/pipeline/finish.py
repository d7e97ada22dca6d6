"""A proof's steps on the host: blinding, assembly and verification."""

import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from field.workers import Workers, lane
from prover.formats.data import Limbs, ProofPoints
from prover.pipeline.batch import HeadStart, Job
from prover.pipeline.engine import Engine
from prover.protocol.groth16 import Blinded, Proof, assemble, blind

T = TypeVar("T")


def start_early(engine: Engine, job: Job, hosts: Workers, helpers: Workers) -> HeadStart:
    def start(workers: Workers, name: str, task: Callable[[], T]) -> Future[T]:
        def traced() -> T:
            with engine.recorder.host(lane(), name, "host", job.number):
                return task()

        return workers.submit(traced)

    def start_blinding() -> Blinded:
        r, s, a, b = blind(engine.key.header, [job.blinding])
        return Blinded(r, s, start(helpers, "blinding", a).result, start(helpers, "blinding", b).result)

    expect = functools.partial(engine.verifier.expectation, job.public)
    return HeadStart(hosts.submit(start_blinding), start(hosts, "public inputs", expect))


def finish_proofs(
    engine: Engine, jobs: list[Job], sums: dict[str, Future[Limbs]], helpers: Workers
) -> list[Proof | Exception]:
    """Each job's verified proof, or why it has none. `sums` has each query's MSM results, a point for each job."""
    early = jobs[0].head_start
    blinded = early.blinded.result() if early else blind(engine.key.header, [job.blinding for job in jobs])
    with engine.recorder.host(lane(), "assemble", "host", jobs[0].number):
        points = assemble(engine.key.header, blinded, lambda query: sums[query].result())
    with engine.recorder.host(lane(), "verify", "host", jobs[0].number):
        if early:
            verdicts = [engine.verifier.meets(points[0], early.expected, helpers.submit)]
        else:
            verdicts = engine.verifier.verify_all(points, [job.public for job in jobs])
        return [_outcome(engine, *each) for each in zip(jobs, points, verdicts, strict=True)]


def _outcome(engine: Engine, job: Job, points: ProofPoints, verified: bool) -> Proof | Exception:
    try:
        if not verified:
            return engine.intake.explain_failure(job.ready.result(), engine.budget.device.name)
        if engine.forgeable:  # such a key may accept a false witness too
            engine.intake.check_satisfied(job.ready.result())
    except Exception as error:
        return error
    return Proof(points, job.public)
