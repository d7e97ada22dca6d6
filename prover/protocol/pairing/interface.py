"""What a curve's pairing offers. Points come and go as plain coordinates."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self, SupportsIndex, TypeVar

from field.parameters import Curve, G1Coordinates, G2Coordinates
from field.values.scalar import integer_in
from prover.formats.points import flatten, is_on_curve

AnyPoint = G1Coordinates | G2Coordinates
Factor = Any
"""Part of a product of pairings, in whatever form its `Pairing` finds cheapest."""
Point = TypeVar("Point", G1Coordinates, G2Coordinates)


class GT(ABC):
    """A value of the pairing: an element of order r in Fp12. It multiplies, divides, raises and compares."""

    curve: Curve

    @property
    @abstractmethod
    def coefficients(self) -> tuple[int, ...]:
        """Twelve integers, in the order of arkworks and snarkjs: the Fp2 coefficients of 1, w^2, w^4, w, w^3, w^5."""

    @abstractmethod
    def _times(self, other: Self) -> Self: ...

    @abstractmethod
    def _power(self, exponent: int) -> Self:
        """For 0 <= exponent < r."""

    def __mul__(self, other: Self) -> Self:
        if not isinstance(other, GT):
            return NotImplemented
        if other.curve != self.curve:
            raise TypeError(f"cannot multiply a value of {self.curve}'s pairing by one of {other.curve}'s")
        return self._times(other)

    def __truediv__(self, other: Self) -> Self:
        return self * other**-1 if isinstance(other, GT) else NotImplemented

    def __pow__(self, exponent: SupportsIndex) -> Self:
        return self._power(integer_in(exponent, self.curve.r) % self.curve.r)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GT):
            return NotImplemented
        return self.curve == other.curve and self.coefficients == other.coefficients

    def __hash__(self) -> int:
        return hash(self.coefficients)

    def __repr__(self) -> str:
        return f"<{self.curve}'s GT {self.coefficients[0]:#x}, ...>"

    @property
    def is_one(self) -> bool:
        return self.coefficients == (1, *[0] * 11)


class Groups(ABC):
    """G1 and G2. Any number of threads may share one, and its long computations release the GIL.

    Only `flaw` and `first_flaw` take points from outside. `in_subgroups` needs them on their curves, and the rest in
    G1 and G2. Scalars are below r.
    """

    curve: Curve

    @abstractmethod
    def in_subgroups(self, points: Sequence[AnyPoint]) -> list[bool]:
        """Whether each is in G1 or G2, whichever its coordinates suit."""

    @abstractmethod
    def combine(self, points: Sequence[Point], scalars: Sequence[int]) -> Point:
        """The sum of scalar * point, over points of one group."""

    def scale(self, points: Sequence[Point], scalars: Sequence[int]) -> list[Point]:
        """Each point times its own scalar."""
        return [self.combine([point], [scalar]) for point, scalar in zip(points, scalars, strict=True)]

    @abstractmethod
    def combiner(self, points: Sequence[G1Coordinates]) -> Callable[[Sequence[int]], G1Coordinates]:
        """`combine` for points that serve many times."""

    def flaw(self, point: AnyPoint) -> str | None:
        """Why a point is not in G1 or G2, if it is not, in words that follow its name."""
        if not is_on_curve(flatten(point), self.curve):
            return "is not on the curve"
        return None if self._in_subgroup(point) else "is outside the prime-order subgroup"

    def first_flaw(self, points: Sequence[G1Coordinates]) -> tuple[int, str] | None:
        """The index of the first point that has a `flaw`, and the flaw."""
        return next(((index, flaw) for index, point in enumerate(points) if (flaw := self.flaw(point))), None)

    def _in_subgroup(self, point: AnyPoint) -> bool:
        return self.in_subgroups([point])[0]

    def negate(self, point: G1Coordinates) -> G1Coordinates:
        return point and (point[0], -point[1] % self.curve.p)


class Pairing(Groups):
    @abstractmethod
    def product(self, pairs: Sequence[tuple[G1Coordinates, G2Coordinates]]) -> GT:
        """The product of e(P, Q) over the pairs, with one final exponentiation."""

    def factor(self, p: G1Coordinates, q: G2Coordinates) -> Factor:
        """e(P, Q), for a product whose factors are computed on different threads."""
        return self.product([(p, q)])

    def product_of(self, factors: Sequence[Factor]) -> GT:
        result: GT = functools.reduce(operator.mul, factors)
        return result
