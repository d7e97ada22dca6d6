"""Single points in the encodings of key files. Queries are decoded in bulk on the device instead."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from field.parameters import DEFAULT_CURVE, Curve, G1Coordinates, G2Coordinates
from prover.files.source import Source
from prover.formats.convention import Convention

_INFINITY_FLAG = b"\x40"
"""The first byte of infinity in bellman's uncompressed encoding."""
_BATCH_POINTS = 4096


def flatten(point: G1Coordinates | G2Coordinates) -> tuple[int, ...]:
    """(x, y) or (x.c0, x.c1, y.c0, y.c1); empty for infinity."""
    if point is None:
        return ()
    x, y = point
    return (*x, *y) if isinstance(x, tuple) and isinstance(y, tuple) else (x, y)  # type: ignore[return-value]


def unflatten(values: Sequence[int]) -> Any:
    """The G1Coordinates or G2Coordinates that flatten to these values."""
    return (tuple(values[:2]), tuple(values[2:])) if len(values) == 4 else tuple(values) or None


def is_on_curve(values: Sequence[int], curve: Curve = DEFAULT_CURVE) -> bool:
    """Whether a flattened point has reduced coordinates and satisfies its curve's equation."""
    if not values:
        return True
    if min(values) < 0 or max(values) >= curve.p:
        return False
    if len(values) == 2:
        x, y = values
        return (y * y - x * x * x - curve.b) % curve.p == 0
    x0, x1, y0, y1 = values
    x0_squared, x1_squared = x0 * x0, x1 * x1
    real = y0 * y0 - y1 * y1 - x0 * (x0_squared - 3 * x1_squared) - curve.g2_b[0]
    imaginary = 2 * y0 * y1 - x1 * (3 * x0_squared - x1_squared) - curve.g2_b[1]
    return real % curve.p == 0 and imaginary % curve.p == 0


def _swap_pairs(values: Sequence[int]) -> Sequence[int]:
    """bellman stores c1 before c0."""
    return (values[1], values[0], values[3], values[2]) if len(values) == 4 else values


@functools.cache
def _inverse_radix(curve: Curve) -> int:
    """The factor that takes a coordinate out of Montgomery form."""
    return pow(256, -curve.coordinate_bytes, curve.p)


def encode_point(
    point: G1Coordinates | G2Coordinates, size: int, convention: Convention, curve: Curve = DEFAULT_CURVE
) -> bytes:
    """An uncompressed point. `size` is the curve's g1_bytes or g2_bytes."""
    values, width = flatten(point), curve.coordinate_bytes
    if not values:
        return (_INFINITY_FLAG if convention.big_endian else b"").ljust(size, b"\0")
    if convention.big_endian:
        return b"".join(value.to_bytes(width, "big") for value in _swap_pairs(values))
    return b"".join(((value << 8 * width) % curve.p).to_bytes(width, "little") for value in values)


def decode_point(data: bytes, convention: Convention, curve: Curve = DEFAULT_CURVE) -> Any:
    """The inverse of encode_point. A ValueError says what is wrong with the point."""
    if data == encode_point(None, len(data), convention, curve):
        return None
    pieces = [data[at : at + curve.coordinate_bytes] for at in range(0, len(data), curve.coordinate_bytes)]
    stored = [int.from_bytes(piece, "big" if convention.big_endian else "little") for piece in pieces]
    if max(stored) >= curve.p:
        raise ValueError("has a coordinate that is not below the modulus")
    if convention.big_endian:
        values = _swap_pairs(stored)
    else:
        values = [value * _inverse_radix(curve) % curve.p for value in stored]
    if not is_on_curve(values, curve):
        raise ValueError("is not on the curve")
    return unflatten(values)


@dataclass(frozen=True)
class PointReader:
    """Reads the checked points of a key's header."""

    source: Source
    convention: Convention
    curve: Curve

    def named(self, offset: int, layout: dict[str, int]) -> dict[str, Any]:
        """Consecutive points, given each one's name and size."""
        data = self.source.read(offset, sum(layout.values()), "the verifying key")
        points, at = {}, 0
        for name, size in layout.items():
            points[name] = self._decode(data[at : at + size], f"point {name}")
            if points[name] is None and name.startswith("delta"):
                raise self.source.error(f"{name} is infinity, so proofs would reveal the witness", "use another key")
            at += size
        return points

    def ic(self, offset: int, count: int) -> tuple[G1Coordinates, ...]:
        size = self.curve.g1_bytes
        self.source.require(offset + count * size, f"section IC ({count:,} points)")
        points: list[G1Coordinates] = []
        # In pieces, so that a damaged count in a large key fails before much is read.
        while batch := min(count - len(points), _BATCH_POINTS):
            data = self.source.read(offset + len(points) * size, batch * size)
            for at in range(0, len(data), size):
                points.append(self._decode(data[at : at + size], f"point {len(points)} of section IC"))
        return tuple(points)

    def _decode(self, data: bytes, name: str) -> Any:
        try:
            return decode_point(data, self.convention, self.curve)
        except ValueError as error:
            raise self.source.error(f"is damaged: {name} {error}") from None
