"""The argument for any number of proofs, with a test of all that goes in and all that comes out."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from field.arrays.points import G1Vector, G2Vector, PointVector
from field.device import Device
from field.parameters import BLS12_381
from prover.display import listed
from prover.errors import InputError, ProofError
from prover.files.source import Source, printable
from prover.formats.data import ProofPoints
from prover.formats.proofs import proof_from_bytes
from prover.protocol.aggregate import argument, record
from prover.protocol.aggregate.argument import Publics
from prover.protocol.aggregate.srs import Srs, padded_count
from prover.protocol.verification.verifier import Verifier


class FalseProofsError(ProofError):
    """`indices` has the place of every false proof."""

    def __init__(self, message: str, indices: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.indices = tuple(indices)


def _vectors_of(proofs: bytes | Sequence[ProofPoints], device: Device) -> list[Any]:
    """A, B and C. Raises ValueError for a point that is not in its group."""
    kinds = G1Vector, G2Vector, G1Vector
    if not isinstance(proofs, bytes):
        sides = ([getattr(proof, name) for proof in proofs] for name in "abc")
        return [kind(points, device=device) for kind, points in zip(kinds, sides, strict=True)]
    quarters = np.frombuffer(proofs, np.uint8).reshape(-1, 4, BLS12_381.coordinate_bytes)
    parts = zip(kinds, np.split(quarters, [1, 3], axis=1), strict=True)
    return [kind.from_bytes(part.tobytes(), compressed=True, device=device) for kind, part in parts]


class Scheme:
    """A key, an SRS and the claims of some proofs. Making one refuses whatever is wrong with those."""

    def __init__(self, verifier: Verifier, srs: Source, publics: Publics, context: bytes, insecure_key: bool) -> None:
        self._count = padded_count(len(publics))
        for public in publics:
            verifier.check_public(public)
        self._verifier = verifier
        self._publics = publics
        self._context = context
        self.srs = Srs(srs, self._count)
        self._first_powers = self.srs.first_powers(insecure_key)
        self._padding = np.minimum(np.arange(self._count), len(publics) - 1)

    def aggregate(self, proofs: bytes | Sequence[ProofPoints], powers: Sequence[PointVector]) -> bytes:
        """Bytes are compressed proofs, end to end. There is one for each list of signals."""
        a, b, c = (each[self._padding] for each in self._verified(proofs, powers[0].device))
        result = argument.prove(powers, a, b, c, self._context)
        if not self._holds(result):
            name = printable(self.srs.source.path)
            cause = "the aggregate of these true proofs does not verify"
            raise ProofError(f"{cause}: {name} may not hold powers; get it again")
        return result.to_bytes()

    def verify(self, proof: Source) -> bool:
        rounds = self._count.bit_length() - 1
        if proof.size != (size := record.size_for(self._count)):
            cause = f"has {proof.size:,} bytes, but an aggregate of {len(self._publics):,} proofs has {size:,}"
            raise proof.error(cause, "give one list of public signals for each of its proofs, and the whole file")
        data = proof.read(0, size)
        try:
            parsed = record.Aggregate.from_bytes(data, rounds)
        except ValueError as error:
            raise proof.error(f"is damaged: {error}") from None
        return self._holds(parsed)

    def _holds(self, proof: record.Aggregate) -> bool:
        publics = [self._publics[index] for index in self._padding]
        return argument.verify(self._first_powers, self._verifier.key, publics, proof, self._context)

    def _verified(self, proofs: bytes | Sequence[ProofPoints], device: Device) -> list[Any]:
        """One batch on all cores. Only if it fails are the proofs taken apart, to name the false ones."""
        vectors = None
        with suppress(ValueError):
            vectors = _vectors_of(proofs, device)
        if vectors and argument.all_hold(self._verifier.key, self._publics, *vectors):
            return vectors
        points = _decoded(proofs) if isinstance(proofs, bytes) else proofs
        readable = [index for index, proof in enumerate(points) if proof]
        verdicts = self._verifier.verify_all([points[i] for i in readable], [self._publics[i] for i in readable])
        false = sorted(set(range(len(points))) - set(itertools.compress(readable, verdicts)))
        if not false:
            raise ProofError(f"these proofs verify on the host, but not on {device!r}: try another device")
        cause = f"cannot aggregate proofs that do not verify (at index {listed(false)})"
        raise FalseProofsError(f"{cause}; leave them out", false)


def _decoded(data: bytes) -> list[Any]:
    """None stands for bytes that are no proof."""
    proofs: list[ProofPoints | None] = [None] * (len(data) // BLS12_381.proof_bytes)
    for index, at in enumerate(range(0, len(data), BLS12_381.proof_bytes)):
        with suppress(InputError):
            proofs[index] = proof_from_bytes(data[at : at + BLS12_381.proof_bytes])
    return proofs
