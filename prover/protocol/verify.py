"""Groth16 verification on arkworks, which shares no arithmetic with the prover.

arkworks releases the GIL in pairings and in multiexp only, so every scalar product here is a multiexp.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, TypeVar

from py_arkworks_bls12381 import GT, G1Point, G2Point, Scalar

from field.endomorphisms import CUBE_ROOT, PSI_X, PSI_Y, fp2_product
from field.parameters import SEED, G1Coordinates, G2Coordinates, P, R
from prover.errors import InputError
from prover.formats.data import ProofPoints, VerifyingKey
from prover.formats.points import flatten, is_on_curve, to_arkworks
from prover.protocol.entropy import secret_integers

_Point = TypeVar("_Point", G1Point, G2Point)

_WEIGHT_BITS = 128
_SCALAR_BYTES = 32
# A short multiexp is mostly doublings, which stored multiples 2^(64 i) IC save. A long one gains nothing.
_PIECE_BYTES = 8
_MOST_POINTS_TO_SPLIT = 64


class _Proof(NamedTuple):
    a: G1Point
    b: G2Point
    c: G1Point


class Verifier:
    """Checks proofs against one key. Any number of threads may share it."""

    def __init__(self, key: VerifyingKey, name: str = "the verifying key") -> None:
        """`name` stands for the key in messages: give its path where there is one."""
        self._name = name
        alpha, beta = self._key_point(G1Point, key.alpha_g1, "alpha"), self._key_point(G2Point, key.beta_g2, "beta")
        self._minus_alpha, self._beta, self._alpha_beta = -alpha, beta, GT.pairing(alpha, beta)
        self._gamma = self._key_point(G2Point, key.gamma_g2, "gamma")
        self._minus_delta = -self._key_point(G2Point, key.delta_g2, "delta")
        ic = [self._key_point(G1Point, point, f"point {index} of IC") for index, point in enumerate(key.ic)]
        self._public_count = len(ic) - 1
        self._constant = ic[0]
        self._piece_bytes = _PIECE_BYTES if self._public_count <= _MOST_POINTS_TO_SPLIT else _SCALAR_BYTES
        self._multiples = [multiple for point in ic[1:] for multiple in _multiples(point, self._piece_bytes)]

    def verify(self, proof: ProofPoints, public: Sequence[int]) -> bool:
        return self.verify_all([proof], [public])[0]

    def expectation(self, public: Sequence[int]) -> GT:
        """e(alpha, beta) e(X, gamma), where X combines IC with the public signals: the half that needs no proof."""
        self._check_public(public)
        return self._alpha_beta * GT.pairing(self._constant + self._combine_ic(public), self._gamma)

    def meets(self, proof: ProofPoints, expected: Future[GT], submit: Callable[[Callable[[], GT]], Future[GT]]) -> bool:
        """`verify` in the least time: whether e(A, B) / e(C, delta) is as expected, with each pairing on a thread."""
        if (points := _on_curve(proof)) is None:
            return False
        ab = submit(lambda: GT.pairing(points.a, points.b))
        c_delta = submit(lambda: GT.pairing(points.c, self._minus_delta))
        return _in_subgroups(proof, points) and ab.result() * c_delta.result() == expected.result()

    def verify_all(self, proofs: Sequence[ProofPoints], publics: Sequence[Sequence[int]]) -> list[bool]:
        """Each proof's verdict, with hardly any use of the GIL. In a batch, a false one passes with chance 2^-128."""
        if len(proofs) != len(publics):
            raise InputError(
                f"there are {len(proofs):,} proofs but {len(publics):,} lists of public signals; "
                "give one list for each proof"
            )
        for public in publics:
            self._check_public(public)
        candidates = {}
        for index, proof in enumerate(proofs):
            if (points := _on_curve(proof)) and _in_subgroups(proof, points):
                candidates[index] = points
        if len(candidates) > 1 and self._all_hold(list(candidates.values()), [publics[at] for at in candidates]):
            return [at in candidates for at in range(len(proofs))]
        return [
            at in candidates and self._pair(candidates[at]) == self.expectation(public)
            for at, public in enumerate(publics)
        ]

    def _pair(self, proof: _Proof) -> GT:
        return GT.multi_pairing([proof.a, proof.c], [proof.b, self._minus_delta])

    def _all_hold(self, proofs: Sequence[_Proof], publics: Sequence[Sequence[int]]) -> bool:
        """The equations, each raised to a secret power and then multiplied: one Miller loop a proof."""
        weights = secret_integers(len(proofs), _WEIGHT_BITS)
        scalars, total = [_scalar(weight) for weight in weights], _scalar(sum(weights))
        columns = zip(*publics, strict=True)
        public = [sum(weight * value for weight, value in zip(weights, column, strict=True)) % R for column in columns]
        a = [_times(proof.a, scalar) for proof, scalar in zip(proofs, scalars, strict=True)]
        x = _times(self._constant, total) + self._combine_ic(public)
        c = G1Point.multiexp_unchecked([proof.c for proof in proofs], scalars)
        return GT.pairing_check(
            [*a, -x, c, _times(self._minus_alpha, total)],
            [*(proof.b for proof in proofs), self._gamma, self._minus_delta, self._beta],
        )

    def _combine_ic(self, public: Sequence[int]) -> G1Point:
        if not self._multiples:
            return G1Point.identity()
        packed, step = b"".join(int(value).to_bytes(_SCALAR_BYTES, "little") for value in public), self._piece_bytes
        pieces = [packed[at : at + step].ljust(_SCALAR_BYTES, b"\0") for at in range(0, len(packed), step)]
        return G1Point.multiexp_unchecked(self._multiples, [Scalar.from_le_bytes(piece) for piece in pieces])

    def _check_public(self, public: Sequence[int]) -> None:
        """arkworks would silently cut the longer list short, and reduce a large value."""
        remedy = "use the public signals that were written with the proof, and the key of the same circuit"
        if len(public) != self._public_count:
            raise InputError(
                f"{self._name} takes {self._public_count:,} public signals, but {len(public):,} were given; {remedy}"
            )
        for index, value in enumerate(public):
            if not 0 <= value < R:
                raise InputError(f"public signal {index} is negative or not below the modulus r; {remedy}")

    def _key_point(self, group: type[_Point], coordinates: G1Coordinates | G2Coordinates, name: str) -> _Point:
        point = _point(group, coordinates)
        if point is None or not point.is_in_subgroup():
            raise InputError(f"{self._name} is damaged: {name} is outside the prime-order subgroup; use another key")
        return point


def forgery_risk(key: VerifyingKey) -> str | None:
    """Why anyone can forge proofs for this key, where its verifying key alone shows it."""
    if None in (key.alpha_g1, key.beta_g2, key.gamma_g2, key.delta_g2):
        cause = "alpha, beta, gamma or delta is infinity"
    elif key.gamma_g2 == key.delta_g2:
        cause = "gamma equals delta, as it does before any phase-2 contribution"
    elif flatten(key.gamma_g2)[:2] == flatten(key.delta_g2)[:2]:
        cause = "gamma equals minus delta"
    elif not any(key.ic):
        cause = "every point of IC is infinity"
    else:
        return None
    return f"anyone can forge proofs for this key: {cause}; use it for tests only"


def _scalar(value: int) -> Scalar:
    """Several times faster than Scalar(value)."""
    return Scalar.from_le_bytes(value.to_bytes(_SCALAR_BYTES, "little"))


def _times(point: _Point, scalar: Scalar) -> _Point:
    return point.multiexp_unchecked([point], [scalar])


def _multiples(point: G1Point, piece_bytes: int) -> list[G1Point]:
    multiples = [point]
    while len(multiples) * piece_bytes < _SCALAR_BYTES:
        projective = _times(multiples[-1], _scalar(1 << 8 * piece_bytes))
        multiples.append(G1Point.from_xy_bytes_unchecked_le(projective.to_xy_bytes_le()))
    return multiples


def _point(group: type[_Point], coordinates: G1Coordinates | G2Coordinates) -> _Point | None:
    """None for coordinates that are unreduced or off the curve."""
    return to_arkworks(group, coordinates) if is_on_curve(flatten(coordinates)) else None


def _on_curve(proof: ProofPoints) -> _Proof | None:
    a, b, c = _point(G1Point, proof.a), _point(G2Point, proof.b), _point(G1Point, proof.c)
    return None if a is None or b is None or c is None else _Proof(a, b, c)


_MINUS_SEED, _SEED_SQUARED = _scalar(-SEED), _scalar(SEED**2)


def _in_g1(coordinates: G1Coordinates, point: G1Point) -> bool:
    if coordinates is None:
        return True
    x, y = coordinates
    return bool(to_arkworks(G1Point, (x * CUBE_ROOT % P, y)) == -_times(point, _SEED_SQUARED))


def _in_g2(coordinates: G2Coordinates, point: G2Point) -> bool:
    if coordinates is None:
        return True
    (x0, x1), (y0, y1) = coordinates
    psi = fp2_product((x0, -x1), PSI_X), fp2_product((y0, -y1), PSI_Y)
    return bool(to_arkworks(G2Point, psi) == -_times(point, _MINUS_SEED))


def _in_subgroups(proof: ProofPoints, points: _Proof) -> bool:
    """The subgroup tests, with their long part outside the GIL."""
    return _in_g1(proof.a, points.a) and _in_g2(proof.b, points.b) and _in_g1(proof.c, points.c)
