"""The device's membership tests, against multiplication by r."""

import itertools

import pytest
from py_arkworks_bls12381 import G1Point, G2Point

from field.groups import G1, G2
from field.subgroup import outsiders
from tests.constants import SEED, R
from tests.reference.groth16 import coordinates

Z = SEED
CURVES = {
    G1: (G1Point, (Z - 1) ** 2 // 3, (3, 11, 10177)),
    G2: (G2Point, (Z**8 - 4 * Z**7 + 5 * Z**6 - 4 * Z**4 + 6 * Z**3 - 4 * Z**2 - 4 * Z + 13) // 9, (13, 23, 2713)),
}
"""arkworks' type, the cofactor, and its least primes."""


def times(point, scalar):
    """arkworks would reduce the scalar."""
    total = point.identity()
    for bit in f"{scalar:b}":
        total = total + total + (point if bit == "1" else point.identity())
    return total


def curve_points(group):
    """Points of the whole curve, which are all but never in the subgroup."""
    for x in itertools.count(1):
        try:
            data = b"\x80" + x.to_bytes(48 * group.field.degree - 1, "big")
            yield CURVES[group][0].from_compressed_bytes_unchecked(data)
        except ValueError:
            continue


def point_of_order(group, prime):
    rest = CURVES[group][1] * R
    while rest % prime == 0:
        rest //= prime
    return next(point for each in curve_points(group) if (point := times(each, rest)) != point.identity())


@pytest.mark.parametrize("group", [G1, G2])
def test_outsiders_are_those_that_r_does_not_annul(stream, group):
    kind, cofactor, primes = CURVES[group]
    strays = list(itertools.islice(curve_points(group), 10))
    members = [kind.identity(), kind(), -kind(), *(times(point, cofactor) for point in strays)]
    torsion = [point_of_order(group, prime) for prime in primes]
    assert all(times(point, prime) == kind.identity() for point, prime in zip(torsion, primes, strict=True))
    points = [*members, *strays, *torsion, *(point + members[3] for point in torsion), *(times(p, R) for p in strays)]
    outside = [times(point, R) != kind.identity() for point in points]
    assert outside.count(False) == len(members)

    on_device = stream.to_device(group.affine, group.pack(list(map(coordinates, points)) * 4))  # more than a block
    assert outsiders(stream, on_device).tolist() == [i for i, flag in enumerate(outside * 4) if flag]
