"""Points that are not known yet.

`groth16.prove` runs while a batch's MSMs are only enqueued. So each of its points is recorded as a linear combination
of the key's points and the MSMs' results, which the finisher computes on the host once those are in.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from field.groups import Group
from field.multiples import sum_multiples
from prover.formats.data import Limbs


class Term(NamedTuple):
    point: Limbs | str
    """A known point, or the query whose MSM gives it."""
    scalars: Sequence[int] | None = None
    """One for each proof of the batch. None stands for ones."""

    def needs(self, query: str) -> bool:
        return isinstance(self.point, str) and self.point == query


@dataclass(frozen=True, eq=False, repr=False)
class Deferred:
    """One point for each proof of a batch."""

    group: Group
    terms: tuple[Term, ...]

    __array_ufunc__ = None  # NumPy then leaves `scalars * point` to us

    @classmethod
    def of(cls, group: Group, point: Limbs | str) -> "Deferred":
        return cls(group, (Term(point),))

    def __add__(self, other: "Deferred") -> "Deferred":
        return Deferred(self.group, self.terms + other.terms)

    def __rmul__(self, factors: Sequence[int]) -> "Deferred":
        def scaled(scalars: Sequence[int] | None) -> Sequence[int]:
            return factors if scalars is None else [x * y for x, y in zip(factors, scalars, strict=True)]

        return Deferred(self.group, tuple(Term(point, scaled(scalars)) for point, scalars in self.terms))

    @property
    def queries(self) -> list[str]:
        return [point for point, _ in self.terms if isinstance(point, str)]

    def split(self, query: str) -> tuple["Deferred", "Deferred"]:
        """The terms that need that query's MSM, and the rest."""
        needing = tuple(term for term in self.terms if term.needs(query))
        rest = tuple(term for term in self.terms if not term.needs(query))
        return Deferred(self.group, needing), Deferred(self.group, rest)

    def compute(self, chosen: range, result_of: Callable[[str], Limbs]) -> Limbs:
        """The points of the `chosen` proofs, given their results of each MSM."""
        terms = [
            (
                [1] * len(chosen) if scalars is None else scalars[chosen.start : chosen.stop],
                result_of(point) if isinstance(point, str) else point,
            )
            for point, scalars in self.terms
        ]
        return sum_multiples(self.group, terms)
