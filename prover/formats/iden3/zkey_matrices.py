"""Section 4 of a .zkey: the terms of A and B as a list of records, followed by a row of A for each input."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from field.fields import fields_of
from field.parameters import SCALAR_BYTES, SCALAR_LIMBS, Curve
from field.vectors import scaled_on_host
from prover.files.source import AnyPath, Source, bytes_of, file_error
from prover.formats.data import PLUS_ONE_ID, Constraints, SparseMatrix
from prover.formats.iden3.coefficients import CoefficientTable
from prover.formats.iden3.container import Section
from prover.formats.key_file import KeyFile
from prover.formats.matrices import CHUNK_TERMS, row_chunks, row_starts_from

_COUNT_BYTES = 4
_MOST_RECORDS = 2**32 - 1
_RECORD = np.dtype([("matrix", "<u4"), ("row", "<u4"), ("wire", "<u4"), ("value", "<u8", (SCALAR_LIMBS,))])


def _stored_one(curve: Curve) -> int:
    """Coefficients carry the Montgomery factor twice."""
    return pow(256, 2 * SCALAR_BYTES, curve.r)


def read_matrices(source: Source, section: Section, key: KeyFile) -> Constraints:
    curve = key.curve
    table = CoefficientTable(source, curve, _stored_one(curve))
    columns = [(bytearray(), bytearray(), bytearray()) for _ in "ab"]
    for records in _read_records(source, section, key):
        fields = records["row"], records["wire"], table.ids_of(records["value"])
        for side, side_columns in enumerate(columns):
            chosen = np.flatnonzero(records["matrix"] == side)
            for column, values in zip(side_columns, fields, strict=True):
                column.extend(values[chosen].data)
    (a_rows, a_wires, a_ids), (b_rows, b_wires, b_ids) = (_by_row(*side_columns) for side_columns in columns)

    input_count = key.public_count + 1
    own_terms = len(a_rows) - input_count
    row_count = int(a_rows[own_terms]) if own_terms >= 0 else 0
    if not (
        np.array_equal(a_wires[-input_count:], np.arange(input_count))
        and np.array_equal(a_rows[own_terms:], row_count + np.arange(input_count))
        and (a_ids[own_terms:] == PLUS_ONE_ID).all()
        and all(len(rows) == 0 or rows[-1] < row_count for rows in (a_rows[:own_terms], b_rows))
    ):
        raise source.error("is damaged: its matrices do not end with one row for each public signal and the constant")
    a = _compressed(a_rows[:own_terms], a_wires[:own_terms], a_ids[:own_terms], row_count)
    b = _compressed(b_rows, b_wires, b_ids, row_count)
    coefficients = scaled_on_host(fields_of(curve).Fr, table.distinct(), pow(_stored_one(curve), -1, curve.r))
    return Constraints(key.wire_count, key.public_count, coefficients, a, b, None, curve)


def _read_records(source: Source, section: Section, key: KeyFile) -> Iterator[np.ndarray]:
    """Chunks that overwrite each other, with every index checked."""
    count = int.from_bytes(source.read(section.offset, _COUNT_BYTES), "little")
    if section.size != _COUNT_BYTES + count * _RECORD.itemsize:
        raise source.error(f"is damaged: {count:,} matrix terms cannot take {section.size:,} bytes")
    buffer = np.empty(min(count, CHUNK_TERMS), _RECORD)
    for first in range(0, count, CHUNK_TERMS):
        records = buffer[: count - first]
        source.read_into(section.offset + _COUNT_BYTES + first * _RECORD.itemsize, records)
        for name, limit in (("matrix", 2), ("row", key.domain_size), ("wire", key.wire_count)):
            if (beyond := records[name] >= limit).any():
                at = beyond.argmax()
                raise source.error(f"is damaged: term {first + at} names {name} {records[name][at]}, of {limit:,}")
        yield records


def _by_row(*columns: bytearray) -> list[NDArray[np.uint32]]:
    arrays = [np.frombuffer(column, np.uint32) for column in columns]
    rows = arrays[0]
    if (rows[:-1] <= rows[1:]).all():  # As snarkjs writes them.
        return arrays
    # NumPy sorts 16-bit keys by radix, so two passes keep the time linear.
    order = np.argsort(rows.astype(np.uint16), kind="stable")
    order = order[np.argsort((rows[order] >> 16).astype(np.uint16), kind="stable")]
    return [array[order] for array in arrays]


def _compressed(
    rows: NDArray[np.uint32], wires: NDArray[np.uint32], ids: NDArray[np.uint32], row_count: int
) -> SparseMatrix:
    return SparseMatrix(row_starts_from(np.bincount(rows, minlength=row_count)), wires, ids)


def require_room_for(constraints: Constraints, path: AnyPath) -> None:
    if _record_count(constraints) > _MOST_RECORDS:
        raise file_error(path, f"a .zkey can hold at most {_MOST_RECORDS:,} terms", "write a .params")


def matrices_size(constraints: Constraints) -> int:
    return _COUNT_BYTES + _record_count(constraints) * _RECORD.itemsize


def encode_matrices(constraints: Constraints) -> Iterator[bytes | memoryview]:
    """As snarkjs writes them: each row's terms of A, and then of B, in the circuit's own order."""
    stored = scaled_on_host(fields_of(constraints.curve).Fr, constraints.coefficients, _stored_one(constraints.curve))
    a, b = constraints.a, constraints.b

    def encode(sides: np.ndarray | int, rows: np.ndarray, wires: np.ndarray, ids: np.ndarray | int) -> memoryview:
        records = np.empty(len(rows), _RECORD)
        records["matrix"] = sides
        records["row"] = rows
        records["wire"] = wires
        records["value"] = stored.take(ids, axis=0)
        return bytes_of(records)

    yield _record_count(constraints).to_bytes(_COUNT_BYTES, "little")
    for first, end in row_chunks(a.row_starts + b.row_starts):
        lengths = np.stack([np.diff(matrix.row_starts[first : end + 1]) for matrix in (a, b)], axis=1).ravel()
        sums = np.repeat(np.arange(2 * first, 2 * end), lengths)
        wires, ids = np.empty((2, len(sums)), np.uint32)
        for side, matrix in enumerate((a, b)):
            places = np.flatnonzero(sums & 1 == side)
            terms = slice(matrix.row_starts[first], matrix.row_starts[end])
            wires[places] = matrix.wires[terms]
            ids[places] = matrix.coefficient_ids[terms]
        yield encode(sums & 1, sums >> 1, wires, ids)
    inputs = np.arange(constraints.public_count + 1)
    yield encode(0, constraints.constraint_count + inputs, inputs, PLUS_ONE_ID)


def _record_count(constraints: Constraints) -> int:
    return len(constraints.a.wires) + len(constraints.b.wires) + constraints.public_count + 1
