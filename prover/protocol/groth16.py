"""Groth16's prover. With w the witness, and h the scalars of the quotient (A.w * B.w - C.w) / Z:

    A = alpha + <w, a> + r delta                                            in G1
    B = beta + <w, b_g2> + s delta                                          in G2
    C = <h, H> + <private w, l> + s A + r (beta + <w, b_g1> + s delta) - r s delta

The five inner products are the MSMs over the key's queries. This module adds them up.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from field import G1, G2
from field.multiples import sum_multiples
from field.parameters import R
from prover.display import html_table
from prover.formats.data import KeyHeader, Limbs, ProofPoints
from prover.formats.proofs import proof_to_bytes, proof_to_json, public_to_json
from prover.protocol.entropy import secret_integers

QUERY_GROUPS = {"h": G1, "l": G1, "a": G1, "b_g1": G1, "b_g2": G2}
WITNESS_QUERIES = "b_g2", "b_g1", "a", "l"
_SHOWN_PUBLIC = 8


class Blinded(NamedTuple):
    """For several proofs: their r and s, and what gives the parts of A and B that need no witness."""

    r: Sequence[int]
    s: Sequence[int]
    a: Callable[[], Limbs]
    b: Callable[[], Limbs]


def blind(key: KeyHeader, fixed: Sequence[tuple[int, int] | None]) -> Blinded:
    """Draws (r, s) for each proof that has none fixed. Reducing 512 bits leaves a bias under 2^-256."""
    drawn = [value % R for value in secret_integers(2 * len(fixed), 512)]
    r, s = zip(*(pair or drawn[2 * i : 2 * i + 2] for i, pair in enumerate(fixed)), strict=True)
    one = [1] * len(fixed)
    alpha, delta = G1.pack([key.verifying_key.alpha_g1, key.delta_g1])
    beta_g2, delta_g2 = G2.pack([key.verifying_key.beta_g2, key.verifying_key.delta_g2])
    a = functools.partial(sum_multiples, G1, [(one, alpha), (r, delta)])
    b = functools.partial(sum_multiples, G2, [(one, beta_g2), (s, delta_g2)])
    return Blinded(r, s, a, b)


def assemble(key: KeyHeader, blinded: Blinded, sums: Callable[[str], Limbs]) -> list[ProofPoints]:
    """`sums` gives a query's inner product for each proof, as affine points. G2's is the last to be ready."""
    r, s, one, beta = blinded.r, blinded.s, [1] * len(blinded.r), G1.pack([key.beta_g1])
    a = sum_multiples(G1, [(one, blinded.a()), (one, sums("a"))])
    c = sum_multiples(G1, [(one, sums("h")), (one, sums("l")), (s, a), (r, beta), (r, sums("b_g1"))])
    b = sum_multiples(G2, [(one, blinded.b()), (one, sums("b_g2"))])
    return list(map(ProofPoints, G1.unpack(a), G2.unpack(b), G1.unpack(c)))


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

    def _repr_html_(self) -> str:
        data, more = self.to_bytes(), len(self.public) - _SHOWN_PUBLIC
        rows = {"A": data[:48].hex(), "B": data[48:144].hex(), "C": data[144:].hex()}
        rows["public"] = ", ".join(map(str, self.public[:_SHOWN_PUBLIC])) + f" and {more:,} more" * (more > 0)
        return html_table("Verified Groth16 proof, 192 bytes", rows)
