"""Pairings as users call them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from field import G1, G2, bn254
from field.groups import groups_of
from prover import InputError, load_proof, load_verifying_key, pairing, pairing_check
from tests.cases import ROOT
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
