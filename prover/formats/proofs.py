"""Proofs, as snarkjs's JSON or as three compressed points, and their public signals."""

from collections.abc import Sequence

from field.parameters import CURVES, DEFAULT_CURVE, Curve
from field.values.point import point_type
from prover.errors import InputError
from prover.files.source import FETCH_AGAIN, Readable, Source
from prover.formats.compressed import PROOF_DEGREES, proof_likeness, split
from prover.formats.data import ProofPoints
from prover.formats.detect import Kind, open_as, proof_object, without_hex
from prover.formats.json_values import (
    MAX_JSON_VALUES,
    curve_of,
    dump_json,
    g1_to_json,
    g2_to_json,
    load_json,
    parse_g1,
    parse_g2,
    parse_number,
    require_groth16,
)

_SPARE_VALUES = 1 << 16
"""Room for a proof around the signals, and for another circuit's signals, whose number a message can then give."""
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
        raise InputError(f"the proof {error}; {FETCH_AGAIN}") from None


def proof_to_json(proof: ProofPoints) -> str:
    points = {"pi_a": g1_to_json(proof.a), "pi_b": g2_to_json(proof.b), "pi_c": g1_to_json(proof.c)}
    return dump_json({**points, "protocol": "groth16", "curve": proof.curve.snarkjs_name})


def public_to_json(public: Sequence[int]) -> str:
    return dump_json([str(value) for value in public])


def read_proofs(path: Readable, curve: Curve = DEFAULT_CURVE) -> list[ProofPoints]:
    """One proof in JSON, or any number of compressed proofs end to end, as bytes or hexadecimal text.

    `curve` decides only where the file leaves it open. Compare each proof's own with the key's.
    """
    source, kind = open_as(path, "a proof", Kind.PROOF, Kind.PROOF_JSON)
    if kind is Kind.PROOF_JSON:
        document = proof_object(load_json(source))
        require_groth16(source, document)
        curve = curve_of(source, document, "pi_a", curve)
        a, c = (parse_g1(source, document.get(name), name, curve) for name in ("pi_a", "pi_c"))
        return [ProofPoints(a, parse_g2(source, document.get("pi_b"), "pi_b", curve), c, curve)]
    source = without_hex(source)
    curve = max((curve, *CURVES), key=lambda candidate: proof_likeness(source.head, candidate))
    size = curve.proof_bytes
    if source.size % size:
        cause = f"is truncated or no proof: it has {source.size:,} bytes, and a proof has {_SIZES}"
        raise source.error(cause, f"{FETCH_AGAIN} (export gnark's in snarkjs's form)")
    proofs = []
    for index in range(source.size // size):
        data = source.read(index * size, size)
        try:
            proofs.append(_decode(data, curve))
        except ValueError as error:
            raise source.error(f"proof {index} {error}") from None
    return proofs


def read_publics(path: Readable, curve: Curve = DEFAULT_CURVE, expected: int | None = None) -> list[list[int]]:
    """The public signals of each proof: a flat list is one proof's, a list of lists several proofs'.

    A file with far more than the `expected` number of signals and lists is refused before it is parsed.
    """
    source, kind = open_as(path, "public signals (public.json)", Kind.PUBLIC_JSON, Kind.PROOF_JSON)
    document = load_json(source, MAX_JSON_VALUES if expected is None else 2 * expected + _SPARE_VALUES)
    if kind is Kind.PROOF_JSON:
        document = document.get("publicSignals", document.get("public_signals"))
        if not isinstance(document, list):
            raise source.error(
                "expected public signals (public.json), but the file is a proof that holds none",
                "check the order of the arguments",
            )
    if document and all(isinstance(entry, list) for entry in document):
        return [_parse_signals(source, entry, f" of list {index}", curve) for index, entry in enumerate(document)]
    return [_parse_signals(source, document, "", curve)]


def _parse_signals(source: Source, entries: list[object], where: str, curve: Curve) -> list[int]:
    values = [parse_number(source, entry, f"public signal {index}{where}") for index, entry in enumerate(entries)]
    for index, value in enumerate(values):
        if value >= curve.r:
            cause = f"public signal {index}{where} is not below the modulus r of {curve.name}"
            raise source.error(cause, "use the public signals that were written with the proof")
    return values


def _decode(data: bytes, curve: Curve) -> ProofPoints:
    points = []
    for name, degree, piece in zip("ABC", PROOF_DEGREES, split(data, PROOF_DEGREES, curve), strict=True):
        try:
            points.append(point_type(curve, degree).decode(piece))
        except ValueError as error:
            raise ValueError(f"is damaged: its {name} {error}") from None
    a, b, c = points
    return ProofPoints(a, b, c, curve)
