from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from field.parameters import BLS12_381
from field.values.point import point_type
from prover.formats.iden3.wtns import open_witness
from prover.formats.keys import open_key
from prover.formats.verifying_keys import read_verifying_key
from tests.cases import CASE, CASES
from tests.formats.support import load_query, refused, saved
from tests.reference import EDGE_CIRCUITS, write_files
from tests.reference.groth16 import g1, g2


@pytest.mark.parametrize("case", CASES, ids=str)
def test_real_keys_agree_with_their_other_files(case):
    key = open_key(case.key)
    assert key.header.convention.name == case.convention
    assert key.header.verifying_key == read_verifying_key(case.vk) == read_verifying_key(case.key)
    assert key.wire_count == open_witness(case.witness, BLS12_381).wire_count


@pytest.mark.parametrize("convention", ["snarkjs", "bellman"])
@pytest.mark.parametrize("name", ["only_the_constant", "no_private", "unused_wires", "empty_b_query", "9_rows"])
def test_queries_hold_the_points_of_the_setup(name, convention, tmp_path):
    circuit = EDGE_CIRCUITS[name]
    files = write_files(circuit, convention, tmp_path)
    setup, key = files.setup, open_key(files.key)
    assert (key.domain_size, key.wire_count) == (circuit.domain_size, circuit.wire_count)
    assert key.public_count == circuit.public_count
    assert (key.header.beta_g1, key.header.delta_g1) == (g1(setup.beta), g1(setup.delta))
    u, v = ([value for value in column if value or convention == "snarkjs"] for column in (setup.u, setup.v))
    expected = {"h": setup.h, "l": setup.private, "a": u, "b_g1": v, "b_g2": v}
    for query, logarithms in expected.items():
        decode = point_type(BLS12_381, 2 if query == "b_g2" else 1).decode
        points = [
            decode(point.tobytes(), montgomery=convention == "snarkjs") for point in load_query(key.sections[query])
        ]
        assert points == list(map(g2 if query == "b_g2" else g1, logarithms))


def test_threads_read_ranges_of_one_section():
    section = open_key(CASE["mimc"].key).sections["h"]
    parts = np.zeros((section.count // 3, 3, 12), np.uint64)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(section.read_into, range(0, section.count, 3), parts))
    assert parts.tobytes() == CASE["mimc"].key.read_bytes()[section.offset :][: parts.nbytes]


def test_reads_outside_a_section_or_into_a_strided_array_fail():
    section = open_key(CASE["mimc"].key).sections["h"]
    out = np.empty((2, 96), np.uint8)
    for first, array in [(-1, out), (section.count - 1, out), (0, out[0, :95]), (0, out[:, ::2])]:
        with pytest.raises(ValueError, match=r"whole points|contiguous"):
            section.read_into(first, array)


def test_a_key_that_changes_after_opening_is_refused(tmp_path):
    path = saved(tmp_path / "key", CASE["mimc"].key.read_bytes())
    key = open_key(path)
    saved(path, CASE["mimc"].key.read_bytes() + b"more")
    with refused(path, "changed"):
        load_query(key.sections["h"])
