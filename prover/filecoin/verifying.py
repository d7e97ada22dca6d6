"""Checks a Filecoin proof against its statement, with no vanilla proof and no Numba."""

import os

from prover.filecoin.challenges import public_inputs
from prover.filecoin.keys import find_key
from prover.filecoin.parameters import CURVE
from prover.filecoin.statement import Statement
from prover.filecoin.text import unpacked, without_newline
from prover.files.source import AnyPath, Source, file_error
from prover.formats.proofs import read_proofs
from prover.protocol.forgery import load_verifier

_MOST_PROOF_BYTES = 1 << 20


def verify(
    statement: Statement, proof: bytes | AnyPath, keys: AnyPath | None = None, *, insecure_key: bool = False
) -> bool:
    """Whether every partition's SNARK holds. `keys` is the folder of the .vk, by default Lotus's.

    A key for which anyone can forge proofs raises InputError, unless `insecure_key` is set.
    """
    publics = public_inputs(statement)
    source = Source.at(proof) if isinstance(proof, str | os.PathLike) else Source.in_memory("the proof", bytes(proof))
    size = len(publics) * CURVE.proof_bytes
    if source.size <= _MOST_PROOF_BYTES:
        content = b"".join(part.read(0, part.size) for part in unpacked(source))
        source = without_newline(Source.in_memory(source.path, content), size)
    if source.size != size:
        cause = f"has {source.size:,} bytes, but this {statement.shape} has {size:,}, {CURVE.proof_bytes} a partition"
        raise source.error(cause, "check the statement (aggregated and non-interactive proofs are not supported)")
    path = find_key(statement.shape, keys, verifying=True)
    verifier = load_verifier(path, insecure_key)
    points = read_proofs(source, CURVE)
    if verifier.key.curve != CURVE or len(verifier.key.ic) != 1 + len(publics[0]):
        raise file_error(path, f"is not the key of a {statement.shape}, despite its name", "fetch it again")
    return points[0].curve == CURVE and all(verifier.verify_all(points, publics))
