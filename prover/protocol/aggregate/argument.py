"""The argument that e(A_i, B_i) and C_i, weighted by the powers of a challenge r, make Groth16's equation hold.

The prover commits to the proofs' points. Each round then halves every vector, and the verifier folds the inner products
in step. KZG openings spare it from folding the commitment keys V and W itself.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from field.arrays.elements import FrVector
from field.arrays.points import G1Vector, G2Vector, PointVector
from field.pairing.gt import Gt
from field.parameters import BLS12_381
from field.values.point import GroupPoint
from field.values.scalar import Scalar
from msm.one_call import msm
from ntt.polynomial import Polynomial
from prover.formats.data import VerifyingKey
from prover.protocol.aggregate import transcript
from prover.protocol.aggregate.record import Aggregate, Folded, Products, Round
from prover.protocol.entropy import secret_integers
from prover.protocol.pairing import pairing, pairing_check, pairings
from prover.protocol.verification.verifier import WEIGHT_BITS, arithmetic_on

Publics = Sequence[Sequence[int]]


class _Left(NamedTuple):
    """The vectors in G1, which fold by x."""

    a: Any
    c: Any
    w1: Any
    w2: Any


class _Right(NamedTuple):
    """Those that they are multiplied with, which fold by y = 1 / x."""

    b: Any
    powers_of_r: Any
    v1: Any
    v2: Any


def prove(srs: Sequence[PointVector], a: G1Vector, b: G2Vector, c: G1Vector, context: bytes) -> Aggregate:
    """For n proofs, where n is a power of two. The SRS has 2n points in its lists of G1, and n in those of G2."""
    g1, g2, h1, h2 = srs
    n = len(a)
    commitments = pairings(_commitments(_Left(a, c, g1[n:], g2[n:]), _Right(b, None, h1, h2)))
    seed, r = transcript.first_challenges(commitments, context)

    # Scaling B by the powers of r, and W by their inverses, leaves the commitments as they are.
    powers = FrVector.powers(r, n, device=a.device)
    inverses = FrVector.powers(1 / r, n, device=a.device)
    left = _Left(a, c, g1[n:] * inverses, g2[n:] * inverses)
    right = _Right(b * powers, powers, h1, h2)
    products = Products._make([*commitments, pairing(a, right.b), msm(c, powers)])

    rounds: list[Round] = []
    ys = [transcript.before_rounds(seed, products, r)]
    while half := len(left.a) // 2:
        low_left, high_left = _halves(left, half)
        low_right, high_right = _halves(right, half)
        rounds.append(Round(_products(high_left, low_right), _products(low_left, high_right)))
        ys.append(y := transcript.round_challenge(len(rounds) - 1, ys[-1], rounds[-1]))
        left = _Left(*(low + high * (1 / y) for low, high in zip(low_left, high_left, strict=True)))
        right = _Right(*(low + high * y for low, high in zip(low_right, high_right, strict=True)))

    folded = Folded(left.a[0], right.b[0], left.c[0], right.v1[0], right.v2[0], left.w1[0], left.w2[0])
    z = transcript.opening_challenge(ys[-1], rounds[-1], folded)
    of_v, of_w = (f.divide_by_linear(z)[0].coefficients for f in _key_polynomials(ys[1:], powers))
    openings = [msm(key[: len(f)], f) for key, f in ((h1, of_v), (h2, of_v), (g1, of_w), (g2, of_w))]
    return Aggregate(products, rounds, folded, openings)


def verify(
    srs: Sequence[Sequence[GroupPoint]], key: VerifyingKey, publics: Publics, proof: Aggregate, context: bytes
) -> bool:
    """`publics` has a list for each of the n proofs. The SRS has the first two points of each of its lists."""
    products = proof.products
    seed, r = transcript.first_challenges(products[:4], context)
    powers = itertools.accumulate([r] * (len(publics) - 1), operator.mul, initial=r**0)
    if products.z != _groth16_product(key, publics, list(map(int, powers)), products.s):
        return False

    ys = [transcript.before_rounds(seed, products, r)]
    for number, each in enumerate(proof.rounds):
        ys.append(y := transcript.round_challenge(number, ys[-1], each))
        terms = zip(products[:-1], each.left[:-1], each.right[:-1], strict=True)
        in_gt = [value * left ** (1 / y) * right**y for value, left, right in terms]
        products = Products._make([*in_gt, _sum([products.s, each.left.s, each.right.s], [1, 1 / y, y])])

    a, b, c, v1, v2, w1, w2 = proof.folded
    in_gt = pairings([*_commitments(_Left(a, c, w1, w2), _Right(b, None, v1, v2)), [(a, b)]])
    if products != (*in_gt, _sum([c], [_folded_powers(ys[1:], r)])):
        return False

    z = transcript.opening_challenge(ys[-1], proof.rounds[-1], proof.folded)
    of_v = _folded_powers(ys[1:], z)
    of_w = z ** len(publics) * _folded_powers([1 / y for y in ys[1:]], z / r)
    for secret, (v, w) in enumerate(((v1, w1), (v2, w2))):
        (g, g_secret), (h, h_secret) = srs[secret], srs[2 + secret]
        v_proof, w_proof = proof.openings[secret], proof.openings[2 + secret]
        # KZG's equations, with every scalar moved into G1.
        v_opens = pairing_check([(-g, v), (_sum([g], [of_v]), h), (_sum([g_secret, g], [1, -z]), v_proof)])
        w_opens = pairing_check([(_sum([g, w, w_proof], [of_w, -1, -z]), h), (w_proof, h_secret)])
        if not (v_opens and w_opens):
            return False
    return True


def all_hold(key: VerifyingKey, publics: Publics, a: G1Vector, b: G2Vector, c: G1Vector) -> bool:
    """The same equation on the proofs themselves, with secret weights. A false proof passes with chance 2^-128."""
    weights = secret_integers(len(a), WEIGHT_BITS)
    return pairing(a * weights, b) == _groth16_product(key, publics, weights, msm(c, weights))


def _groth16_product(key: VerifyingKey, publics: Publics, weights: Sequence[int], s: GroupPoint) -> Gt:
    """The product of the right sides of Groth16's equations, each raised to its weight. `s` is C's weighted sum."""
    sums = [sum(weights), *(sum(map(operator.mul, weights, column)) for column in zip(*publics, strict=True))]
    in_g1 = _sum([key.alpha_g1], sums[:1]), _sum(key.ic, sums), s
    return pairings([zip(in_g1, (key.beta_g2, key.gamma_g2, key.delta_g2), strict=True)])[0]


def _sum(points: Sequence[GroupPoint], scalars: Sequence[Scalar | int]) -> GroupPoint:
    """The verifier's MSM in G1, for which nothing is compiled."""
    return arithmetic_on(BLS12_381).combiner(points)([int(scalar) % BLS12_381.r for scalar in scalars])


def _commitments(left: _Left, right: _Right) -> list[list[tuple[Any, Any]]]:
    """The pairs of the first four `Products`."""
    return [
        [(left.a, right.v1), (left.w1, right.b)],
        [(left.a, right.v2), (left.w2, right.b)],
        [(left.c, right.v1)],
        [(left.c, right.v2)],
    ]


def _products(left: _Left, right: _Right) -> Products:
    in_gt = pairings([*_commitments(left, right), [(left.a, right.b)]])
    return Products._make([*in_gt, msm(left.c, right.powers_of_r)])


def _halves(vectors: Any, half: int) -> tuple[Any, Any]:
    return vectors._make(each[:half] for each in vectors), vectors._make(each[half:] for each in vectors)


def _folded_powers(ys: Sequence[Scalar], x: Scalar) -> Scalar:
    """What the rounds leave of 1, x, x^2 ...: the product of 1 + y_j x^(2^j), where j is 0 for the last round."""
    return math.prod((1 + y * x**2**j for j, y in enumerate(reversed(ys))), start=x**0)


def _key_polynomials(ys: Sequence[Scalar], powers_of_r: FrVector) -> tuple[Polynomial, Polynomial]:
    """Those whose values at a secret are the logarithms of the folded V and W.

    They are `_folded_powers` of X, and X^n times those of X / r under the inverse challenges.
    """
    of_v = powers_of_r[:1]
    for y in reversed(ys):
        of_v = FrVector.concatenate([of_v, of_v * y])
    of_w = (of_v * powers_of_r).inverse()
    return Polynomial(of_v), Polynomial(FrVector.concatenate([of_w * 0, of_w]))
