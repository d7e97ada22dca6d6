import io

import pytest

from prover.formats.bellman.params import verifying_key_to_bytes, write_params
from prover.formats.keys import open_key
from prover.formats.verifying_keys import read_verifying_key
from tests.cases import BELLMAN_CASES, CASE, data_file
from tests.formats.support import chunks_of, load_query, patched, refused, saved


@pytest.mark.parametrize(
    ("offset", "replacement", "words"),
    [
        (20, b"\1\2\3", "alpha_g1 is not on the curve"),
        (192, b"\x80", "beta_g2 has a coordinate"),
        (576, b"\x40" + bytes(95), "delta_g1 is infinity"),
        (864, b"\xff" * 4, "truncated"),
        (1060, b"\x7f", "section h"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_params(offset, replacement, words, tmp_path):
    with refused(tmp_path / "key", words):
        open_key(saved(tmp_path / "key", patched(CASE["mimc"].key.read_bytes(), offset, replacement)))


@pytest.mark.parametrize("query", ["h", "b_g1"])
def test_params_whose_lengths_disagree(query, tmp_path):
    key = open_key(CASE["mimc"].key)
    points = load_query(key.sections[query])[1:]
    with open(tmp_path / "key", "wb") as file:
        write_params(file, key.header, chunks_of(key) | {query: (len(points), [points])})
    with refused(tmp_path / "key", "damaged", query):
        open_key(tmp_path / "key")


@pytest.mark.parametrize("case", BELLMAN_CASES, ids=str)
def test_params_and_vk_are_written_as_bellman_writes_them(case):
    key, file = open_key(case.key), io.BytesIO()
    write_params(file, key.header, chunks_of(key))
    last = key.sections["b_g2"]
    assert file.getvalue() == case.key.read_bytes()[: last.offset + last.count * last.point_bytes]
    assert verifying_key_to_bytes(key.header) == case.vk.read_bytes()


def test_a_query_shorter_than_its_count_is_not_written_silently():
    key = open_key(CASE["mimc"].key)
    with pytest.raises(ValueError, match="query l"):
        write_params(io.BytesIO(), key.header, chunks_of(key) | {"l": (5, [])})


def test_snarkjs_export_for_a_ceremony_verifies_but_is_not_taken_to_prove():
    export = data_file("snarkjs/multiplier/ceremony.params")
    assert read_verifying_key(export) == read_verifying_key(CASE["multiplier"].vk)
    for path in export, data_file("snarkjs/other_curve/ceremony.params"):
        with refused(path, "use the .zkey that it was exported from", "snarkjs zkey import bellman"):
            open_key(path)
