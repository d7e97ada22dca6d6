"""Groth16 verification: e(A, B) = e(alpha, beta) e(X, gamma) e(C, delta), where X combines IC with the signals."""

import itertools
import math
import operator
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from field.parameters import G1Coordinates, G2Coordinates
from prover.errors import InputError
from prover.formats.curves import require_same_curve
from prover.formats.data import ProofPoints, VerifyingKey
from prover.formats.points import flatten, is_on_curve
from prover.protocol.entropy import secret_integers
from prover.protocol.pairing import Factor, compiled_pairing, pairing_on

_WEIGHT_BITS = 128
_LEAST_TO_SPLIT = 16
"""Proofs. A shorter batch that fails is checked one by one."""

_Claim = tuple[ProofPoints, Sequence[int]]


class Paired(NamedTuple):
    a: G1Coordinates
    b: G2Coordinates
    value: Factor | None
    """e(A, B), or None if either point is outside its group."""


class Verifier:
    """Checks proofs against one key. Any number of threads may share it."""

    def __init__(self, key: VerifyingKey, name: str = "the verifying key", compiled: bool = False) -> None:
        """`name` stands for the key in messages. With `compiled`, proofs go through our own kernels on any curve.

        The key is checked, and e(alpha, beta) computed, by the curve's usual pairing either way.
        """
        self.key, self._name, usual = key, name, pairing_on(key.curve)
        points = {"alpha": key.alpha_g1, "beta": key.beta_g2, "gamma": key.gamma_g2, "delta": key.delta_g2}
        for label, point in points.items():
            if flaw := usual.flaw(point):
                raise InputError(f"{name} is damaged: {label} {flaw}; use another key")
        if found := usual.first_flaw(key.ic):
            raise InputError(f"{name} is damaged: point {found[0]} of IC {found[1]}; use another key")
        self.alpha_beta = usual.product([(key.alpha_g1, key.beta_g2)])
        self._pairing = compiled_pairing(key.curve) if compiled else usual
        self._combine_ic = self._pairing.combiner(key.ic)

    def verify(self, proof: ProofPoints, public: Sequence[int]) -> bool:
        return self.verify_all([proof], [public])[0]

    def expectation(self, public: Sequence[int]) -> Factor:
        """1 / e(X, gamma): the factor that needs no proof."""
        self._check_public(public)
        return self._pairing.factor(self._pairing.negate(self._combine_ic([1, *public])), self.key.gamma_g2)

    def pair(self, a: G1Coordinates, b: G2Coordinates) -> Paired:
        """The factor that needs no C, which is the last of a proof's points to be known."""
        return Paired(a, b, self._pairing.factor(a, b) if all(self._members([a, b])) else None)

    def meets(self, c: G1Coordinates, expected: Future[Factor], paired: Future[Paired]) -> bool:
        """Whether C completes a proof, given its signals' `expectation` and its `pair`, which other threads compute."""
        if not all(self._members([c])):
            return False
        c_delta = self._pairing.factor(self._pairing.negate(c), self.key.delta_g2)
        a_b = paired.result().value
        return a_b is not None and self._pairing.product_of([a_b, c_delta, expected.result()]) == self.alpha_beta

    def _members(self, points: Sequence[G1Coordinates | G2Coordinates]) -> list[bool]:
        """Whether each is on its curve and in its subgroup."""
        on_curve = [is_on_curve(flatten(point), self.key.curve) for point in points]
        inside = iter(self._pairing.in_subgroups(list(itertools.compress(points, on_curve))))
        return [on and next(inside) for on in on_curve]

    def verify_all(self, proofs: Sequence[ProofPoints], publics: Sequence[Sequence[int]]) -> list[bool]:
        """Each proof's verdict, with hardly any use of the GIL. In a batch, a false one passes with chance 2^-128."""
        if len(proofs) != len(publics):
            raise InputError(
                f"there are {len(proofs):,} proofs but {len(publics):,} lists of public signals; "
                "give one list for each proof"
            )
        for proof in proofs:
            require_same_curve("the proof", proof.curve, self._name, self.key.curve)
        for public in publics:
            self._check_public(public)
        members = self._members([point for proof in proofs for point in (proof.a, proof.b, proof.c)])
        claims = {at: (proofs[at], publics[at]) for at in range(len(proofs)) if all(members[3 * at : 3 * at + 3])}
        verdicts = dict(zip(claims, self._verdicts(list(claims.values()), split=True), strict=True))
        return [verdicts.get(index, False) for index in range(len(proofs))]

    def _verdicts(self, claims: Sequence[_Claim], split: bool) -> list[bool]:
        """A batch that fails is tried again in groups of sqrt(n), and only a group that fails is taken apart.

        One false proof then doubles the time, as it would with halving, but n false ones cost no factor of log n.
        """
        if len(claims) > 1 and self._all_hold(claims):
            return [True] * len(claims)
        if not split or len(claims) < _LEAST_TO_SPLIT:
            return [self._holds(*claim) for claim in claims]
        size = math.isqrt(len(claims))
        groups = [claims[at : at + size] for at in range(0, len(claims), size)]
        return [verdict for group in groups for verdict in self._verdicts(group, split=False)]

    def _holds(self, proof: ProofPoints, public: Sequence[int]) -> bool:
        key, negate, x = self.key, self._pairing.negate, self._combine_ic([1, *public])
        pairs = [(proof.a, proof.b), (negate(x), key.gamma_g2), (negate(proof.c), key.delta_g2)]
        return self._pairing.product(pairs) == self.alpha_beta

    def _all_hold(self, claims: Sequence[_Claim]) -> bool:
        """The equations, each raised to a secret power and then multiplied: one Miller loop a proof."""
        key, pairing, weights = self.key, self._pairing, secret_integers(len(claims), _WEIGHT_BITS)
        columns = zip(*((1, *map(int, public)) for _, public in claims), strict=True)
        sums = [sum(map(operator.mul, weights, column)) % key.curve.r for column in columns]
        a = pairing.scale([proof.a for proof, _ in claims], weights)
        right = [
            (pairing.combine([key.alpha_g1], sums[:1]), key.beta_g2),
            (self._combine_ic(sums), key.gamma_g2),
            (pairing.combine([proof.c for proof, _ in claims], weights), key.delta_g2),
        ]
        left = zip(a, (proof.b for proof, _ in claims), strict=True)
        return pairing.product([*left, *((pairing.negate(p), q) for p, q in right)]).is_one

    def _check_public(self, public: Sequence[int]) -> None:
        """A signal of r or more would pass for its remainder."""
        remedy = "use the public signals that were written with the proof, and the key of the same circuit"
        if len(public) != (count := len(self.key.ic) - 1):
            raise InputError(f"{self._name} takes {count:,} public signals, but {len(public):,} were given; {remedy}")
        r = self.key.curve.r
        if count and (min(public) < 0 or max(public) >= r):
            index = next(index for index, value in enumerate(public) if not 0 <= value < r)
            raise InputError(f"public signal {index} is negative or not below the modulus r; {remedy}")


def proof_flaw(proof: ProofPoints) -> str | None:
    """What makes a proof false under any key."""
    for name, point in (("A", proof.a), ("B", proof.b), ("C", proof.c)):
        if flaw := pairing_on(proof.curve).flaw(point):
            swapped = name == "B" and not is_on_curve(flatten(point), proof.curve)
            return f"point {name} {flaw}" + " (JSON has c0 before c1)" * swapped
    return None
