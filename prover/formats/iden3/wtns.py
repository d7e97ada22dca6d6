"""circom's witnesses: .wtns, and the JSON list that `snarkjs wtns export json` makes of one."""

import functools
import os
import re
import struct
from dataclasses import dataclass, field

import numpy as np

from field.parameters import SCALAR_BYTES, Curve
from prover.files.output import open_outputs
from prover.files.source import HEAD_BYTES, AnyPath, Readable, Source, bytes_of
from prover.formats.data import Limbs
from prover.formats.detect import Kind, how_to_compute_witness, open_as, open_as_witness
from prover.formats.iden3.container import Container, file_header, scalar_field, section_header, whole_section
from prover.formats.json_values import load_json, parse_number, read_json_bytes
from prover.formats.scalars import check_witness, limbs_from_ints, require_shape, witness_flaw
from prover.formats.text import ascii_of

_HEADER, _VALUES = 1, 2
_WIRE_COUNT = struct.Struct("<I")
_JSON_START = re.compile(rb'\s*\[\s*"?\s*(0[xX])?0*1\s*"?\s*[,\]]')
"""A list that starts with the constant wire's 1."""
_JSON_END = re.compile(rb"[^,\s]\s*\]")
_CHUNK_VALUES = 1 << 16


@dataclass(frozen=True)
class WitnessFile:
    wire_count: int
    curve: Curve
    source: Source = field(repr=False)
    offset: int = field(repr=False)

    def read_into(self, out: Limbs) -> None:
        """Fill exactly wire_count rows, and check that they can be a witness."""
        require_shape(out, self.wire_count)
        self.source.read_into(self.offset, out)
        check_witness(self.source.path, out, self.curve)


class _JsonWitnessFile(WitnessFile):
    def read_into(self, out: Limbs) -> None:
        require_shape(out, self.wire_count)
        values = load_json(self.source, most_values=self.wire_count)
        if len(values) != self.wire_count:
            raise self.source.error("has a comma within a value", "write each value as one decimal string")
        for first in range(0, len(values), _CHUNK_VALUES):
            chunk = enumerate(values[first : first + _CHUNK_VALUES], first)
            numbers = (parse_number(self.source, value, f"the value of wire {wire}") for wire, value in chunk)
            # Any larger number becomes r, which fits the limbs and fails the range check.
            out[first : first + _CHUNK_VALUES] = limbs_from_ints(min(number, self.curve.r) for number in numbers)
        check_witness(self.source.path, out, self.curve)


def open_witness(given: Readable, curve: Curve) -> WitnessFile:
    """`curve` is for a witness that names none. Compare the result's own with the key's."""
    source, kind = open_as(open_as_witness(given)[0], Kind.WITNESS.value, Kind.WITNESS, Kind.PUBLIC_JSON)
    if kind is Kind.PUBLIC_JSON:
        return _json_witness_in(source, curve)
    container = Container(source, versions=(1, 2))
    curve, header = container.header(_HEADER, scalar_field, lambda _: _WIRE_COUNT.size)
    (wire_count,) = _WIRE_COUNT.unpack(header)
    values = container.section(_VALUES, "values", wire_count * SCALAR_BYTES)
    if wire_count == 0:
        raise source.error("holds no values, not even the constant wire's")
    return WitnessFile(wire_count, curve, source, values.offset)


def _json_witness_in(source: Source, curve: Curve) -> WitnessFile:
    """Counts the values without parsing them, so that another circuit's witness is refused cheaply."""
    data = read_json_bytes(source)
    if not _JSON_START.match(ascii_of(data[:HEAD_BYTES])) or data.count(b"[") > 1 or b"{" in data:
        cause = "expected a witness, but the file is not a flat JSON list that starts with the constant wire's 1"
        raise source.error(cause, how_to_compute_witness())
    if not _JSON_END.search(ascii_of(data[-HEAD_BYTES:])):
        raise source.error("is truncated or not valid JSON: its list does not end in a value and a bracket")
    return _JsonWitnessFile(data.count(b",") + 1, curve, source, offset=0)


@functools.lru_cache
def _usual_start(wire_count: int, curve: Curve) -> bytes:
    """All that comes before the values, as circom and snarkjs write it."""
    header = whole_section(_HEADER, scalar_field(curve) + _WIRE_COUNT.pack(wire_count))
    return (
        file_header(b"wtns", version=2, section_count=2) + header + section_header(_VALUES, wire_count * SCALAR_BYTES)
    )


def read_if_usual(path: AnyPath, out: Limbs, curve: Curve) -> bool:
    """Fills `out` in one system call, and says whether the file was a sound witness in the usual layout.

    For a small proof, parsing each header would cost more than the read. `open_witness` judges any other file.
    """
    expected = _usual_start(len(out), curve)
    start = bytearray(len(expected))
    beyond = bytearray(1)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe would wait for a writer
        try:
            size = os.preadv(descriptor, [start, out.data, beyond], 0)
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return False
    return size == len(start) + out.nbytes and start == expected and not witness_flaw(out, curve)


def write_witness(path: AnyPath, values: Limbs, curve: Curve) -> None:
    require_shape(values, len(values))
    with open_outputs([path], private=True) as (file,):
        file.write(_usual_start(len(values), curve))
        file.write(bytes_of(np.ascontiguousarray(values)))
