"""`prover.verify` and its readers: a key, public signals and a proof, in whatever form a caller has them."""

import json
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeGuard, TypeVar, cast

from field.parameters import DEFAULT_CURVE, Curve
from prover.errors import InputError
from prover.files.source import AnyPath, Source, printable
from prover.formats.curves import require_same_curve
from prover.formats.data import ProofPoints, VerifyingKey
from prover.formats.detect import JSON_KINDS, kind_of
from prover.formats.proofs import read_proofs, read_publics
from prover.formats.text import hex_digits
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol.proof import Proof
from prover.protocol.verification.forgery import forgery_risk, refuse_or_warn, risk_in
from prover.protocol.verification.verifier import Verifier

T = TypeVar("T")

Content = AnyPath | bytes | bytearray | memoryview | Mapping[str, Any]
"""A path, a file's bytes, its text, or its parsed JSON."""

_KEY, _SIGNALS, _PROOF = "the verifying key", "the public signals", "the proof"
_LONGEST_FILE_NAME = 255


def verify(
    key: VerifyingKey | Content,
    public: Iterable[int | str] | Content,
    proof: Proof | ProofPoints | Content,
    *,
    insecure_key: bool = False,
) -> bool:
    """Whether the proof holds for these public signals, under a verifying key or either kind of proving key.

    Each may be a path, the bytes or the text of such a file, its parsed JSON, or an object of this package.
    A key for which anyone can forge proofs raises InputError, unless `insecure_key` is set.
    """
    verifier = load_verifier(key, insecure_key)
    curve = verifier.key.curve
    points = _points(proof, curve)
    require_same_curve(_name(proof, _PROOF), points.curve, _name(key, _KEY), curve)
    return verifier.verify(points, load_signals(public, curve, expected=len(verifier.key.ic)))


def verify_many(
    key: VerifyingKey | Content,
    publics: Iterable[Any] | Content,
    proofs: Iterable[Any] | Content,
    *,
    insecure_key: bool = False,
) -> list[bool]:
    """A verdict for each proof, from one batch. A false proof passes with chance 2^-128.

    `publics` and `proofs` are each a list of what `verify` takes, or one file of several, as `groth16 verify` reads it.
    """
    verifier = load_verifier(key, insecure_key)
    return verifier.verify_all(load_proofs(proofs, verifier.key.curve), load_publics(publics, verifier.key))


def load_proofs(proofs: Iterable[Any] | Content, curve: Curve) -> list[ProofPoints]:
    if not _is_list(proofs):
        return read_proofs(_source(proofs, "the proofs"), curve)
    return [_points(proof, curve, f"proof {index}") for index, proof in enumerate(proofs)]


def load_publics(publics: Iterable[Any] | Content, key: VerifyingKey) -> list[list[int]]:
    if not _is_list(publics):
        return read_publics(_source(publics, _SIGNALS), key.curve)
    return [
        load_signals(public, key.curve, len(key.ic), f"{_SIGNALS} of proof {index}")
        for index, public in enumerate(publics)
    ]


def load_verifying_key(key: VerifyingKey | Content, *, insecure_key: bool = False) -> VerifyingKey:
    """From any form that `verify` takes. Warns if anyone can forge its proofs.

    It refuses where only the file shows that, as no verifier could later.
    """
    key, name, risk = _read_key(key)
    if risk:
        refuse_or_warn(name, risk, insecure_key or bool(forgery_risk(key)), stacklevel=3)
    return key


def load_verifier(key: VerifyingKey | Content, insecure_key: bool = False) -> Verifier:
    """For every verdict on someone else's proof. Refuses a forgeable key, which with `insecure_key` only warns."""
    key, name, risk = _read_key(key)
    verifier = Verifier(key, printable(name))
    if risk:
        refuse_or_warn(name, risk, insecure_key)
    return verifier


def load_proof(proof: Proof | ProofPoints | Content) -> ProofPoints:
    """A, B and C, from any form that `verify` takes. They are not verified."""
    return _points(proof, DEFAULT_CURVE)


def _points(proof: object, curve: Curve, role: str = _PROOF) -> ProofPoints:
    if isinstance(proof, Proof):
        return proof.points
    if isinstance(proof, ProofPoints):
        return proof
    source = _source(proof, role)
    return _only(read_proofs(source, curve), source)


def load_signals(public: object, curve: Curve, expected: int | None = None, role: str = _SIGNALS) -> list[int]:
    if _is_list(public):
        public = [int(value) if isinstance(value, bool) else value for value in public]
    source = _source(public, role)
    return _only(read_publics(source, curve, expected), source)


def _is_list(given: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(given, Iterable) and not isinstance(given, str | bytes | bytearray | memoryview | Mapping)


def _read_key(given: VerifyingKey | Content) -> tuple[VerifyingKey, AnyPath, str | None]:
    """With its name, and why anyone can forge its proofs, if they can."""
    source = None if isinstance(given, VerifyingKey) else _source(given, _KEY)
    key = cast(VerifyingKey, given) if source is None else read_verifying_key(source)
    return key, source.path if source else _KEY, risk_in(source, key)


def _is_path(given: object) -> bool:
    """A string is a path, unless there is no such file and it is JSON, or hexadecimal and too long for a name."""
    if not isinstance(given, str) or os.path.exists(given):
        return isinstance(given, str | os.PathLike)
    text = given.encode(errors="replace")
    return kind_of(Source.in_memory("", text)) not in JSON_KINDS and len(hex_digits(text)) <= _LONGEST_FILE_NAME


def _name(given: Any, role: str) -> str:
    return os.fspath(given) if _is_path(given) else role


def _source(given: Any, role: str) -> Source:
    """Every form becomes a file's content, so that one reader judges them all alike."""
    if _is_path(given) or isinstance(given, bytes | bytearray | memoryview):
        return Source.of_content(given, role)
    if isinstance(given, str):
        return Source.in_memory(role, given.encode(errors="replace"))
    if not isinstance(given, Mapping | list):
        raise InputError(
            f"{role} cannot be of type {type(given).__name__}; give a path, bytes, JSON text or parsed JSON"
        )
    try:
        return Source.in_memory(role, json.dumps(given, default=_as_json).encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{role} cannot be read as JSON ({error}); give integers or decimal strings") from None


def _as_json(value: Any) -> object:
    """Integers of other types, such as NumPy's, and mappings that are no dict."""
    return dict(value) if isinstance(value, Mapping) else operator.index(value)


def _only(found: list[T], source: Source) -> T:
    if len(found) != 1:
        raise source.error(
            f"is for {len(found):,} proofs", "give one at a time, or use `verify_many` or `groth16 verify`"
        )
    return found[0]
