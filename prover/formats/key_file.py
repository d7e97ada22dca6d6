"""A proving key on disk, in either convention: its header, and where its five queries lie."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from field.parameters import G1Coordinates
from prover.files.source import Source, bytes_of
from prover.formats.convention import Convention
from prover.formats.data import KeyHeader, VerifyingKey
from prover.formats.points import G1_BYTES, G2_BYTES, encode_point

QUERY_POINT_BYTES = {"h": G1_BYTES, "l": G1_BYTES, "a": G1_BYTES, "b_g1": G1_BYTES, "b_g2": G2_BYTES}

HEADER_POINT_BYTES = {
    "alpha_g1": G1_BYTES,
    "beta_g1": G1_BYTES,
    "beta_g2": G2_BYTES,
    "gamma_g2": G2_BYTES,
    "delta_g1": G1_BYTES,
    "delta_g2": G2_BYTES,
}
"""Both conventions store these points in this order."""

QueryChunks = Mapping[str, tuple[int, Iterable[np.ndarray]]]
"""For each query, its number of points and their encoded bytes in chunks."""

_SCANNED_POINTS = 4096


@dataclass(frozen=True)
class PointSection:
    name: str
    count: int
    point_bytes: int
    offset: int
    source: Source = field(repr=False)

    def read_into(self, first: int, out: np.ndarray) -> None:
        """Fill a contiguous array with the undecoded, unchecked bytes of the points from `first` on."""
        count, excess = divmod(out.nbytes, self.point_bytes)
        if excess or not 0 <= first <= self.count - count:
            raise ValueError(f"{out.nbytes} bytes from point {first} are not whole points of section {self.name}")
        self.source.read_into(self.offset + first * self.point_bytes, out)

    def is_all_infinity(self, convention: Convention) -> bool:
        """Stops at the first chunk with any other point. An empty section does not count."""
        infinity = encode_point(None, self.point_bytes, convention)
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


def header_from_points(convention: Convention, points: dict[str, Any], ic: tuple[G1Coordinates, ...]) -> KeyHeader:
    verifying_key = VerifyingKey(points["alpha_g1"], points["beta_g2"], points["gamma_g2"], points["delta_g2"], ic)
    return KeyHeader(convention, verifying_key, points["beta_g1"], points["delta_g1"])


def encode_header_points(header: KeyHeader, convention: Convention) -> bytes:
    points = vars(header) | vars(header.verifying_key)
    return b"".join(encode_point(points[name], size, convention) for name, size in HEADER_POINT_BYTES.items())


def encode_ic(header: KeyHeader, convention: Convention) -> bytes:
    return b"".join(encode_point(point, G1_BYTES, convention) for point in header.verifying_key.ic)


def write_query(file: BinaryIO, name: str, sections: QueryChunks) -> None:
    count, chunks = sections[name]
    written = 0
    for chunk in chunks:
        file.write(bytes_of(np.ascontiguousarray(chunk)))
        written += chunk.nbytes
    if written != count * QUERY_POINT_BYTES[name]:
        raise ValueError(f"query {name} has {written} bytes, which are not {count} points")
