import io
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

from field.parameters import R
from prover.errors import InputError
from prover.files import parts
from prover.formats.bellman.assignment import open_assignment, write_assignment
from prover.formats.detect import SMALL_WITNESS_BYTES, open_as_witness
from prover.formats.iden3.wtns import open_witness, witness_in, write_witness
from prover.formats.proofs import read_publics
from prover.formats.scalars import first_unreduced, ints_from_limbs, limbs_from_ints
from tests.cases import BELLMAN_CASES, CASE, CASES, ROOT
from tests.formats.support import load_assignment, load_witness, refused, with_patch
from tests.reference import EDGE_CIRCUITS
from tests.reference.files import assignment_arrays, u32

NEAR_R = [R + sign * (1 << bit) for bit in (0, 63, 64, 128, 192) for sign in (1, -1)]


@pytest.mark.parametrize("value", [0, R, 2**255, 2**256 - 1, *NEAR_R, R + 2**64 - 2, R - 2**128 + 2**64])
def test_range_check_agrees_with_integers(value):
    values = limbs_from_ints([R - 1, 5, value, value])
    assert ints_from_limbs(values) == [R - 1, 5, value, value]
    assert first_unreduced(values) == (2 if value >= R else None)


@pytest.mark.parametrize("count", [1, 125, 126, *range(SMALL_WITNESS_BYTES // 32 - 3, SMALL_WITNESS_BYTES // 32)])
def test_a_witness_reads_alike_on_either_side_of_the_size_that_is_read_whole(count, tmp_path):
    values = limbs_from_ints([1, *range(R - count + 1, R)])
    write_witness(tmp_path / "witness", values)
    source, _ = open_as_witness(tmp_path / "witness")
    assert (len(source.head) == source.size) == (source.size <= SMALL_WITNESS_BYTES)
    witness_in(source).read_into(read := np.zeros_like(values))
    assert (read == values).all()


@pytest.mark.parametrize("count", [40_001, 40_002, 40_003])
def test_a_long_witness_is_read_and_checked_in_parts(count, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_LEAST_PART_BYTES", 2**18)
    assert len(parts.in_parts(range, count, 32)) == 4
    values, path = limbs_from_ints([1, *range(R - count + 1, R)]), tmp_path / "witness"
    write_witness(path, values)
    assert (load_witness(path) == values).all()
    for wire in (count - 1, count // 2, count // 2 - 1):
        values[wire] = limbs_from_ints([R])
        write_witness(path, values)
        with refused(path, f"wire {wire} is not below"):
            load_witness(path)


def test_a_long_witness_is_read_while_python_exits(tmp_path):
    write_witness(tmp_path / "witness", np.repeat(limbs_from_ints([1]), 2**20, axis=0))
    script = """
import atexit, sys
from tests.formats.support import load_witness
atexit.register(lambda: print(load_witness(sys.argv[1]).sum()))
"""
    ended = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "witness"], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert (ended.stdout, ended.stderr) == (f"{2**20}\n", "")


def test_range_check_covers_long_and_empty_arrays():
    values = np.repeat(limbs_from_ints([R - 1]), 600_000, axis=0)
    values[-1] = limbs_from_ints([R])
    assert first_unreduced(values) == len(values) - 1
    assert first_unreduced(limbs_from_ints([])) is None


@pytest.mark.parametrize("case", CASES, ids=str)
def test_witnesses_hold_their_public_signals_and_are_written_back_exactly(case, tmp_path):
    values, (public,) = load_witness(case.witness), read_publics(case.public)
    assert ints_from_limbs(values[: len(public) + 1]) == [1, *public]
    write_witness(tmp_path / "witness", values)
    assert (tmp_path / "witness").read_bytes() == case.witness.read_bytes()


def test_damaged_witnesses(tmp_path):
    original, path = CASE["multiplier"].witness, tmp_path / "witness"
    with refused(path, "wire 0 is not 1"):
        load_witness(with_patch(original, path, 2, 8, b"\1"))
    with refused(path, "wire 3", "modulus"):
        load_witness(with_patch(original, path, 2, 96, R.to_bytes(32, "little")))
    with refused(path, "section 2"):
        open_witness(with_patch(original, path, 1, 36, u32(2**32 - 1)))
    write_witness(path, limbs_from_ints([]))
    with refused(path, "no values"):
        open_witness(path)


def test_messages_hold_no_witness_value(tmp_path):
    write_witness(tmp_path / "witness", limbs_from_ints([123456789123, 5]))
    with pytest.raises(InputError) as caught:
        load_witness(tmp_path / "witness")
    assert "123456789123" not in str(caught.value)


def test_a_buffer_of_another_size_is_refused():
    with pytest.raises(ValueError, match="shape"):
        open_witness(CASE["multiplier"].witness).read_into(np.empty((5, 4), np.uint64))


@pytest.mark.parametrize("case", BELLMAN_CASES, ids=str)
def test_assignments_are_read_and_written_as_numpy_does(case, tmp_path):
    write_assignment(tmp_path / "stored", *load_assignment(case.assignment))
    write_assignment(tmp_path / "again", *load_assignment(tmp_path / "stored"))
    with np.load(case.assignment) as expected, np.load(tmp_path / "again") as written:
        assert written.files == expected.files
        for name in expected:
            np.testing.assert_array_equal(written[name], expected[name], strict=True)
    assert np.array_equal(load_assignment(case.assignment)[0], load_witness(case.witness))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("name", ["only_the_constant", "no_private", "unused_wires"])
def test_edge_assignments(name, save, tmp_path):
    circuit = EDGE_CIRCUITS[name]
    save(tmp_path / "a.npz", notes=np.arange(3), **assignment_arrays(circuit))
    witness, *sides, input_count, densities = load_assignment(tmp_path / "a.npz")
    assert (ints_from_limbs(witness), input_count) == (circuit.witness, circuit.public_count + 1)
    assert [ints_from_limbs(side) for side in sides] == [circuit.evaluations(side) for side in range(3)]
    assert [densities.a.tolist(), densities.b.tolist()] == [circuit.density(0), circuit.density(1)]
    write_assignment(tmp_path / "b.npz", witness, *sides, input_count, densities)
    assert np.array_equal(load_assignment(tmp_path / "b.npz")[0], witness)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("c", None, "no array named c"),
        ("aux", lambda array: array.astype(object), "type |O"),
        ("a", lambda array: array.astype(">u8"), "type >u8"),
        ("a", lambda array: array.astype(float), "type <f8"),
        ("a", np.asfortranarray, "Fortran"),
        ("a", lambda array: array[0, 0], "shape ()"),
        ("b", lambda array: array[1:], "array b has the shape (8, 4), not (9, 4)"),
        ("b_aux_density", lambda array: array[1:], "b_aux_density has the shape"),
        ("inputs", lambda array: array * 0, "wire 0 is not 1"),
        ("aux", lambda array: array | np.uint64(1 << 63), "wire 2 is not below the modulus"),
        ("c", lambda array: array | np.uint64(1 << 63), "row 0 of array c is not below the modulus"),
    ],
)
def test_wrong_assignments(name, change, words, tmp_path):
    arrays = assignment_arrays(EDGE_CIRCUITS["9_rows"])
    array = arrays.pop(name)
    np.savez(tmp_path / "a.npz", **arrays, **({name: change(array)} if change else {}))
    with refused(tmp_path / "a.npz", words):
        load_assignment(tmp_path / "a.npz")


@pytest.mark.parametrize(("rows", "data_bytes"), [(9, 1 << 24), (1 << 40, 9 * 32)])
def test_an_array_whose_size_belies_its_header_is_not_inflated(rows, data_bytes, tmp_path):
    arrays, header, path = assignment_arrays(EDGE_CIRCUITS["9_rows"]), io.BytesIO(), tmp_path / "a.npz"
    del arrays["a"]
    np.savez(path, **arrays)
    np.lib.format.write_array_header_1_0(header, {"descr": "<u8", "fortran_order": False, "shape": (rows, 4)})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.npy", header.getvalue() + bytes(data_bytes))
    tracemalloc.start()
    try:
        with refused(path, "array a", "does not fit"):
            open_assignment(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_members_beyond_the_zip_limit_are_written_and_read(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    expected = load_assignment(CASE["mimc"].assignment)
    write_assignment(tmp_path / "a.npz", *expected)
    assert all(map(np.array_equal, load_assignment(tmp_path / "a.npz")[:4], expected[:4]))


def test_the_manuals_recipe_packs_an_assignment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in assignment_arrays(EDGE_CIRCUITS["9_rows"]).items():
        array.tofile(f"{name}.bin")
    exec((ROOT / "docs" / "formats.md").read_text().split("```python")[1].split("```")[0], {})
    assert ints_from_limbs(load_assignment("assignment.npz")[0]) == EDGE_CIRCUITS["9_rows"].witness
