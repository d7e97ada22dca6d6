"""Preparing, testing and describing the powers of tau."""

import hashlib
import shutil

import pytest

from field import G1
from field.groups import groups_of
from field.parameters import BLS12_381, BN254
from prover import ForgeableKeyWarning, InputError, describe, setup
from prover.formats.iden3.contributions import Beacon, encode_label
from prover.protocol.ceremony.powers import check_powers, prepare
from tests import command
from tests.cases import CASE
from tests.field.arrays.support import curve_points
from tests.formats.support import patched, saved
from tests.protocol.ceremony.support import circuit_of, digest, powers_of, rewritten, sections_of, snarkjs_digest

groth16 = command.groth16


def test_a_prepared_file_is_snarkjss(curve, prepared, device):
    assert digest(prepared) == snarkjs_digest(curve, "prepared")
    assert check_powers(powers_of(curve), device=device) == 63 + 3 * 32 + 1
    assert check_powers(prepared, device=device) == 63 + 3 * 32 + 1 + 127 + 3 * 63


@pytest.mark.parametrize("number", [2, 3, 4, 5, 6, 12, 13, 14, 15])
def test_another_point_in_any_section_is_found(curve, prepared, device, number, tmp_path):
    original = powers_of(curve) if number < 12 else prepared
    body = sections_of(original)[number]
    other = (groups_of(curve)[number in (3, 6, 13)].generator * 7).to_bytes(montgomery=True)
    for at in {0, len(body) - len(other)}:
        path = rewritten(tmp_path / "false.ptau", original, {number: patched(body, at, other)})
        with pytest.raises(InputError, match=r"not successive powers|do not match|not those of its last"):
            check_powers(path, device=device)


def test_a_point_off_its_curve_or_outside_its_subgroup_is_named(device, tmp_path):
    original = powers_of(BLS12_381)
    outsider = G1.generator.shaped(curve_points(G1, 2)[1]).to_bytes(montgomery=True)
    for point, fault in ((outsider, "subgroup"), (bytes([1] * 96), "is not on the curve")):
        path = rewritten(tmp_path / "false.ptau", original, {4: patched(sections_of(original)[4], 3 * 96, point)})
        for use in (
            lambda path: check_powers(path, device=device),
            lambda path: prepare(path, tmp_path / "out.ptau", device=device),
            lambda path: setup(circuit_of(BLS12_381), tmp_path / "out.zkey", powers=path, device=device),
        ):
            with pytest.raises(InputError, match=f"point 3 of section alpha_tau_g1 .*{fault}"):
                use(path)
    assert not list(tmp_path.glob("out*"))


def test_an_unfit_file_is_refused_by_cause(groth16, tmp_path):
    powers = powers_of(BLS12_381)
    for circuit, given, cause in [
        ("mixed", powers, "is too small: it has power 5, for 32 rows"),
        ("multiplier", powers_of(BN254), "is for the curve BN254"),
        ("multiplier", saved(tmp_path / "cut", powers.read_bytes()[:-1]), "is truncated"),
        ("multiplier", rewritten(tmp_path / "new", powers, {7: bytes(4)}), "has no contribution"),
        ("multiplier", CASE["multiplier"].key, "expected a powers-of-tau file"),
    ]:
        assert cause in groth16("setup", CASE[circuit].r1cs, given, "out.zkey").error(2)
    assert not list(tmp_path.glob("out*"))


def with_first_label(path, name, beacon):
    record = sections_of(original := powers_of(BLS12_381))[7]
    return rewritten(path, original, {7: record.replace(encode_label("first", None), encode_label(name, beacon))})


def test_beacons_alone_hide_nothing(groth16, device, tmp_path):
    public, circuit = with_first_label(tmp_path / "public.ptau", "", Beacon(b"1", 10)), CASE["multiplier"].r1cs
    with pytest.warns(ForgeableKeyWarning, match="has only beacons"):
        check_powers(public, device=device)
    for name in "setup", "verify-key":
        assert "has only beacons" in groth16(name, circuit, public, "0.zkey").error(2)
        assert groth16(name, circuit, public, "0.zkey", "--insecure-key").code == 0


def test_info_and_check_describe_it_and_names_stay_text(groth16, tmp_path):
    path = with_first_label(tmp_path / "named.ptau", "<b>\x1b[2J\n  prepared  yes", None)
    shown = groth16("info", path).stdout
    assert hashlib.blake2b(path.read_bytes()).hexdigest() in shown
    assert "5, for up to 32 rows" in shown and "beacon: 0102, hashed 2^10 times" in shown
    assert "\x1b" not in shown and "\n  prepared  yes" not in shown
    assert "<b>" not in describe(path)._repr_html_()
    assert "phase 1 stay with snarkjs" in groth16("check", path).stdout


def test_preparing_replaces_nothing_that_would_be_lost(groth16, tmp_path):
    powers = shutil.copy(powers_of(BLS12_381), tmp_path)
    assert "would overwrite the input" in groth16("prepare", powers, powers).error(2)
    assert "holds other powers" in groth16("prepare", powers_of(BN254), powers).error(2)
    assert "is named as an output" in groth16("prepare", powers, shutil.copy(CASE["mixed"].r1cs, tmp_path)).error(2)
    assert groth16("prepare", powers_of(BLS12_381), powers).code == 0
    assert digest(powers) == snarkjs_digest(BLS12_381, "prepared")
