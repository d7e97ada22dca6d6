"""Telling what a file is by its content, and explaining why it is not what was wanted."""

import json
import re
import shlex
from enum import Enum
from typing import Any

from field.parameters import BLS12_381, CURVES
from prover.files.source import FETCH_AGAIN, HEAD_BYTES, AnyPath, Readable, Source, printable
from prover.formats import derived
from prover.formats.bellman import params
from prover.formats.compressed import compressed_key_curve, proof_likeness
from prover.formats.json_values import load_json, require_groth16


class Kind(Enum):
    """Each value completes the sentence "The file is ..."."""

    ZKEY = "a snarkjs proving key (.zkey)"
    PARAMS = "a bellman proving key (.params)"
    VERIFYING_KEY = "a bellman verifying key (.vk)"
    VERIFYING_KEY_JSON = "a verifying key in JSON"
    VERIFYING_KEY_COMPRESSED = "a compressed verifying key, as arkworks writes it"
    R1CS = "a constraint system (.r1cs)"
    WITNESS = "a witness (.wtns)"
    ASSIGNMENT = "a zip archive, such as an assignment (.npz)"
    PROOF = "a proof as compressed points"
    PROOF_JSON = "a proof in JSON"
    PUBLIC_JSON = "a JSON list, such as public signals"
    INPUT_JSON = "a JSON object, such as a circuit's inputs"
    WASM = "a witness calculator (.wasm)"
    CIRCOM = "circom source code"
    DERIVED = "a derived key (.derived)"
    PTAU = "a powers-of-tau file (.ptau)"
    CEREMONY = f"a key in bellman's layout, but not on {BLS12_381.name}"
    LFS_POINTER = "a Git LFS pointer, not the file itself"
    PACKED = "compressed with gzip, xz or zstd"
    TEXT = "text that is neither JSON nor a whole proof or key in hexadecimal"
    EMPTY = "empty"
    UNKNOWN = "damaged, truncated or of an unknown kind"


PROVING_KEYS = Kind.ZKEY, Kind.PARAMS
KEYS_WITH_HEADER = *PROVING_KEYS, Kind.VERIFYING_KEY
"""These have beta and delta in G1 too."""
VERIFYING_KEYS = Kind.VERIFYING_KEY, Kind.VERIFYING_KEY_JSON, Kind.VERIFYING_KEY_COMPRESSED
KEYS = *PROVING_KEYS, *VERIFYING_KEYS
LARGE_KINDS = *PROVING_KEYS, Kind.R1CS, Kind.WITNESS, Kind.ASSIGNMENT

_SIGNATURES: dict[bytes | tuple[bytes, ...], Kind] = {
    b"zkey": Kind.ZKEY,
    b"r1cs": Kind.R1CS,
    b"wtns": Kind.WITNESS,
    b"ptau": Kind.PTAU,
    derived.MAGIC: Kind.DERIVED,
    b"PK\x03\x04": Kind.ASSIGNMENT,
    b"\0asm": Kind.WASM,
    b"version https://git-lfs": Kind.LFS_POINTER,
    (b"\x1f\x8b\x08\x00", b"\x1f\x8b\x08\x08", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd"): Kind.PACKED,
}
_REMEDIES = {
    Kind.DERIVED: "name the key that it was derived from, and keep this file beside it",
    Kind.PTAU: "make a key from it with `snarkjs groth16 setup`",
    Kind.CIRCOM: "compile it with `circom --r1cs --wasm`, and `--prime bls12381` unless it is for BN254",
    Kind.CEREMONY: params.USE_THE_ZKEY,
    Kind.LFS_POINTER: "fetch the file with `git lfs pull`",
    Kind.PACKED: "unpack it first",
    Kind.TEXT: "remove any comment or markup around the data or, if it is a web page, download the raw file",
    Kind.EMPTY: FETCH_AGAIN,
    Kind.UNKNOWN: f"check the path, or {FETCH_AGAIN}",
}
_HEX_SEPARATORS = re.compile(r'(?<![0-9a-fA-F])0[xX]|[\s"]+')
_HEX_DIGITS = re.compile(r"[0-9a-fA-F]+")
_MAX_HEX_BYTES = 64 << 20


def kind_of(given: Readable) -> Kind:
    """What the file appears to be; its reader judges the rest, such as the curve.

    Raises InputError for a file that cannot be read, for a broken JSON object, and for one of another protocol.
    """
    source = Source.of(given)
    head = source.head[:HEAD_BYTES]
    if not head:
        return Kind.EMPTY
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    text = _text_of(head).lstrip()
    is_text = all(word.isprintable() and "\ufffd" not in word for word in text[:-1].split())
    # A point's bytes may start like JSON, or read as letters in UTF-16.
    if not (is_text and (text.isascii() or text.startswith(("{", "[")))) and (
        found := _kind_by_points(head, source.size)
    ):
        return found
    if text.startswith("["):
        return Kind.PUBLIC_JSON
    if text.startswith("{"):
        return _kind_of_object(source, load_json(source))
    if digits := _hex_digits(head):
        found = _kind_by_points(bytes.fromhex(digits[: len(digits) // 2 * 2]), source.size)
        return found if found in (Kind.PROOF, Kind.VERIFYING_KEY_COMPRESSED) else Kind.TEXT
    if "pragma circom" in text:
        return Kind.CIRCOM
    return Kind.TEXT if is_text and len(head) > len(b"zkey") else Kind.UNKNOWN


def open_as(given: Readable, wanted: str, *kinds: Kind, remedies: dict[Kind, str] | None = None) -> tuple[Source, Kind]:
    """Open a file that must be of one of these kinds, which `wanted` puts into words."""
    source = Source.of(given)
    if (kind := kind_of(source)) in kinds:
        return source, kind
    remedy = (_REMEDIES | (remedies or {})).get(kind, "check the order of the arguments")
    raise source.error(f"expected {wanted}, but the file is {kind.value}", remedy)


def open_as_witness(path: AnyPath) -> tuple[Source, Kind]:
    """The kind is WITNESS, for a .wtns or a JSON list, or else ASSIGNMENT. Any other file is refused."""
    source = Source.at(path)
    name = shlex.quote(printable(path))
    remedies = {Kind.WASM: how_to_compute_witness(wasm=name), Kind.INPUT_JSON: how_to_compute_witness(inputs=name)}
    kinds = Kind.WITNESS, Kind.PUBLIC_JSON, Kind.ASSIGNMENT
    _, kind = open_as(source, "a witness (.wtns or JSON) or an assignment (.npz)", *kinds, remedies=remedies)
    return source, Kind.WITNESS if kind is Kind.PUBLIC_JSON else kind


def how_to_compute_witness(wasm: str = "circuit.wasm", inputs: str = "input.json") -> str:
    files = f"{wasm} {inputs} witness.wtns"
    return f"compute the witness with `groth16 witness {files}` or `snarkjs wtns calculate {files}`"


def without_hex(source: Source) -> Source:
    """The bytes that the file spells, if it is hexadecimal text. Otherwise, the file."""
    if not _hex_digits(source.head[:HEAD_BYTES]):
        return source
    if source.size > _MAX_HEX_BYTES:
        raise source.error(f"is hexadecimal text of more than {_MAX_HEX_BYTES >> 20} MiB", "give the bytes themselves")
    digits = _hex_digits(source.read(0, source.size))
    if not digits or len(digits) % 2:
        raise source.error("is truncated or damaged: its text is not whole pairs of hexadecimal digits")
    return Source.in_memory(source.path, bytes.fromhex(digits))


def proof_object(document: dict[str, Any]) -> dict[str, Any]:
    """snarkjs's `fullProve` puts the proof beside its public signals, one level down."""
    inner = document.get("proof")
    return inner if isinstance(inner, dict) and "pi_a" not in document else document


def _text_of(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _hex_digits(data: bytes) -> str:
    """Empty for any other content."""
    digits = _HEX_SEPARATORS.sub("", _text_of(data))
    return digits if _HEX_DIGITS.fullmatch(digits) else ""


def _kind_by_points(head: bytes, size: int) -> Kind | None:
    """These formats have no signature."""
    curve = params.curve_of_head(head)
    if curve == BLS12_381:
        return Kind.VERIFYING_KEY if size == params.header_size(head) else Kind.PARAMS
    if curve:
        return Kind.CEREMONY
    if compressed_key_curve(head):
        return Kind.VERIFYING_KEY_COMPRESSED
    return Kind.PROOF if any(proof_likeness(head, curve) > 1 / 2 for curve in CURVES) else None


def _kind_of_object(source: Source, document: dict[str, Any]) -> Kind:
    if {"Ar", "Bs", "Krs"} <= document.keys() or {"G1", "G2"} <= document.keys():
        raise source.error("is in gnark's own JSON", "export gnark's proof and verifying key in snarkjs's form")
    if "protocol" in document and "curve" in document:
        require_groth16(source, document)
    if proof_object(document).keys() & {"pi_a", "pi_b", "pi_c"}:
        return Kind.PROOF_JSON
    if document.keys() & {"vk_alpha_1", "vk_delta_2", "IC"}:
        return Kind.VERIFYING_KEY_JSON
    return Kind.INPUT_JSON
