"""The columns of a circuit's matrices as polynomials, evaluated on the device at a setup's secret point."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from field import vectors
from field.device.base import DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.kinds import I64, U32, I64Array, U32Array
from field.device.language import atomic_add, lanes
from field.element import field_constant, raw_bits, raw_element, zero_like
from field.fields import SCALARS, ElementArray, FieldType
from field.parameters import SCALAR_LIMBS
from ntt.transform import Transform, bit_reverse
from prover.formats.data import Limbs, SparseMatrix
from prover.formats.matrices import appended_rows
from prover.r1cs.analysis import montgomery_coefficients
from prover.r1cs.loaded import LoadedStructure
from prover.r1cs.products import term_value
from prover.r1cs.source import System
from prover.r1cs.structure import Structure

_WORDS = 2 * SCALAR_LIMBS
_STEP = 2**22
"""Rows or wires that pass between host and device at a time."""

_word_like = field_constant(lambda field: (2**32,))


@kernel_over(SCALARS, 256)
def spread_rows(
    block: int,
    columns: I64Array,
    weights: ElementArray,
    starts: I64Array,
    rows: int,
    wires: U32Array,
    ids: U32Array,
    coefficients: ElementArray,
) -> None:
    """Adds weight * row into the columns. A column is 8 sums of 32-bit words, so that adding needs no carry."""
    for lane in lanes(min(256, rows - 256 * block)):
        row = 256 * block + lane
        for term in range(starts[row] - starts[0], starts[row + 1] - starts[0]):
            value = term_value(weights[row], ids[term], coefficients)
            for word in range(_WORDS):
                atomic_add(columns, _WORDS * wires[term] + word, raw_bits(value, 32 * word, 32))


@kernel_over(SCALARS, 256)
def carry_columns(block: int, values: ElementArray, columns: I64Array, count: int) -> None:
    for lane in lanes(min(256, count - 256 * block)):
        i = 256 * block + lane
        value = zero_like(values[0])
        for word in range(_WORDS - 1, -1, -1):
            value = value * _word_like(value) + raw_element(value, (columns[_WORDS * i + word],))
        values[i] = value


def lagrange_values(stream: Stream, field: FieldType, log_size: int, root: int, at: int, scale: int = 1) -> DeviceArray:
    """`scale` times each Lagrange polynomial of the root's powers, at one point. The values are plain."""
    values = stream.device.empty(field, 2**log_size)
    vectors.fill_powers(stream, values, at, scale * pow(field.radix, -1, field.modulus))
    interpolate = Transform.inverse(stream, field, log_size, root)
    interpolate.to_reversed(stream, values)
    bit_reverse(stream, values, log_size)
    stream.synchronize()
    return values


class Columns:
    """Evaluates the wires' polynomials at tau: a matrix's transpose times the Lagrange polynomials' values there."""

    def __init__(self, stream: Stream, constraints: System, lagrange: DeviceArray) -> None:
        self._stream = stream
        self._constraints = constraints
        self._field = lagrange.kind
        if isinstance(constraints, Structure):
            self._loaded = LoadedStructure(constraints, stream, stream.device.empty)
            self._coefficients = stream.to_device(self._field, self._field.pack([1]))
        else:
            self._coefficients = stream.to_device(self._field, montgomery_coefficients(constraints))
        self._lagrange = lagrange
        self._columns = stream.device.empty(I64, _WORDS * constraints.wire_count)
        self._piece = stream.device.empty(self._field, min(_STEP, max(len(lagrange), constraints.wire_count)))
        stream.synchronize()

    def _scaled(self, weights: DeviceArray, factor: int) -> Iterator[tuple[int, DeviceArray]]:
        """Rows' weights times a factor, a piece at a time, each with its offset."""
        stream = self._stream
        scale = self._stream.to_device(self._field, self._field.pack([factor]))
        for row in range(0, len(weights) if factor else 0, _STEP):
            piece = self._piece[: min(_STEP, len(weights) - row)]
            vectors.multiply(stream, piece, weights[row:][: len(piece)], scale)
            yield row, piece
        stream.synchronize()

    def _spread(self, matrix: SparseMatrix, all_weights: DeviceArray, factor: int) -> None:
        stream = self._stream
        for row, weights in self._scaled(all_weights[: len(matrix.row_starts) - 1], factor):
            starts = matrix.row_starts[row : row + len(weights) + 1]
            terms = slice(starts[0], starts[-1])
            wires, ids = (stream.to_device(U32, part[terms]) for part in (matrix.wires, matrix.coefficient_ids))
            arguments = weights, stream.to_device(I64, starts), len(weights), wires, ids, self._coefficients
            stream.launch_over(spread_rows[self._field], len(weights), self._columns, *arguments)
            stream.synchronize()

    def combination(self, a: int, b: int, c: int, flags: NDArray[np.bool_] | None = None) -> Limbs:
        """a * A(tau) + b * B(tau) + c * C(tau) for every wire, or every flagged one."""
        self._stream.fill(self._columns)
        for side, factor in zip("abc", (a, b, c), strict=True):
            self.add(side, self._lagrange, factor)
        return self.values(flags)

    def add(self, side: str, weights: DeviceArray, factor: int = 1) -> None:
        """Adds the factor times a matrix's transpose times the weights, which are plain."""
        system = self._constraints
        if side == "a":
            self._spread(appended_rows(system.public_count), weights[system.constraint_count :], factor)
        if isinstance(system, Structure):
            for row, piece in self._scaled(weights[: system.constraint_count], factor):
                self._loaded.spread(self._stream, side, piece, self._columns, row)
        else:
            self._spread(getattr(system, side), weights, factor)

    def values(self, flags: NDArray[np.bool_] | None = None) -> Limbs:
        """What has been added, for every wire or every flagged one."""
        stream = self._stream
        system = self._constraints
        flags = np.ones(system.wire_count, np.bool_) if flags is None else flags
        result = np.empty((np.count_nonzero(flags), SCALAR_LIMBS), np.uint64)
        filled = 0
        staging = stream.device.pinned(self._field, len(self._piece))
        for first in range(0, system.wire_count, _STEP):
            kept = flags[first : first + _STEP]
            values = self._piece[: len(kept)]
            count = int(np.count_nonzero(kept))
            stream.launch_over(
                carry_columns[self._field], len(kept), values, self._columns[_WORDS * first :], len(kept)
            )
            stream.download(staging[: len(kept)], values, pinned=True)
            stream.synchronize()
            np.take(staging, np.flatnonzero(kept), axis=0, out=result[filled : filled + count], mode="clip")
            filled += count
        return result
