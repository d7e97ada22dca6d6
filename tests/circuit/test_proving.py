import subprocess
import sys

import numpy as np
import pytest

from field.parameters import BLS12_381, BN254, CURVES
from prover import Prover, UnsatisfiedError
from prover.circuit import ConstraintSystem
from prover.circuit.gadgets import bits_of_bytes, sha256
from prover.formats.iden3.r1cs import read_r1cs
from prover.formats.iden3.wtns import open_witness
from prover.protocol.keygen.setup import SeededSetup
from prover.r1cs.analysis import densities_of
from tests.cases import ROOT, run_snarkjs
from tests.circuit.support import cubic, rows_of


def test_witnesses_go_straight_into_lent_buffers(device):
    circuit = cubic().repeat(3)
    key = SeededSetup(device.stream(), circuit.constraints, densities_of(circuit.constraints))
    with Prover(key, r1cs=circuit.constraints, device=device) as prover, prover.lend() as assignment:
        for x in (np.array([3, 4, 5]), np.array([0, 9, 1])):
            assignment.witness[:] = 2**64 - 1
            assert circuit.witness({"x": x, "y": x**3 + x + 5}, out=assignment.witness) is assignment.witness
            assert list(prover.prove(assignment).public) == (x**3 + x + 5).tolist()
        with pytest.raises(UnsatisfiedError) as caught:
            prover.prove(circuit.witness({"x": [3, 3, 3], "y": [35, 35, 36]}))
    assert circuit.names[caught.value.constraint] == "copy[2]/cubic/result"


@pytest.mark.parametrize("curve", CURVES, ids=str)
def test_exports_read_back(tmp_path, curve):
    circuit = cubic(curve).repeat(2)
    circuit.write_r1cs(tmp_path / "c.r1cs")
    circuit.write_wtns(tmp_path / "w.wtns", witness := circuit.witness({"x": [3, 1], "y": [35, 7]}))
    open_witness(tmp_path / "w.wtns", BLS12_381).read_into(read := np.empty_like(witness))
    constraints = read_r1cs(tmp_path / "c.r1cs")
    assert np.array_equal(read, witness) and (constraints.wire_count, constraints.public_count) == (7, 2)
    assert constraints.curve == curve and rows_of(constraints) == rows_of(circuit.constraints)


@pytest.mark.parametrize("curve", [BLS12_381, pytest.param(BN254, marks=pytest.mark.slow)], ids=str)
def test_snarkjs_accepts_an_exported_witness_and_refuses_a_wrong_one(tmp_path, curve):
    inner, system = ConstraintSystem(curve), ConstraintSystem(curve)
    x, y, z = inner.private_input("xyz", 3)
    inner.public_output("out", (x + 2 * y + 3 * z + 4) ** 2)
    digest = [word.value for word in sha256(bits_of_bytes(system.private_input("message", 3)))]
    copies = system.repeat("square", inner.compile(), [{"xyz": [word, word, 1]} for word in digest])
    x = system.public_input("x")
    copies += system.repeat("aliased", inner.compile(), [{"xyz": [x, x, 1]}])
    system.public_output("out", [copy["out"] for copy in copies])
    circuit, r1cs, wtns = system.compile(), tmp_path / "c.r1cs", tmp_path / "w.wtns"
    circuit.write_r1cs(r1cs)
    circuit.write_wtns(wtns, witness := circuit.witness({"message": b"abc", "x": 7}))
    accepted = run_snarkjs("wtns", "check", r1cs, wtns)
    assert accepted.returncode == 0 and "WITNESS IS CORRECT" in accepted.stdout
    witness[1000, 0] ^= 1
    circuit.write_wtns(wtns, witness)
    refused = run_snarkjs("wtns", "check", r1cs, wtns)
    assert refused.returncode != 0 and f"at constraint {circuit.first_failure(witness).index}\n" in refused.stdout


def test_proving_does_not_import_the_builder():
    code = "import sys, prover.pipeline.prover; print(*(name for name in sys.modules if 'prover.circuit.' in name))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "\n"
