"""snarkjs's proving keys (.zkey). The matrices' code is imported on use: it needs Numba, and verifying does not."""

import struct
from typing import BinaryIO

from field.parameters import Curve
from prover.files.source import Source
from prover.formats import key_file
from prover.formats.convention import SNARKJS
from prover.formats.data import Constraints, KeyHeader
from prover.formats.iden3.container import Container, Section, both_fields, file_header, section_header, whole_section
from prover.formats.key_file import KeyFile, PointSection, QueryChunks

_PROTOCOL, _HEADER, _IC, _MATRICES, _CEREMONY = 1, 2, 3, 4, 10
_QUERY_SECTIONS = {"a": 5, "b_g1": 6, "b_g2": 7, "l": 8, "h": 9}
SECTIONS = {"IC": _IC, "matrices": _MATRICES, **_QUERY_SECTIONS, "ceremony": _CEREMONY}
"""Those after the header."""
_GROTH16 = 1
_OTHER_PROTOCOLS = {2: "PLONK", 10: "FFLONK"}
_COUNTS = struct.Struct("<III")
_BLANK_CEREMONY = bytes(64 + 4)
"""The circuit's hash, and the number of contributions."""


def open_zkey(source: Source) -> KeyFile:
    container = Container(source, versions=(1,))
    protocol = int.from_bytes(source.read(container.section(_PROTOCOL, "protocol", 4).offset, 4), "little")
    if protocol != _GROTH16:
        name = _OTHER_PROTOCOLS.get(protocol, "an unknown protocol")
        raise source.error(f"is a key for {name}, not Groth16", "make a key with `snarkjs groth16 setup`")
    curve, counts = container.header(_HEADER, both_fields, _header_bytes)
    wire_count, public_count, domain_size = _COUNTS.unpack_from(counts)
    if domain_size.bit_count() != 1 or public_count >= min(wire_count, domain_size):
        raise source.error(
            f"is damaged: {wire_count:,} wires, {public_count:,} public signals and a domain of {domain_size:,} "
            "do not fit together"
        )
    if domain_size.bit_length() > curve.two_adicity:  # The quotient needs a root of unity of twice that order.
        cause = f"has a domain of {domain_size:,}, and on {curve.name} at most 2^{curve.two_adicity - 1} is supported"
        raise source.error(cause, "use a circuit with fewer constraints")
    sections = {}
    for name, count in _query_lengths(wire_count, public_count, domain_size).items():
        point_bytes = key_file.query_point_bytes(curve)[name]
        offset = container.section(_QUERY_SECTIONS[name], name, count * point_bytes).offset
        sections[name] = PointSection(name, count, point_bytes, offset, source)
    points_offset = container.section(_HEADER, "header").offset + len(both_fields(curve)) + _COUNTS.size
    ic_offset = container.section(_IC, "IC", (public_count + 1) * curve.g1_bytes).offset
    header = key_file.read_header(source, SNARKJS, curve, points_offset, ic_offset, public_count + 1)
    return KeyFile(source, header, domain_size, wire_count, public_count, sections)


def section_of(source: Source, name: str) -> Section:
    return Container(source, versions=(1,)).section(SECTIONS[name], name)


def contribution_count(source: Source) -> int:
    record = section_of(source, "ceremony")
    return int.from_bytes(source.read(record.offset, len(_BLANK_CEREMONY))[-4:], "little")


def read_constraints(key: KeyFile) -> Constraints:
    """Matrices A and B of an opened .zkey, without the rows appended for the inputs."""
    from prover.formats.iden3.zkey_matrices import read_matrices

    if not key.header.convention.holds_matrices:
        raise ValueError("only a .zkey holds constraints")
    return read_matrices(key.source, section_of(key.source, "matrices"), key)


def write_zkey(
    file: BinaryIO, header: KeyHeader, constraints: Constraints, domain_size: int, sections: QueryChunks
) -> None:
    """The queries are consumed in the order a, b_g1, b_g2, l, h. The ceremony's record is left blank."""
    from prover.formats.iden3.zkey_matrices import encode_matrices, matrices_size

    counts = constraints.wire_count, constraints.public_count, domain_size
    lengths = _query_lengths(*counts)
    input_count = len(header.verifying_key.ic)
    if input_count != constraints.public_count + 1 or constraints.constraint_count + input_count > domain_size:
        raise ValueError("the verifying key or the domain does not fit the constraints")
    if header.curve != constraints.curve:
        raise ValueError(f"the key is for {header.curve.name}, and the constraints for {constraints.curve.name}")
    if any(sections[name][0] != length for name, length in lengths.items()):
        raise ValueError(f"the queries must have the lengths {lengths}")
    file.write(encode_start(header, *counts))
    file.write(whole_section(_IC, key_file.encode_header(header, SNARKJS)[1]))
    file.write(section_header(_MATRICES, matrices_size(constraints)))
    file.writelines(encode_matrices(constraints))
    for name, number in _QUERY_SECTIONS.items():
        file.write(section_header(number, lengths[name] * key_file.query_point_bytes(header.curve)[name]))
        key_file.write_query(file, name, sections, header.curve)
    file.write(whole_section(_CEREMONY, _BLANK_CEREMONY))


def encode_start(header: KeyHeader, wire_count: int, public_count: int, domain_size: int) -> bytes:
    """All that precedes the `SECTIONS`."""
    sizes = both_fields(header.curve) + _COUNTS.pack(wire_count, public_count, domain_size)
    return (
        file_header(b"zkey", version=1, section_count=2 + len(SECTIONS))
        + whole_section(_PROTOCOL, _GROTH16.to_bytes(4, "little"))
        + whole_section(_HEADER, sizes + key_file.encode_header(header, SNARKJS)[0])
    )


def _header_bytes(curve: Curve) -> int:
    """After the primes."""
    return _COUNTS.size + sum(key_file.header_point_bytes(curve).values())


def _query_lengths(wire_count: int, public_count: int, domain_size: int) -> dict[str, int]:
    private_count = wire_count - public_count - 1
    return {"h": domain_size, "l": private_count, "a": wire_count, "b_g1": wire_count, "b_g2": wire_count}
