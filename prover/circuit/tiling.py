"""Copies of constraint systems, laid out one after another as a single system."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from field.workers import map_in_threads
from prover.circuit.layout import Layout
from prover.circuit.rows import CoefficientIds
from prover.errors import InputError
from prover.formats.data import Constraints, SparseMatrix
from prover.formats.scalars import ints_from_limbs

_MOST_WIRES = 2**32 - 1
_CHUNK_TERMS = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class ConstraintNames:
    """Names are kept once for all copies of a sub-circuit, whose constraints follow a circuit's own."""

    own: Sequence[str]
    repeats: Sequence[tuple[str, int, "ConstraintNames"]]
    """Each one's name, its number of copies, and the names within a copy."""

    def __len__(self) -> int:
        return len(self.own) + sum(copies * len(inner) for _, copies, inner in self.repeats)

    def __getitem__(self, index: int) -> str:
        index = range(len(self))[index]
        if index < len(self.own):
            return self.own[index]
        index -= len(self.own)
        for name, copies, inner in self.repeats:
            if index < copies * len(inner):
                copy, row = divmod(index, len(inner))
                return f"{name}[{copy}]/{inner[row]}"
            index -= copies * len(inner)
        raise IndexError(index)

    def __repr__(self) -> str:
        return f"<the names of {len(self):,} constraints>"


def require_room(wire_count: int) -> None:
    if wire_count > _MOST_WIRES:
        raise InputError(f"the circuit would have {wire_count:,} wires, and the most is {_MOST_WIRES:,}")


def tile(wire_count: int, public_count: int, parts: Sequence[tuple[Constraints, Layout]]) -> Constraints:
    """The constraints of every copy of every part, in order."""
    ids = CoefficientIds()
    sides: tuple[list[tuple[SparseMatrix, Layout]], ...] = [], [], []
    for part, layout in parts:
        shared_ids = np.array([ids[value] for value in ints_from_limbs(part.coefficients)], np.uint32)
        for side, matrix in zip(sides, (part.a, part.b, part.c), strict=True):
            assert matrix is not None
            side.append((SparseMatrix(matrix.row_starts, matrix.wires, shared_ids[matrix.coefficient_ids]), layout))
    a, b, c = map_in_threads(_tile_matrices, sides, len(sides))
    return Constraints(wire_count, public_count, ids.limbs(), a, b, c)


def _tile_matrices(parts: Sequence[tuple[SparseMatrix, Layout]]) -> SparseMatrix:
    row_count = sum((len(matrix.row_starts) - 1) * len(layout.bases) for matrix, layout in parts)
    term_count = sum(len(matrix.wires) * len(layout.bases) for matrix, layout in parts)
    starts = np.zeros(row_count + 1, np.int64)
    wires, ids = np.empty(term_count, np.uint32), np.empty(term_count, np.uint32)
    row = term = 0
    for matrix, layout in parts:
        copies, rows, terms = len(layout.bases), len(matrix.row_starts) - 1, len(matrix.wires)
        row_ends = starts[row + 1 : row + 1 + copies * rows].reshape(copies, rows)
        np.add(term + terms * np.arange(copies)[:, None], matrix.row_starts[1:], out=row_ends)
        span = slice(term, term + copies * terms)
        ids[span].reshape(copies, terms)[:] = matrix.coefficient_ids
        located, step = wires[span].reshape(copies, terms), max(1, _CHUNK_TERMS // max(1, terms))
        for some in (slice(first, first + step) for first in range(0, copies, step)):  # so that they stay in cache
            Layout(layout.ports[some], layout.bases[some]).locate_into(located[some], matrix.wires)
        row, term = row + copies * rows, span.stop
    return SparseMatrix(starts, wires, ids)
