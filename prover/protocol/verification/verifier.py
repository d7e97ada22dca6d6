"""Groth16 verification: e(A, B) e(X, -gamma) e(C, -delta) = e(alpha, beta), where X combines IC with the signals."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from field.parameters import BLS12_381, Curve
from field.values.point import OFF_CURVE, GroupPoint
from prover.errors import InputError
from prover.formats.curves import require_same_curve
from prover.formats.data import ProofPoints, VerifyingKey
from prover.protocol.entropy import secret_integers

OUTSIDE_SUBGROUP = "is outside the prime-order subgroup"
WEIGHT_BITS = 128
_LEAST_TO_SPLIT = 16
"""Proofs. A shorter batch that fails is checked one by one."""

_Claim = tuple[ProofPoints, Sequence[int]]
Factor = Any
"""Part of a product of pairings, in whatever form its `Arithmetic` finds cheapest."""


class Arithmetic(Protocol):
    """The modules `arkworks` and `compiled`. A list is never empty, and its points are of one group."""

    def in_subgroup(self, points: Sequence[GroupPoint]) -> list[bool]:
        """For points on their curve. The other functions' results mean something only for those in their subgroup."""

    def combiner(self, points: Sequence[GroupPoint]) -> Callable[[Sequence[int]], GroupPoint]:
        """The function from scalars to the sum of scalar * point, in G1."""

    def factor(self, pairs: Sequence[tuple[GroupPoint, GroupPoint]], weights: Sequence[int] = ()) -> Factor:
        """Stands for the product of e(p, q) over the pairs. The first ones are raised to the `weights`."""

    def product(self, factors: Sequence[Factor]) -> tuple[int, ...]:
        """As `Gt.coefficients`."""


def arithmetic_on(curve: Curve, own: bool = False) -> Arithmetic:
    """arkworks where it has the curve, unless our `own` kernels are asked for. Those need Numba."""
    if curve == BLS12_381 and not own:
        from prover.protocol.verification import arkworks

        return arkworks
    from prover.protocol.verification import compiled

    compiled.prepare(curve)
    return compiled


def flaws(points: Sequence[GroupPoint], arithmetic: Arithmetic) -> list[str | None]:
    """Why each point of one group is not in it, if it is not, in words that follow the point's name."""
    on_curve = [point.is_on_curve for point in points]
    inside = iter(arithmetic.in_subgroup(list(itertools.compress(points, on_curve))) if any(on_curve) else [])
    return [OFF_CURVE if not on else None if next(inside) else OUTSIDE_SUBGROUP for on in on_curve]


def first_flaw(points: dict[str, GroupPoint]) -> str | None:
    """The name of the first point that is not in its group, and why."""
    for _, run in itertools.groupby(points.items(), key=lambda item: item[1].degree):
        names, of_group = zip(*run, strict=True)
        for name, flaw in zip(names, flaws(of_group, arithmetic_on(of_group[0].curve)), strict=True):
            if flaw:
                return f"{name} {flaw}"
    return None


def proof_flaw(proof: ProofPoints) -> str | None:
    """What makes a proof false under any key."""
    flaw = first_flaw({"point A": proof.a, "point B": proof.b, "point C": proof.c})
    return f"{flaw} (JSON has c0 before c1)" if flaw == f"point B {OFF_CURVE}" else flaw


class Verifier:
    """Checks proofs against one key. Any number of threads may share it.

    `verify_all` does all of the work on its caller's thread. A prover instead spreads a lone proof over several: the
    proof holds if its points are `in_groups`, and the verifier `accepts` its three factors.
    """

    def __init__(self, key: VerifyingKey, name: str = "the verifying key", compiled: bool = False) -> None:
        """`name` stands for the key in messages. With `compiled`, proofs go through our own kernels on any curve.

        The key is tested, and e(alpha, beta) computed, by the curve's usual arithmetic either way.
        """
        points = {"alpha": key.alpha_g1, "beta": key.beta_g2, "gamma": key.gamma_g2, "delta": key.delta_g2}
        if flaw := first_flaw(points | {f"point {index} of IC": point for index, point in enumerate(key.ic)}):
            raise InputError(f"{name} is damaged: {flaw}; use another key")
        usual = arithmetic_on(key.curve)
        self.key = key
        self.alpha_beta = usual.product([usual.factor([(key.alpha_g1, key.beta_g2)])])
        self._name = name
        self._arithmetic = arithmetic_on(key.curve, compiled)
        self._combine_ic = self._arithmetic.combiner(key.ic)
        self._minus_gamma = -key.gamma_g2
        self._minus_delta = -key.delta_g2

    def accepts(self, factors: Sequence[Factor | None]) -> bool:
        """The equation. None stands for the factor of a point that is off its curve."""
        return None not in factors and self._arithmetic.product(factors) == self.alpha_beta

    def factor_of_signals(self, public: Sequence[int]) -> Factor:
        self.check_public(public)
        return self._arithmetic.factor([self._pair_of_signals(public)])

    def factor_of_a_and_b(self, a: GroupPoint, b: GroupPoint) -> Factor | None:
        return self._arithmetic.factor([(a, b)]) if a.is_on_curve and b.is_on_curve else None

    def factor_of_c(self, c: GroupPoint) -> Factor | None:
        return self.factor_of_a_and_b(c, self._minus_delta)

    def in_groups(self, proofs: Sequence[ProofPoints]) -> list[bool]:
        in_g1 = flaws([point for proof in proofs for point in (proof.a, proof.c)], self._arithmetic)
        in_g2 = flaws([proof.b for proof in proofs], self._arithmetic)
        return [not any(three) for three in zip(in_g1[::2], in_g1[1::2], in_g2, strict=True)]

    def verify(self, proof: ProofPoints, public: Sequence[int]) -> bool:
        return self.verify_all([proof], [public])[0]

    def verify_all(self, proofs: Sequence[ProofPoints], publics: Sequence[Sequence[int]]) -> list[bool]:
        """Each proof's verdict. In a batch, a false one passes with chance 2^-128."""
        if len(proofs) != len(publics):
            raise InputError(
                f"there are {len(proofs):,} proofs but {len(publics):,} lists of public signals; "
                "give one list for each proof"
            )
        for proof, public in zip(proofs, publics, strict=True):
            require_same_curve("the proof", proof.curve, self._name, self.key.curve)
            self.check_public(public)
        sound = self.in_groups(proofs)
        verdicts = iter(self._verdicts(list(itertools.compress(zip(proofs, publics, strict=True), sound)), split=True))
        return [is_sound and next(verdicts) for is_sound in sound]

    def _verdicts(self, claims: Sequence[_Claim], split: bool) -> list[bool]:
        """A batch that fails is tried again in groups of sqrt(n), and only a group that fails is taken apart.

        One false proof then doubles the time, as it would with halving, but n false ones cost no factor of log n.
        """
        if len(claims) > 1 and self._all_hold(claims):
            return [True] * len(claims)
        if not split or len(claims) < _LEAST_TO_SPLIT:
            return [self._all_hold([claim]) for claim in claims]
        size = math.isqrt(len(claims))
        groups = [claims[at : at + size] for at in range(0, len(claims), size)]
        return [verdict for group in groups for verdict in self._verdicts(group, split=False)]

    def _all_hold(self, claims: Sequence[_Claim]) -> bool:
        """Several equations are raised to secret weights, and multiplied: one Miller loop a proof.

        The weights sum to 1, which leaves the right side as it is.
        """
        proofs, publics = zip(*claims, strict=True)
        c, public = proofs[0].c, publics[0]
        weights = []
        if len(claims) > 1:
            r = self.key.curve.r
            weights = secret_integers(len(claims) - 1, WEIGHT_BITS)
            weights.append((1 - sum(weights)) % r)
            c = self._arithmetic.combiner([proof.c for proof in proofs])(weights)
            public = [sum(map(operator.mul, weights, map(int, column))) % r for column in zip(*publics, strict=True)]
        pairs = [*((proof.a, proof.b) for proof in proofs), self._pair_of_signals(public), (c, self._minus_delta)]
        return self.accepts([self._arithmetic.factor(pairs, weights)])

    def _pair_of_signals(self, public: Sequence[int]) -> tuple[GroupPoint, GroupPoint]:
        return self._combine_ic([1, *map(int, public)]), self._minus_gamma

    def check_public(self, public: Sequence[int]) -> None:
        """A signal of r or more would pass for its remainder."""
        remedy = "use the public signals that were written with the proof, and the key of the same circuit"
        if len(public) != (count := len(self.key.ic) - 1):
            raise InputError(f"{self._name} takes {count:,} public signals, but {len(public):,} were given; {remedy}")
        r = self.key.curve.r
        if count and (min(public) < 0 or max(public) >= r):
            index = next(index for index, value in enumerate(public) if not 0 <= value < r)
            raise InputError(f"public signal {index} is negative or not below the modulus r; {remedy}")
