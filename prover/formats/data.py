"""The plain data that files hold, whichever program wrote them."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from field.parameters import DEFAULT_CURVE, Curve
from field.values.point import GroupPoint, point_type
from prover.formats.convention import Convention

Limbs = NDArray[np.uint64]
"""Scalars as an array of shape [count, 4]: plain values, least significant limb first."""


class _HasPoints:
    """Makes points of a record's plain coordinates, which callers may give and the releases' pickles hold."""

    curve: Curve
    _degrees: ClassVar[dict[str, int]]

    def __post_init__(self) -> None:
        for name, degree in self._degrees.items():
            shaped = point_type(self.curve, degree).shaped
            given = getattr(self, name)
            vars(self)[name] = tuple(map(shaped, given)) if name == "ic" else shaped(given)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()


@dataclass(frozen=True)
class ProofPoints(_HasPoints):
    """A proof, verified or not: it holds if e(a, b) = e(alpha, beta) e(x, gamma) e(c, delta).

    Only a pairing or a verifier tests that its points lie in their groups.
    """

    a: GroupPoint
    b: GroupPoint
    c: GroupPoint
    curve: Curve = DEFAULT_CURVE

    _degrees: ClassVar = {"a": 1, "b": 2, "c": 1}


@dataclass(frozen=True)
class VerifyingKey(_HasPoints):
    """The x of a proof's equation is ic[0] + public[0] ic[1] + public[1] ic[2] + ..."""

    alpha_g1: GroupPoint
    beta_g2: GroupPoint
    gamma_g2: GroupPoint
    delta_g2: GroupPoint
    ic: tuple[GroupPoint, ...]
    """One point for the constant wire, then one for each public signal."""
    curve: Curve = DEFAULT_CURVE

    _degrees: ClassVar = {"alpha_g1": 1, "beta_g2": 2, "gamma_g2": 2, "delta_g2": 2, "ic": 1}


@dataclass(frozen=True)
class KeyHeader:
    """The few points of a proving key that are not in a query."""

    convention: Convention
    verifying_key: VerifyingKey
    beta_g1: GroupPoint
    delta_g1: GroupPoint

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
