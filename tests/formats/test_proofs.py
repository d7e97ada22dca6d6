import json
import textwrap

import pytest
from py_arkworks_bls12381 import G1Point, G2Point, Scalar

from prover.errors import InputError
from prover.formats.data import ProofPoints
from prover.formats.proofs import (
    proof_from_bytes,
    proof_to_bytes,
    read_proofs,
    read_publics,
)
from prover.formats.verifying_keys import read_verifying_key, verifying_key_to_json
from prover.protocol.proof import Proof
from prover.protocol.verification.verifier import Verifier
from tests.cases import BELLMAN_CASES, CASE, SNARKJS_CASES, data_file, run_snarkjs
from tests.constants import P, R
from tests.formats.support import patched, refused, saved
from tests.reference.groth16 import g1, g2
from tests.traced_memory import traced_peak

JSON_READERS = {"proof_fixed": read_proofs, "public": read_publics, "vk": read_verifying_key}


def with_numbers(document, spell):
    if isinstance(document, dict):
        return {key: with_numbers(value, spell) for key, value in document.items()}
    if isinstance(document, list):
        return [with_numbers(value, spell) for value in document]
    return spell(int(document)) if isinstance(document, str) and document.isdigit() else document


def edited(role, path, **changes):
    """A copy of one of the mixed case's JSON objects. A change to None removes the key."""
    document = json.loads(getattr(CASE["mixed"], role).read_text()) | changes
    return saved(path, json.dumps({key: value for key, value in document.items() if value is not None}).encode())


def exported(path):
    key = read_verifying_key(path)
    return verifying_key_to_json(key, Verifier(key).alpha_beta)


@pytest.mark.parametrize("case", SNARKJS_CASES, ids=str)
def test_json_is_written_as_snarkjs_writes_it(case):
    proof = Proof(*read_proofs(case.proof_fixed), *read_publics(case.public))
    assert proof.to_json() == case.proof_fixed.read_text()
    assert proof.public_json() == case.public.read_text()
    expected = json.loads(case.vk.read_text())
    assert exported(case.key) == json.dumps(expected, indent=1)


@pytest.mark.parametrize("case", BELLMAN_CASES, ids=str)
def test_bytes_are_written_as_bellman_writes_them(case):
    assert proof_to_bytes(*read_proofs(case.proof_fixed)) == case.proof_fixed.read_bytes()


def test_snarkjs_accepts_a_bellman_proof_and_key_as_json(tmp_path):
    case = CASE["mimc"]
    key = saved(tmp_path / "key.json", exported(case.vk).encode())
    proof = saved(tmp_path / "proof.json", Proof(*read_proofs(case.proof_fixed), ()).to_json().encode())
    assert "OK!" in run_snarkjs("groth16", "verify", key, case.public, proof).stdout


@pytest.mark.parametrize("logarithm", [0, 1, 2, 3, R - 1, R - 2, R - 3])
def test_either_sign_and_infinity_survive_both_encodings(logarithm, tmp_path):
    proof = ProofPoints(g1(logarithm), g2(logarithm), g1(logarithm))
    a, b = ((group() * Scalar(logarithm)).to_compressed_bytes() for group in (G1Point, G2Point))
    assert proof_to_bytes(proof) == a + b + a
    assert proof_from_bytes(a + b + a) == proof
    assert read_proofs(saved(tmp_path / "bytes", a + b + a)) == [proof]
    assert read_proofs(saved(tmp_path / "json", Proof(proof, ()).to_json().encode())) == [proof]


@pytest.mark.parametrize("spell", [bytes, lambda data: f"0x{data.hex()}\n".encode()], ids=["bytes", "hexadecimal"])
@pytest.mark.parametrize("count", [1, 3])
def test_uncompressed_proofs_on_both_curves(spell, count, tmp_path):
    (proof,) = read_proofs(CASE["mimc"].proof_fixed)
    (x0, x1), (y0, y1) = proof.b
    words = b"".join(number.to_bytes(48, "big") for number in (*proof.a, x1, x0, y1, y0, *proof.c))
    (seal,) = read_proofs(data_file("formats/seal.json"))
    for data, expected in (words, proof), (data_file("formats/seal.bin").read_bytes(), seal):
        assert read_proofs(saved(tmp_path / "proof", spell(data * count))) == [expected] * count
        with refused(tmp_path / "proof", "as uncompressed points", "its C is not on the curve"):
            read_proofs(saved(tmp_path / "proof", spell(data * (count - 1) + data[:-1] + b"?")), expected.curve)


def test_a_json_list_of_proofs_and_of_proofs_with_their_signals(tmp_path):
    files = [CASE[name].proof_fixed for name in ("mixed", "multiplier")]
    documents = [json.loads(file.read_text()) for file in files]
    expected = [read_proofs(file)[0] for file in files]
    assert read_proofs(saved(tmp_path / "list", json.dumps(documents).encode())) == expected
    both = json.dumps([{"proof": each, "publicSignals": [str(i)]} for i, each in enumerate(documents)]).encode()
    assert (read_proofs(saved(tmp_path / "list", both)), read_publics(tmp_path / "list")) == (expected, [[0], [1]])
    with refused(f"{tmp_path / 'list'}, proof 1", "lacks pi_c"):
        read_proofs(saved(tmp_path / "list", json.dumps([documents[0], documents[1] | {"pi_c": None}]).encode()))
    documents[1] = json.loads(data_file("formats/seal.json").read_text())
    with refused(tmp_path / "list", "two curves"):
        read_proofs(saved(tmp_path / "list", json.dumps(documents).encode()))


def test_several_proofs_and_lists_of_signals(tmp_path):
    proofs = [ProofPoints(g1(k), g2(k + 1), g1(k + 2)) for k in range(1, 11)]
    assert read_proofs(saved(tmp_path / "proofs", b"".join(map(proof_to_bytes, proofs)))) == proofs
    assert read_publics(saved(tmp_path / "publics", b'[["1", "2"], [3, "0x4"], []]')) == [[1, 2], [3, 4], []]
    assert read_publics(saved(tmp_path / "publics", b"[]")) == [[]]


@pytest.mark.parametrize(
    "point",
    [
        g1(2)[0].to_bytes(48, "big"),
        (g1(2)[0] + P | 0x80 << 376).to_bytes(48, "big"),
        (1 | 0x80 << 376).to_bytes(48, "big"),
        (1 | 0xC0 << 376).to_bytes(48, "big"),
        (0xE0 << 376).to_bytes(48, "big"),
    ],
    ids=["no flag", "unreduced", "no such point", "infinity with x", "infinity with sign"],
)
def test_only_canonical_points_are_decoded(point, tmp_path):
    data = CASE["mimc"].proof_fixed.read_bytes()
    with pytest.raises(InputError, match="its C is not the canonical"):
        proof_from_bytes(patched(data, 144, point))
    with refused(tmp_path / "proofs", "proof 1", "its A"):
        read_proofs(saved(tmp_path / "proofs", data + patched(data, 0, point)))


@pytest.mark.parametrize("role", JSON_READERS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("spell", [str, int, hex, "0X{:096X}".format], ids=["decimal", "integer", "hex", "padded"])
def test_json_as_people_save_it(role, encoding, spell, tmp_path):
    original, read = getattr(CASE["mixed"], role), JSON_READERS[role]
    text = "\n " + json.dumps(with_numbers(json.loads(original.read_text()), spell), indent="\t") + "\n\n"
    assert read(saved(tmp_path / "file", text.replace("\n", "\r\n").encode(encoding))) == read(original)


@pytest.mark.parametrize("role", ["proof_fixed", "vk"])
@pytest.mark.parametrize(
    "changes", [{"curve": None}, {"curve": "BLS12-381"}, {"protocol": None}, {"note": [1.5]}, {"nPublic": 0}], ids=str
)
def test_optional_and_extra_keys(role, changes, tmp_path):
    read = JSON_READERS[role]
    assert read(edited(role, tmp_path / "file", **changes)) == read(getattr(CASE["mixed"], role))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1.3720205842708598e+76", "floating-point"),
        ("33.0", "floating-point"),
        ('"1.37E+76"', "floating-point"),
        ("NaN", "floating-point"),
        ("-1", "whole number"),
        ("true", "whole number"),
        ("null", "whole number"),
        ('""', "whole number"),
        ('"1_000"', "whole number"),
        ('"ff"', "whole number"),
        ('["1"]', "whole number"),
        (f'"{R}"', "modulus"),
    ],
)
def test_wrong_public_signals(text, words, tmp_path):
    with refused(tmp_path / "public", "public signal 1", words):
        read_publics(saved(tmp_path / "public", f'["7", {text}]'.encode()))


@pytest.mark.parametrize(
    ("role", "changes", "words"),
    [
        ("proof_fixed", {"curve": "bn128"}, "BN254"),
        ("proof_fixed", {"pi_a": ["1", "2", "1"]}, "pi_a is on BN254"),
        ("proof_fixed", {"protocol": "plonk", "pi_a": None, "pi_b": None, "pi_c": None}, "PLONK"),
        ("proof_fixed", {"pi_b": None}, "lacks pi_b"),
        ("proof_fixed", {"pi_c": [g1(1)[0] + P, g1(1)[1], 1]}, "pi_c has a coordinate that is not below"),
        ("proof_fixed", {"pi_c": [*g1(1), 2]}, "affine"),
        ("vk", {"curve": "bls12377"}, "another curve"),
        ("vk", {"IC": []}, "IC is not a list"),
        ("vk", {"IC": [g1(1), [1, 1, 1]]}, "point 1 of IC is not on the curve"),
        ("vk", {"vk_beta_2": [pair[::-1] for pair in g2(1)]}, "vk_beta_2 is not on the curve"),
        ("vk", {"vk_delta_2": [[0, 0], [1, 0], [0, 0]]}, "infinity"),
    ],
)
def test_wrong_json_objects(role, changes, words, tmp_path):
    with refused(tmp_path / "file", words):
        JSON_READERS[role](edited(role, tmp_path / "file", **changes))


def test_a_key_with_two_values_is_refused(tmp_path):
    text = CASE["mixed"].proof_fixed.read_bytes().replace(b"{", b'{"pi_a": ["0", "1", "0"],')
    with refused(tmp_path / "proof", "two different values"):
        read_proofs(saved(tmp_path / "proof", text))


@pytest.mark.parametrize("key", ["publicSignals", "public_signals"])
def test_a_proof_may_carry_its_signals(key, tmp_path):
    assert read_publics(edited("proof_fixed", tmp_path / "proof", **{key: ["35"]})) == [[35]]


@pytest.mark.parametrize("name", ["bls12381", "bn128"])
@pytest.mark.parametrize(
    "spell",
    [
        lambda text: text.encode(),
        lambda text: f"0x{text}\n".encode(),
        lambda text: f"0X{text.upper()}\r\n".encode("utf-16"),
        lambda text: f'"{text}"\n'.encode("utf-8-sig"),
        lambda text: textwrap.fill(text, 60).encode(),
    ],
    ids=["bare", "0x", "PowerShell", "jq", "xxd"],
)
def test_proofs_and_compressed_keys_as_hexadecimal_text(name, spell, tmp_path):
    for read, part in (read_proofs, "proof"), (read_verifying_key, "vk"):
        original = data_file(f"arkworks/{name}.{part}.bin")
        assert read(saved(tmp_path / "hex", spell(original.read_bytes().hex()))) == read(original)


def test_lines_of_hexadecimal_are_several_proofs_and_must_be_whole(tmp_path):
    original, path = CASE["mimc"].proof_fixed, tmp_path / "hex"
    line = b"0x%s\n" % original.read_bytes().hex().encode()
    assert read_proofs(saved(path, line * 20)) == read_proofs(original) * 20
    for text in line[:-2], line[:-3], line * 20 + b"end":
        with refused(path, "truncated"):
            read_proofs(saved(path, text))


def test_far_too_many_signals_are_refused_before_they_are_parsed(tmp_path):
    path = saved(tmp_path / "public", b"[" + b"[]," * 7_000_000 + b"[]]")
    with traced_peak() as peak:
        for expected in None, 8:
            with refused(path, "JSON values"):
                read_publics(path, expected=expected)
        assert peak() < 4 * path.stat().st_size
