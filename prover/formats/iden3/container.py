"""The container of numbered sections that .zkey, .wtns, .r1cs and .ptau files share."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from field.parameters import CURVES, SCALAR_BYTES, Curve
from prover.files.source import Source
from prover.formats.curves import unsupported_curve

MAX_SECTIONS = 1024
_FILE_HEADER = struct.Struct("<4sII")
_SECTION_HEADER = struct.Struct("<IQ")
_MAX_HEADER_BYTES = 1024
_COPIED_BYTES = 1 << 22


@dataclass(frozen=True)
class Section:
    offset: int
    size: int


class Container:
    def __init__(self, source: Source, versions: tuple[int, ...], may_end_early: bool = False) -> None:
        """With `may_end_early`, the file may hold fewer whole sections than it declares."""
        self.source = source
        self._sections: dict[int, list[Section]] = {}
        _, version, count = _FILE_HEADER.unpack(source.read(0, _FILE_HEADER.size, "the header"))
        if version not in versions:
            raise source.error(f"has the unknown format version {version}", "write it with circom 2 and snarkjs 0.7")
        if count > MAX_SECTIONS:
            raise source.error(f"is damaged: it claims {count:,} sections")
        offset = _FILE_HEADER.size
        for _ in range(count):
            if may_end_early and offset == source.size:
                break
            number, size = _SECTION_HEADER.unpack(source.read(offset, _SECTION_HEADER.size, "a section's header"))
            offset += _SECTION_HEADER.size
            source.require(offset + size, f"section {number}")
            self._sections.setdefault(number, []).append(Section(offset, size))
            offset += size

    def __contains__(self, number: int) -> bool:
        return number in self._sections

    def section(self, number: int, name: str, size: int | None = None) -> Section:
        """The one section of this number, which must have exactly `size` bytes if that is given."""
        found = self._sections.get(number, [])
        if len(found) != 1:
            fault = "repeated" if found else "missing"
            raise self.source.error(f"is truncated or damaged: section {number} ({name}) is {fault}")
        if size is not None and found[0].size != size:
            raise self.source.error(
                f"is damaged: section {number} ({name}) has {found[0].size:,} bytes where {size:,} are called for"
            )
        return found[0]

    def header(
        self, number: int, primes: Callable[[Curve], bytes], size: Callable[[Curve], int]
    ) -> tuple[Curve, bytes]:
        """A header section starts with its curve's `primes`. Returns the curve, and the `size` bytes that follow."""
        section = self.section(number, "header")
        data = self.source.read(section.offset, min(section.size, _MAX_HEADER_BYTES))
        for curve in CURVES:
            if data.startswith(start := primes(curve)):
                self.section(number, "header", len(start) + size(curve))
                return curve, data[len(start) :]
        raise unsupported_curve(self.source)


def file_header(signature: bytes, version: int, section_count: int) -> bytes:
    return _FILE_HEADER.pack(signature, version, section_count)


def section_header(number: int, size: int) -> bytes:
    return _SECTION_HEADER.pack(number, size)


def whole_section(number: int, body: bytes) -> bytes:
    return section_header(number, len(body)) + body


def copied_section(source: Source, number: int, section: Section) -> Iterator[bytes | memoryview]:
    """Its header, and then its body in chunks."""
    yield section_header(number, section.size)
    for done in range(0, section.size, _COPIED_BYTES):
        chunk = np.empty(min(_COPIED_BYTES, section.size - done), np.uint8)
        source.read_into(section.offset + done, chunk)
        yield chunk.data


def scalar_field(curve: Curve) -> bytes:
    """r as headers state it: its width in bytes, then its value."""
    return struct.pack("<I", SCALAR_BYTES) + curve.r.to_bytes(SCALAR_BYTES, "little")


def coordinate_field(curve: Curve) -> bytes:
    """p, likewise."""
    return struct.pack("<I", curve.coordinate_bytes) + curve.p.to_bytes(curve.coordinate_bytes, "little")


def both_fields(curve: Curve) -> bytes:
    return coordinate_field(curve) + scalar_field(curve)
