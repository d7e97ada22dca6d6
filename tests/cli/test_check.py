"""`groth16 check`, and the warning that every command gives for a forgeable key."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from field.groups import G1, G2
from field.parameters import BLS12_381
from field.values.point import point_type
from prover.formats.keys import open_key
from prover.protocol import key_pieces
from tests import command
from tests.cases import CASE, data_file
from tests.field.test_subgroup import curve_points
from tests.formats.support import patched, saved, shown_values
from tests.reference.circuits import EDGE_CIRCUITS
from tests.reference.files import assignment_arrays, params_bytes, write_files, wtns_bytes, zkey_bytes
from tests.reference.groth16 import Setup, coordinates, g1

MIXED, MIMC, SMALL = CASE["mixed"], CASE["mimc"], CASE["multiplier"]
CIRCUIT = EDGE_CIRCUITS["9_rows"]

groth16 = command.groth16


def encoded(point, size, files):
    return point_type(BLS12_381, size // 96).shaped(point).to_bytes(montgomery=files.setup.convention == "snarkjs")


@pytest.fixture(scope="module", params=["snarkjs", "bellman"])
def files(request, tmp_path_factory):
    return write_files(CIRCUIT, request.param, tmp_path_factory.mktemp("files"))


def with_point(files, offset, point, size=96):
    return saved(
        Path("key"),
        patched(files.key.read_bytes(), offset, encoded(point, size, files)),
    )


def stray(size=96):
    return coordinates(next(curve_points(G1 if size == 96 else G2)))


@pytest.mark.parametrize(
    ("path", "count"), [(MIXED.key, "4,178"), (MIMC.key, "2,968"), (MIXED.vk, "12"), (MIMC.vk, "8")], ids=str
)
def test_sound_keys_pass(groth16, path, count):
    assert groth16("check", path) == (0, f"all {count} points are on their curves and in their subgroups\n", "")


@pytest.mark.parametrize("query", ["h", "l", "a", "b_g1", "b_g2"])
def test_a_bad_point_is_named(groth16, files, monkeypatch, query):
    monkeypatch.setattr(key_pieces, "_PIECE_POINTS", {True: 3, False: 3})
    section = open_key(files.key).sections[query]
    last, size = section.count - 1, section.point_bytes
    x, y = stray(size)
    for point, cause in ((x, y), "is outside the prime-order subgroup"), ((y, x), "is not on the curve"):
        key = with_point(files, section.offset + last * size, point, size)
        assert f"key: point {last} of section {query} {cause}" in groth16("check", key).error(2)


def test_the_header_is_tested_too(groth16, files):
    def offset_of(logarithm):
        return files.key.read_bytes().index(encoded(g1(logarithm), 96, files))

    setup = files.setup
    for name, logarithm in {"alpha": setup.alpha, "delta_g1": setup.delta, "point 1 of IC": setup.ic[1]}.items():
        assert f"{name} is outside" in groth16("check", with_point(files, offset_of(logarithm), stray())).error(2)
    assert "do not match" in groth16("check", with_point(files, offset_of(setup.beta), g1(5))).error(2)


@pytest.mark.parametrize(("case", "role"), [(MIXED, "witness"), (MIMC, "assignment")], ids=str)
def test_a_true_witness_passes(groth16, case, role):
    outcome = groth16("check", case.r1cs, getattr(case, role))
    assert (outcome.code, outcome.stderr) == (0, "") and "satisfies every constraint" in outcome.stdout


def test_the_first_failing_constraint_is_named(groth16, files):
    witness = CIRCUIT.witness.copy()
    witness[6] += 1  # the product of constraint 3, and a factor of constraint 4
    saved(Path("false.wtns"), wtns_bytes(witness))
    np.savez("false.npz", **assignment_arrays(dataclasses.replace(CIRCUIT, witness=witness)))
    for name in "false.wtns", "false.npz":
        error = groth16("check", files.r1cs, name).error(1)
        assert f"{name} does not satisfy constraint 3 " in error and "wires 0, 1, 5, 6;" in error
        assert not shown_values(error, witness)

    arrays = assignment_arrays(CIRCUIT)
    np.savez("stale.npz", **arrays | {"c": arrays["a"]})
    assert "in row 0" in groth16("check", files.r1cs, "stale.npz").error(1)


@pytest.mark.parametrize("mistake", ["no inputs in a", "no rows"])
def test_an_assignment_with_wrong_rows_is_blamed_though_its_products_hold(groth16, files, mistake):
    arrays, first_appended = assignment_arrays(CIRCUIT), len(CIRCUIT.constraints)
    if mistake == "no inputs in a":
        arrays["a"] = np.concatenate([arrays["a"][:first_appended], 0 * arrays["a"][first_appended:]])
    else:
        arrays |= {side: 0 * arrays[side] for side in "abc"}
    np.savez("wrong.npz", **arrays)
    cause = f"its a is not what that gives in row {first_appended if mistake == 'no inputs in a' else 0};"
    assert cause in groth16("check", files.r1cs, "wrong.npz").error(1)
    assert cause in groth16("prove", files.key, "wrong.npz", "proof", "public", "--r1cs", files.r1cs).error(1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([MIXED.r1cs], "then its witness"),
        ([MIXED.key, MIXED.witness], "give the circuit's .r1cs"),
        ([MIXED.witness, MIXED.r1cs], "order of the arguments"),
        ([MIXED.r1cs, MIMC.witness], f"it has 647 wires, but {MIXED.r1cs} has 787"),
        ([MIXED.r1cs, MIMC.assignment], "--O1 or --O2"),
        ([MIXED.public], "expected a proving or verifying key"),
    ],
    ids=lambda value: "" if isinstance(value, list) else value[:20],
)
def test_wrong_files(groth16, arguments, cause):
    assert cause in groth16("check", *arguments).error(2)


@pytest.mark.parametrize("flaw", ["gamma equals delta", "H points are all infinity"])
def test_every_command_warns_of_a_forgeable_key_or_refuses_it(groth16, files, flaw):
    setup = Setup(CIRCUIT, files.setup.convention)
    if flaw == "gamma equals delta":
        setup.gamma = setup.delta
    else:
        setup.h = [0] * len(setup.h)
    saved(Path("key"), (zkey_bytes if setup.convention == "snarkjs" else params_bytes)(setup))
    for line in (
        ["prove", "key", files.assignment, "proof", "public"],
        ["batch", "key", files.assignment, "--out", "out"],
        ["bench", "files", "key", files.assignment, "--repeats", 1],
        ["verify", "key", SMALL.public, SMALL.proof_fixed, "--insecure-key"],
        ["export-verifier", "key", "insecure.sol", "--insecure-key"],
        ["export-vk", "key", "vk", "--insecure-key"],
        ["check", "key"],
        ["info", "key"],
    ):
        (warning,) = [text for text in groth16(*line).stderr.splitlines() if text.startswith("warning: key: ")]
        assert "forge" in warning and flaw in warning
    for line in (["verify", "key", SMALL.public, SMALL.proof_fixed], ["export-verifier", "key", "Verifier.sol"]):
        error = groth16(*line).error(2)
        assert flaw in error and "--insecure-key" in error
    assert Path("insecure.sol").exists() and not Path("Verifier.sol").exists()
    assert groth16("export-vk", "key", "plain").code == (0 if flaw == "gamma equals delta" else 2)  # a .vk shows no H


def test_custom_gates_are_refused_by_all_but_info(groth16, tmp_path):
    circuit, witness = (data_file(f"circom/custom_gates/{name}") for name in ("circuit.r1cs", "false.wtns"))
    for line in ("setup", circuit, "key.params"), ("setup", circuit, "key.zkey"), ("check", circuit, witness):
        assert "custom gates, which Groth16 cannot enforce" in groth16(*line).error(2)
    assert list(tmp_path.iterdir()) == []
    assert "custom gates, which Groth16 cannot enforce" in groth16("info", circuit).stdout


def test_a_circuit_needs_no_labels(groth16):
    files = (data_file(f"circom/r1cs_without_labels/{name}") for name in ("circuit.r1cs", "witness.wtns"))
    assert groth16("check", *files) == (0, "the witness satisfies every constraint (1)\n", "")
