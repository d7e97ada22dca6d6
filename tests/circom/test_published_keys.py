"""Other projects' keys on BN254."""

import hashlib

import pytest

import prover
from tests.cases import FIXED_R, FIXED_S, bn254_file

FIXED_PROOFS = {
    "ark_circom20": "5d80e8d810caee38",
    "zkapp_circom20": "93aa7e558f418b47",
    "zerokit_rln": "bb5d2b75cab1f956",
    "ark_2025": "a53ba6857d6ba371",
    "taceo_poseidon": "2a036a6545248344",
}
"""How the SHA-256 of snarkjs 0.7.6's proof.json starts, when it draws FIXED_R and FIXED_S."""


@pytest.mark.filterwarnings("ignore::prover.ForgeableKeyWarning")
@pytest.mark.parametrize("project", FIXED_PROOFS)
def test_a_proof_with_fixed_blinding_equals_snarkjss(project, device):
    with prover.Prover(bn254_file(project, "circuit.zkey"), device=device) as opened:
        proof = opened.prove(bn254_file(project, "witness.wtns"), insecure_blinding=(FIXED_R, FIXED_S))
    assert hashlib.sha256(proof.to_json().encode()).hexdigest().startswith(FIXED_PROOFS[project])
    assert prover.verify(
        bn254_file(project, "verification_key.json"), bn254_file(project, "public.json"), proof, insecure_key=True
    )
