import json
import os
import subprocess
import sys

import numpy as np
import pytest

from field.parameters import BLS12_381, BN254
from prover.errors import InputError
from prover.files import parts
from prover.formats.iden3.wtns import open_witness, read_if_usual, write_witness
from prover.formats.proofs import read_publics
from prover.formats.scalars import first_unreduced, ints_from_limbs, limbs_from_ints
from tests.cases import CASE, CASES, ROOT, data_file
from tests.constants import R
from tests.formats.support import load_witness, refused, saved, shown_values, with_patch
from tests.reference.files import u32

SECRET = 7**80
NEAR_R = [R + sign * (1 << bit) for bit in (0, 63, 64, 128, 192) for sign in (1, -1)]


@pytest.mark.parametrize("value", [0, R, 2**255, 2**256 - 1, *NEAR_R, R + 2**64 - 2, R - 2**128 + 2**64])
def test_range_check_agrees_with_integers(value):
    values = limbs_from_ints([R - 1, 5, value, value])
    assert ints_from_limbs(values) == [R - 1, 5, value, value]
    assert first_unreduced(values, BLS12_381) == (2 if value >= R else None)


@pytest.mark.parametrize("count", [1, 125, 126, 9000])
def test_both_readers_agree_on_either_side_of_the_head(count, tmp_path):
    values = limbs_from_ints([1, *range(R - count + 1, R)])
    write_witness(path := tmp_path / "witness", values, BLS12_381)
    open_witness(path, BLS12_381).read_into(parsed := np.zeros_like(values))
    assert read_if_usual(path, quick := np.zeros_like(values), BLS12_381)
    assert (parsed == values).all() and (quick == values).all()


def test_only_a_sound_witness_in_the_usual_layout_is_read_unparsed(tmp_path):
    case = CASE["mixed"]
    content, out = case.witness.read_bytes(), np.empty_like(load_witness(case.witness))
    assert read_if_usual(case.witness, out, BLS12_381)
    assert not read_if_usual(case.witness, out, BN254) and not read_if_usual(case.witness, out[1:], BLS12_381)
    through_wire_0 = range(len(content) - out.nbytes + 32)
    changed = [content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in through_wire_0]
    for other in (*changed, content[:-1], content + b"\0", content[:-32] + R.to_bytes(32, "little"), b""):
        assert not read_if_usual(saved(tmp_path / "other", other), out, BLS12_381)
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "missing", tmp_path / "pipe", tmp_path, "\0"):
        assert not read_if_usual(path, out, BLS12_381)


@pytest.mark.parametrize("count", [40_001, 40_002, 40_003])
def test_a_long_witness_is_read_and_checked_in_parts(count, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_LEAST_PART_BYTES", 2**18)
    assert len(parts.in_parts(range, count, 32)) == 4
    values, path = limbs_from_ints([1, *range(R - count + 1, R)]), tmp_path / "witness"
    write_witness(path, values, BLS12_381)
    assert (load_witness(path) == values).all()
    for wire in (count - 1, count // 2, count // 2 - 1):
        values[wire] = limbs_from_ints([R])
        write_witness(path, values, BLS12_381)
        with refused(path, f"wire {wire} is not below"):
            load_witness(path)


def test_a_long_witness_is_read_while_python_exits(tmp_path):
    write_witness(tmp_path / "witness", np.repeat(limbs_from_ints([1]), 2**20, axis=0), BLS12_381)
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
    assert first_unreduced(values, BLS12_381) == len(values) - 1
    assert first_unreduced(limbs_from_ints([]), BLS12_381) is None


@pytest.mark.parametrize("case", CASES, ids=str)
def test_witnesses_hold_their_public_signals_and_are_written_back_exactly(case, tmp_path):
    values, (public,) = load_witness(case.witness), read_publics(case.public)
    assert ints_from_limbs(values[: len(public) + 1]) == [1, *public]
    write_witness(tmp_path / "witness", values, BLS12_381)
    assert (tmp_path / "witness").read_bytes() == case.witness.read_bytes()


def test_damaged_witnesses(tmp_path):
    original, path = CASE["multiplier"].witness, tmp_path / "witness"
    with refused(path, "wire 0 is not 1"):
        load_witness(with_patch(original, path, 2, 8, b"\1"))
    with refused(path, "wire 3", "modulus"):
        load_witness(with_patch(original, path, 2, 96, R.to_bytes(32, "little")))
    with refused(path, "section 2"):
        open_witness(with_patch(original, path, 1, 36, u32(2**32 - 1)), BLS12_381)
    write_witness(path, limbs_from_ints([]), BLS12_381)
    with refused(path, "no values"):
        open_witness(path, BLS12_381)


@pytest.mark.parametrize("values", [[SECRET, 5], [1, R + SECRET]], ids=["wire 0", "unreduced"])
def test_messages_hold_no_witness_value(values, tmp_path):
    write_witness(tmp_path / "wtns", limbs_from_ints(values), BLS12_381)
    for path in tmp_path / "wtns", saved(tmp_path / "json", json.dumps([*map(str, values)]).encode()):
        with pytest.raises(InputError) as caught:
            load_witness(path)
        assert not shown_values(str(caught.value), [*values, SECRET])


def test_a_buffer_of_another_size_is_refused():
    with pytest.raises(ValueError, match="shape"):
        open_witness(CASE["multiplier"].witness, BLS12_381).read_into(np.empty((5, 4), np.uint64))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("spell", [str, int, hex])
def test_a_witness_in_json_equals_its_wtns(encoding, spell, tmp_path, monkeypatch):
    monkeypatch.setattr("prover.formats.iden3.wtns._CHUNK_VALUES", 100)
    expected = load_witness(CASE["mixed"].witness)
    text = json.dumps([spell(value) for value in ints_from_limbs(expected)], indent=1).replace("\n", "\r\n")
    assert np.array_equal(load_witness(saved(tmp_path / "witness", text.encode(encoding))), expected)


def test_snarkjs_export_takes_the_curve_that_it_is_given():
    path = data_file("snarkjs/multiplier/witness.json")
    assert np.array_equal(load_witness(path), load_witness(CASE["multiplier"].witness))
    assert open_witness(path, BN254).curve is BN254


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('["33"]', "groth16 witness"),
        ("[]", "constant wire"),
        ('["1", ["2"]]', "flat"),
        ('["1", "2"', "truncated"),
        ('["1", "2",]', "not valid JSON"),
        ('["1", "2,000"]', "comma"),
        ('["1", "-2"]', "wire 1 is not a whole number"),
        ('["1", 2e77]', "wire 1 is a floating-point"),
        (f'["1", "{2**256 + 2}"]', "wire 1 is not below"),
    ],
)
def test_wrong_witnesses_in_json(text, words, tmp_path):
    with refused(tmp_path / "witness", words):
        load_witness(saved(tmp_path / "witness", text.encode()))


def test_a_trailing_comma_is_not_counted_as_a_wire(tmp_path):
    with refused(tmp_path / "witness", "not valid JSON"):
        open_witness(saved(tmp_path / "witness", b'["1", "2",\n]\n'), BN254)
