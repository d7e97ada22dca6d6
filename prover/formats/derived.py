"""A derived key on disk: a header, then the points that replace H and L, as the device holds them."""

import os
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from field.parameters import Curve
from prover.files.source import AnyPath, Source, bytes_of, printable
from prover.formats.data import Limbs
from prover.formats.key_file import PointSection

MAGIC = b"g16d"
VERSION = 2
DERIVE_AGAIN = "make it again with `groth16 derive`, or remove it"
_HEADER = struct.Struct("<4sI32s32s4Q")
"""The magic, the version, the digests of the key and the circuit, and a count and a checksum for H and then L."""
_FOLDED = {sides.encode().ljust(8, b"\0"): sides for sides in ("", "a", "b", "ab")}
"""What follows it from version 2 on. Version 1 always has both."""


@dataclass(frozen=True)
class DerivedFile:
    source: Source
    key_digest: bytes
    circuit_digest: bytes
    sections: dict[str, PointSection]
    checksums: dict[str, int]
    folded: str
    """The sides whose constant column is folded into L, and which a proof thus computes without it."""


def derived_path(key: AnyPath) -> Path:
    return Path(os.fspath(key) + ".derived")


def warn_of_stale_derived(key: AnyPath) -> None:
    """For a key that has just been written."""
    if (stale := derived_path(key)).exists():
        warnings.warn(f"{printable(stale)} is an earlier key's; remove it, or derive it again", stacklevel=3)


def checksum(points: Limbs, first: int = 0) -> int:
    """The sum of each point's limbs times 2i + 1, modulo 2^64, so that pieces can be summed in any order.

    The curve's equation finds other damage, but not points that have moved or been zeroed.
    """
    weights = np.arange(2 * first + 1, 2 * (first + len(points)), 2, dtype=np.uint64)
    return int(np.einsum("ij,i->", points, weights))


def write_derived(
    file: BinaryIO,
    key_digest: bytes,
    circuit_digest: bytes,
    h: Limbs,
    l: Limbs,  # noqa: E741
    folded: str,
) -> None:
    file.write(_HEADER.pack(MAGIC, VERSION, key_digest, circuit_digest, len(h), checksum(h), len(l), checksum(l)))
    file.write(folded.encode().ljust(8, b"\0"))
    for points in (h, l):
        file.write(bytes_of(points))


def open_derived(path: AnyPath, curve: Curve) -> DerivedFile:
    """Reads the header. The points stay on disk."""
    source = Source.at(path)
    if source.size < _HEADER.size or not source.head.startswith(MAGIC):
        raise source.error("is damaged, or is not a derived key", DERIVE_AGAIN)
    _, version, key_digest, circuit_digest, h_count, h_sum, l_count, l_sum = _HEADER.unpack_from(source.head)
    if version not in (1, VERSION):
        cause = f"is a derived key of version {version}, and this program reads 1 and {VERSION}"
        raise source.error(cause, DERIVE_AGAIN)
    start = _HEADER.size + 8 * (version > 1)
    folded = _FOLDED.get(source.head[_HEADER.size : start]) if version > 1 else "ab"
    if folded is None:
        raise source.error("is truncated or damaged", DERIVE_AGAIN)
    h = PointSection("h", h_count, curve.g1_bytes, start, source)
    sections = {"h": h, "l": PointSection("l", l_count, curve.g1_bytes, h.end, source)}
    return DerivedFile(source, key_digest, circuit_digest, sections, {"h": h_sum, "l": l_sum}, folded)
