"""The container of numbered sections that .zkey, .wtns and .r1cs files share."""

import struct
from dataclasses import dataclass

from field.parameters import R
from prover.files.source import Source
from prover.formats.curves import require_prime

MAX_SECTIONS = 1024
_FILE_HEADER = struct.Struct("<4sII")
_SECTION_HEADER = struct.Struct("<IQ")
_MAX_HEADER_BYTES = 1024


@dataclass(frozen=True)
class Section:
    offset: int
    size: int


class Container:
    def __init__(self, source: Source, versions: tuple[int, ...]) -> None:
        self.source = source
        self._sections: dict[int, list[Section]] = {}
        _, version, count = _FILE_HEADER.unpack(source.read(0, _FILE_HEADER.size, "the header"))
        if version not in versions:
            raise source.error(f"has the unknown format version {version}", "write it with circom 2 and snarkjs 0.7")
        if count > MAX_SECTIONS:
            raise source.error(f"is damaged: it claims {count:,} sections")
        offset = _FILE_HEADER.size
        for _ in range(count):
            number, size = _SECTION_HEADER.unpack(source.read(offset, _SECTION_HEADER.size, "a section's header"))
            offset += _SECTION_HEADER.size
            source.require(offset + size, f"section {number}")
            self._sections.setdefault(number, []).append(Section(offset, size))
            offset += size

    def section(self, number: int, name: str, size: int | None = None) -> Section:
        """The one section of this number, which must have exactly `size` bytes if that is given."""
        found = self._sections.get(number, [])
        if len(found) != 1:
            raise self.source.error(f"is damaged: section {number} ({name}) is {'repeated' if found else 'missing'}")
        if size is not None and found[0].size != size:
            raise self.source.error(
                f"is damaged: section {number} ({name}) has {found[0].size:,} bytes where {size:,} are called for"
            )
        return found[0]

    def header(self, number: int, size: int, primes: tuple[int, ...] = (R,)) -> bytes:
        """What follows the primes in a header section. They are checked first, since the size depends on them."""
        section = self.section(number, "header")
        data = self.source.read(section.offset, min(section.size, _MAX_HEADER_BYTES))
        for prime in primes:
            end = 4 + int.from_bytes(data[:4], "little")
            require_prime(self.source, int.from_bytes(data[4:end], "little"), prime)
            if data[:end] != prime_field(prime):
                raise self.source.error("is damaged: its header gives a wrong width for field elements")
            data = data[end:]
        self.section(number, "header", size)
        return data


def file_header(signature: bytes, version: int, section_count: int) -> bytes:
    return _FILE_HEADER.pack(signature, version, section_count)


def section_header(number: int, size: int) -> bytes:
    return _SECTION_HEADER.pack(number, size)


def whole_section(number: int, body: bytes) -> bytes:
    return section_header(number, len(body)) + body


def prime_field(prime: int) -> bytes:
    """A prime as headers state it: its width in bytes, then its value."""
    width = 8 * -(-prime.bit_length() // 64)
    return struct.pack("<I", width) + prime.to_bytes(width, "little")
