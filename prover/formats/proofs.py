"""Proofs, as snarkjs's JSON or bellman's 192 bytes, and their public signals."""

from collections.abc import Sequence
from typing import Any

from py_arkworks_bls12381 import G1Point, G2Point

from field.parameters import G1Coordinates, G2Coordinates, P, R
from prover.errors import InputError
from prover.files.source import FETCH_AGAIN, AnyPath, Source
from prover.formats.data import ProofPoints
from prover.formats.detect import Kind, open_as, proof_object
from prover.formats.json_values import (
    dump_json,
    g1_to_json,
    g2_to_json,
    load_json,
    parse_g1,
    parse_g2,
    parse_number,
    require_groth16,
)
from prover.formats.points import COMPRESSED_FLAG, COORDINATE_BYTES, GREATER_FLAG, INFINITY_FLAG, flatten, unflatten

PROOF_BYTES = 4 * COORDINATE_BYTES


def proof_to_bytes(proof: ProofPoints) -> bytes:
    return _compress(proof.a, degree=1) + _compress(proof.b, degree=2) + _compress(proof.c, degree=1)


def proof_from_bytes(data: bytes) -> ProofPoints:
    """Only canonical encodings of curve points are accepted. The subgroup is left to the verifier."""
    try:
        return _decode(data)
    except ValueError as error:
        raise InputError(f"the proof {error}; {FETCH_AGAIN}") from None


def proof_to_json(proof: ProofPoints) -> str:
    points = {"pi_a": g1_to_json(proof.a), "pi_b": g2_to_json(proof.b), "pi_c": g1_to_json(proof.c)}
    return dump_json({**points, "protocol": "groth16", "curve": "bls12381"})


def public_to_json(public: Sequence[int]) -> str:
    return dump_json([str(value) for value in public])


def read_proofs(path: AnyPath) -> list[ProofPoints]:
    """One proof in JSON, or any number of binary proofs end to end."""
    source, kind = open_as(path, "a proof", Kind.PROOF, Kind.PROOF_JSON)
    if kind is Kind.PROOF_JSON:
        document = proof_object(load_json(source))
        require_groth16(source, document)
        a, c = (parse_g1(source, document.get(name), name) for name in ("pi_a", "pi_c"))
        return [ProofPoints(a, parse_g2(source, document.get("pi_b"), "pi_b"), c)]
    if source.size % PROOF_BYTES:
        raise source.error(f"is truncated or no proof: it has {source.size:,} bytes, and a proof has {PROOF_BYTES}")
    proofs = []
    for index in range(source.size // PROOF_BYTES):
        data = source.read(index * PROOF_BYTES, PROOF_BYTES)
        try:
            proofs.append(_decode(data))
        except ValueError as error:
            raise source.error(f"proof {index} {error}") from None
    return proofs


def read_publics(path: AnyPath) -> list[list[int]]:
    """The public signals of each proof: a flat list is one proof's, a list of lists several proofs'."""
    source, kind = open_as(path, "public signals (public.json)", Kind.PUBLIC_JSON, Kind.PROOF_JSON)
    document = load_json(source)
    if kind is Kind.PROOF_JSON:
        document = document.get("publicSignals", document.get("public_signals"))
        if not isinstance(document, list):
            raise source.error(
                "expected public signals (public.json), but the file is a proof that holds none",
                "check the order of the arguments",
            )
    if document and all(isinstance(entry, list) for entry in document):
        return [_parse_signals(source, entry, f" of list {index}") for index, entry in enumerate(document)]
    return [_parse_signals(source, document, "")]


def _parse_signals(source: Source, entries: list[object], where: str) -> list[int]:
    values = [parse_number(source, entry, f"public signal {index}{where}") for index, entry in enumerate(entries)]
    for index, value in enumerate(values):
        if value >= R:
            cause = f"public signal {index}{where} is not below the modulus r"
            raise source.error(cause, "use the public signals that were written with the proof")
    return values


def _compress(point: G1Coordinates | G2Coordinates, degree: int) -> bytes:
    if point is None:
        return bytes([COMPRESSED_FLAG | INFINITY_FLAG]).ljust(degree * COORDINATE_BYTES, b"\0")
    values = flatten(point)
    x, y = values[:degree][::-1], values[degree:][::-1]  # c1 comes first, in storing and in comparing.
    encoded = bytearray().join(value.to_bytes(COORDINATE_BYTES, "big") for value in x)
    encoded[0] |= COMPRESSED_FLAG | (GREATER_FLAG if y > tuple(-value % P for value in y) else 0)
    return bytes(encoded)


def _decode(data: bytes) -> ProofPoints:
    if len(data) != PROOF_BYTES:
        raise ValueError(f"has {len(data):,} bytes, not {PROOF_BYTES}")
    a, b, c = data[:COORDINATE_BYTES], data[COORDINATE_BYTES:-COORDINATE_BYTES], data[-COORDINATE_BYTES:]
    return ProofPoints(_decompress(a, G1Point, "A"), _decompress(b, G2Point, "B"), _decompress(c, G1Point, "C"))


def _decompress(data: bytes, group: type[G1Point] | type[G2Point], name: str) -> Any:
    degree = len(data) // COORDINATE_BYTES
    if data == _compress(None, degree):
        return None
    invalid = ValueError(f"is damaged: its {name} is not the canonical encoding of a point on the curve")
    if data[0] & (COMPRESSED_FLAG | INFINITY_FLAG) != COMPRESSED_FLAG:
        raise invalid
    try:
        xy = group.from_compressed_bytes_unchecked(bytes(data)).to_xy_bytes_le()
    except ValueError:
        raise invalid from None
    starts = range(0, len(xy), COORDINATE_BYTES)
    point = unflatten([int.from_bytes(xy[at : at + COORDINATE_BYTES], "little") for at in starts])
    if _compress(point, degree) != data:
        raise invalid
    return point
