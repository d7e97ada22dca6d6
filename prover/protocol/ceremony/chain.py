"""The contributions to a key: making the next one, and testing that each follows from those before."""

import hashlib
from collections.abc import Iterator
from typing import Any

from field.groups import groups_of
from field.parameters import Curve
from field.values.point import GroupPoint
from prover.formats.data import KeyHeader
from prover.formats.iden3.contributions import Beacon, Ceremony, Contribution, hashed_form
from prover.protocol.ceremony.draws import Draws, beacon_seed
from prover.protocol.pairing import pairing_check
from prover.protocol.verification.verifier import first_flaw


def same_ratio(in_g1: tuple[GroupPoint, GroupPoint], in_g2: tuple[GroupPoint, GroupPoint]) -> bool:
    """Whether the second point of each pair is the same multiple of the first."""
    return pairing_check([(in_g1[0], in_g2[1]), (-in_g1[1], in_g2[0])])


def flaw_among(points: dict[str, GroupPoint]) -> str | None:
    """Of points that must be in their groups, and not infinity."""
    return next((f"{name} is infinity" for name, point in points.items() if not point), None) or first_flaw(points)


def last_delta(ceremony: Ceremony, curve: Curve) -> GroupPoint:
    return ceremony.contributions[-1].delta if ceremony.contributions else groups_of(curve)[0].generator


def _transcript(earlier: Any, s: GroupPoint, s_times_d: GroupPoint) -> bytes:
    """`earlier` has hashed the circuit's hash and the contributions so far."""
    hasher = earlier.copy()
    hasher.update(hashed_form(s, s_times_d))
    return bytes(hasher.digest())


def _secret_and_base(curve: Curve, seed: bytes) -> tuple[int, GroupPoint]:
    draws = Draws(curve, seed)
    return draws.scalar(), draws.point(1)


def next_contribution(
    ceremony: Ceremony, curve: Curve, seed: bytes, name: str, beacon: Beacon | None
) -> tuple[int, Contribution]:
    """Its secret, and its record."""
    d, s = _secret_and_base(curve, seed)
    earlier = hashlib.blake2b(ceremony.circuit_hash + b"".join(each.hashed_bytes for each in ceremony.contributions))
    s_times_d = s * d
    transcript = _transcript(earlier, s, s_times_d)
    challenge = Draws(curve, transcript).point(2)
    return d, Contribution(last_delta(ceremony, curve) * d, s, s_times_d, challenge * d, transcript, name, beacon)


def delta_faults(ceremony: Ceremony, header: KeyHeader) -> Iterator[str]:
    """Here and below, only the first fault may be asked for."""
    in_g1, in_g2 = header.delta_g1, header.verifying_key.delta_g2
    if flaw := flaw_among({"delta in G1": in_g1, "delta in G2": in_g2}):
        yield flaw
    if in_g1 != last_delta(ceremony, header.curve):
        yield "its delta is not the one that its contributions give"


def chain_faults(ceremony: Ceremony, header: KeyHeader, progress: bool = False) -> Iterator[str]:
    curve = header.curve
    g1, g2 = (group.generator for group in groups_of(curve))
    earlier = hashlib.blake2b(ceremony.circuit_hash)
    delta = g1
    for number, each in enumerate(ceremony.contributions, 1):
        name = f"contribution #{number}"
        for point in each.delta, each.s, each.s_times_d, each.challenge_times_d:
            if flaw := flaw_among({f"a point of {name}": point}):
                yield flaw
        if each.transcript != _transcript(earlier, each.s, each.s_times_d):
            yield f"the transcript of {name} does not follow from the circuit's hash and the contributions before it"
        challenges = Draws(curve, each.transcript).point(2), each.challenge_times_d
        if not same_ratio((each.s, each.s_times_d), challenges):
            yield f"{name} does not show that its author knew its secret"
        if not same_ratio((delta, each.delta), challenges):
            yield f"the delta of {name} is not the one before it times its secret"
        if each.beacon:
            d, s = _secret_and_base(curve, beacon_seed(each.beacon, progress))
            if (s, s * d) != (each.s, each.s_times_d):
                yield f"{name} does not follow from its beacon"
        earlier.update(each.hashed_bytes)
        delta = each.delta
    yield from delta_faults(ceremony, header)
    if not same_ratio((g1, delta), (g2, header.verifying_key.delta_g2)):
        yield "its delta in G2 does not match that in G1"
