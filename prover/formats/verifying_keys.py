"""Verifying keys: snarkjs's JSON, bellman's .vk, arkworks' compressed form, or the head of either proving key."""

from collections.abc import Sequence

from field.parameters import DEFAULT_CURVE
from field.values.point import GroupPoint, point_type
from prover.files.source import Readable, Source
from prover.formats.bellman import params
from prover.formats.compressed import KEY_COUNT_BYTES, KEY_DEGREES, compressed_key_curve, split
from prover.formats.data import KeyHeader, VerifyingKey
from prover.formats.detect import KEYS, KEYS_WITH_HEADER, VERIFYING_KEYS, Kind, open_as, without_hex
from prover.formats.json_values import (
    EXPORT_AGAIN,
    curve_of,
    dump_json,
    g1_to_json,
    g2_to_json,
    load_json,
    parse_g1,
    parse_g2,
    require_groth16,
)
from prover.formats.keys import open_key


def read_verifying_key(path: Readable) -> VerifyingKey:
    """Its points are on their curves. The subgroup is left to the verifier."""
    source, kind = open_as(path, "a verifying key (verification_key.json, .vk, .zkey or .params)", *KEYS)
    if kind in KEYS_WITH_HEADER:
        return read_key_header(source).verifying_key
    key = _read_json(source) if kind is Kind.VERIFYING_KEY_JSON else _read_compressed(without_hex(source))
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
            "vk_alpha_1": g1_to_json(key.alpha_g1),
            "vk_beta_2": g2_to_json(key.beta_g2),
            "vk_gamma_2": g2_to_json(key.gamma_g2),
            "vk_delta_2": g2_to_json(key.delta_g2),
            "vk_alphabeta_12": [[values[at : at + 2] for at in range(half, half + 6, 2)] for half in (0, 6)],
            "IC": [g1_to_json(point) for point in key.ic],
        }
    )


def verifying_key_to_bytes(header: KeyHeader) -> bytes:
    """bellman's .vk, from a key of either convention."""
    return params.header_to_bytes(header)


def _read_json(source: Source) -> VerifyingKey:
    def on_curve(point: GroupPoint, name: str) -> GroupPoint:
        if not point.is_on_curve:
            raise source.error(f"{name} is not on the curve", EXPORT_AGAIN)
        return point

    def g1(value: object, name: str) -> GroupPoint:
        return on_curve(parse_g1(source, value, name, curve), name)

    def g2(name: str) -> GroupPoint:
        return on_curve(parse_g2(source, document.get(name), name, curve), name)

    document = load_json(source)
    require_groth16(source, document)
    curve = curve_of(source, document, "vk_alpha_1", DEFAULT_CURVE)
    ic = document.get("IC")
    if not isinstance(ic, list) or not ic:
        raise source.error("IC is missing or is not a list of points", EXPORT_AGAIN)
    return VerifyingKey(
        g1(document.get("vk_alpha_1"), "vk_alpha_1"),
        g2("vk_beta_2"),
        g2("vk_gamma_2"),
        g2("vk_delta_2"),
        tuple(g1(point, f"point {index} of IC") for index, point in enumerate(ic)),
        curve,
    )


def _read_compressed(source: Source) -> VerifyingKey:
    def point(data: bytes, name: str) -> GroupPoint:
        try:
            return point_type(curve, len(data) // curve.coordinate_bytes).decode(data)
        except ValueError as error:
            raise source.error(f"is damaged: {name} {error}") from None

    curve = compressed_key_curve(source.head) or DEFAULT_CURVE
    size = curve.coordinate_bytes
    start = sum(KEY_DEGREES) * size + KEY_COUNT_BYTES
    head = source.read(0, start)
    end = start + size * int.from_bytes(head[-KEY_COUNT_BYTES:], "little")
    if end != source.size:
        cause = f"is truncated, or more than a verifying key: its points end at byte {end:,} of {source.size:,}"
        raise source.error(cause, "write the VerifyingKey alone, with `serialize_compressed`")
    alpha, beta, gamma, delta = map(point, split(head, KEY_DEGREES, curve), ("alpha", "beta", "gamma", "delta"))
    ic = [point(source.read(at, size), f"point {index} of IC") for index, at in enumerate(range(start, end, size))]
    return VerifyingKey(alpha, beta, gamma, delta, tuple(ic), curve)
