"""Files that snarkjs and bellman wrote give those programs' own proofs, byte for byte."""

import warnings

import pytest

from prover import ForgeableKeyWarning, Prover
from tests.cases import BELLMAN_CASES, FIXED_R, FIXED_S, SNARKJS_CASES
from tests.reference import EDGE_CIRCUITS, write_files

FIXED = FIXED_R, FIXED_S


@pytest.mark.parametrize("case", SNARKJS_CASES, ids=lambda case: case.name)
def test_snarkjs_proofs(device, case):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with Prover(case.key, device=device) as prover:
            proof = prover.prove(case.witness, insecure_blinding=FIXED)
    assert proof.to_json().encode() == case.proof_fixed.read_bytes()
    assert proof.public_json().encode() == case.public.read_bytes()
    assert any(each.category is ForgeableKeyWarning for each in caught) == ("mopro" in case.name)


@pytest.mark.parametrize("route", ["witness", "assignment"])
@pytest.mark.parametrize("case", BELLMAN_CASES, ids=lambda case: case.name)
def test_bellman_proofs(device, case, route):
    with Prover(case.key, r1cs=case.r1cs if route == "witness" else None, device=device) as prover:
        proof = prover.prove(getattr(case, route), insecure_blinding=FIXED)
    assert proof.to_bytes() == case.proof_fixed.read_bytes()


@pytest.mark.parametrize("convention", ["snarkjs", "bellman"])
@pytest.mark.parametrize("name", EDGE_CIRCUITS)
def test_edge_circuits_alone_and_in_batches(device, name, convention, tmp_path, either_lane_order):
    files = write_files(EDGE_CIRCUITS[name], convention, tmp_path)
    expected = files.setup.proof(*FIXED)
    with Prover(files.key, r1cs=files.r1cs, device=device) as prover:
        assert prover.prove(files.witness, insecure_blinding=FIXED).points == expected
        proofs = prover.prove_many([files.witness] * 6 + [files.assignment] * 4, insecure_blinding=FIXED)
    assert [proof.points for proof in proofs] == [expected] * 10
