"""snarkjs's proving keys (.zkey). The matrices' code is imported on use: it needs Numba, and verifying does not."""

import struct
from typing import BinaryIO

from field.parameters import P, R
from prover.files.source import Source
from prover.formats.convention import SNARKJS
from prover.formats.data import Constraints, KeyHeader
from prover.formats.iden3.container import Container, file_header, prime_field, section_header, whole_section
from prover.formats.key_file import (
    HEADER_POINT_BYTES,
    QUERY_POINT_BYTES,
    KeyFile,
    PointSection,
    QueryChunks,
    encode_header_points,
    encode_ic,
    header_from_points,
    write_query,
)
from prover.formats.points import G1_BYTES, PointReader

_PROTOCOL, _HEADER, _IC, _MATRICES, _CEREMONY = 1, 2, 3, 4, 10
_QUERY_SECTIONS = {"a": 5, "b_g1": 6, "b_g2": 7, "l": 8, "h": 9}
_GROTH16 = 1
_OTHER_PROTOCOLS = {2: "PLONK", 10: "FFLONK"}
_COUNTS = struct.Struct("<III")
_HEADER_POINTS_OFFSET = 100
_HEADER_BYTES = _HEADER_POINTS_OFFSET + sum(HEADER_POINT_BYTES.values())
_BLANK_CEREMONY = bytes(64 + 4)
"""The circuit's hash, and the number of contributions."""


def open_zkey(source: Source) -> KeyFile:
    container = Container(source, versions=(1,))
    protocol = int.from_bytes(source.read(container.section(_PROTOCOL, "protocol", 4).offset, 4), "little")
    if protocol != _GROTH16:
        name = _OTHER_PROTOCOLS.get(protocol, "an unknown protocol")
        raise source.error(f"is a key for {name}, not Groth16", "make a key with `snarkjs groth16 setup`")
    wire_count, public_count, domain_size = _COUNTS.unpack_from(container.header(_HEADER, _HEADER_BYTES, (P, R)))
    if domain_size.bit_count() != 1 or public_count >= min(wire_count, domain_size):
        raise source.error(
            f"is damaged: {wire_count:,} wires, {public_count:,} public signals and a domain of {domain_size:,} "
            "do not fit together"
        )
    sections = {}
    for name, count in _query_lengths(wire_count, public_count, domain_size).items():
        point_bytes = QUERY_POINT_BYTES[name]
        offset = container.section(_QUERY_SECTIONS[name], name, count * point_bytes).offset
        sections[name] = PointSection(name, count, point_bytes, offset, source)
    reader = PointReader(source, SNARKJS)
    points = reader.named(container.section(_HEADER, "header").offset + _HEADER_POINTS_OFFSET, HEADER_POINT_BYTES)
    ic = reader.ic(container.section(_IC, "IC", (public_count + 1) * G1_BYTES).offset, public_count + 1)
    header = header_from_points(SNARKJS, points, ic)
    return KeyFile(source.path, header, domain_size, wire_count, public_count, sections)


def contribution_count(source: Source) -> int:
    record = Container(source, versions=(1,)).section(_CEREMONY, "ceremony")
    return int.from_bytes(source.read(record.offset, len(_BLANK_CEREMONY))[-4:], "little")


def read_constraints(key: KeyFile) -> Constraints:
    """Matrices A and B of an opened .zkey, without the rows appended for the inputs."""
    from prover.formats.iden3.zkey_matrices import read_matrices

    if not key.header.convention.holds_matrices:
        raise ValueError("only a .zkey holds constraints")
    source = key.sections["h"].source
    return read_matrices(source, Container(source, versions=(1,)).section(_MATRICES, "matrices"), key)


def write_zkey(
    file: BinaryIO, header: KeyHeader, constraints: Constraints, domain_size: int, sections: QueryChunks
) -> None:
    """The queries are consumed in the order a, b_g1, b_g2, l, h. The ceremony's record is left blank."""
    from prover.formats.iden3.zkey_matrices import matrices_size, write_matrices

    counts = constraints.wire_count, constraints.public_count, domain_size
    lengths = _query_lengths(*counts)
    input_count = len(header.verifying_key.ic)
    if input_count != constraints.public_count + 1 or constraints.constraint_count + input_count > domain_size:
        raise ValueError("the verifying key or the domain does not fit the constraints")
    if any(sections[name][0] != length for name, length in lengths.items()):
        raise ValueError(f"the queries must have the lengths {lengths}")
    sizes = prime_field(P) + prime_field(R) + _COUNTS.pack(*counts)
    file.write(file_header(b"zkey", version=1, section_count=10))
    file.write(whole_section(_PROTOCOL, _GROTH16.to_bytes(4, "little")))
    file.write(whole_section(_HEADER, sizes + encode_header_points(header, SNARKJS)))
    file.write(whole_section(_IC, encode_ic(header, SNARKJS)))
    file.write(section_header(_MATRICES, matrices_size(constraints)))
    write_matrices(file, constraints)
    for name, number in _QUERY_SECTIONS.items():
        file.write(section_header(number, lengths[name] * QUERY_POINT_BYTES[name]))
        write_query(file, name, sections)
    file.write(whole_section(_CEREMONY, _BLANK_CEREMONY))


def _query_lengths(wire_count: int, public_count: int, domain_size: int) -> dict[str, int]:
    private_count = wire_count - public_count - 1
    return {"h": domain_size, "l": private_count, "a": wire_count, "b_g1": wire_count, "b_g2": wire_count}
