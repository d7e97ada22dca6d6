"""What programs for the first release import, and what they stored, still works."""

import pickle

import pytest
from py_ecc import bls12_381

import prover
from field.parameters import G1_B, G1_GENERATOR, G2_B, G2_GENERATOR, SEED, TWO_ADICITY, P, R
from tests.cases import CASE, data_file


def unpickled(name):
    return pickle.loads(data_file(f"release/{name}.pickle").read_bytes())


def test_constants():
    assert (bls12_381.field_modulus, bls12_381.curve_order, 32) == (P, R, TWO_ADICITY)
    assert SEED**4 - SEED**2 + 1 == R and (G1_B, G2_B) == ((4,), (4, 4))
    assert tuple(map(int, bls12_381.G1)) == G1_GENERATOR
    assert tuple(tuple(map(int, each.coeffs)) for each in bls12_381.G2) == G2_GENERATOR


def test_a_pickled_proof_verifies():
    proof = unpickled("proof")
    assert isinstance(proof, prover.Proof) and prover.verify(CASE["mixed"].vk, proof.public, proof)


def test_a_timeline_loads_from_its_pickle_and_its_trace():
    timeline = prover.Timeline.load(data_file("release/timeline.json"))
    assert unpickled("timeline") == timeline and 0 < timeline.summary().gpu_busy < 1


@pytest.mark.parametrize(("name", "text"), [("summary", "busy"), ("plan", "resident"), ("description", "witness")])
def test_pickled_reports_still_print(name, text):
    assert text in repr(unpickled(name))
