"""Seeded damage to each kind of file. GROTH16_MUTATIONS sets the number of rounds for each reader."""

import collections
import contextlib
import os
import random
import re

import numpy as np
import pytest

from field.parameters import BLS12_381
from prover import InputError, ProofError, Prover, describe
from prover.files.source import Source
from prover.formats.iden3.container import file_header, whole_section
from prover.formats.iden3.contributions import read_ceremony
from prover.formats.iden3.ptau import open_ptau
from prover.formats.iden3.r1cs import read_r1cs
from prover.formats.iden3.zkey import read_constraints
from prover.formats.keys import open_key
from prover.formats.proofs import read_proofs, read_publics
from prover.formats.scalars import first_unreduced
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol.verification.verifier import Verifier
from tests.cases import CASE, data_file
from tests.formats.support import load_assignment, load_query, load_witness, patched, saved
from tests.reference import EDGE_CIRCUITS, write_files
from tests.reference.files import assignment_arrays
from tests.traced_memory import traced_peak

ROUNDS = int(os.environ.get("GROTH16_MUTATIONS", "200"))
MEMORY_CAP = 16 << 20
WORDS = [0, 1, 2, 3, 32, 48, 255, 2**16, 2**28, 2**31 - 1, 2**31, 2**32 - 1]
TOKENS = [b"null", b"true", b"[]", b"{}", b"[[]]", b'""', b"-1", b"0", b"1e400", b"9" * 5000, b'"0x"', b'"\\n\\ud800"']


def mutated(data, generator):
    # Counts and indices are small numbers, so the bytes near zeros deserve the most attention.
    zeros = [match.start() for match in re.finditer(rb"(?<!\0)\0\0", data)]
    at = generator.randrange(len(data))
    if zeros and generator.random() < 0.5:
        at = max(0, generator.choice(zeros) - generator.randrange(3))
    tokens = list(re.finditer(rb'"[^"]*"|\[[^][]*\]', data)) if data[:1] in b"[{" else []
    if tokens and generator.random() < 0.5:
        token = generator.choice(tokens)
        return data[: token.start()] + generator.choice(TOKENS) + data[token.end() :]
    length = generator.choice([1, 4, 12, 36, 96])
    word = generator.choice(WORDS).to_bytes(4, generator.choice(["little", "big"]))
    return generator.choice(
        [
            patched(data, at, bytes([data[at] ^ 1 << generator.randrange(8)])),
            patched(data, at, bytes([(data[at] + generator.choice([1, -1])) % 256])),
            patched(data, at, word),
            patched(data, at, word),
            patched(data, at, generator.randbytes(length)),
            patched(data, at, bytes(length)),
            data[: at + 1],
            data[: at + 1] + data[at + 1 + length :],
            data[: at + length] + data[at:],
        ]
    )


def damaged(original, seed):
    generator, data = random.Random(seed), original.read_bytes()
    for _ in range(generator.choice([1, 1, 2, 4])):
        data = mutated(data, generator)
    return data


def assert_safe_for_kernels(constraints):
    assert constraints.public_count < constraints.wire_count
    assert first_unreduced(constraints.coefficients, BLS12_381) is None
    for matrix in filter(None, (constraints.a, constraints.b, constraints.c)):
        assert len(matrix.row_starts) == constraints.constraint_count + 1
        assert matrix.row_starts[0] == 0 and (np.diff(matrix.row_starts) >= 0).all()
        assert matrix.row_starts[-1] == len(matrix.wires) == len(matrix.coefficient_ids)
        assert (matrix.wires < constraints.wire_count).all()
        assert (matrix.coefficient_ids < len(constraints.coefficients)).all()


def check_key(path):
    key = open_key(path)
    assert sum(load_query(section).nbytes for section in key.sections.values()) < path.stat().st_size
    if key.header.convention.holds_matrices:
        constraints = read_constraints(key)
        assert_safe_for_kernels(constraints)
        assert constraints.constraint_count + key.public_count < key.domain_size


def check_powers(path):
    file = open_ptau(path)
    assert all(section.end <= path.stat().st_size for section in (*file.powers.values(), *file.lagrange.values()))
    assert all(line.isprintable() for line in str(describe(path)).splitlines())


def check_ceremony(path):
    ceremony = read_ceremony(Source.at(path), BLS12_381)
    assert ceremony.to_bytes() in path.read_bytes()
    assert all(line.lstrip("\t").isprintable() for line in str(ceremony).splitlines())


def check_witness(path):
    assert first_unreduced(load_witness(path), BLS12_381) is None


def check_assignment(path):
    assert all(first_unreduced(values, BLS12_381) is None for values in load_assignment(path)[:4])


def only_record(key):
    record = read_ceremony(Source.at(key), BLS12_381).to_bytes()
    return file_header(b"zkey", 1, 1) + whole_section(10, record)


def proof_check(case):
    verifier, (public,) = Verifier(read_verifying_key(case.vk)), read_publics(case.public)
    (original,) = read_proofs(case.proof_fixed)

    def check(path):
        for proof in read_proofs(path):
            assert verifier.verify(proof, public) == (proof == original)

    return case.proof_fixed, check


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    folder, circuit = tmp_path_factory.mktemp("originals"), EDGE_CIRCUITS["empty_rows"]
    files = write_files(circuit, "bellman", folder)
    np.savez(folder / "stored.npz", **assignment_arrays(circuit))
    return {
        "zkey": (write_files(circuit, "snarkjs", folder).key, check_key),
        "params": (files.key, check_key),
        "r1cs": (files.r1cs, lambda path: assert_safe_for_kernels(read_r1cs(path))),
        "wtns": (files.witness, check_witness),
        "deflated": (files.assignment, check_assignment),
        "stored": (folder / "stored.npz", check_assignment),
        "wtns_json": (data_file("snarkjs/multiplier/witness.json"), check_witness),
        "bn254_zkey": (data_file("snarkjs/other_curve/circuit.zkey"), check_key),
        "compressed_vk": (data_file("arkworks/bn128.vk.bin"), read_verifying_key),
        "bn254_proof": (data_file("arkworks/bn128.proof.bin"), read_proofs),
        "hex": (
            saved(folder / "hex", CASE["mimc"].proof_fixed.read_bytes().hex().encode()),
            proof_check(CASE["mimc"])[1],
        ),
        "ptau": (data_file("ceremony/bn128.ptau"), check_powers),
        "ceremony": (saved(folder / "record", only_record(data_file("ceremony/bls12381.zkey"))), check_ceremony),
        "vk": (CASE["mimc"].vk, read_verifying_key),
        "vk_json": (CASE["multiplier"].vk, read_verifying_key),
        "public": (CASE["mixed"].public, read_publics),
        "proof": proof_check(CASE["mimc"]),
        "proof_json": proof_check(CASE["multiplier"]),
    }


@pytest.mark.parametrize(
    "name",
    [
        *("zkey", "params", "r1cs", "wtns", "deflated", "stored", "vk", "vk_json", "public", "proof", "proof_json"),
        *("wtns_json", "bn254_zkey", "compressed_vk", "bn254_proof", "hex", "ptau", "ceremony"),
    ],
)
def test_damage_gives_one_line_or_sound_data(name, targets, tmp_path):
    original, check = targets[name]
    check(original)  # Compiles what is needed before memory is watched.
    path, refusals = tmp_path / "damaged", 0
    with traced_peak() as peak:
        for seed in range(ROUNDS):
            try:
                check(saved(path, damaged(original, f"{name} {seed}")))
            except InputError as error:
                assert str(error).startswith(f"{path}: ") and str(error).isprintable(), seed
                refusals += 1
            assert peak() < MEMORY_CAP, seed
    assert refusals > ROUNDS // 4


@pytest.mark.filterwarnings("ignore::prover.ForgeableKeyWarning")
@pytest.mark.parametrize("name", ["zkey", "params", "r1cs", "wtns", "deflated", "stored"])
def test_damage_gives_one_line_or_a_proof_that_verifies(name, targets, device, tmp_path, record_property):
    """A witness goes to a prover that must stay usable. A key or a circuit needs a new one each time."""
    role = {"zkey": "key", "params": "key", "r1cs": "r1cs"}.get(name, "witness")
    sound = {"key": targets["zkey" if name in ("zkey", "wtns") else "params"][0], "r1cs": targets["r1cs"][0]}
    sound["witness"], outcomes = targets["wtns"][0], collections.Counter()

    def load(files):
        return Prover(files["key"], r1cs=files["r1cs"], device=device)

    with load(sound) as lasting:
        for seed in range(ROUNDS):
            files = sound | {role: saved(tmp_path / "damaged", damaged(targets[name][0], f"proving {name} {seed}"))}
            try:
                with contextlib.nullcontext(lasting) if role == "witness" else load(files) as prover:
                    proof = prover.prove(files["witness"])
            except (InputError, ProofError) as error:
                assert str(files[role]) in str(error) or (role == "r1cs" and isinstance(error, ProofError)), seed
                assert str(error).isprintable(), seed
                outcomes["refused" if isinstance(error, InputError) else "false"] += 1
            else:
                assert Verifier(read_verifying_key(files["key"])).verify(proof.points, proof.public), seed
                outcomes["proved"] += 1
        lasting.prove(sound["witness"])
    record_property("outcomes", dict(outcomes))
    assert outcomes["refused"] and outcomes["proved"]
