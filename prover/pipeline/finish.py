"""A proof's last steps, on the host: assembly and verification."""

from collections.abc import Callable

from field import Fr
from prover.formats.data import Limbs
from prover.pipeline.batch import Job
from prover.pipeline.engine import Engine
from prover.pipeline.pool import Assignment
from prover.pipeline.workers import lane
from prover.protocol.groth16 import QUERY_GROUPS, Proof, assemble, fresh_blinding


def finish_proofs(engine: Engine, jobs: list[Job], sums_of: Callable[[str], Limbs]) -> list[Proof | Exception]:
    """Each job's verified proof, or why it has none. `sums_of` gives a query's MSM results, a point for each job."""
    assignments, inputs = [job.ready.result() for job in jobs], engine.key.public_count + 1
    with engine.recorder.host(lane(), "assemble", "host", jobs[0].number):
        r, s = zip(*(job.blinding or fresh_blinding() for job in jobs), strict=True)
        points = assemble(engine.key.header, {query: sums_of(query) for query in QUERY_GROUPS}, r, s)
        publics = [tuple(Fr.unpack(each.witness[1:inputs], montgomery=False)) for each in assignments]
    with engine.recorder.host(lane(), "verify", "host", jobs[0].number):
        verdicts = zip(
            assignments, map(Proof, points, publics), engine.verifier.verify_all(points, publics), strict=True
        )
        return [_objection(engine, assignment, verified) or proof for assignment, proof, verified in verdicts]


def _objection(engine: Engine, assignment: Assignment, verified: bool) -> Exception | None:
    try:
        if not verified:
            return engine.intake.explain_failure(assignment, engine.budget.device.name)
        if engine.forgeable:  # such a key may accept a false witness too
            engine.intake.check_satisfied(assignment)
    except Exception as error:
        return error
    return None
