"""Vectors of points, against py_arkworks."""

import numpy as np
import pytest
from py_arkworks_bls12381 import G1Point, G2Point

from field import G1, Fp, FpVector, FrVector, G1Vector, G2Vector
from tests.constants import P, R
from tests.field.arrays.support import POINT_VECTORS, curve_points, over
from tests.oracle import LOGARITHMS, generator_times

LEFT = [0, 0, 5, 5, 5, R - 1, *LOGARITHMS[:4]]
RIGHT = [0, 7, 0, 5, R - 5, 1, *LOGARITHMS[4:8]]


def points(vector, logarithms):
    return [generator_times(vector.group, each) for each in logarithms]


@over(POINT_VECTORS)
def test_the_group_law(device, vector):
    a, b = (vector(points(vector, side), device=device) for side in (LEFT, RIGHT))
    pairs = list(zip(LEFT, RIGHT, strict=True))
    assert (a + b).tolist() == points(vector, [x + y for x, y in pairs])
    assert (a - b).tolist() == points(vector, [x - y for x, y in pairs])
    assert (-a).tolist() == points(vector, [-x for x in LEFT])
    assert (a + vector.group.generator).tolist() == points(vector, [x + 1 for x in LEFT])
    assert (b[1:2] - a).tolist() == points(vector, [7 - x for x in LEFT])
    assert (a == b).tolist() == [x == y for x, y in pairs]
    assert [a.sum(), a[:0].sum(), a[0], a[-1]] == points(vector, [sum(LEFT), 0, 0, LEFT[-1]])
    assert a[::-3].tolist() == points(vector, LEFT[::-3])


@over(POINT_VECTORS)
def test_scalar_multiplication(device, vector):
    a, scalars = vector(points(vector, LEFT), device=device), FrVector(RIGHT, device=device)
    products = points(vector, [x * y for x, y in zip(LEFT, RIGHT, strict=True)])
    assert (a * scalars).tolist() == (scalars * a).tolist() == (a * RIGHT).tolist() == products
    for scalar in (0, 1, -3, R // 2, R - 1):
        assert (scalar * a).tolist() == points(vector, [scalar * x for x in LEFT])
    for many in (RIGHT, [0, R - 1, *LOGARITHMS]):  # without a table, and with one
        assert (a[2:3] * many).tolist() == points(vector, [5 * y for y in many])
        assert (a[:1] * many).tolist() == [a.group.infinity] * len(many)


@over(POINT_VECTORS)
@pytest.mark.parametrize("length", [0, 5])
def test_random_points_have_the_seeds_logarithms(device, vector, length):
    logarithms = FrVector.random(length, seed=4, device=device)
    assert vector.random(length, seed=4, device=device).tolist() == points(vector, logarithms)


@over(POINT_VECTORS)
def test_bytes_and_limbs_are_plain(device, vector):
    a = vector([vector.group.generator, vector.group.infinity], device=device)
    data, size = a.to_bytes(), 96 * vector.group.field.degree
    compressed = bytes((G1Point() if vector is G1Vector else G2Point()).to_compressed_bytes())
    assert data[: size // 2] == bytes([compressed[0] & 0x1F]) + compressed[1:]
    assert data[size:] == b"\x40" + bytes(size - 1)
    assert Fp.unpack(a.to_limbs()[0], montgomery=False) == np.array(vector.group.generator, object).ravel().tolist()
    for same in (vector.from_bytes(data, device=device), vector.from_limbs(a.to_limbs(), device=device)):
        assert same.tolist() == [vector.group.generator, vector.group.infinity]
    with pytest.raises(ValueError, match="point 0 is compressed"):
        vector.from_bytes(compressed * 2, device=device)


@over(POINT_VECTORS)
def test_every_way_in_refuses_other_points(device, vector):
    group = vector.group
    x, y = group.generator
    outsiders = [(point, "on the curve, but outside the subgroup") for point in curve_points(group, 3)]
    for point, fault in [*outsiders, ((y, x), "not on the curve")]:
        raw = FpVector(Fp.unpack(group.pack([group.generator, group.generator.shaped(point)])), device=device)
        limbs = raw.to_limbs().reshape(2, -1)
        shared = raw.montgomery_limbs().reshape(2, 2 * group.field.limbs)
        unchecked = vector.from_montgomery_limbs(shared, check=False)
        for way_in in (
            lambda: vector([group.generator, point], device=device),  # noqa: B023
            lambda: vector.from_limbs(limbs, device=device),  # noqa: B023
            lambda: vector.from_montgomery_limbs(shared),  # noqa: B023
            lambda: vector.from_bytes(unchecked.to_bytes(), device=device),  # noqa: B023
        ):
            with pytest.raises(ValueError, match=f"point 1 is {fault}"):
                way_in()


def test_a_point_of_order_3r_is_refused(device):
    order_3 = FpVector([0, 2], device=device).montgomery_limbs().reshape(1, 12)
    mixed = G1Vector.from_montgomery_limbs(order_3, check=False) + G1.generator
    assert (mixed * 3).tolist() == points(G1Vector, [3])
    with pytest.raises(ValueError, match="outside the subgroup"):
        G1Vector(mixed.tolist(), device=device)


def test_misuse_is_explained(device):
    a, (x, y) = G1Vector([G1.generator] * 3, device=device), G1.generator
    for misuse, error, message in [
        (lambda: a + G2Vector.zeros(3, device=device), TypeError, "G1Vector, not of G2Vector"),
        (lambda: FpVector.zeros(3, device=device) * a, TypeError, "FrVector, not of FpVector"),
        (lambda: a * a, TypeError, "FrVector, not of G1Vector"),
        (lambda: a * [1, 2], ValueError, "lengths differ"),
        (lambda: a * R, ValueError, "out of range for Fr"),
        (lambda: a + 1, TypeError, r"is \(x, y\) in integers"),
        (lambda: G1Vector([None, (x, y + P)], device=device), ValueError, "value 1 is .* modulus of Fp"),
        (lambda: G1Vector([(0, 0)], device=device), ValueError, "for infinity, give"),
        (lambda: G2Vector([G1.generator], device=device), TypeError, "value 0: expected a point of G2, not of G1"),
    ]:
        with pytest.raises(error, match=message):
            misuse()
    assert G1Vector([(x - P, y + P)], device=device, reduce=True).tolist() == [G1.generator]


def test_repr():
    a = G1Vector([G1.generator, None, None], device="cpu")
    assert repr(a) == "G1Vector([(0x17f1..c6bb, 0x8b3f..e7e1), ..., infinity], length=3, device='cpu')"
