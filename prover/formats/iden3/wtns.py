"""circom's witnesses (.wtns)."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from field.parameters import DEFAULT_CURVE, SCALAR_BYTES, Curve
from prover.files.output import open_outputs
from prover.files.source import AnyPath, Source, bytes_of
from prover.formats.data import Limbs
from prover.formats.detect import Kind, open_as
from prover.formats.iden3.container import Container, file_header, scalar_field, section_header, whole_section
from prover.formats.scalars import check_witness, require_shape

_HEADER, _VALUES = 1, 2
_WIRE_COUNT = struct.Struct("<I")


@dataclass(frozen=True)
class WitnessFile:
    path: Path
    wire_count: int
    curve: Curve
    source: Source = field(repr=False)
    offset: int = field(repr=False)

    def read_into(self, out: Limbs) -> None:
        """Fill exactly wire_count rows, and check that they can be a witness."""
        require_shape(out, self.wire_count)
        self.source.read_into(self.offset, out)
        check_witness(self.source, out, self.curve)


def open_witness(path: AnyPath, curve: Curve = DEFAULT_CURVE) -> WitnessFile:
    return witness_in(open_as(path, Kind.WITNESS.value, Kind.WITNESS)[0], curve)


def witness_in(source: Source, curve: Curve = DEFAULT_CURVE) -> WitnessFile:
    """`curve` is for a witness that names none. Compare the result's own with the key's."""
    container = Container(source, versions=(1, 2))
    curve, header = container.header(_HEADER, scalar_field, lambda _: _WIRE_COUNT.size)
    (wire_count,) = _WIRE_COUNT.unpack(header)
    values = container.section(_VALUES, "values", wire_count * SCALAR_BYTES)
    if wire_count == 0:
        raise source.error("holds no values, not even the constant wire's")
    return WitnessFile(source.path, wire_count, curve, source, values.offset)


def write_witness(path: AnyPath, values: Limbs, curve: Curve = DEFAULT_CURVE) -> None:
    require_shape(values, len(values))
    with open_outputs([path]) as (file,):
        file.write(file_header(b"wtns", version=2, section_count=2))
        file.write(whole_section(_HEADER, scalar_field(curve) + _WIRE_COUNT.pack(len(values))))
        file.write(section_header(_VALUES, values.nbytes))
        file.write(bytes_of(np.ascontiguousarray(values)))
