"""Single scalars and points, against plain integers and py_ecc."""

import json
import operator
import pickle

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from py_ecc.bls import g2_primitives

from field import G1, G2, Fp, Fp2, Fp2Vector, Fr, FrVector, bn254
from tests.field.arrays.support import curve_points
from tests.field.ecc import LIBRARIES, ecc_multiple, ecc_point, every_group

integers = st.integers(-(2**256), 2**256) | st.integers(-3, 3)


@pytest.mark.parametrize("field", [Fr, Fp, bn254.Fr], ids=str)
@settings(max_examples=30, deadline=None, derandomize=True)
@given(a=integers, b=integers)
def test_scalars_are_integers_modulo_the_prime(field, a, b):
    modulus = field.modulus
    for operation in (operator.add, operator.sub, operator.mul):
        results = operation(field(a), field(b)), operation(a, field(b)), operation(field(a), b)
        assert [int(each) for each in results] == [operation(a, b) % modulus] * 3
    assert (int(-field(a)), int(field(a) ** abs(b))) == (-a % modulus, pow(a, abs(b), modulus))
    assert (field(a) == b) == (field(a) == field(b)) == (a == b)
    if b:
        assert int(field(a) / b) == int(a / field(b)) == int(a * field(b) ** -1) == a * pow(b, -1, modulus) % modulus


def test_scalars_read_well_and_keep_to_their_field():
    assert (repr(Fr(5)), repr(Fr(-2)), f"{Fr(255):x}", str(Fr(7))) == ("Fr(5)", "Fr(-2)", "ff", "7")
    assert {Fr(5), 5, pickle.loads(pickle.dumps(Fr(5)))} == {5} and np.int64(2) * Fr(3) == 6
    assert Fr(5) != Fp(5) and Fr.random() != Fr.random()
    for misuse in (
        lambda: Fr(1) + Fp(1),
        lambda: Fr(bn254.Fr(1)),
        lambda: Fr(0.5),
        lambda: Fr(1) * 0.5,
        lambda: Fr(5) % 2,
        lambda: Fp2((0.5, 1)),
        lambda: Fp2(1) * Fr(1),
        lambda: Fp2(1) + bn254.Fp2(1),
    ):
        with pytest.raises(TypeError, match=r"\w"):
            misuse()
    with pytest.raises(ZeroDivisionError):
        1 / Fr(0)


@every_group
@settings(max_examples=3, deadline=None, derandomize=True)
@given(a=integers, b=integers)
@example(a=2**200, b=2**200)
@example(a=0, b=-(3**150))
def test_points_follow_the_group_law(group, a, b):
    p, q = a * group.generator, group.generator * group.scalars(b)
    assert [p, p + q, p - q, -q] == [ecc_multiple(group, each) for each in (a, a + b, a - b, -b)]
    for compressed in (False, True):
        assert group.from_bytes(p.to_bytes(compressed=compressed)) == p


@every_group
def test_points_are_tuples_and_infinity_is_a_point(group):
    point, infinity = 3 * group.generator, group.infinity
    x, y = point
    assert point == (x, y) == (point.x, point.y) and {point: 1}[x, y] and json.dumps(point) == json.dumps((x, y))
    assert (x, y) + point == point - infinity + point == sum([point, point]) == np.int64(2) * point != point  # noqa: RUF005
    assert point - point == infinity == -infinity == 3 * infinity and [infinity] != [None]
    assert infinity.is_infinity and not point.is_infinity and infinity - point == -point + 5 * infinity
    assert pickle.loads(pickle.dumps([point, infinity])) == [point, infinity]
    assert type(pickle.loads(pickle.dumps(point))) is type(point)


def test_compressed_points_are_ethereums():
    for logarithm in (0, 1, 5, 6):
        first, second = ((logarithm * group.generator).to_bytes(compressed=True) for group in (G1, G2))
        assert first == g2_primitives.G1_to_pubkey(ecc_point(G1, logarithm))
        assert second == g2_primitives.G2_to_signature(ecc_point(G2, logarithm))


def test_points_read_well_and_misuse_is_explained():
    point, (x, y) = G1.generator, G1.generator
    assert (repr(point), repr(bn254.G2.infinity)) == ("G1(0x17f1..c6bb, 0x8b3f..e7e1)", "bn254.G2.infinity")
    for misuse, error, message in [
        (lambda: point + G2.generator, TypeError, "of G1, not of G2"),
        (lambda: point + bn254.G1.generator, TypeError, r"not of bn254\.G1"),
        (lambda: point * point, TypeError, "pairing"),
        (lambda: point * Fp(2), TypeError, "another field"),
        (lambda: point * 1.5, TypeError, "float"),
        (lambda: point + 1, TypeError, "int"),
        (lambda: G2((x, y)), TypeError, "x.c0"),
        (lambda: G1((y, x)), ValueError, "not on the curve"),
        (lambda: G1((x, y + Fp.modulus)), ValueError, "not below the modulus"),
        (lambda: G1(curve_points(G1, 1)[0]), ValueError, "outside the subgroup"),
        (lambda: G2(curve_points(G2, 1)[0]), ValueError, "outside the subgroup"),
        (lambda: G1.from_bytes(bytes(47)), ValueError, "48 bytes compressed or 96, not 47"),
        (lambda: G1.from_bytes(bytes(48)), ValueError, "the point is not the canonical encoding"),
        (lambda: G1.infinity.x, ValueError, "no coordinates"),
    ]:
        with pytest.raises(error, match=message):
            misuse()


@pytest.mark.parametrize("field", [Fp2, bn254.Fp2], ids=str)
@settings(max_examples=10, deadline=None, derandomize=True)
@given(a=st.tuples(integers, integers), b=st.tuples(integers, integers), exponent=st.integers(0, 2**64))
def test_values_of_fp2_equal_py_eccs(field, a, b, exponent):
    reference = LIBRARIES[field.curve].FQ2
    for operation in (operator.add, operator.sub, operator.mul, operator.truediv)[: 4 if any(b) else 3]:
        expected = operation(reference(a), reference(b)).coeffs
        assert operation(field(a), field(b)) == operation(a, field(b)) == operation(field(a), b) == expected
    assert field(a) ** exponent == (reference(a) ** exponent).coeffs
    assert (field(a) ** 2).square_root() in (field(a), -field(a))
    assert pickle.loads(pickle.dumps(field(a))) * 2 == field(a) + a


def test_a_vector_gives_scalars_and_lists_integers(device):
    v, w = FrVector([3, 5], device=device), FrVector([-1, -1], device=device)
    assert 1 / v[0] == Fr(3).inverse() and v.sum() / 3 == Fr(8) / 3 and (v @ v) ** -1 == 1 / Fr(34)
    assert w[0] + w[1] == w.sum() == sum(w) and 1 / v.prod() == 1 / Fr(15) and v[:0].sum() - 1 == w[0]
    assert {type(value) for value in (*v.tolist(), *np.asarray(v))} == {int}
    assert sum(3 * value for value in w) % Fr.modulus == Fr(-6)
    pairs = Fp2Vector([(1, 2), (3, 4)], device=device)
    assert pairs[0] + pairs[1] == pairs.sum() == (4, 6) and pairs[0] * pairs[1] == pairs.prod() == Fp2((-5, 10))
    assert (pairs / pairs[0])[0] == (1, 0) and type(pairs.tolist()[0]) is tuple
