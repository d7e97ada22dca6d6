"""The `groth16` command, as its user sees it: exit codes, lines on stderr, and files."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import prover
import prover.bench
from prover.timeline.timeline import Timeline
from tests import command
from tests.cases import CASE, EXAMPLES, FIXED_R, FIXED_S, ROOT, data_file, find_snarkjs, run_snarkjs
from tests.constants import R

MIXED, MIMC, SMALL = CASE["mixed"], CASE["mimc"], CASE["multiplier"]
FIXED = "--insecure-blinding", f"{FIXED_R},{FIXED_S}"

groth16 = command.groth16


@pytest.fixture
def false_witness(tmp_path_factory):
    content = bytearray(SMALL.witness.read_bytes())
    content[-32] ^= 1
    path = tmp_path_factory.mktemp("inputs") / "false.wtns"
    path.write_bytes(content)
    return path


def files(folder="."):
    return sorted(os.listdir(folder))


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True, timeout=600)


def imports_of(result):
    """Of a Python that ran with `-X importtime`."""
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_help_imports_nothing_slow():
    result = python("-X", "importtime", "-m", "prover", "--help")
    imported = imports_of(result)
    assert result.returncode == 0 and "prove" in result.stdout and "typer" in imported
    assert not imported & {"numpy", "numba", "matplotlib"}


def test_verifying_needs_no_numba(tmp_path):
    for code, *line in (
        (0, "verify", MIXED.key, MIXED.public, MIXED.proof_fixed),
        (1, "verify", MIMC.key, SMALL.public, MIMC.proof_fixed),
        (0, "export-vk", MIXED.key, tmp_path / "vk.json"),
    ):
        result = python("-X", "importtime", "-m", "prover", *line)
        imported = imports_of(result)
        assert result.returncode == code and "numpy" in imported and not imported & {"numba", "matplotlib"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "missing command"),
        ("proof", "no such command"),
        ("prove key", "WITNESS"),
        ("prove k w p p --fast", "--fast"),
        ("prove k w p p --transfer slow", "pinned"),
        ("prove k w p p --insecure-blinding 1", "two whole numbers"),
        ("prove k w p p --insecure-blinding -1,2", "two whole numbers"),
        (f"prove k w p p --insecure-blinding 1,{R}", "below the modulus"),
        ("batch k w", "--out"),
        ("bench fft --log-size 4", "ntt-coset"),
        ("bench ntt", "--log-size"),
        ("bench ntt --log-size 31", "--log-size"),
        ("bench ntt key --log-size 4", "no KEY"),
        ("bench files key", "WITNESS"),
    ],
)
def test_bad_usage(groth16, line, cause):
    error = groth16(*line.split()).error(2)
    assert cause in error and error.endswith("--help`")


@pytest.mark.parametrize(
    ("case", "witness", "proof"), [(MIXED, "witness", "p.json"), (MIMC, "witness", "p"), (MIMC, "assignment", "p.bin")]
)
def test_fixed_blinding_gives_the_reference_files(groth16, device, case, witness, proof):
    r1cs = ["--r1cs", case.r1cs] if (case, witness) == (MIMC, "witness") else []
    outcome = groth16("prove", case.key, getattr(case, witness), proof, "public.json", *r1cs, *FIXED)
    assert (outcome.code, outcome.stdout) == (0, "")
    assert "does not hide the witness" in outcome.stderr and repr(device) in outcome.stderr
    assert Path(proof).read_bytes() == case.proof_fixed.read_bytes()
    assert json.loads(Path("public.json").read_text()) == json.loads(case.public.read_text())


def test_fresh_proofs_differ_and_snarkjs_accepts_them(groth16):
    find_snarkjs()
    for proof in "1.json", "2.json":
        assert groth16("prove", MIXED.key, MIXED.witness, proof, "public.json").code == 0
        assert run_snarkjs("groth16", "verify", MIXED.vk, "public.json", proof).returncode == 0
    first, second = (json.loads(Path(proof).read_text()) for proof in ("1.json", "2.json"))
    assert all(first[point] != second[point] for point in ("pi_a", "pi_b", "pi_c"))


def test_a_proof_can_go_to_stdout(groth16):
    shutil.copy(SMALL.witness, "свидетель 1")
    outcome = groth16("prove", SMALL.key, "свидетель 1", "proof", "/dev/stdout")
    assert (outcome.code, outcome.stdout) == (0, SMALL.public.read_text())


def test_a_false_witness_spoils_nothing(groth16, false_witness):
    Path("proof.json").write_text("earlier")
    assert groth16("prove", SMALL.key, false_witness, "proof.json", "public.json", "--timeline", "t.png").error(1)
    assert (files(), Path("proof.json").read_text()) == (["proof.json"], "earlier")


@pytest.mark.parametrize(
    ("key", "witness", "more", "cause"),
    [
        (SMALL.witness, SMALL.key, [], "order of the arguments"),
        (SMALL.r1cs, SMALL.witness, [], "groth16 setup"),
        (SMALL.key, "absent.wtns", [], "absent.wtns: no such file"),
        (SMALL.key, MIXED.witness, [], "witness.wtns"),
        (MIXED.key, data_file("snarkjs/mixed/input.json"), [], "groth16 witness"),
        (data_file("snarkjs/other_curve/circuit.zkey"), SMALL.witness, [], "BN254"),
        (MIMC.key, MIMC.witness, [], "r1cs"),
        (SMALL.key, SMALL.witness, ["--device", "tpu"], "unknown device"),
        (SMALL.key, SMALL.witness, ["--device", "cuda:99"], "GPU"),
        (SMALL.key, SMALL.witness, ["--host-memory", "plenty"], "plenty"),
        (SMALL.key, SMALL.witness, ["--host-memory", "1KiB"], "memory"),
    ],
)
def test_bad_input_writes_nothing(groth16, key, witness, more, cause):
    assert cause in groth16("prove", key, witness, "proof.json", "public.json", *more).error(2)
    assert files() == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("prove key w absent/proof public", "does not exist"),
        ("prove key w proof w", "would overwrite the input"),
        ("prove key w proof ./proof", "same file"),
        ("prove key w proof public --timeline t.pdf", ".png"),
        ("batch key w --out key", "cannot be a directory"),
        ("batch key w --out new/out --concat w", "would overwrite the input"),
        ("bench files key w --json key", "would overwrite the input"),
    ],
)
def test_outputs_are_checked_before_the_key_is_loaded(groth16, monkeypatch, line, cause):
    shutil.copy(SMALL.key, "key")
    shutil.copy(SMALL.witness, "w")
    monkeypatch.setattr(prover.Prover, "__init__", lambda *_, **__: pytest.fail("the key was loaded"))
    assert cause in groth16(*line.split()).error(2)
    assert files() == ["key", "w"]


@pytest.mark.parametrize(
    ("key", "witness", "cause"),
    [
        (SMALL.key, MIXED.witness, "--O1"),
        (SMALL.key, MIMC.assignment, "--O1"),
        (SMALL.key, data_file("snarkjs/other_curve/witness.wtns"), "BN254"),
        (SMALL.key, SMALL.public, "groth16 witness"),
        (MIMC.key, MIMC.witness, "--r1cs"),
    ],
)
def test_a_wrong_witness_is_refused_before_the_key_is_loaded(groth16, monkeypatch, key, witness, cause):
    monkeypatch.setattr(prover.Prover, "__init__", lambda *_, **__: pytest.fail("the key was loaded"))
    assert cause in groth16("prove", key, witness, "proof.json", "public.json").error(2)


@pytest.mark.parametrize(
    "line",
    [
        "prove key w w2 public",
        "prove key w vk public",
        "export-vk vk key",
        "prove key w proof public --timeline k.json",
    ],
)
def test_no_key_or_witness_is_taken_for_an_output(groth16, line):
    originals = {"key": SMALL.key, "k.json": MIMC.key, "w": SMALL.witness, "w2": SMALL.witness, "vk": SMALL.vk}
    for name, path in originals.items():
        shutil.copy(path, name)
    assert "is named as an output, but is a" in groth16(*line.split()).error(2)
    assert {name: Path(name).read_bytes() for name in files()} == {
        name: p.read_bytes() for name, p in originals.items()
    }


def test_ctrl_c(groth16, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(prover.Prover, "prove", interrupt)
    outcome = groth16("prove", SMALL.key, SMALL.witness, "proof.json", "public.json")
    assert (outcome.code, outcome.stderr.splitlines()[-1], files()) == (130, "interrupted", [])


def test_prove_saves_a_timeline(groth16):
    assert groth16("prove", MIXED.key, MIXED.witness, "proof", "public", "--timeline", "t.json").code == 0
    assert 0 < Timeline.load("t.json").summary().gpu_busy < 1


def test_a_second_process_compiles_nothing_and_imports_only_what_it_uses(groth16, device, tmp_path):
    arguments = "prove", MIXED.key, MIXED.witness, tmp_path / "proof.json", tmp_path / "public.json", *FIXED
    assert groth16(*arguments).code == 0
    Path("proof.json").unlink()
    script = (
        "import sys; from field.device.compiling.cache import observe_compiles; from prover.cli import main\n"
        "with observe_compiles(lambda name: sys.exit(f'compiled {name}')): sys.exit(main())"
    )
    result = python("-X", "importtime", "-c", script, *arguments, "--device", device.name)
    assert result.returncode == 0, result.stderr
    unused = {
        "matplotlib",
        "tqdm",
        "numba.cuda.api",
        "wasmtime",
        "httpx",
        "prover.circuit",
        "prover.filecoin.statement",
        "prover.bench",
    }
    assert "numba" in imports_of(result) and not imports_of(result) & unused
    assert Path("proof.json").read_bytes() == MIXED.proof_fixed.read_bytes()


@pytest.mark.parametrize(("case", "key"), [(MIXED, "vk"), (MIXED, "key"), (MIMC, "vk"), (MIMC, "key")], ids=str)
def test_verify(groth16, case, key):
    assert groth16("verify", getattr(case, key), case.public, case.proof_fixed) == (0, "the proof is valid\n", "")
    public = json.loads(case.public.read_text())
    Path("other.json").write_text(json.dumps(["5", *public[1:]]))
    assert "does not verify" in groth16("verify", getattr(case, key), "other.json", case.proof_fixed).error(1)
    Path("short.json").write_text(json.dumps(public[1:]))
    assert "short.json: has" in groth16("verify", getattr(case, key), "short.json", case.proof_fixed).error(2)


def test_verify_takes_the_result_of_full_prove_as_both_files(groth16):
    proof, public = (json.loads(path.read_text()) for path in (SMALL.proof_fixed, SMALL.public))
    Path("both.json").write_text(json.dumps({"proof": proof, "publicSignals": public}))
    assert groth16("verify", SMALL.vk, "both.json", "both.json").code == 0


def test_verify_names_the_false_proof_among_several(groth16):
    public = json.loads(MIMC.public.read_text())
    Path("all").write_bytes(MIMC.proof_fixed.read_bytes() * 3)
    Path("publics").write_text(json.dumps([public, ["5"], public]))
    assert "1 of 3 proofs (at index 1)" in groth16("verify", MIMC.vk, "publics", "all").error(1)
    assert "one list for each proof" in groth16("verify", MIMC.vk, MIMC.public, "all").error(2)


def test_verify_names_a_point_that_no_key_accepts(groth16):
    proof = json.loads(MIXED.proof_fixed.read_text())
    swapped = [pair[::-1] for pair in proof["pi_b"][:2]]
    for change, cause in ({"pi_b": swapped}, "B is not on the curve"), ({"pi_c": ["0", "2", "1"]}, "C is outside"):
        Path("proof").write_text(json.dumps(proof | change))
        assert cause in groth16("verify", MIXED.vk, MIXED.public, "proof").error(1)


def test_batch_tells_like_names_apart_and_concatenates(groth16):
    outcome = groth16("batch", MIMC.key, *[MIMC.assignment] * 2, "--out", "a/b", "--concat", "all.bin")
    assert outcome.code == 0 and "2 of 2" in outcome.stderr
    names = [f"{index}-assignment.{part}" for index in (0, 1) for part in ("proof.bin", "public.json")]
    assert files("a/b") == [*names, "all.publics.json"]
    first, second = (Path("a/b", name).read_bytes() for name in names[::2])
    assert first != second and Path("all.bin").read_bytes() == first + second
    assert groth16("verify", MIMC.vk, "a/b/all.publics.json", "all.bin")[:2] == (0, "all 2 proofs are valid\n")


def test_a_bad_witness_fails_alone(groth16, false_witness):
    outcome = groth16("batch", SMALL.key, false_witness, SMALL.witness, "--out", "out", "--concat", "all.bin", *FIXED)
    (error,) = [line for line in outcome.stderr.splitlines() if line.startswith("error: ")]
    assert outcome.code == 1 and "false.wtns" in error
    assert (files(), files("out")) == (["out"], ["witness.proof.json", "witness.public.json"])
    assert Path("out/witness.proof.json").read_bytes() == SMALL.proof_fixed.read_bytes()


def test_a_batch_with_no_good_witness_leaves_nothing(groth16, false_witness):
    outcome = groth16("batch", SMALL.key, "absent.wtns", false_witness, "--out", "out", "--timeline", "t.png")
    assert (outcome.code, outcome.stderr.count("error: "), files()) == (2, 2, [])


def test_bench_appends_a_line_for_each_measurement(groth16):
    Path("results").write_text('{"name": "earlier", "log_size": 0, "verified": true}\n')
    outcome = groth16("bench", "ntt", "--log-size", 3, "--log-size", 5, "--repeats", 1, "--json", "results")
    assert (outcome.code, len(outcome.stdout.splitlines())) == (0, 2)
    records = [json.loads(line) for line in Path("results").read_text().splitlines()]
    assert [(record["name"], record["log_size"]) for record in records] == [("earlier", 0), ("ntt", 3), ("ntt", 5)]
    assert all(record["verified"] for record in records) and {"seconds", "device"} <= records[-1].keys()


@pytest.mark.extended
def test_bench_of_files_saves_a_timeline(groth16):
    assert groth16("bench", "files", SMALL.key, SMALL.witness, "--repeats", 1, "--timeline", "t.json").code == 0
    assert Timeline.load("t.json").summary().gpu_busy > 0


def test_bench_fails_on_a_wrong_result(groth16, monkeypatch):
    class Wrong:
        verified, timeline, device = False, None, "cpu"

    monkeypatch.setattr(prover.bench, "run_benchmark", lambda *_: Wrong())
    assert "wrong result" in groth16("bench", "ntt", "--log-size", 3).error(1)


@pytest.mark.parametrize("page", ["docs/command-line.md", "examples/README.md"])
@pytest.mark.extended
def test_the_documented_commands_work(groth16, page):
    Path("examples").symlink_to(EXAMPLES)
    lines = re.findall(r"^groth16 (.*)", (ROOT / page).read_text(), re.MULTILINE)
    assert lines and [groth16(*shlex.split(line)).code for line in lines] == [0] * len(lines)
