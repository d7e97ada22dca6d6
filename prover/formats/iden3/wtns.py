"""circom's witnesses (.wtns)."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from field.parameters import R
from prover.files.output import open_outputs
from prover.files.source import AnyPath, Source, bytes_of
from prover.formats.data import Limbs
from prover.formats.detect import Kind, open_as
from prover.formats.iden3.container import Container, file_header, prime_field, section_header, whole_section
from prover.formats.scalars import SCALAR_BYTES, check_witness, require_shape

_HEADER, _VALUES = 1, 2
_HEADER_BYTES = 40


@dataclass(frozen=True)
class WitnessFile:
    path: Path
    wire_count: int
    source: Source = field(repr=False)
    offset: int = field(repr=False)

    def read_into(self, out: Limbs) -> None:
        """Fill exactly wire_count rows, and check that they can be a witness."""
        require_shape(out, self.wire_count)
        self.source.read_into(self.offset, out)
        check_witness(self.source, out)


def open_witness(path: AnyPath) -> WitnessFile:
    return witness_in(open_as(path, Kind.WITNESS.value, Kind.WITNESS)[0])


def witness_in(source: Source) -> WitnessFile:
    container = Container(source, versions=(1, 2))
    (wire_count,) = struct.unpack("<I", container.header(_HEADER, _HEADER_BYTES))
    values = container.section(_VALUES, "values", wire_count * SCALAR_BYTES)
    if wire_count == 0:
        raise source.error("holds no values, not even the constant wire's")
    return WitnessFile(source.path, wire_count, source, values.offset)


def write_witness(path: AnyPath, values: Limbs) -> None:
    require_shape(values, len(values))
    with open_outputs([path]) as (file,):
        file.write(file_header(b"wtns", version=2, section_count=2))
        file.write(whole_section(_HEADER, prime_field(R) + struct.pack("<I", len(values))))
        file.write(section_header(_VALUES, values.nbytes))
        file.write(bytes_of(np.ascontiguousarray(values)))
