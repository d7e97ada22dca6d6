import functools
import gzip
import json
import lzma
import os

import pytest

from field.parameters import BLS12_381
from prover.errors import InputError
from prover.formats.bellman.assignment import open_assignment
from prover.formats.detect import KEYS, Kind, kind_of
from prover.formats.iden3 import wtns
from prover.formats.iden3.r1cs import read_r1cs
from prover.formats.keys import open_key
from prover.formats.proofs import read_proofs, read_publics
from prover.formats.verifying_keys import read_verifying_key
from tests.cases import CASE, data_file
from tests.formats.support import refused, saved

open_witness = functools.partial(wtns.open_witness, curve=BLS12_381)

SAMPLES = {
    Kind.ZKEY: "snarkjs/multiplier/circuit.zkey",
    Kind.PARAMS: "bellman/mimc/circuit.params",
    Kind.VERIFYING_KEY: "bellman/mimc/circuit.vk",
    Kind.VERIFYING_KEY_JSON: "snarkjs/multiplier/verification_key.json",
    Kind.VERIFYING_KEY_COMPRESSED: "arkworks/bn128.vk.bin",
    Kind.R1CS: "snarkjs/multiplier/circuit.r1cs",
    Kind.WITNESS: "snarkjs/multiplier/witness.wtns",
    Kind.ASSIGNMENT: "bellman/mimc/assignment.npz",
    Kind.UNKNOWN: "bellman/mimc/proof_fixed.bin",
    Kind.PROOF_JSON: "snarkjs/multiplier/proof.json",
    Kind.PUBLIC_JSON: "snarkjs/multiplier/public.json",
    Kind.INPUT_JSON: "snarkjs/mixed/input.json",
    Kind.CIRCOM: "snarkjs/mixed/circuit.circom",
}
READERS = {
    open_key: {Kind.ZKEY, Kind.PARAMS},
    read_verifying_key: set(KEYS),
    read_r1cs: {Kind.R1CS},
    open_witness: {Kind.WITNESS},
    open_assignment: {Kind.ASSIGNMENT},
    read_proofs: {Kind.UNKNOWN, Kind.PROOF_JSON},
    read_publics: {Kind.PUBLIC_JSON},
}
every_reader = pytest.mark.parametrize("read", READERS)


@pytest.mark.parametrize("kind", SAMPLES)
def test_kind_comes_from_content_not_name(kind, tmp_path):
    assert kind_of(saved(tmp_path / "回路 ключ.txt", data_file(SAMPLES[kind]).read_bytes())) is kind


@every_reader
def test_swapped_arguments_say_what_was_expected(read):
    for kind in SAMPLES.keys() - READERS[read]:
        with refused(data_file(SAMPLES[kind]), "expected", "but the file"):
            read(data_file(SAMPLES[kind]))


@every_reader
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4211\n", "git lfs pull"),
        (lzma.compress(b"zkey"), "unpack"),
        (gzip.compress(b"zkey", mtime=0), "unpack"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"ptau\1\0\0\0", "groth16 setup circuit.r1cs powers.ptau"),
        (b"g16d\1\0\0\0", "derived from"),
        (b"\1\2\3", "but the file has"),
        (b"```json\n[]\n```", "markup"),
        (b"// proof\n{}", "comment"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_content_is_named(read, content, words, tmp_path):
    with refused(tmp_path / "file", words):
        read(saved(tmp_path / "file", content))


@pytest.mark.parametrize("read", [read_proofs, read_publics, read_verifying_key])
def test_broken_json_is_named(read, tmp_path):
    for content, words in (b'{"pi_a": ["1', "truncated"), (b'{"a":' * 100_000, "nested"):
        with refused(tmp_path / "file", words):
            read(saved(tmp_path / "file", content))


@pytest.mark.parametrize(
    ("read", "name", "words"),
    [
        (open_witness, "formats/headerless.wtns", "has no .wtns header"),
        (open_key, "formats/headerless.wtns", "has no .zkey header"),
        (open_key, "arkworks/bn128.proof.bin", "has no .zkey header"),
        (read_verifying_key, "formats/seal.bin", "has no .zkey header"),
        (read_verifying_key, "third_party/sui_gnark_native/verification_key.bin", "has no .zkey header"),
        (read_proofs, "third_party/sui_gnark_native/proof.bin", "in gnark's own form"),
        (read_proofs, "formats/zokrates_proof.json", "lacks pi_a, pi_b, pi_c"),
        (read_verifying_key, "formats/zokrates.key", "lacks vk_alpha_1, vk_beta_2, vk_gamma_2, vk_delta_2, IC"),
    ],
)
def test_a_sound_file_of_another_program_gets_no_false_cause(read, name, words):
    with pytest.raises(InputError, match=words) as caught:
        read(data_file(name))
    assert not any(word in str(caught.value) for word in ("damaged", "order of", "compressed points", "inputs"))


@pytest.mark.parametrize(
    ("read", "document"),
    [
        (read_proofs, {"Ar": {}, "Bs": {}, "Krs": {}, "Commitments": [{"X": 1, "Y": 2}], "CommitmentPok": {}}),
        (read_proofs, {"pi_a": [1, 2], "commitments": ["1", "2"], "commitment_pok": ["1", "2"]}),
        (read_verifying_key, {"G1": {}, "G2": {}, "CommitmentKeys": [{"G": {"X": "5"}}]}),
        (read_proofs, bytes(256) + b"\0\0\0\1" + b"\1" * 128),
        (read_proofs, bytes(192) + b"\0\0\0\2" + b"\1" * 144),
    ],
    ids=range(5),
)
def test_gnarks_commitments_are_named(read, document, tmp_path):
    with refused(tmp_path / "file", "gnark's commitments", "not supported"):
        read(saved(tmp_path / "file", document if isinstance(document, bytes) else json.dumps(document).encode()))


@every_reader
def test_paths_that_are_not_files(read, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    os.symlink("loop", tmp_path / "loop")
    for name, words in {"": "directory", "absent": "no such file", "fifo": "pipe", "loop": "cannot be read"}.items():
        with refused(tmp_path / name, words):
            read(tmp_path / name)


@pytest.mark.parametrize("path", ["two\nlines", "nul\0", ""])
def test_odd_paths_give_one_line(path):
    with pytest.raises(InputError) as caught:
        kind_of(path)
    assert str(caught.value).startswith(repr(path)) and str(caught.value).isprintable()


def test_witness_calculator_and_inputs_get_the_command(tmp_path):
    wasm, inputs = saved(tmp_path / "my circuit.wasm", b"\0asm\1\0\0\0"), saved(tmp_path / "in.json", b'{"a": 3}')
    with refused(wasm, f"groth16 witness '{wasm}' input.json witness.wtns"):
        open_witness(wasm)
    with refused(inputs, f"groth16 witness circuit.wasm {inputs} witness.wtns"):
        open_witness(inputs)


@pytest.mark.parametrize(
    ("read", "name", "words"),
    [
        (open_key, "snarkjs/plonk/circuit.zkey", ["PLONK"]),
        (read_verifying_key, "snarkjs/plonk/circuit.zkey", ["PLONK"]),
        (read_proofs, "third_party/sui_gnark_native/proof_gnark.json", ["gnark"]),
        (read_verifying_key, "third_party/sui_gnark_native/verification_key_gnark.json", ["gnark"]),
    ],
)
def test_other_curves_protocols_and_programs_are_named(read, name, words):
    with refused(data_file(name), *words):
        read(data_file(name))


@pytest.mark.parametrize(
    ("read", "case", "role"),
    [
        (open_key, "multiplier", "key"),
        (open_key, "mimc", "key"),
        (read_verifying_key, "mimc", "vk"),
        (read_verifying_key, "multiplier", "vk"),
        (read_r1cs, "multiplier", "r1cs"),
        (open_witness, "multiplier", "witness"),
        (open_assignment, "mimc", "assignment"),
        (read_proofs, "mimc", "proof_fixed"),
        (read_proofs, "multiplier", "proof_fixed"),
    ],
)
def test_truncation_is_named(read, case, role, tmp_path):
    data = getattr(CASE[case], role).read_bytes()
    for length in [*range(1, len(data), len(data) // 50), len(data) - 1]:
        with refused(tmp_path / "cut", "truncated"):
            read(saved(tmp_path / "cut", data[:length]))
