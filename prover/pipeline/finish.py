"""A proof's last steps, on the host: assembly and verification."""

from concurrent.futures import Future

from prover.formats.data import Limbs, ProofPoints
from prover.pipeline.batch import Job
from prover.pipeline.engine import Engine
from prover.pipeline.workers import lane
from prover.protocol.groth16 import Proof, assemble, fresh_blinding


def finish_proofs(engine: Engine, jobs: list[Job], sums: dict[str, Future[Limbs]]) -> list[Proof | Exception]:
    """Each job's verified proof, or why it has none. `sums` has each query's MSM results, a point for each job."""
    with engine.recorder.host(lane(), "assemble", "host", jobs[0].number):
        blindings = [job.blinding or fresh for job, fresh in zip(jobs, fresh_blinding(len(jobs)), strict=True)]
        r, s = zip(*blindings, strict=True)
        points = assemble(engine.key.header, lambda query: sums[query].result(), r, s)
    with engine.recorder.host(lane(), "verify", "host", jobs[0].number):
        if jobs[0].expected:
            verdicts = [engine.verifier.meets(points[0], jobs[0].expected.result())]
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
