"""`groth16 info` and `describe`."""

import hashlib
import re
import shutil

import pytest

from field.device import DeviceError
from prover import InputError, Prover, describe, extras
from prover.cli import machine
from prover.formats.scalars import ints_from_limbs
from prover.memory.budget import parse_size
from tests import command
from tests.cases import CASE, data_file
from tests.formats.support import load_witness, shown_values

MIXED, MIMC = CASE["mixed"], CASE["mimc"]

groth16 = command.groth16


@pytest.mark.parametrize(
    ("path", "facts"),
    [
        (MIXED.key, {"wires": "787", "public signals": "7", "constraints": "785", "domain": "2^10"}),
        (MIXED.r1cs, {"wires": "787", "public signals": "7", "constraints": "785", "domain": "2^10"}),
        (MIMC.key, {"wires": "647", "public signals": "1", "domain": "2^10"}),
        (MIMC.assignment, {"wires": "647", "public signals": "1", "constraints": "644"}),
        (MIXED.witness, {"wires": "787"}),
        (MIXED.vk, {"public signals": "7"}),
        (MIMC.vk, {"public signals": "1"}),
        (MIXED.public, {"proofs": "1", "public signals": "7"}),
        (MIXED.proof_fixed, {"proofs": "1, not verified"}),
        (MIMC.proof_fixed, {"proofs": "1, not verified", "size": "192 bytes"}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_every_kind_is_described(groth16, device, path, facts):
    description = describe(path, device=device)
    assert facts.items() <= description.facts.items()
    assert groth16("info", path, "--device", device.name) == (0, f"{description}\n", "")


@pytest.mark.parametrize("path", [MIXED.key, MIMC.key, MIMC.vk], ids=lambda path: path.name)
def test_the_digest_is_of_the_whole_file(device, monkeypatch, path):
    monkeypatch.setattr("prover.files.source._HASHED_BYTES", 1000)
    assert describe(path, device=device).facts["BLAKE2b-512"] == hashlib.blake2b(path.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("key", "witness"), [(MIXED.key, MIXED.witness), (MIMC.key, MIMC.assignment)], ids=["zkey", "params"]
)
def test_the_least_budgets_are_enough_and_not_generous(device, key, witness):
    gpu, host = map(parse_size, re.findall(r"[\d.]+\w*B", describe(key, device=device).facts["least budgets"]))
    with Prover(key, device=device, gpu_memory=gpu, host_memory=host) as prover:
        prover.prove(witness)
    with pytest.raises(InputError, match="needs at least"):
        Prover(key, device=device, gpu_memory=gpu * 98 // 100)


def test_nothing_of_a_witness_is_shown(groth16):
    values = ints_from_limbs(load_witness(MIMC.witness))
    for path in MIMC.witness, MIMC.assignment:
        shown = groth16("info", path).stdout
        assert "wires" in shown and "BLAKE2b" not in shown and not shown_values(shown, values)


def test_html_is_escaped(tmp_path):
    page = describe(shutil.copy(MIMC.vk, tmp_path / "<b>.vk"))._repr_html_()
    assert "&lt;b&gt;.vk" in page and "<b>" not in page and "public signals</th>" in page


def test_other_files_are_refused_by_name(groth16):
    assert "PLONK" in groth16("info", data_file("snarkjs/plonk/circuit.zkey")).error(2)


def test_the_machine(groth16, device):
    outcome = groth16("info")
    assert outcome.code == 0 and re.search(rf"{device.name} +{re.escape(device.description)};", outcome.stdout)


def test_what_is_missing_comes_with_its_remedy(groth16, monkeypatch, tmp_path):
    def without_a_compiler(name, get_device=machine.get_device):
        if name != "cpu":
            raise DeviceError("install the compiler")
        return get_device(name)

    (tmp_path / "file").touch()
    monkeypatch.setenv("GROTH16_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(machine, "gpu_count", lambda: 2)
    monkeypatch.setattr(machine, "get_device", without_a_compiler)
    monkeypatch.setattr(extras, "EXTRAS", {"notebooks": ("json",), "serve": ("json", "absent"), "cluster": ("json",)})
    shown = groth16("info").stdout
    assert re.search("cuda:1 +not usable: install the compiler", shown) and "set GROTH16_CACHE_DIR" in shown
    assert re.findall(r"pip install '\.\[(\w+)\]'", shown) == ["serve"]


def test_a_progress_bar_changes_no_fact():
    assert str(describe(MIMC.key, progress=True)) == str(describe(MIMC.key))
