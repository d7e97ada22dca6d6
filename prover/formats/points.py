"""Single points in the encodings of key files. Queries are decoded in bulk on the device instead."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from field.parameters import G1_B, G2_B, G1Coordinates, G2Coordinates, P
from prover.files.source import Source
from prover.formats.convention import Convention

COORDINATE_BYTES = 48
G1_BYTES, G2_BYTES = 2 * COORDINATE_BYTES, 4 * COORDINATE_BYTES
COMPRESSED_FLAG, INFINITY_FLAG, GREATER_FLAG = 0x80, 0x40, 0x20

_RADIX = 1 << 8 * COORDINATE_BYTES
_RADIX_INVERSE = pow(_RADIX, -1, P)


def flatten(point: G1Coordinates | G2Coordinates) -> tuple[int, ...]:
    """(x, y) or (x.c0, x.c1, y.c0, y.c1); empty for infinity."""
    if point is None:
        return ()
    x, y = point
    return (*x, *y) if isinstance(x, tuple) and isinstance(y, tuple) else (x, y)  # type: ignore[return-value]


def unflatten(values: Sequence[int]) -> Any:
    """The G1Coordinates or G2Coordinates that flatten to these values."""
    return (tuple(values[:2]), tuple(values[2:])) if len(values) == 4 else tuple(values) or None


def is_on_curve(values: Sequence[int]) -> bool:
    """Whether a flattened point has reduced coordinates and satisfies its curve's equation."""
    if not values:
        return True
    if min(values) < 0 or max(values) >= P:
        return False
    if len(values) == 2:
        x, y = values
        return (y * y - x * x * x - G1_B[0]) % P == 0
    x0, x1, y0, y1 = values
    x0_squared, x1_squared = x0 * x0, x1 * x1
    real = y0 * y0 - y1 * y1 - x0 * (x0_squared - 3 * x1_squared) - G2_B[0]
    imaginary = 2 * y0 * y1 - x1 * (3 * x0_squared - x1_squared) - G2_B[1]
    return real % P == 0 and imaginary % P == 0


def to_arkworks(group: Any, point: G1Coordinates | G2Coordinates) -> Any:
    """A point of the curve as arkworks' G1Point or G2Point, whichever `group` is. Nothing is checked."""
    data = b"".join(value.to_bytes(COORDINATE_BYTES, "little") for value in flatten(point))
    return group.from_xy_bytes_unchecked_le(data) if data else group.identity()


def _swap_pairs(values: Sequence[int]) -> Sequence[int]:
    """bellman stores c1 before c0."""
    return (values[1], values[0], values[3], values[2]) if len(values) == 4 else values


def encode_point(point: G1Coordinates | G2Coordinates, size: int, convention: Convention) -> bytes:
    """An uncompressed point of G1_BYTES or G2_BYTES."""
    values = flatten(point)
    if not convention.big_endian:
        return b"".join((value * _RADIX % P).to_bytes(COORDINATE_BYTES, "little") for value in values) or bytes(size)
    encoded = b"".join(value.to_bytes(COORDINATE_BYTES, "big") for value in _swap_pairs(values))
    return encoded or bytes([INFINITY_FLAG]).ljust(size, b"\0")


def decode_point(data: bytes, convention: Convention) -> Any:
    """The inverse of encode_point. A ValueError says what is wrong with the point."""
    if data == encode_point(None, len(data), convention):
        return None
    pieces = [data[at : at + COORDINATE_BYTES] for at in range(0, len(data), COORDINATE_BYTES)]
    stored = [int.from_bytes(piece, "big" if convention.big_endian else "little") for piece in pieces]
    if max(stored) >= P:
        raise ValueError("has a coordinate that is not below the modulus")
    values = _swap_pairs(stored) if convention.big_endian else [value * _RADIX_INVERSE % P for value in stored]
    if not is_on_curve(values):
        raise ValueError("is not on the curve")
    return unflatten(values)


@dataclass(frozen=True)
class PointReader:
    """Reads the checked points of a key's header."""

    source: Source
    convention: Convention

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
        self.source.require(offset + count * G1_BYTES, f"section IC ({count:,} points)")
        points: list[G1Coordinates] = []
        # In pieces, so that a damaged count in a large key fails before much is read.
        while batch := min(count - len(points), 4096):
            data = self.source.read(offset + len(points) * G1_BYTES, batch * G1_BYTES)
            for at in range(0, len(data), G1_BYTES):
                points.append(self._decode(data[at : at + G1_BYTES], f"point {len(points)} of section IC"))
        return tuple(points)

    def _decode(self, data: bytes, name: str) -> Any:
        try:
            return decode_point(data, self.convention)
        except ValueError as error:
            raise self.source.error(f"is damaged: {name} {error}") from None
