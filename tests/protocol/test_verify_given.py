"""`prover.verify` takes each of its arguments as callers have it."""

import json
from dataclasses import replace

import numpy as np
import pytest

import prover
from prover import InputError
from prover.formats.proofs import proof_to_bytes
from tests.cases import CASE, data_file

SMALL = CASE["multiplier"]
FILES = SMALL.vk, SMALL.public, SMALL.proof_fixed
FORMS = {
    "name": str,
    "bytes": lambda path: path.read_bytes(),
    "memoryview": lambda path: memoryview(path.read_bytes()),
    "text": lambda path: path.read_text(),
    "text with a byte-order mark": lambda path: f"\ufeff\n{path.read_text()}",
    "parsed": lambda path: json.loads(path.read_text()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_every_argument(form):
    key, public, proof = map(FORMS[form], FILES)
    assert prover.verify(key, public, proof)
    assert not prover.verify(key, ["34"], proof)


def test_objects_and_binary_forms():
    key, proof = prover.load_verifying_key(SMALL.key.read_bytes()), prover.load_proof(SMALL.proof_fixed)
    assert isinstance(key, prover.VerifyingKey) and isinstance(proof, prover.ProofPoints)
    assert key == prover.load_verifying_key(SMALL.vk)
    assert prover.verify(key, np.array([33]), proof)
    assert prover.verify(key, ("0x21",), f"0x{proof_to_bytes(proof).hex()}\n")
    both = {"proof": json.loads(SMALL.proof_fixed.read_text()), "publicSignals": ["33"]}
    assert prover.verify(key, both, both)


def test_a_file_may_be_named_like_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "[1] public").write_text("[33]")
    assert prover.verify(SMALL.vk, "[1] public", SMALL.proof_fixed)


@pytest.mark.parametrize(
    ("position", "value", "words"),
    [
        (0, None, "the verifying key cannot be of type NoneType"),
        (0, {"a": 1}, "the verifying key: expected a verifying key"),
        (1, 33, "cannot be of type int"),
        (1, [33.0], "floating-point"),
        (1, [object()], "cannot be read as JSON"),
        (1, [10**5000], "cannot be read as JSON"),
        (1, [[33], [33]], "is for 2 proofs"),
        (2, '{"pi_a": ["1', "the proof: is truncated"),
        (2, "absent.json", "absent.json: no such file"),
        (2, data_file("arkworks/bn128.proof.bin").read_bytes(), "for the curve BN254, but .* is for BLS12-381"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_wrong_arguments_are_named(position, value, words):
    with pytest.raises(InputError, match=words):
        prover.verify(*FILES[:position], value, *FILES[position + 1 :])


def test_many_proofs_get_a_verdict_each(tmp_path):
    proof = prover.load_proof(SMALL.proof_fixed)
    data, false = proof_to_bytes(proof), prover.ProofPoints(proof.a, proof.b, proof.c - proof.c)
    proofs = [proof, data, false, SMALL.proof_fixed, prover.Proof(proof, ())]
    publics = [[33], SMALL.public, (33,), ["34"], np.array([33])]
    assert prover.verify_many(SMALL.vk, publics, iter(proofs)) == [True, True, False, False, True]
    (tmp_path / "publics").write_text("[[33], [1], [33]]")
    assert prover.verify_many(SMALL.vk, tmp_path / "publics", data * 3) == [True, False, True]
    assert prover.verify_many(SMALL.vk, [], []) == []
    forgeable = replace(key := prover.load_verifying_key(SMALL.vk), delta_g2=key.gamma_g2)
    for arguments, words in [
        ((key, [[33]], [proof, proof]), "2 proofs but 1 lists"),
        ((key, [33], [proof]), "the public signals of proof 0 cannot be of type int"),
        ((key, [[33], [33]], [proof, data[1:]]), "proof 1: expected a proof"),
        ((forgeable, [[33]], [proof]), "anyone can forge"),
    ]:
        with pytest.raises(InputError, match=words):
            prover.verify_many(*arguments)
