"""A proving key on disk, in either convention: its header, and where its five queries lie."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from field.parameters import Curve
from field.values import codec
from field.values.point import GroupPoint, point_type
from prover.files.source import Source, bytes_of
from prover.formats.convention import Convention
from prover.formats.data import KeyHeader, VerifyingKey

QueryChunks = Mapping[str, tuple[int, Iterable[np.ndarray]]]
"""For each query, its number of points and their encoded bytes in chunks."""

_SCANNED_POINTS = 4096


def query_point_bytes(curve: Curve) -> dict[str, int]:
    """The size of a point in each query, in the order of a .params."""
    return _sizes(("h", "l", "a", "b_g1", "b_g2"), curve)


def header_point_bytes(curve: Curve) -> dict[str, int]:
    """Both conventions store these points in this order."""
    return _sizes(("alpha_g1", "beta_g1", "beta_g2", "gamma_g2", "delta_g1", "delta_g2"), curve)


def _sizes(names: Iterable[str], curve: Curve) -> dict[str, int]:
    return {name: curve.g2_bytes if name.endswith("_g2") else curve.g1_bytes for name in names}


@dataclass(frozen=True)
class PointSection:
    name: str
    count: int
    point_bytes: int
    offset: int
    source: Source = field(repr=False)

    @property
    def end(self) -> int:
        return self.offset + self.count * self.point_bytes

    def read_into(self, first: int, out: np.ndarray) -> None:
        """Fill a contiguous array with the undecoded, unchecked bytes of the points from `first` on."""
        count, excess = divmod(out.nbytes, self.point_bytes)
        if excess or not 0 <= first <= self.count - count:
            raise ValueError(f"{out.nbytes} bytes from point {first} are not whole points of section {self.name}")
        self.source.read_into(self.offset + first * self.point_bytes, out)

    def is_all_infinity(self, header: KeyHeader) -> bool:
        """Stops at the first chunk with any other point. An empty section does not count."""
        infinity = codec.encode((), self.point_bytes, header.curve, not header.convention.big_endian)
        for first in range(0, self.count, _SCANNED_POINTS):
            count = min(_SCANNED_POINTS, self.count - first)
            if self.source.read(self.offset + first * self.point_bytes, count * self.point_bytes) != infinity * count:
                return False
        return self.count > 0


@dataclass(frozen=True)
class KeyFile:
    path: Path
    header: KeyHeader
    domain_size: int
    wire_count: int
    public_count: int
    sections: dict[str, PointSection]

    @property
    def curve(self) -> Curve:
        return self.header.curve


@dataclass(frozen=True)
class PointReader:
    """Reads a header's points, which it tests for their curves. Queries are decoded in bulk on the device instead."""

    source: Source
    convention: Convention
    curve: Curve

    def named(self, offset: int, layout: dict[str, int]) -> dict[str, GroupPoint]:
        """Consecutive points, given each one's name and size."""
        data = io.BytesIO(self.source.read(offset, sum(layout.values()), "the verifying key"))
        points = {}
        for name, size in layout.items():
            points[name] = self._decode(data.read(size), f"point {name}")
            if not points[name] and name.startswith("delta"):
                raise self.source.error(f"{name} is infinity, so proofs would reveal the witness", "use another key")
        return points

    def ic(self, offset: int, count: int) -> tuple[GroupPoint, ...]:
        size = self.curve.g1_bytes
        self.source.require(offset + count * size, f"section IC ({count:,} points)")
        points: list[GroupPoint] = []
        # In pieces, so that a damaged count in a large key fails before much is read.
        while batch := min(count - len(points), _SCANNED_POINTS):
            data = self.source.read(offset + len(points) * size, batch * size)
            for at in range(0, len(data), size):
                points.append(self._decode(data[at : at + size], f"point {len(points)} of section IC"))
        return tuple(points)

    def _decode(self, data: bytes, name: str) -> GroupPoint:
        group = point_type(self.curve, len(data) // self.curve.g1_bytes)
        try:
            return group.decode(data, montgomery=not self.convention.big_endian)
        except ValueError as error:
            raise self.source.error(f"is damaged: {name} {error}") from None


def header_from_points(
    convention: Convention, points: dict[str, GroupPoint], ic: tuple[GroupPoint, ...], curve: Curve
) -> KeyHeader:
    key = VerifyingKey(points["alpha_g1"], points["beta_g2"], points["gamma_g2"], points["delta_g2"], ic, curve)
    return KeyHeader(convention, key, points["beta_g1"], points["delta_g1"])


def encode_header_points(header: KeyHeader, convention: Convention) -> bytes:
    points = vars(header) | vars(header.verifying_key)
    return b"".join(
        points[name].to_bytes(montgomery=not convention.big_endian) for name in header_point_bytes(header.curve)
    )


def encode_ic(header: KeyHeader, convention: Convention) -> bytes:
    return b"".join(point.to_bytes(montgomery=not convention.big_endian) for point in header.verifying_key.ic)


def write_query(file: BinaryIO, name: str, sections: QueryChunks, curve: Curve) -> None:
    count, chunks = sections[name]
    written = 0
    for chunk in chunks:
        file.write(bytes_of(np.ascontiguousarray(chunk)))
        written += chunk.nbytes
    if written != count * query_point_bytes(curve)[name]:
        raise ValueError(f"query {name} has {written} bytes, which are not {count} points")
