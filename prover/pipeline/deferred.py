"""Points that are not known yet.

`groth16.prove` runs while a batch's MSMs are only enqueued. So its sums and multiples are recorded, and the finisher
computes them on the host once the MSMs' results are in. Each stands for one point for every proof of the batch.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from field.groups import Group
from field.multiples import sum_multiples
from prover.formats.data import Limbs


@dataclass(frozen=True, eq=False, repr=False)
class Deferred:
    group: Group

    __array_ufunc__ = None  # NumPy then leaves `scalars * point` to us

    @property
    def terms(self) -> tuple["Deferred", ...]:
        return (self,)

    def __add__(self, other: "Deferred") -> "Deferred":
        return Sum(self.group, self.terms + other.terms)

    def __rmul__(self, scalars: Sequence[int]) -> "Deferred":
        return self if all(scalar == 1 for scalar in scalars) else Multiple(self.group, scalars, self)


@dataclass(frozen=True, eq=False, repr=False)
class Known(Deferred):
    limbs: Limbs
    """One point, for every proof."""


@dataclass(frozen=True, eq=False, repr=False)
class MsmResult(Deferred):
    query: str


@dataclass(frozen=True, eq=False, repr=False)
class Multiple(Deferred):
    scalars: Sequence[int]
    point: Deferred


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Deferred):
    parts: tuple[Deferred, ...]

    @property
    def terms(self) -> tuple[Deferred, ...]:
        return self.parts


def leaves(point: Deferred) -> Iterator[Deferred]:
    """The MSMs' results within it, and the multiples of known points, which need not wait for the device."""
    for term in point.terms:
        if isinstance(term, Multiple) and not isinstance(term.point, Known):
            yield from leaves(term.point)
        elif not isinstance(term, Known):
            yield term


class Resolver:
    """Computes the points of the proofs `chosen` from a batch. `ready` gives those that other threads compute."""

    def __init__(
        self, chosen: range, result_of: Callable[[str], Limbs], ready: dict[Deferred, Callable[[], Limbs]]
    ) -> None:
        self._chosen, self._result_of, self._ready = chosen, result_of, ready

    def __call__(self, point: Deferred) -> Limbs:
        if isinstance(point, Known):
            return point.limbs
        if point not in self._ready:
            if isinstance(point, MsmResult):
                limbs = self._result_of(point.query)
            else:
                limbs = sum_multiples(point.group, list(map(self._scaled, point.terms)))
            self._ready[point] = lambda: limbs
        return self._ready[point]()

    def _scaled(self, term: Deferred) -> tuple[Sequence[int], Limbs]:
        if isinstance(term, Multiple) and term not in self._ready:
            return term.scalars[self._chosen.start : self._chosen.stop], self(term.point)
        return [1] * len(self._chosen), self(term)
