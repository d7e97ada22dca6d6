"""A proving key on disk, in either convention: its header, and where its five queries lie."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from field.parameters import Curve, G1Coordinates
from prover.files.source import Source, bytes_of
from prover.formats.convention import Convention
from prover.formats.data import KeyHeader, VerifyingKey
from prover.formats.points import encode_point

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

    @property
    def curve(self) -> Curve:
        return self.header.curve


def header_from_points(
    convention: Convention, points: dict[str, Any], ic: tuple[G1Coordinates, ...], curve: Curve
) -> KeyHeader:
    key = VerifyingKey(points["alpha_g1"], points["beta_g2"], points["gamma_g2"], points["delta_g2"], ic, curve)
    return KeyHeader(convention, key, points["beta_g1"], points["delta_g1"])


def encode_header_points(header: KeyHeader, convention: Convention) -> bytes:
    points, sizes = vars(header) | vars(header.verifying_key), header_point_bytes(header.curve)
    return b"".join(encode_point(points[name], size, convention, header.curve) for name, size in sizes.items())


def encode_ic(header: KeyHeader, convention: Convention) -> bytes:
    curve = header.curve
    return b"".join(encode_point(point, curve.g1_bytes, convention, curve) for point in header.verifying_key.ic)


def write_query(file: BinaryIO, name: str, sections: QueryChunks, curve: Curve) -> None:
    count, chunks = sections[name]
    written = 0
    for chunk in chunks:
        file.write(bytes_of(np.ascontiguousarray(chunk)))
        written += chunk.nbytes
    if written != count * query_point_bytes(curve)[name]:
        raise ValueError(f"query {name} has {written} bytes, which are not {count} points")
