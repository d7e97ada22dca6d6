import json
import random
from itertools import count

import pytest
from py_ecc import optimized_bn128 as reference

from field.parameters import BLS12_381, BN254, CURVES
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol.pairing import compiled_pairing, pairing_on
from tests.cases import bn254_file, data_file

both_curves = pytest.mark.parametrize("curve", CURVES, ids=str)


def times(curve, point, scalar):
    return pairing_on(curve).combine([point], [scalar % curve.r])


def vectors(name, words=None):
    """Each vector's input as integers, padded or cut as EIP-196 says, and its output."""
    for vector in json.loads(data_file(f"bn254/eip196_197_lgpl/bn256{name}.json").read_text()):
        given = vector["Input"] if words is None else vector["Input"].ljust(64 * words, "0")[: 64 * words]
        yield [[int(text[at : at + 64], 16) for at in range(0, len(text), 64)] for text in (given, vector["Expected"])]


def g1_of(x, y):
    return (x, y) if x or y else None


def test_eip_196():
    groups, additions, products = pairing_on(BN254), list(vectors("Add", 4)), list(vectors("ScalarMul", 3))
    assert (len(additions), len(products)) == (16, 19)
    for given, expected in additions:
        assert groups.combine([g1_of(*given[:2]), g1_of(*given[2:])], [1, 1]) == g1_of(*expected)
    for (x, y, scalar), expected in products:
        assert groups.scale([g1_of(x, y)], [scalar % BN254.r]) == [g1_of(*expected)]


def test_eip_197():
    pairing, outcomes = pairing_on(BN254), []
    for given, (expected,) in vectors("Pairing"):
        rows = [given[at : at + 6] for at in range(0, len(given), 6)]
        pairs = [(g1_of(x, y), ((x0, x1), (y0, y1)) if y0 or y1 else None) for x, y, x1, x0, y1, y0 in rows]
        assert not any(pairing.flaw(point) for pair in pairs for point in pair)
        assert pairing.product(pairs).is_one == expected
        outcomes.append(expected)
    assert len(outcomes) == 14 and set(outcomes) == {0, 1}


@pytest.mark.slow
def test_bn254s_pairing_is_a_fixed_power_of_py_eccs():
    z, (p, q) = BN254.seed, (times(BN254, BN254.g1_generator, 5), times(BN254, BN254.g2_generator, 7))
    theirs = reference.pairing(reference.multiply(reference.G2, 7), reference.multiply(reference.G1, 5))
    flat = [int(value) for value in (theirs ** (2 * z * (6 * z * z + 3 * z + 1))).coeffs]
    # py_ecc's Fp12 is Fp[w], with w^6 = 9 + u.
    expected = [part for k in (0, 2, 4, 1, 3, 5) for part in ((flat[k] + 9 * flat[k + 6]) % BN254.p, flat[k + 6])]
    assert list(pairing_on(BN254).product([(p, q)]).coefficients) == expected


def test_bn254s_pairing_equals_snarkjss():
    path = bn254_file("zerokit_rln", "verification_key.json")
    key, halves = read_verifying_key(path), json.loads(path.read_text())["vk_alphabeta_12"]
    expected = tuple(int(value) for half in halves for pair in half for value in pair)
    assert pairing_on(BN254).product([(key.alpha_g1, key.beta_g2)]).coefficients == expected


@pytest.mark.parametrize("count", [0, 1, 3])
def test_our_pairing_on_bls12_381_equals_arkworks(count):
    curve, draw = BLS12_381, random.Random(count)
    generators = curve.g1_generator, curve.g2_generator
    pairs = [tuple(times(curve, each, draw.randrange(curve.r)) for each in generators) for _ in range(count)]
    ours, theirs = compiled_pairing(curve), pairing_on(curve)
    assert type(ours) is not type(theirs)
    assert ours.product(pairs).coefficients == theirs.product(pairs).coefficients


@both_curves
def test_bilinearity(curve):
    pairing, p, q, a, b = pairing_on(curve), curve.g1_generator, curve.g2_generator, 3**150, 5**100
    e = pairing.product([(p, q)])
    assert not e.is_one and (e**curve.r).is_one and (e / e).is_one
    assert pairing.product([(times(curve, p, a), times(curve, q, b))]) == e ** (a * b)
    assert pairing.product([(p, q), (None, q), (p, None), (p, q)]) == e * e
    assert pairing.product([(pairing.negate(p), q)]) == e**-1
    assert pairing.product([]).is_one


def test_values_of_two_curves_do_not_mix():
    first, second = (pairing_on(curve).product([]) for curve in CURVES)
    assert first != second
    with pytest.raises(TypeError, match=r"BLS12-381.*BN254"):
        first * second


@pytest.mark.parametrize("length", [0, 1, 47, 48, 300])
@both_curves
def test_sums_of_multiples(curve, length):
    groups, draw = pairing_on(curve), random.Random(length)
    logarithms = [draw.choice([0, 1, 2, curve.r - 1]) for _ in range(length)]
    scalars = [draw.choice([0, 1, curve.r - 1, draw.randrange(curve.r)]) for _ in range(length)]
    points = compiled_pairing(curve).scale([curve.g1_generator] * length, logarithms)
    expected = times(curve, curve.g1_generator, sum(map(int.__mul__, logarithms, scalars)))
    assert groups.combine(points, scalars) == groups.combiner(points)(scalars) == expected


def test_points_of_bn254s_twist_outside_g2_are_found():
    p, pairing, found = BN254.p, pairing_on(BN254), []
    for x in ((real, 1) for real in count()):
        cube = BN254.fp2_power(x, 3)
        square = (cube[0] + BN254.g2_b[0]) % p, (cube[1] + BN254.g2_b[1]) % p
        # A square root in Fp2, for p = 3 mod 4 (Adj and Rodríguez-Henríquez).
        alpha = BN254.fp2_power(square, (p - 1) // 2)
        factor = BN254.fp2_power((alpha[0] + 1, alpha[1]), (p - 1) // 2)
        y = BN254.fp2_product(factor, BN254.fp2_power(square, (p + 1) // 4))
        if BN254.fp2_product(y, y) == square:
            found.append((x, y))
            if len(found) == 2:
                break
    cofactor = 2 * p - BN254.r
    twisted = *(reference.FQ2(part) for part in found[0]), reference.FQ2.one()
    small = reference.normalize(reference.multiply(twisted, BN254.r * cofactor // 10069))  # of order 10069
    found.append(tuple(tuple(map(int, part.coeffs)) for part in small))
    assert {pairing.flaw(point) for point in found} == {"is outside the prime-order subgroup"}
    assert pairing.in_subgroups([BN254.g2_generator, *found, None, (1, 2)]) == [True, False, False, False, True, True]
    assert {pairing.flaw(point) for point in [(1, 3), (1, 2 + p), (found[0][0], (1, 1))]} == {"is not on the curve"}


@both_curves
@pytest.mark.parametrize("scalars", [[0] * 48, [1] * 48, [-1, *[1] * 47], [2**40, *[0] * 47]], ids=lambda each: each[0])
def test_long_sums_of_short_scalars(curve, scalars):
    total = compiled_pairing(curve).combine([curve.g1_generator] * len(scalars), scalars)
    assert total == times(curve, curve.g1_generator, sum(scalars))
