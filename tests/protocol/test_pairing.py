import json
import random
from itertools import count, islice

import pytest
from py_ecc import optimized_bn128 as reference

from field import G1, G2, bn254
from field.groups import groups_of
from field.parameters import BLS12_381, BN254, CURVES
from prover import Gt, pairing, pairing_check
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol.verification import arkworks, compiled
from prover.protocol.verification.verifier import arithmetic_on, flaws
from tests.cases import bn254_file, data_file

both_curves = pytest.mark.parametrize("curve", CURVES, ids=str)


def vectors(name, words=None):
    """Each vector's input as integers, padded or cut as EIP-196 says, and its output."""
    for vector in json.loads(data_file(f"bn254/eip196_197_lgpl/bn256{name}.json").read_text()):
        given = vector["Input"] if words is None else vector["Input"].ljust(64 * words, "0")[: 64 * words]
        yield [[int(text[at : at + 64], 16) for at in range(0, len(text), 64)] for text in (given, vector["Expected"])]


def g1_of(x, y):
    return bn254.G1((x, y)) if x or y else bn254.G1.infinity


def product(arithmetic, pairs, weights):
    return arithmetic.product([arithmetic.factor(pairs, weights)])


def test_eip_196():
    additions, products = list(vectors("Add", 4)), list(vectors("ScalarMul", 3))
    assert (len(additions), len(products)) == (16, 19)
    for given, expected in additions:
        assert compiled.combiner([g1_of(*given[:2]), g1_of(*given[2:])])([1, 1]) == g1_of(*expected)
    for (x, y, scalar), expected in products:
        assert compiled.combiner([g1_of(x, y)])([scalar % BN254.r]) == g1_of(*expected)


def test_eip_197():
    outcomes = []
    for given, (expected,) in vectors("Pairing"):
        data = b"".join(word.to_bytes(32, "big") for word in given)
        rows = [data[at : at + 192] for at in range(0, len(data), 192)]
        pairs = [(bn254.G1.from_bytes(row[:64]), bn254.G2.generator.decode(row[64:])) for row in rows]
        assert pairing_check(pairs, curve=BN254) == expected
        outcomes.append(expected)
    assert len(outcomes) == 14 and set(outcomes) == {0, 1}


def test_bn254s_pairing_equals_snarkjss():
    path = bn254_file("zerokit_rln", "verification_key.json")
    key, halves = read_verifying_key(path), json.loads(path.read_text())["vk_alphabeta_12"]
    expected = tuple(int(value) for half in halves for pair in half for value in pair)
    assert pairing(key.alpha_g1, key.beta_g2).coefficients == expected


@pytest.mark.parametrize("count", [0, 1, 3])
def test_our_pairing_on_bls12_381_equals_arkworks(count):
    draw = random.Random(count)
    pairs = [tuple(draw.randrange(BLS12_381.r) * group.generator for group in (G1, G2)) for _ in range(count)]
    pairs += [(G1.infinity, G2.generator), (G1.generator, G2.infinity)]
    assert product(compiled, pairs, [3**100, 0]) == product(arkworks, pairs, [3**100, 0])


@pytest.mark.parametrize(("count", "bits"), [(47, 255), (48, 255), (327, 255), (64, 128), (64, 0)])
def test_our_sums_equal_arkworks_with_and_without_buckets(count, bits):
    draw = random.Random(count)
    points = draw.choices([G1.infinity, G1.generator, -G1.generator, 5 * G1.generator], k=count)
    scalars = [draw.getrandbits(bits) % BLS12_381.r for _ in points]
    assert compiled.combiner(points)(scalars) == arkworks.combiner(points)(scalars)


@both_curves
def test_a_points_kept_lines_give_the_same_pairing(curve):
    p, q = (group.generator for group in groups_of(curve))
    first, again = (product(compiled, [(factor * p, 77 * q)], []) for factor in (1, 3))
    assert (first, again) == tuple(product(compiled, [(p, each * q), (p, 7 * q)], []) for each in (70, 224))


def test_values_of_two_curves_do_not_mix():
    first, second = map(Gt.one, CURVES)
    assert first != second
    with pytest.raises(TypeError, match=r"BLS12-381.*BN254"):
        first * second


@pytest.mark.parametrize("length", [1, 48, 1024])
@both_curves
def test_sums_of_multiples(curve, length):
    generator, draw = groups_of(curve)[0].generator, random.Random(length)
    logarithms = [draw.choice([0, 1, 2, curve.r - 1]) for _ in range(length)]
    scalars = [draw.choice([0, 1, curve.r - 1, draw.randrange(curve.r)]) for _ in range(length)]
    expected = generator * sum(map(int.__mul__, logarithms, scalars))
    multiples = {each: each * generator for each in set(logarithms)}
    for arithmetic in {compiled, arithmetic_on(curve)}:
        assert arithmetic.combiner([multiples[each] for each in logarithms])(scalars) == expected


def test_points_of_bn254s_twist_outside_g2_are_found():
    point, xs = type(bn254.G2.generator), (bn254.Fp2((real, 1)) for real in count())
    candidates = (point((tuple(x), tuple(BN254.y_squared(x).square_root()))) for x in xs)
    found = list(islice((each for each in candidates if each.is_on_curve), 2))
    cofactor = 2 * BN254.p - BN254.r
    twisted = *(reference.FQ2(part) for part in found[0]), reference.FQ2.one()
    assert reference.is_on_curve(twisted, reference.b2)
    small = reference.normalize(reference.multiply(twisted, BN254.r * cofactor // 10069))  # of order 10069
    found.append(point(tuple(map(int, part.coeffs)) for part in small))
    given = [bn254.G2.generator, *found, bn254.G2.infinity, point((found[0].x, (1, 1)))]
    assert flaws(given, compiled) == [None, *["is outside the prime-order subgroup"] * 3, None, "is not on the curve"]
