import json
import os
import subprocess
import sys

import pytest

import prover
from field.parameters import BN254
from prover.circom import calldata, verifier_contract
from prover.cli.app import app
from prover.cli.snarkjs import pointer_for
from tests import command
from tests.cases import CASE, ROOT, run_snarkjs
from tests.circom.support import FACTORS, QUIRKS

groth16 = command.groth16

INPUTS, WASM, KEY, VK = (
    FACTORS / name for name in ("input.json", "circuit.wasm", "circuit.zkey", "verification_key.json")
)


def test_witness_writes_snarkjss_bytes_and_may_replace_them(groth16, tmp_path):
    assert groth16("witness", WASM, INPUTS, "ours.wtns") == groth16("witness", WASM, INPUTS, "ours.wtns") == (0, "", "")
    run_snarkjs("wtns", "calculate", WASM, INPUTS, tmp_path / "theirs.wtns")
    assert (tmp_path / "ours.wtns").read_bytes() == (tmp_path / "theirs.wtns").read_bytes()


def test_from_inputs_to_the_chain(groth16, tmp_path):
    assert groth16("fullprove", INPUTS, WASM, KEY, "proof.json", "public.json").code == 0
    assert json.loads((tmp_path / "public.json").read_text()) == [str(2**32 + 1)]
    assert groth16("verify", VK, "public.json", "proof.json").code == 0
    assert "OK!" in run_snarkjs("groth16", "verify", VK, tmp_path / "public.json", tmp_path / "proof.json").stdout
    assert groth16("export-verifier", KEY, "Verifier.sol").code == 0
    assert (tmp_path / "Verifier.sol").read_text() == verifier_contract(VK)
    assert groth16("export-calldata", "public.json", "proof.json").stdout == calldata([2**32 + 1], "proof.json") + "\n"


@pytest.mark.parametrize(
    "text, code, message",
    [
        ('{"p": 1, "q": 5}', 1, "template InRange, line 13"),
        ('{"p": 2.5, "q": 5}', 2, "'p'"),
        ('{"p": 3}', 2, "lack 'q'"),
    ],
)
def test_a_failure_writes_nothing(text, code, message, groth16, tmp_path):
    (tmp_path / "input.json").write_text(text)
    assert message in groth16("witness", WASM, "input.json", "witness.wtns").error(code)
    assert message in groth16("fullprove", "input.json", WASM, KEY, "proof.json", "public.json").error(code)
    assert os.listdir() == ["input.json"]


def test_a_proof_on_bls12_381_loads_no_kernel_of_bn254(tmp_path):
    script = (
        "from prover.cli import main; from field.device.cpu_compiler import _loaded\n"
        "print(main(), {kernel.field.curve.name for kernel in _loaded if kernel.field})"
    )
    files = CASE["mixed"].key, CASE["mixed"].witness, tmp_path / "proof.json", tmp_path / "public.json"
    line = sys.executable, "-c", script, "prove", *files, "--device", "cpu"
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.stdout == "0 {'BLS12-381'}\n", done.stderr


def test_files_that_do_not_belong_together(groth16, tmp_path):
    def fullprove(*files):
        return groth16("fullprove", *files, "proof.json", "public.json").error(2)

    assert "BN254, but" in (message := fullprove(INPUTS, WASM, CASE["mixed"].key)) and "BLS12-381" in message
    assert "order of the arguments" in fullprove(WASM, INPUTS, KEY)
    (tmp_path / "input.json").write_text('{"a": 5, "m": [1, 2, 3, 4], "p": [6, 7], "ps": [8, 9, 10, 11]}')
    assert "quirks.wasm: it has 9 wires" in fullprove("input.json", QUIRKS, KEY)
    assert "needs more than" in groth16("witness", WASM, INPUTS, "w.wtns", "--memory-limit", "1KiB").error(2)
    assert "above 0" in groth16("witness", WASM, INPUTS, "w.wtns", "--time-limit", "0").error(2)


def test_a_prover_takes_a_wasm_and_then_dicts(device):
    with prover.Prover(KEY, calculator=WASM, device=device) as opened:
        results = list(opened.prove_each({"p": p, "q": 7} for p in (2, 1, 3)))
    assert [results[0].public, results[2].public] == [(14,), (21,)]
    assert isinstance(results[1], prover.ProofError) and "InRange" in str(results[1])


@pytest.mark.parametrize(
    "typed, pointer",
    [
        ("groth16 prove a b c d", "run `groth16 prove a b c d`"),
        ("wtns calculate a b c", "run `groth16 witness a b c`"),
        ("zkey export verificationKey a b", "run `groth16 export-vk a b`"),
        ("g16s a b c", "needs snarkjs"),
        ("zkey contribute", "does not have"),
    ],
)
def test_snarkjss_spellings_get_a_pointer(typed, pointer, groth16):
    assert pointer in groth16(*typed.split()).error(2)


def test_no_command_of_ours_is_taken_for_snarkjss():
    names = [each.callback.__name__.replace("_", "-") for each in app.registered_commands]
    assert "export-vk" in names and not any(pointer_for([name]) for name in names)


def test_a_circuits_inputs_are_never_taken_for_an_output(groth16, tmp_path):
    (tmp_path / "input.json").write_bytes(INPUTS.read_bytes())
    assert "is named as an output" in groth16("fullprove", INPUTS, WASM, KEY, "proof.json", "input.json").error(2)
    assert (tmp_path / "input.json").read_bytes() == INPUTS.read_bytes()


def test_python_says_what_it_wants_in_place_of_a_path_or_bytes(device):
    with prover.Prover(KEY, calculator=WASM, device=device) as opened, pytest.raises(prover.InputError) as refusal:
        opened.prove(INPUTS)
    assert "read_inputs" in str(refusal.value)
    with pytest.raises(prover.InputError, match=r"path of a \.zkey .*not bytes"):
        prover.Prover(KEY.read_bytes())


def test_an_input_of_r_or_more_needs_its_flag(groth16, tmp_path):
    (tmp_path / "input.json").write_text(json.dumps({"p": str(BN254.r + 3), "q": 5}))
    for line in ("witness", WASM, "input.json", "w.wtns"), ("fullprove", "input.json", WASM, KEY, "p.json", "s.json"):
        assert "'p' is not below the modulus" in groth16(*line).error(2)
        assert groth16(*line, "--reduce-inputs").code == 0
    assert json.loads((tmp_path / "s.json").read_text()) == ["15"]
    assert (tmp_path / "w.wtns").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("point", "abc")
def test_calldata_refuses_a_point_off_its_curve(point, groth16, tmp_path):
    proof = json.loads(CASE["mixed"].proof_fixed.read_text())
    proof[f"pi_{point}"][0] = proof[f"pi_{point}"][1]
    (tmp_path / "proof.json").write_text(json.dumps(proof))
    outcome = groth16("export-calldata", CASE["mixed"].public, "proof.json")
    assert f"{point.upper()} cannot be sent: the point is not on the curve" in outcome.error(2) and not outcome.stdout
