"""BLS12-381's pairing. This is the only module that imports arkworks.

arkworks releases the GIL in pairings and in multiexp only, so every scalar product here is a multiexp.
"""

import functools
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import py_arkworks_bls12381 as arkworks
from py_arkworks_bls12381 import G1Point, G2Point, Scalar

from field.parameters import BLS12_381, SCALAR_BYTES, G1Coordinates, G2Coordinates
from prover.formats.points import flatten, is_on_curve, unflatten
from prover.protocol.pairing.interface import GT, AnyPoint, Pairing, Point

_WIDTH = BLS12_381.coordinate_bytes
# A short multiexp is mostly doublings, which stored multiples 2^(64 i) P save. A long one gains nothing.
_PIECE_BYTES = 8
_MOST_POINTS_TO_SPLIT = 64
_BUCKETS, _ROUNDS = 64, 11
"""A key's point outside G1 is missed with chance 2^-66. Even then the pairing ignores its stray part."""


class ArkworksGT(GT):
    curve = BLS12_381

    def __init__(self, value: arkworks.GT) -> None:
        self._value = value

    @functools.cached_property
    def coefficients(self) -> tuple[int, ...]:
        return _integers(bytes.fromhex(str(self._value)))

    def _times(self, other: "ArkworksGT") -> "ArkworksGT":
        return ArkworksGT(self._value * other._value)

    def _power(self, exponent: int) -> "ArkworksGT":
        result = arkworks.GT.one()
        for bit in f"{exponent:b}":
            result = result * result * self._value if bit == "1" else result * result
        return ArkworksGT(result)

    def __eq__(self, other: object) -> bool:
        return self._value == other._value if isinstance(other, ArkworksGT) else super().__eq__(other)

    __hash__ = GT.__hash__


class ArkworksPairing(Pairing):
    curve = BLS12_381

    def product(self, pairs: Sequence[tuple[G1Coordinates, G2Coordinates]]) -> GT:
        left, right = [_load(p, G1Point) for p, _ in pairs], [_load(q, G2Point) for _, q in pairs]
        return ArkworksGT(arkworks.GT.multi_pairing(left, right))

    def in_subgroups(self, points: Sequence[AnyPoint]) -> list[bool]:
        return [point is None or self._endomorphism_agrees(flatten(point)) for point in points]

    def _endomorphism_agrees(self, values: Sequence[int]) -> bool:
        """The test of `field.subgroup`. arkworks' own is the same, but keeps the GIL."""
        curve = self.curve
        if len(values) == 2:
            image: Any = (values[0] * curve.cube_root % curve.p, values[1])
            minus_eigenvalue = curve.seed**2
        else:
            x0, x1, y0, y1 = values
            image = curve.fp2_product((x0, -x1), curve.psi[0]), curve.fp2_product((y0, -y1), curve.psi[1])
            minus_eigenvalue = -curve.psi_eigenvalue
        return bool(_load(image) == -_multiexp([_load(unflatten(values))], [minus_eigenvalue]))

    def _in_subgroup(self, point: AnyPoint) -> bool:
        return bool(_load(point).is_in_subgroup())

    def first_flaw(self, points: Sequence[G1Coordinates]) -> tuple[int, str] | None:
        on_curve = all(is_on_curve(flatten(point), self.curve) for point in points)
        if on_curve and len(points) > 2 * _ROUNDS * _BUCKETS and _random_sums_are_in_g1(list(map(_load, points))):
            return None
        return super().first_flaw(points)

    def combine(self, points: Sequence[Point], scalars: Sequence[int]) -> Point:
        terms = [(_load(point), scalar) for point, scalar in zip(points, scalars, strict=True) if point]
        total: Point = _coordinates(_multiexp(*zip(*terms, strict=True))) if terms else None
        return total

    def combiner(self, points: Sequence[G1Coordinates]) -> Callable[[Sequence[int]], G1Coordinates]:
        step = _PIECE_BYTES if len(points) <= _MOST_POINTS_TO_SPLIT else SCALAR_BYTES
        multiples = []
        for point in points:
            multiples.append(_load(point))
            for _ in range(SCALAR_BYTES // step - 1):
                multiples.append(_load(point := self.combine([point], [1 << 8 * step])))

        def combine(scalars: Sequence[int]) -> G1Coordinates:
            packed = b"".join(int(value).to_bytes(SCALAR_BYTES, "little") for value in scalars)
            pieces = [packed[at : at + step].ljust(SCALAR_BYTES, b"\0") for at in range(0, len(packed), step)]
            total: G1Coordinates = _coordinates(
                G1Point.multiexp_unchecked(multiples, [Scalar.from_le_bytes(piece) for piece in pieces])
            )
            return total

        return combine


def _random_sums_are_in_g1(points: Sequence[G1Point]) -> bool:
    """An addition a point and round. Wherever the others fall, an outsider goes unseen in one bucket at most."""
    for _ in range(_ROUNDS):
        sums = [G1Point.identity()] * _BUCKETS
        for point, byte in zip(points, secrets.token_bytes(len(points)), strict=True):
            sums[byte % _BUCKETS] += point
        if not all(total.is_in_subgroup() for total in sums):
            return False
    return True


def _integers(data: bytes) -> tuple[int, ...]:
    return tuple(int.from_bytes(data[at : at + _WIDTH], "little") for at in range(0, len(data), _WIDTH))


def _load(point: AnyPoint, group_of_infinity: Any = G1Point) -> Any:
    """As a G1Point or a G2Point. Nothing is checked."""
    if not (values := flatten(point)):
        return group_of_infinity.identity()
    data = b"".join(value.to_bytes(_WIDTH, "little") for value in values)
    return (G1Point if len(values) == 2 else G2Point).from_xy_bytes_unchecked_le(data)


def _coordinates(point: Any) -> Any:
    return None if point == point.identity() else unflatten(_integers(point.to_xy_bytes_le()))


def _multiexp(points: Sequence[Any], scalars: Sequence[int]) -> Any:
    # From bytes is several times faster than Scalar(value).
    converted = [Scalar.from_le_bytes(value.to_bytes(SCALAR_BYTES, "little")) for value in scalars]
    return points[0].multiexp_unchecked(list(points), converted)
