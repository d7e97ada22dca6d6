"""What programs for the first release import, and what they stored, still works."""

import pickle

import pytest

import prover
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
