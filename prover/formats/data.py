"""The plain data that files hold, whichever program wrote them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from field.parameters import DEFAULT_CURVE, Curve, G1Coordinates, G2Coordinates
from field.values.point import as_point
from prover.formats.convention import Convention

Limbs = NDArray[np.uint64]
"""Scalars as an array of shape [count, 4]: plain values, least significant limb first."""


@dataclass(frozen=True)
class ProofPoints:
    """A proof, verified or not: it holds if e(a, b) = e(alpha, beta) e(x, gamma) e(c, delta).

    A point is (x, y), with a pair (c0, c1) for each coordinate in G2, or None for infinity. It has its group's
    arithmetic, though only a pairing or a verifier tests that it lies in the group.
    """

    a: G1Coordinates
    b: G2Coordinates
    c: G1Coordinates
    curve: Curve = DEFAULT_CURVE

    def __post_init__(self) -> None:
        _make_points(self, a=1, b=2, c=1)


@dataclass(frozen=True)
class VerifyingKey:
    """The x of a proof's equation is ic[0] + public[0] ic[1] + public[1] ic[2] + ..."""

    alpha_g1: G1Coordinates
    beta_g2: G2Coordinates
    gamma_g2: G2Coordinates
    delta_g2: G2Coordinates
    ic: tuple[G1Coordinates, ...]
    """One point for the constant wire, then one for each public signal."""
    curve: Curve = DEFAULT_CURVE

    def __post_init__(self) -> None:
        _make_points(self, alpha_g1=1, beta_g2=2, gamma_g2=2, delta_g2=2)
        object.__setattr__(self, "ic", tuple(as_point(point, self.curve, 1) for point in self.ic))


def _make_points(record: "ProofPoints | VerifyingKey | KeyHeader", **degrees: int) -> None:
    for name, degree in degrees.items():
        object.__setattr__(record, name, as_point(getattr(record, name), record.curve, degree))


@dataclass(frozen=True)
class KeyHeader:
    """The few points of a proving key that are not in a query."""

    convention: Convention
    verifying_key: VerifyingKey
    beta_g1: G1Coordinates
    delta_g1: G1Coordinates

    def __post_init__(self) -> None:
        _make_points(self, beta_g1=1, delta_g1=1)

    @property
    def curve(self) -> Curve:
        return self.verifying_key.curve


@dataclass(frozen=True)
class SparseMatrix:
    """Compressed rows: row i holds the terms row_starts[i] .. row_starts[i + 1] - 1, in any order, repeats allowed."""

    row_starts: NDArray[np.int64]
    wires: NDArray[np.uint32]
    coefficient_ids: NDArray[np.uint32]
    """Each term's index into `Constraints.coefficients`."""


PLUS_ONE_ID, MINUS_ONE_ID = 0, 1


@dataclass(frozen=True)
class Constraints:
    """A rank-1 constraint system, (A.w) * (B.w) = C.w, without the rows that a prover appends for its inputs."""

    wire_count: int
    """With the constant wire 0."""
    public_count: int
    """Wires 1 .. public_count are public."""
    coefficients: Limbs
    """The distinct coefficients, below r. Entry PLUS_ONE_ID is always 1, and entry MINUS_ONE_ID is always r - 1."""
    a: SparseMatrix
    b: SparseMatrix
    c: SparseMatrix | None
    """None where the source lacks it, as a .zkey does."""
    curve: Curve = DEFAULT_CURVE

    @property
    def constraint_count(self) -> int:
        return len(self.a.row_starts) - 1


@dataclass(frozen=True)
class Densities:
    """Which wires have a point in a bellman key's A and B queries. Both arrays have one flag for every wire."""

    a: NDArray[np.bool_]
    b: NDArray[np.bool_]
