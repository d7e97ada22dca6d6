import random

import numpy as np
import pytest

from prover.formats.iden3.r1cs import read_r1cs
from prover.formats.iden3.zkey import write_zkey
from prover.formats.keys import open_key
from prover.formats.proofs import read_proofs, read_publics
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol.verification.verifier import Verifier
from tests.cases import CASE, run_snarkjs
from tests.constants import P
from tests.formats.support import chunks_of, load_query, refused, sections_of, with_patch, with_sections
from tests.reference.files import u32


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
