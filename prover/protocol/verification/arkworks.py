"""The verifier's arithmetic on BLS12-381 by arkworks, which shares none with the prover and needs no Numba.

It has the functions of `verifier.Arithmetic`. No other module imports arkworks.
"""

import itertools
import operator
import secrets
from collections.abc import Callable, Sequence
from typing import Any

from py_arkworks_bls12381 import GT, G1Point, G2Point, Scalar

from field.parameters import BLS12_381, SCALAR_BYTES
from field.values.point import GroupPoint, point_type

_Pairs = list[tuple[G1Point, G2Point]]

_WIDTH = BLS12_381.coordinate_bytes
_BUCKETS, _ROUNDS = 64, 11
"""A long list's point outside G1 is missed with chance 2^-66. Even then the pairing ignores its stray part."""


def in_subgroup(points: Sequence[GroupPoint]) -> list[bool]:
    loaded = list(map(_load, points))
    if len(points) > 2 * _ROUNDS * _BUCKETS and points[0].degree == 1 and _random_sums_are_in_g1(loaded):
        return [True] * len(points)
    return [point.is_in_subgroup() for point in loaded]


def _random_sums_are_in_g1(points: Sequence[G1Point]) -> bool:
    """An addition a point and round. Wherever the others fall, an outsider goes unseen in one bucket at most."""
    for _ in range(_ROUNDS):
        sums = [G1Point.identity()] * _BUCKETS
        for point, byte in zip(points, secrets.token_bytes(len(points)), strict=True):
            sums[byte % _BUCKETS] += point
        if not all(total.is_in_subgroup() for total in sums):
            return False
    return True


def combiner(points: Sequence[GroupPoint]) -> Callable[[Sequence[int]], GroupPoint]:
    loaded = list(map(_load, points))
    return lambda scalars: _store(G1Point.multiexp_unchecked(loaded, list(map(_scalar, scalars))))


def factor(pairs: Sequence[tuple[GroupPoint, GroupPoint]], weights: Sequence[int] = ()) -> _Pairs:
    """arkworks has no Miller loop apart from the final exponentiation, so the pairs wait for `product`."""
    left = [_load(p) for p, _ in pairs]
    left[: len(weights)] = map(operator.mul, left, map(_scalar, weights))
    return list(zip(left, (_load(q) for _, q in pairs), strict=True))


def product(factors: Sequence[_Pairs]) -> tuple[int, ...]:
    left, right = map(list, zip(*itertools.chain(*factors), strict=True))
    return _integers(bytes.fromhex(str(GT.multi_pairing(left, right))))


def _integers(data: bytes) -> tuple[int, ...]:
    return tuple(int.from_bytes(data[at : at + _WIDTH], "little") for at in range(0, len(data), _WIDTH))


def _load(point: GroupPoint) -> Any:
    group = G1Point if point.degree == 1 else G2Point
    data = b"".join(value.to_bytes(_WIDTH, "little") for value in point.integers)
    return group.from_xy_bytes_unchecked_le(data) if point else group.identity()


def _store(point: G1Point) -> GroupPoint:
    return point_type(BLS12_381, 1)(() if point == G1Point.identity() else _integers(point.to_xy_bytes_le()))


def _scalar(value: int) -> Scalar:
    """From bytes is several times faster than Scalar(value)."""
    return Scalar.from_le_bytes(value.to_bytes(SCALAR_BYTES, "little"))
