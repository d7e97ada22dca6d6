"""Building sparse matrices from a stream of terms, and streaming their terms out again."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from prover.formats.data import PLUS_ONE_ID, SparseMatrix

CHUNK_TERMS = 1 << 18
"""Terms are read and written this many at a time, which bounds the scratch memory."""


def row_starts_from(lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    starts = np.zeros(len(lengths) + 1, np.int64)
    starts[1:] = lengths
    return np.cumsum(starts, out=starts)


def term_chunks(matrix: SparseMatrix, length: int) -> Iterator[tuple[NDArray[np.intp], slice]]:
    """The row of each term in a chunk, and the chunk's place among the terms."""
    for first in range(0, len(matrix.wires), length):
        end = min(first + length, len(matrix.wires))
        low, high = np.searchsorted(matrix.row_starts, [first, end - 1], side="right") - 1
        lengths = np.diff(matrix.row_starts[low : high + 2].clip(first, end))
        yield np.repeat(np.arange(low, high + 1), lengths), slice(first, end)


def row_chunks(terms_before: NDArray[np.int64]) -> Iterator[tuple[int, int]]:
    """The first row and the end of each run of about CHUNK_TERMS terms, and of at most as many rows."""
    count = len(terms_before) - 1
    first = 0
    while first < count:
        end = min(int(np.searchsorted(terms_before, terms_before[first] + CHUNK_TERMS)), first + CHUNK_TERMS, count)
        yield first, end
        first = end


def appended_rows(public_count: int) -> SparseMatrix:
    """The rows that a prover appends to A: one for the constant and one for each public wire."""
    starts = np.arange(public_count + 2)
    return SparseMatrix(starts, starts[:-1].astype(np.uint32), np.full(public_count + 1, PLUS_ONE_ID, np.uint32))
