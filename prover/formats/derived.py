"""A derived key on disk: a header, then the points that replace H and L, as the device holds them."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from field.parameters import Curve
from prover.files.source import AnyPath, Source, bytes_of
from prover.formats.data import Limbs
from prover.formats.key_file import PointSection

MAGIC = b"g16d"
VERSION = 1
DERIVE_AGAIN = "make it again with `groth16 derive`, or remove it"
_HEADER = struct.Struct("<4sI32s32s4Q")
"""The magic, the version, the digests of the key and the circuit, and a count and a checksum for H and then L."""


@dataclass(frozen=True)
class DerivedFile:
    source: Source
    key_digest: bytes
    circuit_digest: bytes
    sections: dict[str, PointSection]
    checksums: dict[str, int]


def derived_path(key: AnyPath) -> Path:
    return Path(os.fspath(key) + ".derived")


def checksum(points: Limbs, first: int = 0) -> int:
    """The sum of each point's limbs times 2i + 1, modulo 2^64, so that pieces can be summed in any order.

    The curve's equation finds other damage, but not points that have moved or been zeroed.
    """
    weights = np.arange(2 * first + 1, 2 * (first + len(points)), 2, dtype=np.uint64)
    return int(np.einsum("ij,i->", points, weights))


def write_derived(file: BinaryIO, key_digest: bytes, circuit_digest: bytes, h: Limbs, l: Limbs) -> None:  # noqa: E741
    file.write(_HEADER.pack(MAGIC, VERSION, key_digest, circuit_digest, len(h), checksum(h), len(l), checksum(l)))
    for points in (h, l):
        file.write(bytes_of(points))


def open_derived(path: AnyPath, curve: Curve) -> DerivedFile:
    """Reads the header. The points stay on disk."""
    source = Source.at(path)
    if source.size < _HEADER.size or not source.head.startswith(MAGIC):
        raise source.error("is damaged, or is not a derived key", DERIVE_AGAIN)
    _, version, key_digest, circuit_digest, h_count, h_sum, l_count, l_sum = _HEADER.unpack_from(source.head)
    if version != VERSION:
        raise source.error(f"is a derived key of version {version}, and this program reads {VERSION}", DERIVE_AGAIN)
    h = PointSection("h", h_count, curve.g1_bytes, _HEADER.size, source)
    sections = {"h": h, "l": PointSection("l", l_count, curve.g1_bytes, h.end, source)}
    return DerivedFile(source, key_digest, circuit_digest, sections, {"h": h_sum, "l": l_sum})
