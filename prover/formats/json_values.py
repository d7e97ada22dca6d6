"""JSON as snarkjs and its imitators write it: documents, numbers and points."""

import json
import re
from collections.abc import Sequence
from typing import Any

from field.parameters import CURVES, Curve, curve_named
from field.values.point import GroupPoint, point_type
from prover.errors import InputError
from prover.files.source import Source
from prover.formats.curves import unsupported_curve

MAX_JSON_BYTES = 256 << 20
MAX_JSON_VALUES = 1 << 22
"""Parsed, a value of three bytes can take eighty, so the size alone does not bound the memory."""
EXPORT_AGAIN = "export the file again in snarkjs's form"

_SNARKJS_FORM = "check the path, or export it in snarkjs's form"
_POINT_FORMS = {1: "[x, y, 1]", 2: "[[x0, x1], [y0, y1], [1, 0]]"}
_DECIMAL = re.compile(r"[0-9]{1,200}")
_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]{1,200}")
_FLOAT = re.compile(r"[-+]?[0-9]{1,200}(\.[0-9]*([eE][-+]?[0-9]+)?|[eE][-+][0-9]+)")


def read_json_bytes(source: Source) -> bytes:
    if source.size > MAX_JSON_BYTES:
        raise source.error(f"is JSON of more than {MAX_JSON_BYTES >> 20} MiB", "check the path, or split the file")
    return source.read(0, source.size)


def load_json(source: Source, most_values: int = MAX_JSON_VALUES, remedy: str = EXPORT_AGAIN, **hooks: Any) -> Any:
    """The document in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. `hooks` are json.loads's."""

    def unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs) and any(members[key] != value for key, value in pairs):
            raise source.error("gives one JSON key two different values", remedy)
        return members

    data = read_json_bytes(source)
    if sum(map(data.count, b",[{")) > most_values:  # One of these comes before every value.
        raise source.error(f"holds more than the {most_values:,} JSON values that it can need", "check the path")
    hooks.setdefault("object_pairs_hook", unambiguous)
    try:
        return json.loads(data, **hooks)
    except json.JSONDecodeError as error:
        cause = f"is truncated or not valid JSON (line {error.lineno}, column {error.colno}: {error.msg})"
    except UnicodeDecodeError:
        cause = "is truncated, or not text in UTF-8 or UTF-16"
    except InputError:  # a hook's, which is a ValueError too
        raise
    except (ValueError, RecursionError):
        cause = "holds a number that is far too long, or lists nested far too deep"
    raise source.error(cause, remedy)


def dump_json(document: object) -> str:
    return json.dumps(document, indent=1)


def require_members(source: Source, document: object, wanted: str, names: Sequence[str]) -> dict[str, Any]:
    """The object, once it is seen to be for Groth16 and to have these members. `wanted` says what it should be."""
    if not isinstance(document, dict):
        raise source.error(f"expected {wanted}, but the file is a JSON list of other values", _SNARKJS_FORM)
    protocol = str(document.get("protocol") or "groth16").lower()
    if protocol not in ("groth16", "groth"):
        name = protocol.upper() if protocol in ("plonk", "fflonk") else "another protocol"
        raise source.error(f"is for {name}, not Groth16", "make a key with `snarkjs groth16 setup`, and prove with it")
    lowered = {key.lower().replace("_", ""): value for key, value in document.items()}
    commitments = lowered.get("commitments" if "commitmentpok" in lowered else "commitmentkeys")
    if re.search("[1-9]", str(commitments)):  # Zeros stand for none.
        raise commitments_error(source)
    if missing := [name for name in names if document.get(name) is None]:
        is_gnarks = {"Ar", "Bs", "Krs"} <= document.keys() or {"G1", "G2"} <= document.keys()
        found = "is in gnark's own JSON, which lacks" if is_gnarks else "lacks"
        raise source.error(f"expected {wanted}, but the file {found} {', '.join(missing)}", _SNARKJS_FORM)
    return document


def commitments_error(source: Source) -> InputError:
    return source.error("has gnark's commitments, and proofs with those are not supported", "verify it with gnark")


def curve_of(source: Source, document: dict[str, Any], point_name: str, fallback: Curve) -> Curve:
    """The curve that the document names or, since many name none, the one that this G1 point of it lies on."""
    try:
        named = curve_named(document["curve"]) if document.get("curve") else None
    except ValueError:
        raise unsupported_curve(source) from None
    point = document.get(point_name)
    numbers = point[:2] if isinstance(point, list) else []
    xy = [parse_number(source, number, f"a coordinate of {point_name}") for number in numbers]
    found = next((curve for curve in CURVES if len(xy) == 2 and point_type(curve, 1)(xy).is_on_curve), None)
    if named and found and named != found:
        raise source.error(f"names the curve {named.name}, but its {point_name} is on {found.name}", EXPORT_AGAIN)
    return named or found or fallback


def parse_number(source: Source, value: object, name: str) -> int:
    if type(value) is int and value >= 0:
        return value
    text = value.strip() if isinstance(value, str) else ""
    if _DECIMAL.fullmatch(text):
        return int(text)
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    if isinstance(value, float) or _FLOAT.fullmatch(text):
        raise source.error(
            f"{name} is a floating-point number, which may have lost digits", "write it in full, as a decimal string"
        )
    raise source.error(f"{name} is not a whole number of 0 or more", "write it as a decimal or 0x-prefixed string")


def parse_point(source: Source, value: Any, name: str, curve: Curve, degree: int) -> GroupPoint:
    """Of G1 or G2, by the degree of its coordinates. It may be off the curve."""
    is_shaped = isinstance(value, list) and len(value) in (2, 3)
    if not is_shaped or (degree == 2 and not all(isinstance(pair, list) and len(pair) == 2 for pair in value)):
        raise source.error(f"{name} is not a G{degree} point {_POINT_FORMS[degree]}", EXPORT_AGAIN)
    numbers = value if degree == 1 else [number for pair in value for number in pair]
    values = [parse_number(source, number, f"a coordinate of {name}") for number in numbers]
    zero, one = [0] * degree, [1, 0][:degree]
    if values == zero + one + zero:
        return point_type(curve, degree)()
    xy, z = values[: 2 * degree], values[2 * degree :]
    if z not in ([], one):
        raise source.error(f"{name} is not in affine form: its last coordinate must be 1", EXPORT_AGAIN)
    if max(xy) >= curve.p:
        raise source.error(f"{name} has a coordinate that is not below the modulus", EXPORT_AGAIN)
    return point_type(curve, degree).from_integers(xy)


def point_to_json(point: GroupPoint) -> list[Any]:
    zero, one = [0] * point.degree, [1, 0][: point.degree]
    values = [str(value) for value in ([*point.integers, *one] if point else zero + one + zero)]
    return values if point.degree == 1 else [values[0:2], values[2:4], values[4:6]]
