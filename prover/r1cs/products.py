"""The sparse products A.w, B.w and C.w on the device, a thread for each row.

So that no thread has much more to do than its neighbours, a long row is cut into pieces beforehand. The pieces are
rows of a helper matrix, whose results the row then reads as if they were more wires.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from field.device.base import DeviceArray, Stream
from field.device.cpu import run_on_host
from field.device.kernel import kernel_over
from field.device.kinds import U8Array, U32Array
from field.device.language import device_function, lanes
from field.element import radix_like, zero_like
from field.fields import SCALARS, Element, ElementArray, FieldType
from field.integers import ceil_div
from prover.formats.data import MINUS_ONE_ID, PLUS_ONE_ID, Limbs, SparseMatrix
from prover.formats.matrices import row_starts_from

LONGEST_ROW = 16
_THREADS = 256


@device_function
def term_value(value: Element, coefficient_id: int, coefficients: ElementArray) -> Element:
    """Plain, for a plain value and coefficients in Montgomery form."""
    if coefficient_id == PLUS_ONE_ID:
        return value
    return -value if coefficient_id == MINUS_ONE_ID else value * coefficients[coefficient_id]


@kernel_over(SCALARS, _THREADS, {4: 4})
def multiply_rows(
    block: int,
    out: ElementArray,
    out_stride: int,
    packed: U32Array,
    rows: int,
    coefficients: ElementArray,
    witness: ElementArray,
    wire_count: int,
    least_wire: int,
    pieces: ElementArray,
    piece_count: int,
) -> None:
    """Blocks cover the rows once for each witness. `packed` is a `RowBlock`'s words."""
    vector, block = divmod(block, ceil_div(rows, _THREADS))
    for lane in lanes(min(_THREADS, rows - block * _THREADS)):
        row, total = block * _THREADS + lane, zero_like(coefficients[0])
        for term in range(rows + 1 + packed[row], rows + 1 + packed[row + 1]):
            wire = packed[term]
            if wire < least_wire:
                continue
            if wire < wire_count:
                value = witness[vector * wire_count + wire]
            else:
                value = pieces[vector * piece_count + wire - wire_count]
            total += term_value(value, packed[term + packed[rows]], coefficients)
        out[vector * out_stride + row] = total


@kernel_over(SCALARS, _THREADS)
def _compare_rows(block: int, fails: U8Array, a: ElementArray, b: ElementArray, c: ElementArray, rows: int) -> None:
    for lane in lanes(min(_THREADS, rows - block * _THREADS)):
        row = block * _THREADS + lane
        fails[row] = 0 if a[row] * radix_like(a[row]) * b[row] == c[row] else 1


def failing_rows(field: FieldType, a: Limbs, b: Limbs, c: Limbs) -> Iterator[int]:
    """Those with a * b != c, found on the host."""
    fails = np.empty(len(a), np.uint8)
    run_on_host(_compare_rows[field], ceil_div(len(a), _THREADS), fails, a, b, c, len(a))
    return map(int, np.flatnonzero(fails))


@dataclass(frozen=True)
class RowBlock:
    """Consecutive rows, packed as uint32: where each starts and the last ends, then wires, then coefficient ids."""

    first: int
    """Where the first row's result goes, among the pieces or in the product."""
    rows: int
    words: int
    is_pieces: bool

    def enqueue(
        self,
        stream: Stream,
        packed: DeviceArray,
        coefficients: DeviceArray,
        witness: DeviceArray,
        pieces: DeviceArray,
        product: DeviceArray,
        vectors: int,
        least_wire: int,
    ) -> None:
        """Each of the last three arrays holds `vectors` parts of equal length."""
        out = pieces if self.is_pieces else product
        stream.launch(
            multiply_rows[product.kind],
            vectors * ceil_div(self.rows, _THREADS),
            *(out[self.first :], len(out) // vectors, packed, self.rows, coefficients),
            *(witness, len(witness) // vectors, least_wire, pieces, len(pieces) // vectors),
        )


class BalancedMatrix:
    """A matrix as levels with no long row. Each level but the last computes pieces for the later ones."""

    def __init__(self, matrix: SparseMatrix, wire_count: int) -> None:
        self.piece_count = 0
        self._levels: list[tuple[SparseMatrix, int, bool]] = []
        while (lengths := np.diff(matrix.row_starts)).max(initial=0) > LONGEST_ROW:
            pieces, matrix = _cut_long_rows(matrix, lengths, wire_count + self.piece_count)
            self._levels.append((pieces, self.piece_count, True))
            self.piece_count += len(pieces.row_starts) - 1
        self._levels.append((matrix, 0, False))

    @property
    def nbytes(self) -> int:
        return sum(4 * len(matrix.row_starts) + 8 * len(matrix.wires) for matrix, _, _ in self._levels)

    def blocks(self, most_words: int) -> Iterator[tuple[RowBlock, list[NDArray[np.uint32]]]]:
        """In the order in which they must run, each with the three parts of its words."""
        for matrix, first, is_pieces in self._levels:
            starts, row = matrix.row_starts, 0
            while row < len(starts) - 1:
                # A third of the words for the starts, and a third for each half of the terms.
                end = int(np.searchsorted(starts, starts[row] + (most_words - 1) // 3, side="right")) - 1
                end = min(end, row + (most_words - 1) // 3)
                terms = slice(starts[row], starts[end])
                parts = [(starts[row : end + 1] - starts[row]).astype(np.uint32)]
                parts += [matrix.wires[terms], matrix.coefficient_ids[terms]]
                yield RowBlock(first + row, end - row, sum(map(len, parts)), is_pieces), parts
                row = end


def _cut_long_rows(
    matrix: SparseMatrix, lengths: NDArray[np.int64], first_wire: int
) -> tuple[SparseMatrix, SparseMatrix]:
    """The pieces of the long rows, and the matrix in which each such row is the sum of its pieces."""
    is_long = lengths > LONGEST_ROW
    counts = (lengths[is_long] + LONGEST_ROW - 1) // LONGEST_ROW
    piece_lengths = np.full(counts.sum(), LONGEST_ROW)
    piece_lengths[np.cumsum(counts) - 1] -= counts * LONGEST_ROW - lengths[is_long]
    moved = np.repeat(is_long, lengths)
    pieces = SparseMatrix(row_starts_from(piece_lengths), matrix.wires[moved], matrix.coefficient_ids[moved])

    new_lengths = lengths.copy()
    new_lengths[is_long] = counts
    added = np.repeat(is_long, new_lengths)
    wires, ids = np.empty(len(added), np.uint32), np.full(len(added), PLUS_ONE_ID, np.uint32)
    wires[added] = np.arange(first_wire, first_wire + len(piece_lengths))
    wires[~added], ids[~added] = matrix.wires[~moved], matrix.coefficient_ids[~moved]
    return pieces, SparseMatrix(row_starts_from(new_lengths), wires, ids)
