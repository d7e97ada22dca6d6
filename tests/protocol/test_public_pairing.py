"""Pairings as users call them."""

import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from field import G1, G2, G1Vector, G2Vector, bn254
from field.arrays.elements import vector_over
from field.groups import groups_of
from field.pairing import ate, gt
from field.pairing.programs import Program
from prover import Gt, InputError, load_proof, load_verifying_key, pairing, pairing_check, pairings
from tests.cases import ROOT, data_file
from tests.field.arrays.support import curve_points
from tests.field.ecc import LIBRARIES, ecc_point, every_curve

integers = st.integers(-(2**256), 2**256)


@every_curve
@settings(max_examples=5, deadline=None, derandomize=True)
@given(a=integers, b=integers)
def test_it_is_bilinear(curve, a, b):
    first, second = groups_of(curve)
    p, q, base = a * first.generator, b * second.generator, pairing(first.generator, second.generator)
    assert pairing(p, q) == base ** first.scalars(a * b) != pairing(p, q) * base
    assert pairing(p, q) / pairing(first.generator, q) == pairing(p - first.generator, q)
    assert pairing_check([(p, q), (-a * b * first.generator, second.generator), (None, q)])
    assert not pairing_check([(p, q), ((1 - a * b) * first.generator, second.generator)])


@every_curve
def test_its_values_are_a_fixed_power_of_py_eccs(curve):
    """Libraries differ by such a power. py_ecc's Fp12 is Fp[w], in which u = w^6 - xi.c0."""
    (first, second), library = groups_of(curve), LIBRARIES[curve]
    ours, terms = pairing(3 * first.generator, 5 * second.generator).coefficients, [0] * 12
    for power, c0, c1 in zip((0, 2, 4, 1, 3, 5), ours[::2], ours[1::2], strict=True):
        terms[power], terms[power + 6] = c0 - curve.xi[0] * c1, c1
    z = curve.seed
    exponent = -3 if curve.family == "BLS12" else 2 * z * (6 * z * z + 3 * z + 1)
    assert library.FQ12(terms) == library.pairing(ecc_point(second, 5), ecc_point(first, 3 * exponent))


def test_a_proof_from_files_is_checked_by_hand():
    folder = ROOT / "tests/data/snarkjs/multiplier"
    key, proof = load_verifying_key(folder / "verification_key.json"), load_proof(folder / "proof.json")
    signals = [1, *map(int, json.loads((folder / "public.json").read_text()))]
    x = sum(signal * point for signal, point in zip(signals, key.ic, strict=True))
    rest = pairing(key.alpha_g1, key.beta_g2) * pairing(x, key.gamma_g2) * pairing(proof.c, key.delta_g2)
    assert pairing(proof.a, proof.b) == pairing(2 * proof.a, proof.b) / rest == rest


def test_points_are_tested():
    p, q = G1.generator, G2.generator
    assert pairing(list(p), tuple(q)) == pairing(p, q) and pairing_check([])
    assert pairing((1, 2), tuple(bn254.G2.generator), curve="bn254") == pairing((1, 2), bn254.G2.generator)
    for misuse, message in [
        (lambda: pairing(q, p), "the first point: expected a point of G1, not of G2"),
        (lambda: pairing(p, bn254.G2.generator), r"not of bn254\.G2"),
        (lambda: pairing((1, 2), q), "the first point is not on the curve of BLS12-381"),
        (lambda: pairing(type(p)(curve_points(G1, 1)[0]), q), "outside the prime-order subgroup"),
        (lambda: pairing_check([(p, q), (p, curve_points(G2, 1)[0])]), "the second point of pair 1 is outside"),
        (lambda: pairing_check((p, q)), "a list of pairs"),
    ]:
        with pytest.raises(InputError, match=message):
            misuse()


@every_curve
@pytest.mark.parametrize("length", [0, 1, 2, 23])
def test_vectors_give_the_product(curve, length, device, monkeypatch):
    monkeypatch.setattr(ate, "_LARGEST_SHARE", 3)
    first, second = groups_of(curve)
    a, b = (vector_over(first.scalars).random(length, seed, device=device) for seed in (1, 2))
    a[3::7], b[5::9] = 0, 0
    p, q = a * first.generator, b * second.generator
    assert pairing(p, q) == pairing(first.generator, second.generator) ** (a @ b)
    assert pairing_check([(p, q), (-(a @ b) * first.generator, second.generator)])
    products = [[(p, q)], [], [(p + p, q), (first.generator, second.generator), (-p, q)], [(p, -q)]]
    base = pairing(first.generator, second.generator)
    assert pairings(products) == [base**exponent for exponent in (a @ b, 0, a @ b + 1, -(a @ b))]


def test_vectors_must_match(device):
    p, q = G1Vector.zeros(3, device=device), G2Vector.zeros(3, device=device)
    for misuse, message in [
        (lambda: pairing(p, q[:1]), "lengths differ: 3 points of G1 and 1 of G2"),
        (lambda: pairing(p, G2.generator), "lengths differ"),
        (lambda: pairing(q, p), "expected a vector over G1, not a G2Vector"),
        (lambda: pairing(p, bn254.G2Vector.zeros(3, device=device)), r"not a bn254\.G2Vector"),
    ]:
        with pytest.raises(InputError, match=message):
            misuse()


def test_its_bytes_are_blstrs():
    given = json.loads(data_file("snarkpack/pairing-of-generators.json").read_text())
    value = pairing(G1.generator, G2.generator)
    assert (value.to_bytes().hex(), value.to_bytes(compressed=True).hex()) == (given["transcript"], given["compressed"])


@every_curve
def test_a_value_survives_bytes_and_pickles(curve):
    first, second = groups_of(curve)
    for value in pairing(5 * first.generator, second.generator), Gt.one(curve):
        copies = [Gt.from_bytes(value.to_bytes(compressed=each)) for each in (False, True)]
        assert type(value) is Gt and {value} == {*copies, pickle.loads(pickle.dumps(value))}
        assert [copy.curve for copy in copies] == [curve] * 2


@every_curve
def test_bytes_outside_the_group_are_refused(curve):
    def encoded(*values):
        return b"".join(value.to_bytes(curve.coordinate_bytes, "little") for value in values)

    def into_cyclotomic(f):
        f = f.conjugate() / f
        return f.frobenius(2) * f

    cyclotomic = Gt(curve, Program(curve, into_cyclotomic, 1)(gt._limbs_of(range(12), curve)))
    good = pairing(*(group.generator for group in groups_of(curve))).coefficients
    for data, message in [
        (encoded(*[0] * 12), "outside the subgroup"),
        (encoded(curve.p - 1, *[0] * 11), "outside the subgroup"),
        (encoded(*range(12)), "outside the subgroup"),
        (encoded(*range(6)), "outside the subgroup"),
        (cyclotomic.to_bytes(), "outside the subgroup"),
        (cyclotomic.to_bytes(compressed=True), "outside the subgroup"),
        (encoded(good[0] + curve.p, *good[1:]), "not below the modulus"),
        (encoded(*good)[1:], "one of these lengths"),
    ]:
        with pytest.raises(ValueError, match=message):
            Gt.from_bytes(data)


@every_curve
def test_the_kept_lines_of_a_lone_pair_serve_another_partner(curve):
    first, second = groups_of(curve)
    base = pairing(first.generator, second.generator)
    for a, b in (2, 11), (3, 11), (3, 13), (0, 11), (5, 11):
        value = ate.miller_value(curve, first.pack([a * first.generator]), second.pack([b * second.generator]))
        assert ate.final_exponentiation([value]) == base ** (a * b)
