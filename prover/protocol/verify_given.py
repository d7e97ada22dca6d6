"""`prover.verify`: one proof, as a caller has it."""

import operator
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from prover.errors import InputError
from prover.files.source import AnyPath, file_error, printable
from prover.formats.data import ProofPoints
from prover.formats.proofs import proof_from_bytes, read_proofs, read_publics
from prover.protocol.forgery import load_verifying_key
from prover.protocol.verify import Verifier

if TYPE_CHECKING:
    from prover.protocol.groth16 import Proof

T = TypeVar("T")


def verify(key: AnyPath, public: Iterable[int] | AnyPath, proof: "Proof | bytes | AnyPath") -> bool:
    """Whether the proof holds for these public signals, under a verifying key or either kind of proving key."""
    return Verifier(load_verifying_key(key), printable(key)).verify(_points(proof), _signals(public))


def _points(proof: object) -> ProofPoints:
    if isinstance(proof, str | os.PathLike):
        return _only(read_proofs(proof), proof)
    if isinstance(proof, bytes | bytearray | memoryview):
        return proof_from_bytes(bytes(proof))
    if not isinstance(points := getattr(proof, "points", None), ProofPoints):  # importing `Proof` would need Numba
        raise InputError(f"a proof is a Proof, its 192 bytes or a path, not {type(proof).__name__}")
    return points


def _signals(public: Iterable[int] | AnyPath) -> list[int]:
    if isinstance(public, str | os.PathLike):
        return _only(read_publics(public), public)
    try:
        return [operator.index(value) for value in public]
    except TypeError:
        raise InputError("public signals are integers, or the path of a public.json") from None


def _only(found: list[T], path: AnyPath) -> T:
    if len(found) != 1:
        raise file_error(path, f"is for {len(found):,} proofs", "give one at a time, or use `groth16 verify`")
    return found[0]
