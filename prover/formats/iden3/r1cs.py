"""circom's constraint systems (.r1cs)."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from field.device.cpu import run_on_host
from field.device.kernel import kernel
from field.device.kinds import I64Array, U32Array
from field.parameters import Curve
from prover.files.output import open_outputs
from prover.files.source import AnyPath, Source, bytes_of
from prover.formats.data import Constraints, Limbs, SparseMatrix
from prover.formats.detect import PROVING_KEYS, Kind, open_as
from prover.formats.iden3.coefficients import CoefficientTable
from prover.formats.iden3.container import Container, Section, file_header, scalar_field, section_header, whole_section
from prover.formats.matrices import CHUNK_TERMS, row_chunks, row_starts_from

CUSTOM_GATES = "uses custom gates, which Groth16 cannot enforce"
_HEADER, _CONSTRAINTS, _LABELS = 1, 2, 3
_CUSTOM_GATE_SECTIONS = 4, 5
"""The gates, and their uses. Each starts with a count."""
_COUNTS = struct.Struct("<IIIIQI")
"""Wires, public outputs, public inputs, private inputs, labels, constraints."""
_LABEL_BYTES = 8
_MAX_UNDESCRIBED_WIRES = 1 << 20

# The constraints are a stream of 32-bit words. Each has three sums, and a sum is its length followed by its terms.
_WORD_BYTES = 4
_SIDES = 3
_COEFFICIENT_WORDS = 8
_TERM_WORDS = 1 + _COEFFICIENT_WORDS

Words = NDArray[np.uint32]


class R1csFile(NamedTuple):
    container: Container
    curve: Curve
    wire_count: int
    public_count: int
    constraint_count: int
    has_custom_gates: bool


def open_r1cs(path: AnyPath) -> R1csFile:
    """Reads and checks the header alone."""
    lacks_c = dict.fromkeys(PROVING_KEYS, "a key lacks matrix C, so give the circuit's .r1cs")
    source, _ = open_as(path, Kind.R1CS.value, Kind.R1CS, remedies=lacks_c)
    container = Container(source, versions=(1,), may_end_early=True)  # Some compilers declare labels, but write none.
    curve, header = container.header(_HEADER, scalar_field, lambda _: _COUNTS.size)
    wire_count, outputs, public_inputs, _, _, constraint_count = _COUNTS.unpack(header)
    public_count = outputs + public_inputs
    if public_count >= wire_count:
        raise source.error(f"is damaged: it claims {public_count:,} public signals among {wire_count:,} wires")
    # Callers allocate memory for each wire. A wire takes room in the file as a label or a term, unless it has neither.
    if wire_count > source.size // _LABEL_BYTES + _MAX_UNDESCRIBED_WIRES:
        raise source.error(f"is damaged: {wire_count:,} wires cannot be described in {source.size:,} bytes")
    has_custom_gates = any(
        number in container and any(source.read(container.section(number, "custom gates").offset, _WORD_BYTES))
        for number in _CUSTOM_GATE_SECTIONS
    )
    return R1csFile(container, curve, wire_count, public_count, constraint_count, has_custom_gates)


def read_labels(file: R1csFile, wires: Iterable[int]) -> dict[int, int]:
    """The numbers that these wires' signals had before circom simplified the circuit."""
    start = file.container.section(_LABELS, "labels", file.wire_count * _LABEL_BYTES).offset
    read = file.container.source.read
    return {wire: int.from_bytes(read(start + wire * _LABEL_BYTES, _LABEL_BYTES), "little") for wire in wires}


def read_r1cs(path: AnyPath) -> Constraints:
    container, curve, wire_count, public_count, constraint_count, has_custom_gates = open_r1cs(path)
    source = container.source
    if has_custom_gates:
        remedy = "write each `template custom` as an ordinary template with constraints, and compile again"
        raise source.error(f"{CUSTOM_GATES}, so anyone could prove what they forbid", remedy)
    section = container.section(_CONSTRAINTS, "constraints")
    term_bytes = section.size - constraint_count * _SIDES * _WORD_BYTES
    if term_bytes < 0 or term_bytes % (_TERM_WORDS * _WORD_BYTES):
        raise source.error(f"is damaged: {constraint_count:,} constraints cannot take {section.size:,} bytes")

    table = CoefficientTable(source, curve)
    lengths = np.zeros(constraint_count * _SIDES, np.uint32)
    columns = [(bytearray(), bytearray()) for _ in range(_SIDES)]
    for sums, wires, coefficients in _read_terms(source, section, lengths):
        if (beyond := wires >= wire_count).any():
            term = beyond.argmax()
            raise source.error(
                f"is damaged: constraint {sums[term] // _SIDES} names wire {wires[term]}, of {wire_count:,} wires"
            )
        ids = table.ids_of(coefficients)
        sides = sums % _SIDES
        for side, (wire_column, id_column) in enumerate(columns):
            chosen = np.flatnonzero(sides == side)
            wire_column.extend(wires[chosen].data)
            id_column.extend(ids[chosen].data)
    a, b, c = (
        SparseMatrix(row_starts_from(lengths[side::_SIDES]), *(np.frombuffer(each, np.uint32) for each in own))
        for side, own in enumerate(columns)
    )
    return Constraints(wire_count, public_count, table.distinct(), a, b, c, curve)


def _read_terms(source: Source, section: Section, lengths: Words) -> Iterator[tuple[NDArray[np.int64], Words, Limbs]]:
    """Each term's sum, wire and coefficient, in chunks that overwrite each other. Fills in the sums' lengths."""
    word_count = section.size // _WORD_BYTES
    room = min(CHUNK_TERMS, word_count // _TERM_WORDS + 1)
    buffer = np.empty(room * _TERM_WORDS, np.uint32)
    sums, wires = np.empty(room, np.int64), np.empty(room, np.uint32)
    coefficients = np.empty((room, _COEFFICIENT_WORDS), np.uint32)
    progress = np.zeros(4, np.int64)
    position = begun = pending = 0
    while position < word_count:
        words = buffer[: word_count - position]
        source.read_into(section.offset + position * _WORD_BYTES, words)
        run_on_host(_scan_terms, 1, words, len(words), progress, lengths, len(lengths), sums, wires, coefficients)
        begun, pending, used, found = progress.tolist()
        if used == 0:
            break
        position += used
        yield sums[:found], wires[:found], coefficients[:found].view(np.uint64)
    if (position, begun, pending) != (word_count, len(lengths), 0):
        raise source.error("is damaged: the constraints' numbers of terms do not add up to the size of their section")


@kernel(threads=1)
def _scan_terms(
    block: int,
    words: U32Array,
    word_count: int,
    progress: I64Array,
    lengths: U32Array,
    sum_count: int,
    sums: I64Array,
    wires: U32Array,
    coefficients: U32Array,
) -> None:
    """Take whole lengths and terms from `words`, going on from the sums begun and the terms pending in `progress`.

    `sums`, `wires` and `coefficients` have room for as many terms as the words can hold.
    """
    begun, pending, used, found = progress[0], progress[1], 0, 0
    while True:
        if pending == 0 and begun < sum_count and used < word_count:
            lengths[begun] = words[used]
            pending = words[used]
            begun += 1
            used += 1
        elif pending > 0 and used + _TERM_WORDS <= word_count:
            sums[found] = begun - 1
            wires[found] = words[used]
            for word in range(_COEFFICIENT_WORDS):
                coefficients[found * _COEFFICIENT_WORDS + word] = words[used + 1 + word]
            pending -= 1
            used += _TERM_WORDS
            found += 1
        else:
            break
    progress[0], progress[1], progress[2], progress[3] = begun, pending, used, found


def write_r1cs(path: AnyPath, constraints: Constraints) -> None:
    """Public wires are written as inputs, and each wire is its own label."""
    if constraints.c is None:
        raise ValueError("an .r1cs needs matrix C")
    matrices = constraints.a, constraints.b, constraints.c
    wire_count, row_count = constraints.wire_count, constraints.constraint_count
    counts = _COUNTS.pack(wire_count, 0, constraints.public_count, 0, wire_count, row_count)
    terms_before = matrices[0].row_starts + matrices[1].row_starts + matrices[2].row_starts
    with open_outputs([path]) as (file,):
        file.write(file_header(b"r1cs", version=1, section_count=3))
        file.write(whole_section(_HEADER, scalar_field(constraints.curve) + counts))
        file.write(section_header(_CONSTRAINTS, (row_count * _SIDES + terms_before[-1] * _TERM_WORDS) * _WORD_BYTES))
        for first, end in row_chunks(terms_before):
            file.write(bytes_of(_encode_rows(matrices, constraints.coefficients, first, end)))
        file.write(section_header(_LABELS, _LABEL_BYTES * wire_count))
        for first in range(0, wire_count, CHUNK_TERMS):
            file.write(bytes_of(np.arange(first, min(first + CHUNK_TERMS, wire_count), dtype=np.uint64)))


def _encode_rows(matrices: tuple[SparseMatrix, ...], coefficients: Limbs, first: int, end: int) -> Words:
    lengths = np.stack([np.diff(matrix.row_starts[first : end + 1]) for matrix in matrices], axis=1).ravel()
    sides = np.repeat(np.arange(len(lengths)) % _SIDES, lengths)
    terms = np.empty((len(sides), _TERM_WORDS), np.uint32)
    for side, matrix in enumerate(matrices):
        span = slice(matrix.row_starts[first], matrix.row_starts[end])
        chosen = np.flatnonzero(sides == side)
        terms[chosen, 0] = matrix.wires[span]
        terms[chosen, 1:] = coefficients[matrix.coefficient_ids[span]].view(np.uint32)
    return np.insert(terms.ravel(), row_starts_from(lengths)[:-1] * _TERM_WORDS, lengths)
