"""`groth16 setup` and `groth16 export-vk`."""

import dataclasses
import os
import random
from pathlib import Path

import pytest

import prover
from prover import InputError, Prover
from prover.formats.convention import CONVENTIONS
from prover.formats.detect import Kind, kind_of
from prover.formats.iden3.r1cs import read_r1cs
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol import key_pieces
from prover.protocol.keygen import columns
from prover.protocol.keygen.setup import Setup
from prover.r1cs.analysis import densities_of
from tests import command
from tests.cases import CASE, data_file, run_snarkjs
from tests.formats.support import sections_of, with_patch
from tests.reference.circuits import EDGE_CIRCUITS
from tests.reference.files import write_files

MIXED, MIMC, SMALL = CASE["mixed"], CASE["mimc"], CASE["multiplier"]

groth16 = command.groth16


@pytest.mark.parametrize("convention", ["snarkjs", "bellman"])
@pytest.mark.parametrize("name", EDGE_CIRCUITS)
def test_known_secrets_give_the_reference_key(stream, tmp_path, monkeypatch, name, convention):
    if name == "33_rows":
        monkeypatch.setattr(key_pieces, "_PIECE_POINTS", {True: 7, False: 7})
        monkeypatch.setattr(columns, "_STEP", 5)
    files = write_files(EDGE_CIRCUITS[name], convention, tmp_path)
    constraints, path = read_r1cs(files.r1cs), tmp_path / "ours"
    source = Setup(
        stream, constraints, CONVENTIONS[convention], densities_of(constraints), random.Random("toxic waste 0")
    )
    with path.open("wb") as file:
        key_pieces.write_key(file, stream, source)
    if convention == "bellman":
        assert path.read_bytes() == files.key.read_bytes()
        return
    ours, reference = sections_of(path), sections_of(files.key)
    for sections in ours, reference:  # The matrices' records may come in any order.
        sections[4] = sorted(sections[4][at : at + 44] for at in range(4, len(sections[4]), 44))
    assert ours == reference


@pytest.mark.filterwarnings("ignore:.*bellman itself refuses")
@pytest.mark.parametrize("key", ["key.zkey", "key.params"])
@pytest.mark.parametrize(
    "name", ["only_the_constant", "no_constraint", "no_public", "no_private", "unused_wires", "8_rows", "9_rows"]
)
def test_edge_circuits_prove(device, tmp_path, name, key):
    files = write_files(circuit := EDGE_CIRCUITS[name], "bellman", tmp_path)
    path = prover.setup(read_r1cs(files.r1cs), tmp_path / key, device=device)
    with Prover(path, r1cs=files.r1cs, device=device) as loaded:
        assert list(loaded.prove(files.witness).public) == circuit.public


def test_snarkjs_proves_with_our_key_and_each_verifies_the_other(groth16):
    assert groth16("setup", MIXED.r1cs, "key.zkey").code == groth16("export-vk", "key.zkey", "vk.json").code == 0
    assert run_snarkjs("zkey", "export", "verificationkey", "key.zkey", "their_vk.json").returncode == 0
    assert Path("vk.json").read_bytes() == Path("their_vk.json").read_bytes()

    assert run_snarkjs("groth16", "prove", "key.zkey", MIXED.witness, "theirs.json", "public.json").returncode == 0
    assert groth16("verify", "vk.json", "public.json", "theirs.json") == (0, "the proof is valid\n", "")
    assert groth16("prove", "key.zkey", MIXED.witness, "ours.json", "public.json").code == 0
    assert run_snarkjs("groth16", "verify", "vk.json", "public.json", "ours.json").returncode == 0


def test_a_params_reads_back_and_proves(groth16):
    outcome = groth16("setup", MIMC.r1cs, "key.PARAMS")
    assert (outcome.code, outcome.stdout, os.listdir()) == (0, "", ["key.PARAMS"])
    assert "for development only" in outcome.stderr
    assert os.path.getsize("key.PARAMS") == MIMC.key.stat().st_size
    assert groth16("prove", "key.PARAMS", MIMC.assignment, "proof", "public").code == 0
    assert groth16("export-vk", "key.PARAMS", "key.vk").code == 0
    assert groth16("verify", "key.vk", MIMC.public, "proof").code == 0
    assert groth16("verify", MIMC.vk, MIMC.public, "proof").error(1)


def test_every_key_has_fresh_secrets(device, tmp_path):
    keys = []
    for _ in range(2):
        random.seed(0)
        keys.append(read_verifying_key(prover.setup(SMALL.r1cs, tmp_path / "key.zkey", device=device)))
    points = [point for key in keys for point in (key.alpha_g1, key.beta_g2, key.gamma_g2, key.delta_g2, *key.ic)]
    assert len(set(points)) == len(points)


def test_a_params_that_bellman_refuses_draws_a_warning(device, tmp_path):
    files = write_files(EDGE_CIRCUITS["unused_wires"], "bellman", tmp_path)
    with pytest.warns(UserWarning, match=r"in no constraint \(2\)"):
        prover.setup(files.r1cs, tmp_path / "key.params", device=device)


@pytest.mark.parametrize(
    ("circuit", "key", "cause"),
    [
        (SMALL.r1cs, "key.bin", ".zkey (snarkjs) or .params"),
        (SMALL.r1cs, "absent/key.zkey", "does not exist"),
        (SMALL.witness, "key.zkey", "expected a constraint system"),
        (data_file("snarkjs/multiplier/circuit.circom"), "key.zkey", "--prime bls12381"),
        ("absent.r1cs", "key.zkey", "no such file"),
    ],
)
def test_bad_input_writes_nothing(groth16, circuit, key, cause):
    assert cause in groth16("setup", circuit, key).error(2)
    assert os.listdir() == []


def test_a_wire_count_beyond_the_file_allocates_nothing(groth16):
    circuit = with_patch(SMALL.r1cs, Path("circuit.r1cs"), 1, 36, b"\xff\xff\xff\xff")
    assert "4,294,967,295 wires" in groth16("setup", circuit, "key.zkey").error(2)


def test_a_circuit_must_be_whole(tmp_path):
    for circuit, cause in (dataclasses.replace(read_r1cs(SMALL.r1cs), c=None), "matrix C"), (5, "not int"):
        with pytest.raises(InputError, match=cause):
            prover.setup(circuit, tmp_path / "key.zkey")


@pytest.mark.parametrize("name", ["key.zkey", "key.params"])
def test_setup_replaces_its_own_key_but_not_a_ceremonys(groth16, name):
    assert [groth16("setup", SMALL.r1cs, name).code for _ in range(2)] == [0, 0]
    Path(name).write_bytes(
        ceremonys := SMALL.key.read_bytes() if name == "key.zkey" else MIMC.key.read_bytes() + bytes(68)
    )
    assert "a ceremony's key" in groth16("setup", SMALL.r1cs, name).error(2)
    assert Path(name).read_bytes() == ceremonys


def test_an_interrupted_setup_leaves_the_earlier_key(groth16, monkeypatch):
    def read(self, query, first, raw):
        if query == "h":  # the last of a .zkey
            raise KeyboardInterrupt

    monkeypatch.setattr(Setup, "read", read)
    Path("key.zkey").write_text("earlier")
    assert groth16("setup", SMALL.r1cs, "key.zkey").code == 130
    assert (os.listdir(), Path("key.zkey").read_text()) == (["key.zkey"], "earlier")


@pytest.mark.parametrize(("case", "name"), [(MIXED, "vk.json"), (MIXED, "vk"), (MIMC, "key.vk"), (MIMC, "vk")], ids=str)
def test_export_gives_the_reference_file(groth16, case, name):
    assert groth16("export-vk", case.key, name) == (0, "", "")
    assert Path(name).read_bytes() == case.vk.read_bytes()


@pytest.mark.parametrize(("case", "key", "name"), [(MIXED, "key", "key.vk"), (MIMC, "vk", "vk.json")], ids=str)
def test_export_crosses_conventions(groth16, case, key, name):
    assert groth16("export-vk", getattr(case, key), name).code == 0
    assert groth16("verify", name, case.public, case.proof_fixed).code == 0
    assert kind_of(name) is (Kind.VERIFYING_KEY if name == "key.vk" else Kind.VERIFYING_KEY_JSON)


def test_export_refuses(groth16):
    Path("key").write_bytes(SMALL.key.read_bytes())
    assert "would overwrite the input" in groth16("export-vk", "key", "key").error(2)
    assert "give the proving key" in groth16("export-vk", SMALL.vk, "key.vk").error(2)
    assert os.listdir() == ["key"]
