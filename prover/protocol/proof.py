"""A proof as callers get it. It needs no Numba."""

from dataclasses import dataclass

from field.values.point import GroupPoint
from prover.display import html_table, listed
from prover.formats.data import ProofPoints
from prover.formats.json_values import dump_json
from prover.formats.proofs import proof_members, proof_to_bytes

_SHOWN_PUBLIC = 8


@dataclass(frozen=True, repr=False)
class Proof:
    """A proof that has been verified, with the public values that it proves."""

    points: ProofPoints
    public: tuple[int, ...]

    @property
    def a(self) -> GroupPoint:
        return self.points.a

    @property
    def b(self) -> GroupPoint:
        return self.points.b

    @property
    def c(self) -> GroupPoint:
        return self.points.c

    def to_bytes(self) -> bytes:
        """A, B and C, compressed. On BLS12-381 these are bellman's bytes."""
        return proof_to_bytes(self.points)

    def to_json(self) -> str:
        """snarkjs's proof.json."""
        return dump_json(proof_members(self.points))

    def public_json(self) -> str:
        """snarkjs's public.json."""
        return dump_json([str(value) for value in self.public])

    def __repr__(self) -> str:
        return f"<Groth16 proof {self.to_bytes()[:8].hex()}... of {len(self.public)} public values>"

    def _repr_html_(self) -> str:
        data = self.to_bytes()
        size = self.points.curve.coordinate_bytes
        rows = {"A": data[:size].hex(), "B": data[size:-size].hex(), "C": data[-size:].hex()}
        rows["public"] = listed(self.public, _SHOWN_PUBLIC)
        return html_table(f"Verified Groth16 proof, {len(data)} bytes", rows)
