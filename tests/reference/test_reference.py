"""The reference is checked in its turn: against snarkjs, and against bellman's way of proving."""

from dataclasses import astuple

import pytest

from prover.formats.proofs import read_proofs, read_publics
from prover.protocol.verification.verifier import Verifier
from tests.cases import FIXED_R, FIXED_S, run_snarkjs
from tests.constants import R
from tests.reference import EDGE_CIRCUITS, Setup, write_files
from tests.reference.groth16 import divide, dot, g1


@pytest.mark.parametrize("name", EDGE_CIRCUITS)
def test_edge_circuits_are_satisfied(name):
    assert EDGE_CIRCUITS[name].is_satisfied()


@pytest.mark.parametrize("rows", [8, 9, 32, 33])
def test_chains_have_the_rows_that_their_names_say(rows):
    assert len(EDGE_CIRCUITS[f"{rows}_rows"].rows) == rows


@pytest.mark.parametrize("name", EDGE_CIRCUITS)
def test_expected_proof_is_what_bellmans_formula_gives(name):
    circuit = EDGE_CIRCUITS[name]
    setup, size = Setup(circuit, "bellman"), circuit.domain_size
    root = pow(7, (R - 1) // size, R)

    def interpolate(values):
        return [divide(sum(v * pow(root, -i * j % size, R) for i, v in enumerate(values)), size) for j in range(size)]

    a, b = interpolate(circuit.evaluations(0)), interpolate(circuit.evaluations(1))
    # A B - C = H (X^size - 1), so H is the upper half of A B.
    h = [sum(a[i] * b[size + power - i] for i in range(power + 1, size)) for power in range(size - 1)]
    proof_a = setup.alpha + dot(circuit.witness, setup.u) + FIXED_R * setup.delta
    proof_b = setup.beta + dot(circuit.witness, setup.v) + FIXED_S * setup.delta
    proof_c = dot(h, setup.h) + dot(circuit.witness[circuit.public_count + 1 :], setup.private)
    proof_c += FIXED_S * proof_a + FIXED_R * proof_b - FIXED_R * FIXED_S * setup.delta

    expected = setup.proof(FIXED_R, FIXED_S)
    assert astuple(expected)[::2] == (g1(proof_a), g1(proof_c))
    assert Verifier(setup.verifying_key()).verify(expected, circuit.public)


@pytest.mark.parametrize("name", ["9_rows", "zero_and_repeated_coefficients"])
def test_snarkjs_proves_with_a_reference_key(name, tmp_path):
    files = write_files(EDGE_CIRCUITS[name], "snarkjs", tmp_path)
    proof, public = tmp_path / "proof.json", tmp_path / "public.json"
    assert run_snarkjs("groth16", "prove", files.key, files.witness, proof, public).returncode == 0
    assert read_publics(public) == [files.setup.circuit.public]
    assert Verifier(files.setup.verifying_key()).verify(read_proofs(proof)[0], files.setup.circuit.public)
