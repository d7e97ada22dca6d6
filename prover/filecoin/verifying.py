"""Checks a Filecoin proof against its statement, with no vanilla proof and no Numba."""

import os

from prover.errors import InputError
from prover.filecoin.challenges import public_inputs
from prover.filecoin.keys import find_key
from prover.filecoin.parameters import CURVE
from prover.filecoin.statement import Statement
from prover.files.source import AnyPath, Source, printable
from prover.formats.proofs import proof_from_bytes
from prover.protocol.forgery import load_verifying_key
from prover.protocol.verify import Verifier


def verify(statement: Statement, proof: bytes | AnyPath, keys: AnyPath | None = None) -> bool:
    """Whether every partition's SNARK holds. `keys` is the folder of the .vk, by default Lotus's."""
    publics, size = public_inputs(statement), CURVE.proof_bytes
    if isinstance(proof, str | os.PathLike):
        source = Source.at(proof)
        _require_length(printable(proof), source.size, statement)
        proof = source.read(0, source.size)
    _require_length("the proof", len(proof), statement)
    path = find_key(statement.shape, keys, verifying=True)
    key = load_verifying_key(path)
    if len(key.ic) != 1 + len(publics[0]):
        raise InputError(f"{printable(path)} is not the key of a {statement.shape}, despite its name: fetch it again")
    points = [proof_from_bytes(proof[start : start + size]) for start in range(0, len(proof), size)]
    return all(Verifier(key, printable(path)).verify_all(points, publics))


def _require_length(name: str, length: int, statement: Statement) -> None:
    count = statement.partition_count
    if length != count * CURVE.proof_bytes:
        expected = f"{count * CURVE.proof_bytes:,}, {CURVE.proof_bytes} for each of its {count} partitions"
        remedy = "check the statement; aggregated and non-interactive proofs are not supported"
        raise InputError(f"{name} has {length:,} bytes, but this {statement.shape} has {expected}: {remedy}")
