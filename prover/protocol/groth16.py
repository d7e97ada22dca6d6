"""Groth16's prover. With w the witness, and h the scalars of the quotient (A.w * B.w - C.w) / Z:

    A = alpha + <w, a> + r delta                                            in G1
    B = beta + <w, b_g2> + s delta                                          in G2
    C = <h, H> + <private w, l> + s A + r (beta + <w, b_g1> + s delta) - r s delta

The five inner products are the MSMs over the key's queries. This module adds them up.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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


def fresh_blinding(count: int) -> list[tuple[int, int]]:
    """Pairs (r, s). Reducing 512 bits leaves a bias under 2^-256."""
    values = [value % R for value in secret_integers(2 * count, 512)]
    return list(zip(values[::2], values[1::2], strict=True))


def assemble(key: KeyHeader, sums: Callable[[str], Limbs], r: Sequence[int], s: Sequence[int]) -> list[ProofPoints]:
    """Several proofs, each with its blinding values r and s, and its affine point among each query's `sums`."""
    one = [1] * len(r)
    alpha, beta, delta = G1.pack([key.verifying_key.alpha_g1, key.beta_g1, key.delta_g1])
    beta_g2, delta_g2 = G2.pack([key.verifying_key.beta_g2, key.verifying_key.delta_g2])
    # The blinding comes first, since other threads may still be finishing the sums.
    a = sum_multiples(G1, [(one, alpha), (r, delta)])
    b = sum_multiples(G2, [(one, beta_g2), (s, delta_g2)])
    a = sum_multiples(G1, [(one, a), (one, sums("a"))])
    c = sum_multiples(G1, [(one, sums("h")), (one, sums("l")), (s, a), (r, beta), (r, sums("b_g1"))])
    b = sum_multiples(G2, [(one, b), (one, sums("b_g2"))])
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
