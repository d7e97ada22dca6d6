"""Groth16's prover. With w the witness, and h the scalars of the quotient (A.w * B.w - C.w) / Z:

    A = alpha + <w, a> + r delta                                            in G1
    B = beta + <w, b_g2> + s delta                                          in G2
    C = <h, H> + <private w, l> + s A + r (beta + <w, b_g1> + s delta) - r s delta

The five inner products are the MSMs over the key's queries. This module adds them up.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from field import G1, G2
from field.multiples import sum_multiples
from field.parameters import R
from prover.formats.data import KeyHeader, ProofPoints
from prover.formats.proofs import proof_to_bytes, proof_to_json, public_to_json

QUERY_GROUPS = {"h": G1, "l": G1, "a": G1, "b_g1": G1, "b_g2": G2}
WITNESS_QUERIES = "b_g2", "b_g1", "a", "l"


def fresh_blinding() -> tuple[int, int]:
    return secrets.randbelow(R), secrets.randbelow(R)


def assemble(key: KeyHeader, sums: Mapping[str, NDArray[np.uint64]], r: int, s: int) -> ProofPoints:
    """The proof for the blinding values r and s, from each query's sum as the limbs of an affine point."""
    alpha, beta, delta = G1.pack([key.verifying_key.alpha_g1, key.beta_g1, key.delta_g1])
    beta_g2, delta_g2 = G2.pack([key.verifying_key.beta_g2, key.verifying_key.delta_g2])
    a = sum_multiples(G1, [(1, alpha), (1, sums["a"]), (r, delta)])
    b = sum_multiples(G2, [(1, beta_g2), (1, sums["b_g2"]), (s, delta_g2)])
    c = sum_multiples(G1, [(1, sums["h"]), (1, sums["l"]), (s, a), (r, beta), (r, sums["b_g1"])])
    return ProofPoints(G1.unpack(a)[0], G2.unpack(b)[0], G1.unpack(c)[0])


@dataclass(frozen=True, repr=False)
class Proof:
    """A proof that has been verified, with the public values that it proves."""

    points: ProofPoints
    public: tuple[int, ...]

    def to_bytes(self) -> bytes:
        """bellman's 192 bytes."""
        return proof_to_bytes(self.points)

    def to_json(self) -> str:
        """snarkjs's proof.json."""
        return proof_to_json(self.points)

    def public_json(self) -> str:
        """snarkjs's public.json."""
        return public_to_json(self.public)

    def __repr__(self) -> str:
        return f"<Groth16 proof {self.to_bytes()[:8].hex()}... of {len(self.public)} public values>"
