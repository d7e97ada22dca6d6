"""Setup, contributions and their verification, against snarkjs's own files."""

import contextlib
import dataclasses
import shutil

import pytest

from field import G1, G2
from field.groups import groups_of
from field.parameters import BLS12_381, BN254
from prover import ForgeableKeyWarning, InputError, ProofError, setup
from prover.files.source import Source
from prover.formats import matrices
from prover.formats.iden3.contributions import Beacon, Ceremony, read_ceremony
from prover.formats.iden3.r1cs import write_r1cs
from prover.protocol.ceremony import phase2
from prover.protocol.ceremony.phase2 import contribute
from prover.protocol.ceremony.powers import prepare
from prover.protocol.ceremony.verify import verify_key
from prover.protocol.keygen import piecewise, transposed
from tests import command
from tests.cases import CASE, data_file, run_snarkjs
from tests.chaos import ChaoticDevice
from tests.field.arrays.support import curve_points
from tests.formats.support import patched
from tests.protocol.ceremony.support import (
    BEACON,
    circuit_of,
    digest,
    hollow_powers,
    powers_of,
    rewritten,
    sections_of,
    snarkjs_digest,
)

groth16 = command.groth16
pytestmark = pytest.mark.filterwarnings("ignore::prover.ForgeableKeyWarning")


def final_key(curve):
    """snarkjs's, for the circuit of 9 rows, after a contribution and a beacon."""
    return data_file(f"ceremony/{curve.snarkjs_name}.zkey")


def verify(path, device, curve=BLS12_381):
    return verify_key(circuit_of(curve, 9, 9), powers_of(curve), path, device=device)


@pytest.mark.parametrize("rows", [9, 29])
def test_the_first_key_is_snarkjss(curve, prepared, device, rows, tmp_path):
    for powers in (prepared, powers_of(curve)):
        with pytest.warns(ForgeableKeyWarning, match="until someone adds a secret"):
            key = setup(circuit_of(curve, rows, rows), tmp_path / "0.zkey", powers=powers, device=device)
        assert digest(key) == snarkjs_digest(curve, f"key of {rows} rows")


@pytest.mark.parametrize(
    ("large_curve", "power"),
    [(BN254, 15), *(pytest.param(*each, marks=pytest.mark.slow) for each in ((BN254, 16), (BLS12_381, 15)))],
    ids=str,
)
def test_a_large_key_has_snarkjss_hash_even_where_that_reads_past_the_powers(large_curve, power, device, tmp_path):
    powers = hollow_powers(tmp_path / "hollow.ptau", large_curve, power)
    key = setup(circuit_of(large_curve, 2**14), tmp_path / "0.zkey", powers=powers, device=device)
    assert digest(key) == snarkjs_digest(large_curve, f"large key from power {power}")


def test_vectors_that_do_not_fit_the_device_give_the_same_files(curve, device, tmp_path, monkeypatch):
    device = device if device.is_gpu else ChaoticDevice(seed=1)
    monkeypatch.setattr(piecewise.Piecewise, "room", lambda _: 9 * curve.g2_bytes)
    monkeypatch.setitem(piecewise.PIECE, device.is_gpu, 13)
    monkeypatch.setattr(transposed, "_LONGEST_SUM", 2)
    monkeypatch.setattr(matrices, "CHUNK_TERMS", 7)
    prepared = prepare(powers_of(curve), tmp_path / "prepared.ptau", device=device)
    assert digest(prepared) == snarkjs_digest(curve, "prepared")
    first = setup(circuit_of(curve), tmp_path / "0.zkey", powers=powers_of(curve), device=device)
    with pytest.warns(ForgeableKeyWarning, match="a beacon's secret is public"):
        added = contribute(first, tmp_path / "1.zkey", **BEACON, device=device)
    assert digest(tmp_path / "1.zkey") == snarkjs_digest(curve, "beacon")
    assert verify_key(circuit_of(curve), prepared, tmp_path / "1.zkey", device=device).contributions == (added,)


def test_snarkjs_and_we_take_turns(curve, prepared, groth16, tmp_path):
    write_r1cs("c.r1cs", circuit_of(curve, 9, 9))
    published = groth16("contribute", final_key(curve), "3.zkey", "--name", "Åsa").stdout.partition("\n")[2]
    assert run_snarkjs("zkey", "contribute", "3.zkey", "4.zkey", "-e=entropy").returncode == 0
    assert groth16("contribute", "4.zkey", "5.zkey", "--beacon", "0xAB", "--iterations", 11).code == 0
    theirs = run_snarkjs("zkey", "verify", "c.r1cs", prepared, "5.zkey").stdout
    ours = groth16("verify-key", "c.r1cs", prepared, "5.zkey")
    assert "ZKey Ok!" in theirs and (ours.code, ours.stderr) == (0, "")
    assert f"contribution #3 Åsa:\n{published}" in ours.stdout
    assert all(line in theirs for line in ours.stdout.splitlines()[:-1])
    assert " ".join(published.split()) in " ".join(groth16("info", "5.zkey").stdout.split())


def test_from_a_circuit_to_a_proof(groth16):
    case = CASE["multiplier"]
    assert "anyone can forge" in groth16("setup", case.r1cs, powers_of(BLS12_381), "0.zkey").stderr
    assert "anyone can forge" in groth16("verify-key", case.r1cs, powers_of(BLS12_381), "0.zkey").stderr
    assert groth16("contribute", "0.zkey", "public.zkey", "--beacon", "ab", "--iterations", 10).code == 0
    assert "are beacons" in groth16("export-verifier", "public.zkey", "Verifier.sol").error(2)
    assert "are beacons" in groth16("export-vk", "public.zkey", "public.json").error(2)
    assert groth16("export-vk", "public.zkey", "public-key.json", "--insecure-key").code == 0
    assert groth16("contribute", "public.zkey", "mended.zkey").code == 0
    assert groth16("export-verifier", "mended.zkey", "Verifier.sol").code == 0
    hashes = {groth16("contribute", "0.zkey", new).stdout for new in ("1.zkey", "other.zkey")}
    assert len(hashes) == 2
    assert groth16("prove", "1.zkey", case.witness, "proof.json", "public.json").code == 0
    assert groth16("verify", "1.zkey", "public.json", "proof.json").code == 0
    assert groth16("verify", "other.zkey", "public.json", "proof.json").code == 1
    assert "not a true key" in groth16("verify-key", CASE["no_public"].r1cs, powers_of(BLS12_381), "1.zkey").error(1)


def test_a_change_to_any_section_is_refused(curve, prepared, device, tmp_path):
    key = final_key(curve)
    assert [each.name for each in verify(key, device, curve).contributions] == ["Zoë", "the end"]
    sections = sections_of(key)
    g1, g2 = ((group.generator * 7).to_bytes(montgomery=True) for group in groups_of(curve))
    header = [g1, g1, g2, g2, g1, g2]
    changes = [(2, -len(b"".join(header[at:])), point) for at, point in enumerate(header)]
    changes += [(4, 4 + 8, b"\3"), (4, -1, b"\1"), (7, -len(g2), g2), (8, 0, b"\1\2"), (10, 0, bytes(4))]
    changes += [(number, -len(g1), g1) for number in (3, 5, 6, 8, 9)] + [(9, 0, bytes(len(g1)))]
    for number, at, data in changes:
        body = patched(sections[number], at % len(sections[number]), data)
        with pytest.raises(ProofError):
            verify_key(
                circuit_of(curve, 9, 9), prepared, rewritten(tmp_path / "false", key, {number: body}), device=device
            )


def test_a_false_hash_is_refused_even_under_a_true_chain(device, tmp_path):
    first = setup(circuit_of(BLS12_381, 9, 9), tmp_path / "0.zkey", powers=powers_of(BLS12_381), device=device)
    false = rewritten(tmp_path / "false", first, {10: Ceremony(b"1" * 64).to_bytes()})
    contribute(false, tmp_path / "1.zkey", device=device)
    with pytest.raises(ProofError, match="its circuit's hash"):
        verify(tmp_path / "1.zkey", device)


def test_a_change_to_a_contribution_is_refused(device, tmp_path):
    key = final_key(BLS12_381)
    ceremony = read_ceremony(Source.at(key), BLS12_381)
    first, last = ceremony.contributions
    outsider = G1.generator.shaped(curve_points(G1, 2)[1])

    def with_chain(*chain):
        return rewritten(tmp_path / "false", key, {10: Ceremony(ceremony.circuit_hash, chain).to_bytes()})

    for change, fault in [
        ({"delta": G1.generator}, "the delta of contribution #1"),
        ({"delta": first.delta + outsider}, "subgroup"),
        ({"s": G1.generator}, "the transcript of contribution #1"),
        ({"s_times_d": G1.infinity}, "is infinity"),
        ({"challenge_times_d": G2.generator}, "#1 does not show"),
        ({"transcript": bytes(64)}, "the transcript of contribution #1"),
        ({"beacon": last.beacon}, "#1 does not follow from its beacon"),
    ]:
        with pytest.raises(ProofError, match=fault):
            verify(with_chain(dataclasses.replace(first, **change), last), device)
    for chain in ([first], [last], [last, first], []):
        with pytest.raises(ProofError, match=r"transcript|its delta is not"):
            verify(with_chain(*chain), device)
    with pytest.raises(InputError, match=r"a beacon of 2\^63 hashes"):
        verify(with_chain(first, dataclasses.replace(last, beacon=Beacon(b"1", 63))), device)


def test_a_point_outside_the_subgroup_never_meets_the_secret(device, tmp_path):
    """Adding one of small order to L would escape a pairing too."""
    key = final_key(BLS12_381)
    body = sections_of(key)[8]
    small = G1.generator.shaped(curve_points(G1, 2)[1])._times(BLS12_381.r)
    point = G1.generator.decode(body[:96], montgomery=True) + small
    false = rewritten(tmp_path / "false", key, {8: patched(body, 0, point.to_bytes(montgomery=True))})
    with pytest.raises(InputError, match=r"point 0 of section l .*subgroup"):
        contribute(false, tmp_path / "new.zkey", device=device)
    with pytest.raises(ProofError, match=r"point 0 of section l .*subgroup"):
        verify(false, device)
    assert not list(tmp_path.glob("new*"))


@pytest.mark.parametrize("fails", [False, True])
def test_the_secret_is_cleared_from_the_device(device, stream, fails, tmp_path, monkeypatch):
    arrays = []

    class Watched(phase2.Multiplier):
        def multiply(self, points, scalars):
            super().multiply(points, scalars)
            arrays.extend([scalars, self._digits, self._denominators])
            assert self._stream.to_host(scalars).any()
            if fails:
                raise KeyboardInterrupt

    monkeypatch.setattr(phase2, "Multiplier", Watched)
    with pytest.raises(KeyboardInterrupt) if fails else contextlib.nullcontext():
        contribute(final_key(BLS12_381), tmp_path / "new.zkey", device=device)
    assert arrays and not any(stream.to_host(array).any() for array in arrays)
    assert len(list(tmp_path.iterdir())) == (not fails)


def test_a_contribution_refuses_what_would_be_lost_or_unsafe(groth16, tmp_path):
    old, other = (shutil.copy(final_key(BLS12_381), tmp_path / name) for name in ("old.zkey", "other.zkey"))
    powers = shutil.copy(powers_of(BLS12_381), tmp_path)
    assert groth16("setup", CASE["multiplier"].r1cs, "own.zkey").code == 0
    for arguments, cause in [
        ((old, old), "would overwrite the input"),
        ((old, other), "is a ceremony's key"),
        ((old, powers), "is named as an output"),
        (("own.zkey", "new"), "is a development key"),
        ((CASE["mimc"].key, "new"), "only snarkjs's ceremony"),
        ((rewritten(tmp_path / "cut", old, {10: b"1" * 64 + bytes(4)}), "new"), "its delta is not"),
        ((old, "new", "--name", "x" * 65), "at most 64"),
        ((old, "new", "--name", "two\nlines"), "one line"),
        ((old, "new", "--beacon", "ab"), "go together"),
        ((old, "new", "--beacon", "abc", "--iterations", 10), "two hexadecimal digits"),
        ((old, "new", "--beacon", "ab", "--iterations", 1024), "from 10 to 32"),
    ]:
        assert cause in groth16("contribute", *arguments).error(2)
    assert "is a ceremony's key" in groth16("setup", CASE["multiplier"].r1cs, powers, old).error(2)
    assert digest(old) == digest(other) == digest(final_key(BLS12_381))
    assert not list(tmp_path.glob("new*"))
