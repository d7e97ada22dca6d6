"""Arrays in a NumPy archive, read into the caller's memory. Nothing is evaluated or unpickled."""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import BinaryIO

import numpy as np

from prover.errors import InputError
from prover.files.source import Source, bytes_of

_SAVE_AGAIN = "write the archive again with numpy.savez"

_MAX_DEFLATE_RATIO = 1032
_MAX_HEADER_BYTES = 4096
_CHUNK_BYTES = 1 << 22
_LOCAL_HEADER = struct.Struct("<26xHH")
_TYPE = re.compile(r"""['"]descr['"]\s*:\s*['"]([<>|=]?[a-zA-Z][0-9]{0,2})['"]""")
_ORDER = re.compile(r"""['"]fortran_order['"]\s*:\s*(True|False)""")
_SHAPE = re.compile(r"""['"]shape['"]\s*:\s*\(([0-9,\s]{0,100})\)""")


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
    remaining = bytes_of(out)
    with _open_archive(source) as archive, archive.open(f"{member.name}.npy") as stream:
        stream.read(member.header_bytes)
        while remaining:
            chunk = stream.read(min(len(remaining), _CHUNK_BYTES))
            if not chunk:
                raise EOFError
            np.copyto(np.asarray(remaining[: len(chunk)]), np.frombuffer(chunk, np.uint8))
            remaining = remaining[len(chunk) :]


@contextmanager
def _open_archive(source: Source) -> Iterator[zipfile.ZipFile]:
    with source.descriptor() as descriptor, open(descriptor, "rb", closefd=False) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, OverflowError, RuntimeError):
            raise source.error("is a truncated or damaged archive") from None


def _read_member(source: Source, archive: zipfile.ZipFile, name: str, types: tuple[str, ...]) -> Member:
    try:
        entry = archive.getinfo(f"{name}.npy")
    except KeyError:
        raise source.error(f"has no array named {name}", f"check the path, or {_SAVE_AGAIN}") from None
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
        raise source.error(f"array {name} is encrypted, or compressed by another method than deflate", _SAVE_AGAIN)
    is_stored = entry.compress_type == zipfile.ZIP_STORED
    with archive.open(entry) as stream:
        head = stream.read(_MAX_HEADER_BYTES)
    start = entry.header_offset + _LOCAL_HEADER.size
    start += sum(_LOCAL_HEADER.unpack(source.read(entry.header_offset, _LOCAL_HEADER.size)))
    source.require(start + entry.compress_size, f"array {name}")
    if entry.file_size > entry.compress_size * (1 if is_stored else _MAX_DEFLATE_RATIO):
        raise source.error(f"is damaged: array {name} claims more bytes than the archive can hold")

    text_start = 10 if head[6:7] == b"\x01" else 12
    header_bytes = text_start + int.from_bytes(head[8:text_start], "little")
    text = head[text_start:header_bytes].decode("latin-1")
    type_code, order, dimensions = _TYPE.search(text), _ORDER.search(text), _SHAPE.search(text)
    if not (head.startswith(b"\x93NUMPY") and header_bytes <= len(head) and type_code and order and dimensions):
        raise source.error(f"array {name} is damaged, or is not a plain NumPy array", _SAVE_AGAIN)
    dtype = np.dtype(types[0])
    if type_code[1] not in types:
        raise source.error(f"array {name} has the type {type_code[1]}", f"save it as {dtype} ({types[0]})")
    shape = tuple(int(length) for length in re.findall("[0-9]+", dimensions[1]))
    if order[1] == "True" and len(shape) > 1:
        raise source.error(f"array {name} is in Fortran order", "save numpy.ascontiguousarray of it")
    if header_bytes + prod(shape) * dtype.itemsize != entry.file_size:
        raise source.error(f"is damaged: the shape {shape} of array {name} does not fit its {entry.file_size:,} bytes")
    return Member(name, shape, header_bytes, start + header_bytes if is_stored else None)


def write_arrays(file: BinaryIO, arrays: Mapping[str, np.ndarray]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            array = np.ascontiguousarray(array)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
                stream.write(bytes_of(array))
