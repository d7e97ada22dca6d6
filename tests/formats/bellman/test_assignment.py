import io
import zipfile

import numpy as np
import pytest

from prover.formats.bellman.assignment import open_assignment, write_assignment
from prover.formats.scalars import ints_from_limbs
from tests.cases import BELLMAN_CASES, CASE, ROOT
from tests.formats.support import load_assignment, load_witness, refused
from tests.reference import EDGE_CIRCUITS
from tests.reference.files import assignment_arrays
from tests.traced_memory import traced_peak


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
    with traced_peak() as peak:
        with refused(path, "array a", "does not fit"):
            open_assignment(path)
        assert peak() < 1 << 20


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
