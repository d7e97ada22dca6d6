import io
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from field.parameters import P
from prover.formats.bellman.params import write_params
from prover.formats.convention import CONVENTIONS
from prover.formats.iden3.r1cs import read_r1cs
from prover.formats.iden3.wtns import open_witness
from prover.formats.iden3.zkey import write_zkey
from prover.formats.keys import open_key
from prover.formats.points import decode_point
from prover.formats.proofs import read_proofs, read_publics
from prover.formats.verifying_keys import read_verifying_key, verifying_key_to_bytes
from prover.protocol.verify import Verifier
from tests.cases import BELLMAN_CASES, CASE, CASES, run_snarkjs
from tests.formats.support import load_query, patched, refused, saved, sections_of, with_patch, with_sections
from tests.reference import EDGE_CIRCUITS, write_files
from tests.reference.files import u32
from tests.reference.groth16 import g1, g2


def chunks_of(key):
    return {name: (part.count, np.array_split(load_query(part), 3)) for name, part in key.sections.items()}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_real_keys_agree_with_their_other_files(case):
    key = open_key(case.key)
    assert key.header.convention.name == case.convention
    assert key.header.verifying_key == read_verifying_key(case.vk) == read_verifying_key(case.key)
    assert key.wire_count == open_witness(case.witness).wire_count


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
        points = [decode_point(point.tobytes(), CONVENTIONS[convention]) for point in load_query(key.sections[query])]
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


def test_sections_come_in_any_order_and_unknown_ones_are_skipped(tmp_path):
    original = CASE["mixed"].key
    sections = [*sections_of(original).items(), (99, b"odd"), (99, b"")]
    random.Random(0).shuffle(sections)
    key, expected = open_key(with_sections(original, tmp_path / "key", sections)), open_key(original)
    assert key.header == expected.header
    for name, section in key.sections.items():
        assert np.array_equal(load_query(section), load_query(expected.sections[name]))


@pytest.mark.parametrize(
    ("section", "offset", "replacement", "words"),
    [
        (2, 88, u32(2**32 - 1), "bytes where"),
        (2, 92, u32(4), "do not fit"),
        (2, 96, u32(3), "do not fit"),
        (2, 96, u32(2**31), "section 9 (h)"),
        (2, 100, b"\1\2\3", "alpha_g1 is not on the curve"),
        (2, 484, P.to_bytes(48, "little"), "gamma_g2 has a coordinate that is not below"),
        (2, 676, bytes(96), "delta_g1 is infinity"),
        (2, 772, bytes(192), "delta_g2 is infinity"),
        (3, 96, b"\1\2\3", "point 1 of section IC is not on the curve"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_zkey(section, offset, replacement, words, tmp_path):
    with refused(tmp_path / "key", words):
        open_key(with_patch(CASE["multiplier"].key, tmp_path / "key", section, offset, replacement))


def test_missing_and_repeated_sections(tmp_path):
    original, path = CASE["multiplier"].key, tmp_path / "key"
    sections = sections_of(original)
    with refused(path, "section 7", "missing"):
        open_key(with_sections(original, path, [pair for pair in sections.items() if pair[0] != 7]))
    with refused(path, "section 7", "repeated"):
        open_key(with_sections(original, path, [*sections.items(), (7, sections[7])]))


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


@pytest.fixture
def rewritten_zkey(tmp_path):
    key = open_key(CASE["mixed"].key)
    with open(tmp_path / "key.zkey", "wb") as file:
        write_zkey(file, key.header, read_r1cs(CASE["mixed"].r1cs), key.domain_size, chunks_of(key))
    return tmp_path / "key.zkey"


def test_zkey_is_written_as_snarkjs_writes_it(rewritten_zkey):
    ours, theirs = sections_of(rewritten_zkey), sections_of(CASE["mixed"].key)
    for sections in (ours, theirs):
        del sections[10]
        records = sections[4]
        sections[4] = records[:4], sorted(records[at : at + 44] for at in range(4, len(records), 44))
    assert ours == theirs


def test_snarkjs_proves_with_a_written_zkey(rewritten_zkey, tmp_path):
    case, proof, public = CASE["mixed"], tmp_path / "proof.json", tmp_path / "public.json"
    assert run_snarkjs("groth16", "prove", rewritten_zkey, case.witness, proof, public).returncode == 0
    assert Verifier(read_verifying_key(case.vk)).verify(read_proofs(proof)[0], read_publics(case.public)[0])
