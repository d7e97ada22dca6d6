"""Verifying keys: snarkjs's JSON, bellman's .vk, arkworks' compressed form, or the head of either proving key."""

from collections.abc import Sequence

from field.parameters import DEFAULT_CURVE
from field.values.point import GroupPoint
from prover.files.source import Readable, Source
from prover.formats import arkworks
from prover.formats.bellman import params
from prover.formats.data import KeyHeader, VerifyingKey
from prover.formats.detect import JSON_KINDS, KEYS, KEYS_WITH_HEADER, VERIFYING_KEYS, Kind, open_as
from prover.formats.json_values import (
    EXPORT_AGAIN,
    curve_of,
    dump_json,
    load_json,
    parse_point,
    point_to_json,
    require_members,
)
from prover.formats.keys import open_key
from prover.formats.text import without_hex

_WANTED = "a verifying key (verification_key.json, .vk, .zkey or .params)"
_DEGREES = {"vk_alpha_1": 1, "vk_beta_2": 2, "vk_gamma_2": 2, "vk_delta_2": 2}


def read_verifying_key(path: Readable) -> VerifyingKey:
    """Its points are on their curves. The subgroup is left to the verifier."""
    source, kind = open_as(without_hex(Source.of(path)), _WANTED, *KEYS, *JSON_KINDS)
    if kind in KEYS_WITH_HEADER:
        return read_key_header(source).verifying_key
    curve = arkworks.key_curve(source)
    key = arkworks.read_key(source, curve) if curve else _read_json(source)
    if not key.delta_g2:
        raise source.error("its delta is infinity, which no sound setup gives", "use another key")
    return key


def read_key_header(path: Readable) -> KeyHeader:
    remedies = dict.fromkeys(VERIFYING_KEYS, "give the proving key, since this form leaves those points out")
    wanted = "a key with beta and delta in G1 (.vk, .zkey or .params)"
    source, kind = open_as(path, wanted, *KEYS_WITH_HEADER, remedies=remedies)
    return params.read_header(source) if kind is Kind.VERIFYING_KEY else open_key(source, to_prove=False).header


def verifying_key_to_json(key: VerifyingKey, alpha_beta: Sequence[int]) -> str:
    """snarkjs's verification_key.json, byte for byte.

    `alpha_beta` is the coefficients of e(alpha, beta). snarkjs never reads it back, but other readers insist on it.
    """
    values = list(map(str, alpha_beta))
    return dump_json(
        {
            "protocol": "groth16",
            "curve": key.curve.snarkjs_name,
            "nPublic": len(key.ic) - 1,
            "vk_alpha_1": point_to_json(key.alpha_g1),
            "vk_beta_2": point_to_json(key.beta_g2),
            "vk_gamma_2": point_to_json(key.gamma_g2),
            "vk_delta_2": point_to_json(key.delta_g2),
            "vk_alphabeta_12": [[values[at : at + 2] for at in range(half, half + 6, 2)] for half in (0, 6)],
            "IC": [point_to_json(point) for point in key.ic],
        }
    )


def _read_json(source: Source) -> VerifyingKey:
    def point(value: object, name: str, degree: int) -> GroupPoint:
        parsed = parse_point(source, value, name, curve, degree)
        if not parsed.is_on_curve:
            raise source.error(f"{name} is not on the curve", EXPORT_AGAIN)
        return parsed

    document = load_json(source)
    if "IC" not in document:
        open_as(source, _WANTED, Kind.VERIFYING_KEY_JSON, Kind.INPUT_JSON)  # It names a list or a proof.
    require_members(source, document, "a verifying key", [*_DEGREES, "IC"])
    curve = curve_of(source, document, "vk_alpha_1", DEFAULT_CURVE)
    if not isinstance(document["IC"], list) or not document["IC"]:
        raise source.error("IC is not a list of points", EXPORT_AGAIN)
    alpha, beta, gamma, delta = (point(document[name], name, degree) for name, degree in _DEGREES.items())
    ic = tuple(point(value, f"point {index} of IC", 1) for index, value in enumerate(document["IC"]))
    return VerifyingKey(alpha, beta, gamma, delta, ic, curve)
