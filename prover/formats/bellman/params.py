"""bellman's proving keys (.params) and the verifying key (.vk) that they start with."""

from contextlib import suppress
from typing import BinaryIO

import numpy as np

from field.parameters import BLS12_381, CURVES, Curve
from field.values.point import point_type
from prover.errors import InputError
from prover.files.source import Source
from prover.formats import key_file
from prover.formats.convention import BELLMAN
from prover.formats.data import KeyHeader
from prover.formats.key_file import KeyFile, PointSection, QueryChunks

_COUNT_BYTES = 4
_QUERY_POINT_BYTES = key_file.query_point_bytes(BLS12_381)
_IC_COUNT_OFFSET = sum(key_file.header_point_bytes(BLS12_381).values())
_IC_OFFSET = _IC_COUNT_OFFSET + _COUNT_BYTES
_SCANNED_POINTS = 4096

USE_THE_ZKEY = (
    "use the .zkey that it was exported from, or the one that `snarkjs zkey import bellman OLD.zkey THIS NEW.zkey` "
    "makes after a contribution"
)


def curve_of_head(head: bytes) -> Curve | None:
    """These files have no header, but beta and delta in G1 lie where no proof has a point. One may be damaged."""
    for curve in CURVES:
        for offset in curve.g1_bytes, 2 * (curve.g1_bytes + curve.g2_bytes):
            point = head[offset : offset + curve.g1_bytes]
            with suppress(ValueError):
                if len(point) == curve.g1_bytes and point_type(curve, 1).decode(point):
                    return curve
    return None


def header_size(head: bytes) -> int:
    """All of a .vk, and the start of a .params."""
    return _IC_OFFSET + BLS12_381.g1_bytes * int.from_bytes(head[_IC_COUNT_OFFSET:_IC_OFFSET], "big")


def read_header(source: Source) -> KeyHeader:
    input_count = _read_count(source, _IC_COUNT_OFFSET, "IC")
    if input_count == 0:
        raise source.error("is damaged: section IC lacks the point of the constant wire")
    return key_file.read_header(source, BELLMAN, BLS12_381, 0, _IC_OFFSET, input_count)


def open_params(source: Source) -> KeyFile:
    """Whatever follows the last query, such as a ceremony's record, is ignored."""
    sections = {}
    offset = _IC_OFFSET + BLS12_381.g1_bytes * _read_count(source, _IC_COUNT_OFFSET, "IC")
    for name, point_bytes in _QUERY_POINT_BYTES.items():
        count = _read_count(source, offset, name)
        sections[name] = PointSection(name, count, point_bytes, offset + _COUNT_BYTES, source)
        offset += _COUNT_BYTES + count * point_bytes
        source.require(offset, f"section {name} ({count:,} points)")

    header = read_header(source)
    counts = {name: section.count for name, section in sections.items()}
    input_count = len(header.verifying_key.ic)
    domain_size = counts["h"] + 1
    wire_count = input_count + counts["l"]
    if domain_size.bit_count() != 1 or domain_size < input_count:
        raise source.error(f"is damaged: section h has {counts['h']:,} points, not one less than a domain's size")
    if not (input_count <= counts["a"] <= wire_count and counts["b_g1"] == counts["b_g2"] <= wire_count):
        raise source.error(f"is damaged: the lengths of sections a, b_g1 and b_g2 do not fit {wire_count:,} wires")
    return KeyFile(source, header, domain_size, wire_count, input_count - 1, sections)


def refuse_ceremony_export(key: KeyFile) -> None:
    """`snarkjs zkey export bellman` keeps a point for every wire, with zeros for those that bellman would drop."""
    a, b = key.sections["a"], key.sections["b_g1"]
    if a.count == b.count == key.wire_count:
        for section in a, b:
            points = np.empty((min(section.count, _SCANNED_POINTS), section.point_bytes), np.uint8)
            section.read_into(0, points)
            if not points.any(axis=1).all() and key.sections["b_g2"].end < section.source.size:
                raise section.source.error("is snarkjs's export for a ceremony, which cannot prove", USE_THE_ZKEY)


def verifying_key_to_bytes(header: KeyHeader) -> bytes:
    """A .vk, from a key of either convention."""
    if header.curve != BLS12_381:
        raise InputError(
            f"bellman's .params and .vk are for {BLS12_381.name}, and this key is for {header.curve.name}; "
            "name the output *.zkey for a proving key, or *.json for a verifying key"
        )
    singles, ic = key_file.encode_header(header, BELLMAN)
    return singles + _encode_count(len(header.verifying_key.ic)) + ic


def write_params(file: BinaryIO, header: KeyHeader, sections: QueryChunks) -> None:
    """The queries are consumed in the order h, l, a, b_g1, b_g2."""
    file.write(verifying_key_to_bytes(header))
    for name in _QUERY_POINT_BYTES:
        file.write(_encode_count(sections[name][0]))
        key_file.write_query(file, name, sections, BLS12_381)


def _read_count(source: Source, offset: int, name: str) -> int:
    return int.from_bytes(source.read(offset, _COUNT_BYTES, f"the length of section {name}"), "big")


def _encode_count(count: int) -> bytes:
    return count.to_bytes(_COUNT_BYTES, "big")
