import io
import random
from dataclasses import replace

import numpy as np
import pytest

from field import Fr
from field.vectors import scaled_on_host
from prover.formats.data import Constraints, SparseMatrix
from prover.formats.iden3.r1cs import open_r1cs, read_r1cs, write_r1cs
from prover.formats.iden3.zkey import read_constraints, write_zkey
from prover.formats.keys import open_key
from prover.formats.scalars import ints_from_limbs, limbs_from_ints
from tests.cases import CASE
from tests.constants import R
from tests.formats.support import load_witness, refused, rows_of, saved, sections_of, with_patch, with_sections
from tests.reference import EDGE_CIRCUITS, Setup
from tests.reference.circuits import evaluate
from tests.reference.files import r1cs_bytes, u32, zkey_bytes


@pytest.fixture(params=[1, 7, 1 << 18], ids="chunks of {}".format)
def chunked(request, monkeypatch):
    for module in ("matrices", "iden3.r1cs", "iden3.zkey_matrices"):
        monkeypatch.setattr(f"prover.formats.{module}.CHUNK_TERMS", request.param)


@pytest.fixture(scope="module", params=EDGE_CIRCUITS)
def edge(request, tmp_path_factory):
    circuit, folder = EDGE_CIRCUITS[request.param], tmp_path_factory.mktemp("edge")
    zkey = saved(folder / "zkey", zkey_bytes(Setup(circuit, "snarkjs")))
    return circuit, saved(folder / "r1cs", r1cs_bytes(circuit)), zkey


def assert_describes(constraints, circuit, sides):
    assert (constraints.wire_count, constraints.public_count) == (circuit.wire_count, circuit.public_count)
    coefficients = ints_from_limbs(constraints.coefficients)
    assert coefficients[:2] == [1, R - 1] and len(set(coefficients)) == len(coefficients)
    for index, side in enumerate(sides):
        expected = [sorted((wire, k % R) for wire, k in row[index]) for row in circuit.constraints]
        assert rows_of(constraints, side) == expected


def blank_zkey(path, constraints, domain_size):
    """A key with these matrices and one public signal, whose queries are all infinity."""
    wires = constraints.wire_count
    counts = {"h": domain_size, "l": wires - 2, "a": wires, "b_g1": wires, "b_g2": wires}
    sections = {name: (n, [np.zeros((n, 192 if name == "b_g2" else 96), np.uint8)]) for name, n in counts.items()}
    with open(path, "wb") as file:
        write_zkey(file, open_key(CASE["multiplier"].key).header, constraints, domain_size, sections)
    return path


def test_edge_circuits_are_read_and_written(edge, chunked, tmp_path):
    circuit, r1cs, zkey = edge
    assert_describes(read_r1cs(r1cs), circuit, "abc")
    assert_describes(read_constraints(open_key(zkey)), circuit, "ab")
    write_r1cs(tmp_path / "again", read_r1cs(r1cs))
    assert sections_of(tmp_path / "again") == sections_of(r1cs)


@pytest.mark.parametrize("name", ["empty_rows", "9_rows"])
def test_matrices_survive_a_zkey(name, chunked, tmp_path):
    constraints = read_r1cs(saved(tmp_path / "r1cs", r1cs_bytes(EDGE_CIRCUITS[name])))
    key = open_key(blank_zkey(tmp_path / "zkey", constraints, 16))
    assert_describes(read_constraints(key), EDGE_CIRCUITS[name], "ab")


@pytest.mark.parametrize("name", ["multiplier", "no_public", "mixed", "taceo_poseidon", "sha256"])
def test_real_zkeys_hold_the_matrices_of_their_r1cs(name):
    from_key, from_r1cs = read_constraints(open_key(CASE[name].key)), read_r1cs(CASE[name].r1cs)
    assert from_key.c is None and from_key.public_count == from_r1cs.public_count
    assert all(rows_of(from_key, side) == rows_of(from_r1cs, side) for side in "ab")


@pytest.mark.parametrize("name", ["mixed", "mimc", "bits", "sapling_output"])
def test_real_witnesses_satisfy_their_constraints(name):
    constraints, witness = read_r1cs(CASE[name].r1cs), ints_from_limbs(load_witness(CASE[name].witness))
    a, b, c = ([evaluate(terms, witness) for terms in rows_of(constraints, side)] for side in "abc")
    assert any(c) and [x * y % R for x, y in zip(a, b, strict=True)] == c


def test_shuffled_records_with_many_rows_and_similar_coefficients(tmp_path):
    rows = 70_000
    coefficients = limbs_from_ints([1, R - 1, *((2 + at // 4) << 64 * (at % 4) for at in range(rows - 2))])
    terms = np.arange(rows, dtype=np.uint32)
    a, b = (SparseMatrix(np.arange(rows + 1), terms % 5, ids) for ids in (terms, terms[::-1]))
    constraints = Constraints(5, 1, coefficients, a, b, None)
    sections = sections_of(blank_zkey(tmp_path / "key", constraints, 1 << 17))
    records = [sections[4][at : at + 44] for at in range(4, len(sections[4]), 44)]
    random.Random(0).shuffle(records)
    sections[4] = sections[4][:4] + b"".join(records)
    read = read_constraints(open_key(with_sections(tmp_path / "key", tmp_path / "shuffled", sections.items())))
    assert len(read.coefficients) == rows
    assert all(rows_of(read, side) == rows_of(constraints, side) for side in "ab")


@pytest.mark.parametrize(
    ("section", "offset", "replacement", "words"),
    [
        (1, 4, (R + 2).to_bytes(32, "little"), "another curve"),
        (1, 40, u32(4), "public signals"),
        (1, 60, u32(2**32 - 1), "constraints cannot take"),
        (1, 60, u32(4), "damaged"),
        (2, 0, u32(2**32 - 1), "damaged"),
        (2, 80, u32(0), "do not add up"),
        (2, 80, u32(2), "do not add up"),
        (2, 44, u32(4), "constraint 0 names wire 4"),
        (2, 8, R.to_bytes(32, "little"), "not below the modulus"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_r1cs(section, offset, replacement, words, tmp_path):
    with refused(tmp_path / "r1cs", words):
        read_r1cs(with_patch(CASE["multiplier"].r1cs, tmp_path / "r1cs", section, offset, replacement))


@pytest.mark.parametrize(
    ("record", "offset", "replacement", "words"),
    [
        (0, -4, u32(2**32 - 1), "terms cannot take"),
        (0, 0, u32(2), "term 0 names matrix 2"),
        (1, 4, u32(4), "term 1 names row 4"),
        (1, 8, u32(4), "term 1 names wire 4"),
        (0, 12, R.to_bytes(32, "little"), "not below the modulus"),
        (0, 4, u32(1), "do not end with"),
        (1, 4, u32(1), "do not end with"),
        (3, 4, u32(3), "do not end with"),
        (3, 8, u32(2), "do not end with"),
        (3, 12, u32(2), "do not end with"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_zkey_matrices(record, offset, replacement, words, tmp_path):
    path = with_patch(CASE["multiplier"].key, tmp_path / "key", 4, 4 + 44 * record + offset, replacement)
    with refused(path, words):
        read_constraints(open_key(path))


def test_writers_refuse_what_they_cannot_write(tmp_path):
    constraints, header = read_r1cs(CASE["multiplier"].r1cs), open_key(CASE["multiplier"].key).header
    with pytest.raises(ValueError, match="matrix C"):
        write_r1cs(tmp_path / "r1cs", replace(constraints, c=None))
    with pytest.raises(ValueError, match="does not fit"):
        write_zkey(io.BytesIO(), header, constraints, 2, {})


@pytest.mark.parametrize("factor", [0, 1, R - 1, pow(2, 512, R), pow(2, -512, R), -pow(2, -256, R)], ids=range(6))
def test_scaling_agrees_with_integers(factor):
    generator = random.Random(0)
    values = [0, 1, R - 1, *(2**bits - 1 for bits in range(255)), *(generator.randrange(R) for _ in range(1000))]
    assert ints_from_limbs(scaled_on_host(Fr, limbs_from_ints(values), factor)) == [
        value * factor % R for value in values
    ]


def test_an_r1cs_needs_no_labels_even_for_wires_in_no_constraint(tmp_path):
    original, path = CASE["multiplier"].r1cs, tmp_path / "r1cs"
    sections = sections_of(with_patch(original, path, 1, 36, u32(5000)))
    read = read_r1cs(with_sections(original, path, [(1, sections[1]), (2, sections[2])]))
    assert read.wire_count == 5000 and rows_of(read, "c") == rows_of(read_r1cs(original), "c")
    with refused(path, "4,294,967,295 wires"):
        read_r1cs(with_patch(original, path, 1, 36, u32(2**32 - 1)))


def test_custom_gates_are_refused_but_their_empty_sections_are_not(tmp_path):
    original, path = CASE["multiplier"].r1cs, tmp_path / "r1cs"
    sections = sections_of(original)
    assert not open_r1cs(with_sections(original, path, (sections | {4: u32(0), 5: u32(0)}).items())).has_custom_gates
    gates = {4: u32(1) + b"Cube\0" + u32(0), 5: u32(1) + u32(0) + u32(1) + u32(2) + u32(0)}
    with refused(path, "custom gates, which Groth16 cannot enforce"):
        read_r1cs(with_sections(original, path, (sections | gates).items()))
