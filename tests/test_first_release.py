"""What the releases stored still opens."""

import pickle

import pytest

import prover
from field import G1, G2, G1Vector, bn254
from tests.cases import CASE, data_file


def unpickled(name):
    return pickle.loads(data_file(f"release/{name}.pickle").read_bytes())


def test_a_pickled_proof_verifies():
    proof = unpickled("proof")
    assert isinstance(proof, prover.Proof) and prover.verify(CASE["mixed"].vk, proof.public, proof)


def test_a_timeline_loads_from_its_pickle_and_its_trace():
    timeline = prover.Timeline.load(data_file("release/timeline.json"))
    assert unpickled("timeline") == timeline and 0 < timeline.summary().gpu_busy < 1


@pytest.mark.parametrize(("name", "text"), [("summary", "busy"), ("plan", "resident"), ("description", "witness")])
def test_pickled_reports_still_print(name, text):
    assert text in repr(unpickled(name))


@pytest.mark.parametrize("release", [1, 2])
def test_pickled_points_and_vectors_have_todays_arithmetic(release):
    values, g = unpickled(f"values-{release}"), G1.generator
    assert values["proof"] == prover.ProofPoints(g, G2.generator, G1.infinity)
    assert values["proof"].a + values["proof"].c == 2 * values["key"].ic[1] - values["key"].alpha_g1 == g
    assert values["key"].ic[0].is_infinity and values["scalars"].tolist() == [1, 2]
    assert values["points"].tolist() == G1Vector(values["listed"]).tolist() == [g, G1.infinity]


def test_the_second_releases_single_values_open():
    values, (p, q) = unpickled("values-2"), (bn254.G1.generator, bn254.G2.generator)
    assert values["point"] - q == 2 * q and values["infinity"] == G1.infinity
    assert values["polynomial"](values["scalar"]) == 11
    assert values["pairing"] ** 3 == prover.pairing(p, values["point"])
