"""Proofs, as snarkjs's JSON or as the bytes of three points, and their public signals."""

from typing import Any

from field.parameters import CURVES, DEFAULT_CURVE, Curve
from field.values.point import point_type
from prover.errors import InputError
from prover.files.source import FETCH_AGAIN, Readable, Source, printable
from prover.formats.data import ProofPoints
from prover.formats.detect import JSON_KINDS, Kind, kind_of, open_as
from prover.formats.json_values import (
    MAX_JSON_VALUES,
    commitments_error,
    curve_of,
    load_json,
    parse_number,
    parse_point,
    point_to_json,
    require_members,
)
from prover.formats.text import without_hex

_DEGREES = {"pi_a": 1, "pi_b": 2, "pi_c": 1}
_GNARK_COUNT_BYTES = 4
_SPARE_VALUES = 1 << 16
"""Room for another circuit's signals, whose number a message can then give."""
_SIZES = " or ".join(f"{curve.proof_bytes} on {curve.name}" for curve in CURVES)


def proof_to_bytes(proof: ProofPoints) -> bytes:
    """As bellman writes it on BLS12-381, and as arkworks does on either curve."""
    return b"".join(point.to_bytes(compressed=True) for point in (proof.a, proof.b, proof.c))


def proof_from_bytes(data: bytes) -> ProofPoints:
    """The length tells the curve. Only canonical encodings are accepted. The subgroup is left to the verifier."""
    curve = next((curve for curve in CURVES if curve.proof_bytes == len(data)), None)
    if curve is None:
        raise InputError(f"the proof has {len(data):,} bytes, not {_SIZES}; {FETCH_AGAIN}")
    try:
        return _decode(data, curve)
    except ValueError as error:
        raise InputError(f"the proof is damaged: {error}; {FETCH_AGAIN}") from None


def proof_members(proof: ProofPoints) -> dict[str, object]:
    points = {"pi_a": point_to_json(proof.a), "pi_b": point_to_json(proof.b), "pi_c": point_to_json(proof.c)}
    return {**points, "protocol": "groth16", "curve": proof.curve.snarkjs_name}


def read_proofs(path: Readable, curve: Curve = DEFAULT_CURVE) -> list[ProofPoints]:
    """One proof or a list of them in JSON, or any number end to end, compressed or not, as bytes or hexadecimal text.

    `curve` decides only where the file leaves it open. Compare the proofs' own with the key's.
    """
    source = without_hex(Source.of(path))
    if kind_of(source) not in JSON_KINDS:
        return _read_points(open_as(source, "a proof", Kind.UNKNOWN)[0], curve)
    document = load_json(source)
    if not (isinstance(document, list) and document and isinstance(document[0], dict)):
        return [_parse_proof(source, document, curve)]
    name = printable(source.path)
    proofs = [_parse_proof(Source.in_memory(f"{name}, proof {i}", b""), each, curve) for i, each in enumerate(document)]
    if len({proof.curve for proof in proofs}) > 1:
        raise source.error("holds proofs on two curves", "verify those of each key by themselves")
    return proofs


def _parse_proof(source: Source, document: Any, curve: Curve) -> ProofPoints:
    if isinstance(document, dict) and "pi_a" not in document:
        if isinstance(document.get("proof"), dict):  # as snarkjs's fullProve returns it, beside its public signals
            document = document["proof"]
        elif kind_of(source) is Kind.VERIFYING_KEY_JSON:
            open_as(source, "a proof")
    require_members(source, document, "a proof", [*_DEGREES])
    curve = curve_of(source, document, "pi_a", curve)
    a, b, c = (parse_point(source, document[name], name, curve, degree) for name, degree in _DEGREES.items())
    return ProofPoints(a, b, c, curve)


def _read_points(source: Source, expected: Curve) -> list[ProofPoints]:
    """Two compressed proofs are as long as one that is not, but the points decode in only one of the two ways."""
    faults = []
    for curve in sorted(CURVES, key=lambda curve: curve != expected):
        for form, size in ("uncompressed", 2 * curve.proof_bytes), ("compressed", curve.proof_bytes):
            _refuse_gnarks(source, size)
            if source.size % size:
                continue
            proofs: list[ProofPoints] = []
            try:
                for offset in range(0, source.size, size):
                    proofs.append(_decode(source.read(offset, size), curve))
                return proofs
            except ValueError as error:
                if curve == expected or source.size % expected.proof_bytes:
                    faults.append(f"as {form} points on {curve.name}, in proof {len(proofs)} {error}")
    sizes = f"has {source.size:,} bytes, where a proof has {_SIZES}, or twice that uncompressed"
    cause = f"does not decode: {', and '.join(faults)}" if faults else sizes
    raise source.error(f"expected a proof, but the file {cause}", "check that it is the right file, and not truncated")


def _refuse_gnarks(source: Source, size: int) -> None:
    """After A, B and C, gnark writes the number of commitments, those, and one more point."""
    count = int.from_bytes(source.head[size : size + _GNARK_COUNT_BYTES], "big")
    if source.size == size + _GNARK_COUNT_BYTES + (count + 1) * size // 4:
        own_form = source.error("is a proof in gnark's own form", "export it and its key in snarkjs's form")
        raise commitments_error(source) if count else own_form


def read_publics(path: Readable, curve: Curve = DEFAULT_CURVE, expected: int | None = None) -> list[list[int]]:
    """The public signals of each proof: a flat list is one proof's, and a list of lists several proofs'.

    A proof that holds its signals stands for their list.
    A list of far more than the `expected` number of signals and lists is refused before it is parsed.
    """
    wanted = "public signals (public.json)"
    source, kind = open_as(path, wanted, Kind.PUBLIC_JSON, Kind.PROOF_JSON, Kind.INPUT_JSON)
    most = 2 * expected + _SPARE_VALUES if expected and kind is Kind.PUBLIC_JSON else MAX_JSON_VALUES
    document = load_json(source, most)
    is_several = isinstance(document, list) and document and all(isinstance(each, list | dict) for each in document)
    publics = []
    for index, signals in enumerate(document if is_several else [document]):
        if isinstance(signals, dict):
            signals = signals.get("publicSignals", signals.get("public_signals"))
        if not isinstance(signals, list):
            open_as(source, wanted, Kind.PUBLIC_JSON, Kind.INPUT_JSON)  # It names a proof.
            raise source.error(f"expected {wanted}, but the file is JSON without publicSignals", "give them as a list")
        publics.append(_parse_signals(source, signals, f" of list {index}" if is_several else "", curve))
    return publics


def _parse_signals(source: Source, entries: list[object], where: str, curve: Curve) -> list[int]:
    values = [parse_number(source, entry, f"public signal {index}{where}") for index, entry in enumerate(entries)]
    for index, value in enumerate(values):
        if value >= curve.r:
            cause = f"public signal {index}{where} is not below the modulus r of {curve.name}"
            raise source.error(cause, "use the public signals that were written with the proof")
    return values


def _decode(data: bytes, curve: Curve) -> ProofPoints:
    """Compressed or not, as the length tells."""
    width = len(data) // 4
    points = []
    for name, degree, piece in ("A", 1, data[:width]), ("B", 2, data[width:-width]), ("C", 1, data[-width:]):
        try:
            points.append(point_type(curve, degree).decode(piece))
        except ValueError as error:
            raise ValueError(f"its {name} {error}") from None
    a, b, c = points
    return ProofPoints(a, b, c, curve)
