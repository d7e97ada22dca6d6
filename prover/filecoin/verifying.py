"""Checks a Filecoin proof against its statement, with no vanilla proof. Only an aggregate needs Numba."""

from collections.abc import Iterable

from prover.filecoin.challenges import public_inputs
from prover.filecoin.keys import find_verifier
from prover.filecoin.parameters import CURVE
from prover.filecoin.statement import Statement
from prover.filecoin.text import snarks_in
from prover.files.source import AnyPath, Source
from prover.formats.proofs import read_proofs


def verify(
    statement: Statement | Iterable[Statement],
    proof: bytes | AnyPath,
    keys: AnyPath | None = None,
    *,
    insecure_key: bool = False,
) -> bool:
    """Whether every partition's SNARK holds. `keys` is the folder of the .vk, by default Lotus's.

    The proof is an aggregate if the statement is a non-interactive PoRep's, or is a list of PoReps' in its order.
    A key or an SRS for which anyone can forge proofs raises InputError, unless `insecure_key` is set.
    """
    source = snarks_in(Source.of_content(proof, "the proof"))
    if not isinstance(statement, Statement) or statement.registered.non_interactive:
        from prover.filecoin.aggregation import verify_aggregate

        return verify_aggregate(statement, source, keys, insecure_key)
    publics = public_inputs(statement)
    if source.size != (size := len(publics) * CURVE.proof_bytes):
        cause = f"has {source.size:,} bytes, but this {statement.shape} has {size:,}, {CURVE.proof_bytes} a partition"
        of_porep = "; an aggregate takes a list of statements, and a non-interactive PoRep its registered proof"
        raise source.error(cause, "check the statement" + of_porep * (statement.kind == "porep"))
    verifier = find_verifier(statement.shape, keys, len(publics[0]), insecure_key)
    points = read_proofs(source, CURVE)
    return points[0].curve == CURVE and all(verifier.verify_all(points, publics))
