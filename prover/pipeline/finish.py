"""A proof's steps on the host: blinding, assembly and verification."""

from concurrent.futures import Future

from py_arkworks_bls12381 import GT

from prover.formats.data import Limbs, ProofPoints
from prover.pipeline.batch import HeadStart, Job
from prover.pipeline.engine import Engine
from prover.pipeline.workers import Workers, lane
from prover.protocol.groth16 import Blinded, Proof, assemble, blind


def start_early(engine: Engine, job: Job, hosts: Workers) -> HeadStart:
    def expect() -> GT:
        with engine.recorder.host(lane(), "public inputs", "host", job.number):
            return engine.verifier.expectation(job.public)

    return HeadStart(hosts.submit(lambda: _blind(engine, [job])), hosts.submit(expect))


def _blind(engine: Engine, jobs: list[Job]) -> Blinded:
    with engine.recorder.host(lane(), "blinding", "host", jobs[0].number):
        return blind(engine.key.header, [job.blinding for job in jobs])


def finish_proofs(
    engine: Engine, jobs: list[Job], sums: dict[str, Future[Limbs]], helpers: Workers
) -> list[Proof | Exception]:
    """Each job's verified proof, or why it has none. `sums` has each query's MSM results, a point for each job."""
    early = jobs[0].head_start
    blinded = early.blinded.result() if early else _blind(engine, jobs)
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
