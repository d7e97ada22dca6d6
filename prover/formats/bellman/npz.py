"""Arrays in a NumPy archive, read straight into the caller's memory. Nothing is unpickled."""

import struct
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from math import prod

import numpy as np
from numpy.lib import format as npy

from prover.errors import InputError
from prover.files.source import Source, bytes_of

_SAVE_AGAIN = "write the archive again with numpy.savez"

_MAX_DEFLATE_RATIO = 1032
_MAX_HEADER_BYTES = 4096
_CHUNK_BYTES = 1 << 22
_LOCAL_HEADER = struct.Struct("<26xHH")
"""A zip member's header ends with the lengths of the two fields that lie between it and the data."""


@dataclass(frozen=True)
class Member:
    """An array whose declared size agrees with the archive's."""

    name: str
    shape: tuple[int, ...]
    header_bytes: int
    stored_at: int | None
    """Where its data lies in the file, unless it is deflated."""


def read_members(source: Source, types: Mapping[str, tuple[str, ...]]) -> dict[str, Member]:
    """The headers of the named arrays, each of which must have one of its listed NumPy types."""
    with _open_archive(source) as archive:
        return {name: _read_member(source, archive, name, allowed) for name, allowed in types.items()}


def read_array(source: Source, member: Member, out: np.ndarray) -> None:
    if member.stored_at is not None:
        # The checksum would cost more than the read, and a damaged value cannot give a proof that verifies.
        source.read_into(member.stored_at, out)
        return
    memory = bytes_of(out)
    with _open_archive(source) as archive, archive.open(f"{member.name}.npy") as stream:
        stream.read(member.header_bytes)
        for start in range(0, len(memory), _CHUNK_BYTES):
            memory[start : start + _CHUNK_BYTES] = stream.read(_CHUNK_BYTES)  # A short read raises.


@contextmanager
def _open_archive(source: Source) -> Iterator[zipfile.ZipFile]:
    with source.descriptor() as descriptor, open(descriptor, "rb", closefd=False) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except (InputError, MemoryError):
            raise
        except Exception:  # zipfile, zlib and NumPy's header parser raise a dozen kinds between them.
            raise source.error("is a truncated or damaged archive") from None


def _read_member(source: Source, archive: zipfile.ZipFile, name: str, types: tuple[str, ...]) -> Member:
    if f"{name}.npy" not in archive.namelist():
        raise source.error(f"has no array named {name}", f"check the path, or {_SAVE_AGAIN}")
    entry = archive.getinfo(f"{name}.npy")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise source.error(f"array {name} is compressed by another method than deflate", _SAVE_AGAIN)
    with archive.open(entry) as stream:
        head = BytesIO(stream.read(_MAX_HEADER_BYTES))
    read_header = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(head)
    if dtype.str not in types:
        raise source.error(f"array {name} has the type {dtype.str}", f"save it as {np.dtype(types[0])} ({types[0]})")
    if is_fortran and len(shape) > 1:
        raise source.error(f"array {name} is in Fortran order", "save numpy.ascontiguousarray of it")
    if min(shape, default=0) < 0 or head.tell() + prod(shape) * dtype.itemsize != entry.file_size:
        raise source.error(f"is damaged: the shape {shape} of array {name} does not fit its {entry.file_size:,} bytes")

    start = entry.header_offset + _LOCAL_HEADER.size
    start += sum(_LOCAL_HEADER.unpack(source.read(entry.header_offset, _LOCAL_HEADER.size)))
    source.require(start + entry.compress_size, f"array {name}")
    is_stored = entry.compress_type == zipfile.ZIP_STORED
    if entry.file_size > entry.compress_size * (1 if is_stored else _MAX_DEFLATE_RATIO):
        raise source.error(f"is damaged: array {name} claims more bytes than the archive can hold")
    return Member(name, shape, head.tell(), start + head.tell() if is_stored else None)
