"""Telling what a file is by its content, and explaining why it is not what was wanted."""

import json
import shlex
from contextlib import suppress
from enum import Enum
from typing import Any

from field.parameters import BLS12_381, CURVES, Curve
from field.values.compression import decompress
from prover.files.source import FETCH_AGAIN, HEAD_BYTES, AnyPath, Source, printable
from prover.formats.convention import BELLMAN
from prover.formats.json_values import load_json, require_groth16
from prover.formats.points import decode_point


class Kind(Enum):
    """Each value completes the sentence "The file is ..."."""

    ZKEY = "a snarkjs proving key (.zkey)"
    PARAMS = "a bellman proving key (.params)"
    VERIFYING_KEY = "a bellman verifying key (.vk)"
    VERIFYING_KEY_JSON = "a verifying key in JSON"
    R1CS = "a constraint system (.r1cs)"
    WITNESS = "a witness (.wtns)"
    ASSIGNMENT = "a zip archive, such as an assignment (.npz)"
    PROOF = "a proof as compressed points"
    PROOF_JSON = "a proof in JSON"
    PUBLIC_JSON = "a JSON list, such as public signals"
    INPUT_JSON = "a JSON object, such as a circuit's inputs"
    WRAPPED_JSON = "JSON behind a comment or a Markdown fence"
    WASM = "a witness calculator (.wasm)"
    CIRCOM = "circom source code"
    PTAU = "a powers-of-tau file (.ptau)"
    GNARK = "in one of gnark's own formats"
    LFS_POINTER = "a Git LFS pointer, not the file itself"
    WEB_PAGE = "a web page"
    XZ = "compressed with xz"
    GZIP = "compressed with gzip"
    BZIP2 = "compressed with bzip2"
    ZSTD = "compressed with zstd"
    EMPTY = "empty"
    UNKNOWN = "damaged, truncated or of an unknown kind"


PROVING_KEYS = Kind.ZKEY, Kind.PARAMS
KEYS = *PROVING_KEYS, Kind.VERIFYING_KEY, Kind.VERIFYING_KEY_JSON

SMALL_WITNESS_BYTES = 2**20
"""Up to here, copying a witness once more is cheaper than handing the GIL over for another read or thread."""

_SIGNATURES = {
    b"zkey": Kind.ZKEY,
    b"r1cs": Kind.R1CS,
    b"wtns": Kind.WITNESS,
    b"ptau": Kind.PTAU,
    b"PK\x03\x04": Kind.ASSIGNMENT,
    b"\0asm": Kind.WASM,
    b"version https://git-lfs": Kind.LFS_POINTER,
    b"\xfd7zXZ\0": Kind.XZ,
    b"\x1f\x8b\x08": Kind.GZIP,
    b"BZh": Kind.BZIP2,
    b"\x28\xb5\x2f\xfd": Kind.ZSTD,
}

_REMEDIES = {
    Kind.WRAPPED_JSON: "remove everything but the JSON",
    Kind.PTAU: "make a key from it with `snarkjs groth16 setup`",
    Kind.CIRCOM: "compile it with `circom --prime bls12381 --r1cs --wasm`",
    Kind.GNARK: "export gnark's proof and verifying key as snarkjs's JSON (its proving keys cannot be used)",
    Kind.LFS_POINTER: "fetch the file with `git lfs pull`",
    Kind.WEB_PAGE: "download the file itself, from its raw link",
    Kind.XZ: "unpack it with `xz -dk`",
    Kind.GZIP: "unpack it with `gzip -dk`",
    Kind.BZIP2: "unpack it with `bzip2 -dk`",
    Kind.ZSTD: "unpack it with `zstd -d`",
    Kind.EMPTY: FETCH_AGAIN,
    Kind.UNKNOWN: f"check the path, or {FETCH_AGAIN}",
}


def kind_of(path: AnyPath) -> Kind:
    """What the file appears to be; its reader judges the rest, such as the curve.

    Raises InputError for a file that cannot be read, for broken JSON, and for JSON of another protocol or curve.
    """
    return _kind(Source.at(path))


def open_as(path: AnyPath, wanted: str, *kinds: Kind, remedies: dict[Kind, str] | None = None) -> tuple[Source, Kind]:
    """Open a file that must be of one of these kinds, which `wanted` puts into words."""
    return _require(Source.at(path), wanted, *kinds, remedies=remedies)


def open_as_witness(path: AnyPath) -> tuple[Source, Kind]:
    """The kind is WITNESS or ASSIGNMENT. Any other file is refused."""
    source = Source.at(path, whole_up_to=SMALL_WITNESS_BYTES)
    return _require(source, "a witness (.wtns) or an assignment (.npz)", Kind.WITNESS, Kind.ASSIGNMENT)


def _require(source: Source, wanted: str, *kinds: Kind, remedies: dict[Kind, str] | None = None) -> tuple[Source, Kind]:
    kind = _kind(source)
    if kind in kinds:
        return source, kind
    remedy = (_REMEDIES | (remedies or {})).get(kind, "check the order of the arguments")
    if kind in (Kind.WASM, Kind.INPUT_JSON, Kind.PUBLIC_JSON) and {Kind.WITNESS, Kind.ASSIGNMENT} & set(kinds):
        given = shlex.quote(printable(source.path))
        files = f"{given if kind is Kind.WASM else 'circuit.wasm'} {given if kind is Kind.INPUT_JSON else 'input.json'}"
        remedy = f"compute the witness with `snarkjs wtns calculate {files} witness.wtns`"
    raise source.error(f"expected {wanted}, but the file is {kind.value}", remedy)


def _kind(source: Source) -> Kind:
    head = source.head[:HEAD_BYTES]
    if not head:
        return Kind.EMPTY
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    if _is_gnark(head, source.size):
        return Kind.GNARK
    if _has_bellman_points(head):
        return Kind.VERIFYING_KEY if source.size == 868 + BLS12_381.g1_bytes * _big_endian(head, 864) else Kind.PARAMS
    text = head.decode(json.detect_encoding(head), "replace").lstrip()
    if text.startswith(("{", "[")):
        return _json_kind(source, load_json(source))
    if text[:15].lower().startswith(("<!doctype html", "<html")):
        return Kind.WEB_PAGE
    if "pragma circom" in text:
        return Kind.CIRCOM
    if text.startswith(("```", "//", "/*", "#")) and ("{" in text or "[" in text):
        return Kind.WRAPPED_JSON
    return Kind.PROOF if any(proof_likeness(head, curve) > 1 / 2 for curve in CURVES) else Kind.UNKNOWN


def split_proof(data: bytes, curve: Curve) -> list[bytes]:
    """The bytes of A, B and C."""
    size = curve.coordinate_bytes
    return [data[:size], data[size : 3 * size], data[3 * size : 4 * size]]


def proof_likeness(head: bytes, curve: Curve) -> float:
    """The share of points that decode, if the head starts with proofs on this curve. Some may be damaged."""
    starts = range(0, min(len(head), 3 * curve.proof_bytes), curve.proof_bytes)
    pieces = [piece for start in starts for piece in split_proof(head[start:], curve)]
    decoded = 0
    for piece in pieces:
        with suppress(ValueError):
            decompress(piece, curve)
            decoded += 1
    return decoded / len(pieces)


def _big_endian(data: bytes, offset: int, length: int = 4) -> int:
    return int.from_bytes(data[offset : offset + length], "big")


def _starts_compressed_point(byte: int) -> bool:
    return byte & 0xC0 == 0x80


def _has_bellman_points(head: bytes) -> bool:
    """bellman's keys have no signature, but start with two G1 points. One will do, since the other may be damaged."""
    for at in (0, BLS12_381.g1_bytes):
        try:
            if len(head) >= at + BLS12_381.g1_bytes and decode_point(head[at : at + BLS12_381.g1_bytes], BELLMAN):
                return True
        except ValueError:
            continue
    return False


def _is_gnark(head: bytes, size: int) -> bool:
    # A proving key starts with its domain's size and the inverse of that.
    if any(_big_endian(head, 0, 8) * _big_endian(head, 8, 32) % curve.r == 1 for curve in CURVES):
        return True
    if not _starts_compressed_point(head[0]) or size % 64 == 0:
        return False
    # Compressed points, then a counted list of them: a proof's commitments, or a verifying key's inputs.
    is_proof = size == 244 + 48 * _big_endian(head, 192)
    input_count = _big_endian(head, 432)
    return is_proof or (0 < input_count < 1 << 24 and size >= 436 + 48 * input_count)


def proof_object(document: dict[str, Any]) -> dict[str, Any]:
    """snarkjs's `fullProve` puts the proof beside its public signals, one level down."""
    inner = document.get("proof")
    return inner if isinstance(inner, dict) and "pi_a" not in document else document


def _json_kind(source: Source, document: Any) -> Kind:
    if isinstance(document, list):
        return Kind.PUBLIC_JSON
    if {"Ar", "Bs", "Krs"} <= document.keys() or {"G1", "G2"} <= document.keys():
        return Kind.GNARK
    if "protocol" in document and "curve" in document:
        require_groth16(source, document)
    if proof_object(document).keys() & {"pi_a", "pi_b", "pi_c"}:
        return Kind.PROOF_JSON
    if document.keys() & {"vk_alpha_1", "vk_delta_2", "IC"}:
        return Kind.VERIFYING_KEY_JSON
    return Kind.INPUT_JSON
