"""A proving key on disk, in either convention: its header, and where its five queries lie."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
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
    source: Source
    header: KeyHeader
    domain_size: int
    wire_count: int
    public_count: int
    sections: dict[str, PointSection]

    @property
    def curve(self) -> Curve:
        return self.header.curve


def decode_point(
    source: Source, name: str, group: type[GroupPoint], data: bytes, montgomery: bool = False
) -> GroupPoint:
    """It is tested for its curve. Queries are decoded in bulk on the device instead."""
    try:
        return group.decode(data, montgomery)
    except ValueError as error:
        raise source.error(f"is damaged: {name} {error}") from None


def read_header(
    source: Source, convention: Convention, curve: Curve, offset: int, ic_offset: int, ic_count: int
) -> KeyHeader:
    """The single points start at `offset`."""

    def point(name: str, data: bytes) -> GroupPoint:
        group = point_type(curve, len(data) // curve.g1_bytes)
        return decode_point(source, f"point {name}", group, data, montgomery=not convention.big_endian)

    sizes = header_point_bytes(curve)
    singles = io.BytesIO(source.read(offset, sum(sizes.values()), "the verifying key"))
    alpha, beta_g1, beta, gamma, delta_g1, delta = (point(name, singles.read(size)) for name, size in sizes.items())
    if not (delta_g1 and delta):
        name = "delta_g2" if delta_g1 else "delta_g1"
        raise source.error(f"{name} is infinity, so proofs would reveal the witness", "use another key")
    size = curve.g1_bytes
    source.require(ic_offset + ic_count * size, f"section IC ({ic_count:,} points)")
    ic: list[GroupPoint] = []
    # In pieces, so that a damaged count in a large key fails before much is read.
    while batch := min(ic_count - len(ic), _SCANNED_POINTS):
        data = source.read(ic_offset + len(ic) * size, batch * size)
        for at in range(0, len(data), size):
            ic.append(point(f"{len(ic)} of section IC", data[at : at + size]))
    return KeyHeader(convention, VerifyingKey(alpha, beta, gamma, delta, tuple(ic), curve), beta_g1, delta_g1)


def encode_header(header: KeyHeader, convention: Convention) -> tuple[bytes, bytes]:
    """The single points, and IC."""

    def encoded(points: Iterable[GroupPoint]) -> bytes:
        return b"".join(point.to_bytes(montgomery=not convention.big_endian) for point in points)

    named = vars(header) | vars(header.verifying_key)
    return encoded(named[name] for name in header_point_bytes(header.curve)), encoded(named["ic"])


def write_query(file: BinaryIO, name: str, sections: QueryChunks, curve: Curve) -> None:
    count, chunks = sections[name]
    written = 0
    for chunk in chunks:
        file.write(bytes_of(np.ascontiguousarray(chunk)))
        written += chunk.nbytes
    if written != count * query_point_bytes(curve)[name]:
        raise ValueError(f"query {name} has {written} bytes, which are not {count} points")
