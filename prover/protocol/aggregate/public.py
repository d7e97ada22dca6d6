"""`prover.aggregate` and `prover.verify_aggregate`."""

import hashlib
import os
from collections.abc import Iterable
from typing import Any

from field.device import Device
from field.parameters import BLS12_381, SCALAR_BYTES
from prover.errors import InputError
from prover.files.source import AnyPath, Source
from prover.formats.curves import require_same_curve
from prover.formats.data import ProofPoints, VerifyingKey
from prover.protocol.aggregate.scheme import Scheme
from prover.protocol.verification.given import Content, load_proofs, load_publics, load_verifier


def aggregate(
    key: VerifyingKey | Content,
    publics: Iterable[Any] | Content,
    proofs: Iterable[Any] | Content,
    srs: AnyPath | bytes,
    *,
    context: bytes | None = None,
    device: str | Device = "auto",
) -> bytes:
    """One verified SnarkPack proof for many proofs under a key on BLS12-381, given as `verify_many` takes them.

    Raises ProofError, which names them, if any are false. `context` is hashed into the challenges, in place of the key
    and the signals. It must determine them all, or the aggregate does not bind them.
    """
    scheme, count = _scheme(key, publics, srs, context, insecure_key=True)
    return scheme.aggregate(_proofs(proofs, count), scheme.srs.powers(device))


def verify_aggregate(
    key: VerifyingKey | Content,
    publics: Iterable[Any] | Content,
    proof: AnyPath | bytes,
    srs: AnyPath | bytes,
    *,
    context: bytes | None = None,
    insecure_key: bool = False,
) -> bool:
    """Whether an aggregate proves each list of signals, in order, under the same key, SRS and `context`.

    A key or an SRS for which anyone can forge proofs raises InputError, unless `insecure_key` is set.
    """
    scheme, _ = _scheme(key, publics, srs, context, insecure_key)
    return scheme.verify(Source.of_content(proof, "the aggregate"))


def _scheme(key: Any, publics: Any, srs: Any, context: bytes | None, insecure_key: bool) -> tuple[Scheme, int]:
    """And the number of proofs."""
    verifier = load_verifier(key, insecure_key)
    if verifier.key.curve != BLS12_381:
        raise InputError(f"SnarkPack aggregates proofs on {BLS12_381} only, but the key is for {verifier.key.curve}")
    signals = load_publics(publics, verifier.key)
    context = _context(context, verifier.key, signals)
    return Scheme(verifier, Source.of_content(srs, "the SRS"), signals, context, insecure_key), len(signals)


def _proofs(given: Any, count: int) -> bytes | list[ProofPoints]:
    """Compressed proofs stay bytes, since the device takes their square roots many times faster."""
    size = BLS12_381.proof_bytes
    if isinstance(given, list | tuple) and all(isinstance(each, bytes) and len(each) == size for each in given):
        given = b"".join(given)
    if isinstance(given, bytes) or (isinstance(given, str | os.PathLike) and os.path.isfile(given)):
        source = Source.of_content(given, "the proofs")
        if source.size == count * size and source.head[0] >> 6 == 0b10:  # the flags of a compressed point
            return source.read(0, source.size)
    proofs = load_proofs(given, BLS12_381)
    if len(proofs) != count:
        cause = f"there are {len(proofs):,} proofs but {count:,} lists of public signals"
        raise InputError(f"{cause}; give one list for each proof")
    for proof in proofs:
        require_same_curve("a proof", proof.curve, "the key", BLS12_381)
    return proofs


def _context(given: bytes | None, key: VerifyingKey, signals: list[list[int]]) -> bytes:
    """Signals that no challenge depends on could be chosen after r, to fit the proofs of other signals."""
    if given is not None:
        if not isinstance(given, bytes | bytearray | memoryview) or not given:
            raise InputError("context is bytes that determine every public signal; leave it out to hash the signals")
        return bytes(given)
    digest = hashlib.sha256(len(key.ic).to_bytes(8, "little"))
    for point in (key.alpha_g1, key.beta_g2, key.gamma_g2, key.delta_g2, *key.ic):
        digest.update(point.to_bytes())
    for each in signals:
        digest.update(b"".join(value.to_bytes(SCALAR_BYTES, "little") for value in (1, *each)))
    return digest.digest()
