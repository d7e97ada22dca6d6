import json
import os
import re
import subprocess
import sys

import pytest

import prover
from field.parameters import BN254
from prover.circom import calldata, verifier_contract
from prover.cli.app import app, main
from prover.cli.snarkjs import pointer_for
from prover.formats.iden3.wtns import write_witness
from prover.formats.scalars import limbs_from_ints
from tests import command
from tests.cases import CASE, ROOT, run_snarkjs
from tests.circom.support import FACTORS, QUIRKS, compile_circuit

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


def test_a_line_of_files_alone_builds_no_parser(tmp_path, monkeypatch):
    monkeypatch.setattr("typer.main.get_command", None)
    proof, public = tmp_path / "proof.json", tmp_path / "public.json"
    for line in (
        ["witness", WASM, INPUTS, tmp_path / "witness.wtns"],
        ["prove", KEY, tmp_path / "witness.wtns", proof, public],
        ["fullprove", INPUTS, WASM, KEY, proof, public],
        ["verify", VK, public, proof],
    ):
        assert main(list(map(str, line))) == 0


def test_a_proof_on_bls12_381_loads_no_kernel_of_bn254(tmp_path):
    script = (
        "from prover.cli import main; from field.device.compiling.cpu_compiler import _loaded\n"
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
        ("g16s a b c", "run `groth16 setup a b c`"),
        ("zkey contribute", "run `groth16 contribute old.zkey new.zkey"),
        ("plonk setup", "does not have"),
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


def test_a_batch_of_inputs_in_which_a_bad_one_fails_alone(groth16, tmp_path):
    texts = {"a": '{"p": 3, "q": 5}', "false": '{"p": 1, "q": 5}', "torn": '{"p": 3', "b": '{"p": "7", "q": 11}'}
    for name, text in texts.items():
        (tmp_path / f"{name}.json").write_text(text)
    groth16("witness", WASM, INPUTS, "c.wtns")
    files = [*(f"{name}.json" for name in texts), "c.wtns"]
    code, _, stderr = groth16("batch", KEY, *files, "--calculator", WASM, "--out", "out")
    assert code == 2 and "false.json: the inputs fail an assert" in stderr and "torn.json: " in stderr
    publics = {path.name[0]: json.loads(path.read_text()) for path in tmp_path.glob("out/*.public.json")}
    assert publics == {"a": ["15"], "b": ["77"], "c": [str(2**32 + 1)]}


def test_info_says_how_witnesses_are_computed(groth16):
    text = groth16("info", WASM).stdout
    assert re.search(r"inputs +2\n +witnesses +by a program of \d+ instructions\n", text)


@pytest.mark.extended
def test_bench_times_the_witness_one_proof_and_the_rate(groth16, tmp_path, monkeypatch):
    monkeypatch.setattr("prover.bench.proofs._THROUGHPUT_SECONDS", 0)
    assert "an INPUT" in groth16("bench", "circom", KEY, WASM).error(2)
    assert groth16("bench", "circom", KEY, WASM, INPUTS, "--repeats", 1, "--json", "line").code == 0
    record = json.loads((tmp_path / "line").read_text())
    assert record["verified"] and min(record["witness_seconds"], record["proofs_per_second"]) > 0
    (tmp_path / "false.json").write_text('{"p": 1, "q": 5}')
    assert "fail an assert" in groth16("bench", "circom", KEY, WASM, INPUTS, "false.json").error(1)


def test_check_names_signals_unless_the_sym_is_of_another_compilation(groth16, tmp_path, monkeypatch):
    monkeypatch.setattr("prover.formats.iden3.symbols._PIECE_BYTES", 7)
    source = """template T() { signal input a, b; signal copy <== a; signal square <== copy * b;
        signal output out <== square * b; } component main = T();"""
    compile_circuit(tmp_path, source, "--r1cs", "--sym", "--O1")
    write_witness("false.wtns", limbs_from_ints([1, 21, 2, 3, 7]), BN254)
    names = "on wires 2 (main.a), 3 (main.b), 4 (main.square);"
    assert names in groth16("check", "circuit.r1cs", "false.wtns").error(1)
    symbols = tmp_path / "circuit.sym"
    symbols.write_bytes(symbols.read_bytes().replace(b"\n", b"\r\n").strip())
    assert names in groth16("check", "circuit.r1cs", "false.wtns").error(1)
    compile_circuit(tmp_path, source, "--sym", "--O0")
    assert "3 (main.b), 4;" in groth16("check", "circuit.r1cs", "false.wtns").error(1)


def test_python_proves_from_an_input_file_and_wants_a_keys_path(device):
    with prover.Prover(KEY, calculator=WASM, device=device) as opened:
        assert opened.prove(INPUTS).public == (2**32 + 1,)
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
