"""Proofs and verifying keys that are compressed points end to end, with no signature to tell them by."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress

from field.parameters import CURVES, Curve
from field.values.point import point_type

PROOF_DEGREES = 1, 2, 1
"""A, B and C: 1 stands for a point of G1, and 2 for one of G2."""
KEY_DEGREES, KEY_COUNT_BYTES = (1, 2, 2, 2), 8
"""arkworks' verifying key has alpha, beta, gamma and delta, then the number of points in IC, then those."""


def split(data: bytes, degrees: Iterable[int], curve: Curve) -> list[bytes]:
    """The bytes of consecutive points of these degrees."""
    ends = itertools.accumulate((degree * curve.coordinate_bytes for degree in degrees), initial=0)
    return [data[start:end] for start, end in itertools.pairwise(ends)]


def proof_likeness(head: bytes, curve: Curve) -> float:
    """The share of points that decode, if a file starts with proofs on this curve. Some may be damaged."""
    proofs = min(3, len(head) // curve.proof_bytes) or 1
    return _share_of_points(head, PROOF_DEGREES * proofs, curve)


def compressed_key_curve(head: bytes) -> Curve | None:
    """Of a file that starts like arkworks' verifying key: four points, then a small count where proofs have a point."""
    for curve in CURVES:
        count = head[sum(KEY_DEGREES) * curve.coordinate_bytes :][:KEY_COUNT_BYTES]
        is_small = len(count) == KEY_COUNT_BYTES and 0 < int.from_bytes(count, "little") < 2**32
        if is_small and _share_of_points(head, KEY_DEGREES, curve) > 1 / 2:
            return curve
    return None


def _share_of_points(data: bytes, degrees: Sequence[int], curve: Curve) -> float:
    decoded = 0
    for piece, degree in zip(split(data, degrees, curve), degrees, strict=True):
        with suppress(ValueError):
            point_type(curve, degree).decode(piece)
            decoded += 1
    return decoded / len(degrees)
