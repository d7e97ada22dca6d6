"""BN254 through the same kernels, against py_ecc and plain integers."""

import itertools
import pickle
import random

import pytest
from py_ecc import optimized_bn128 as reference

import field
from field import bn254
from field.parameters import BN254
from msm import msm
from ntt import ntt, root_of_unity

R, P = reference.curve_order, reference.field_modulus
GROUPS = {bn254.G1Vector: reference.G1, bn254.G2Vector: reference.G2}


def coordinates(point):
    return tuple(tuple(part.coeffs) if hasattr(part, "coeffs") else part.n for part in reference.normalize(point))


def test_the_record_is_ethereums_curve():
    assert (BN254.r, BN254.p, BN254.g2_b) == (R, P, reference.b2.coeffs)
    assert (BN254.g1_generator, BN254.g2_generator) == (coordinates(reference.G1), coordinates(reference.G2))


@pytest.mark.parametrize("vector", GROUPS, ids=lambda each: each.__name__)
def test_msm(device, vector):
    draw = random.Random(1)
    scalars = [0, 1, R - 1, R // 2, R // 2 + 1, *(draw.randrange(R) for _ in range(300))]
    logarithms = bn254.FrVector.random(len(scalars), seed=2, device=device).tolist()
    points = vector.random(len(scalars), seed=2, device=device)
    expected = coordinates(reference.multiply(GROUPS[vector], sum(map(int.__mul__, scalars, logarithms)) % R))
    assert [msm(points, scalars, window_bits=bits) for bits in (None, 1, 2, 11)] == [expected] * 4


def test_ntt(device):
    values, root = bn254.FrVector.random(2**11, seed=3, device=device), root_of_unity(11, curve="bn254")
    result, plain = ntt(values, coset=5), values.tolist()
    for j in (0, 1, 1500):
        assert result[j] == sum(value * pow(5 * pow(root, j, R), k, R) for k, value in enumerate(plain)) % R
    assert ntt(result, inverse=True, coset=5).tolist() == plain


def test_points_of_the_twist_outside_g2_are_refused(device):
    xs = (bn254.Fp2((i, 1)) for i in itertools.count())
    x, y = next((x, y) for x in xs if (y := BN254.y_squared(x).square_root()) ** 2 == BN254.y_squared(x))
    with pytest.raises(ValueError, match="point 2 is on the curve, but outside the subgroup"):
        bn254.G2Vector([BN254.g2_generator, None, (x, y)], device=device)


def test_bytes_are_ethereums(device):
    data = (1).to_bytes(32, "big") + (2).to_bytes(32, "big") + bytes(64)
    points = bn254.G1Vector.from_bytes(data, device=device)
    assert (points.tolist(), points.to_bytes()) == ([(1, 2), bn254.G1.infinity], data)


def test_curves_do_not_mix_and_pickles_keep_theirs(device):
    ours, theirs = bn254.FrVector([1, 2], device=device), field.FrVector([1, 2], device=device)
    with pytest.raises(TypeError, match=r"of bn254\.FrVector, not of FrVector"):
        ours + theirs
    with pytest.raises(TypeError, match=r"bn254\.FrVector"):
        msm(bn254.G1Vector([(1, 2)] * 2, device=device), theirs)
    restored = pickle.loads(pickle.dumps(-ours))
    assert (type(restored), restored.tolist()) == (bn254.FrVector, [R - 1, R - 2])
