"""A template's own rows, and where its copies put them in a circuit."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.parameters import Curve
from prover.formats.data import Limbs, SparseMatrix
from prover.formats.matrices import row_starts_from
from prover.r1cs.copy_kernels import coefficient_table
from prover.r1cs.layout import Layout

_LONGEST_ROWS, _LOG_LANES = (16, 256), (0, 3, 5)
"""A row of up to 16 terms has one thread, one of up to 256 has 8, and a longer one has 32."""


@dataclass(frozen=True, eq=False)
class Band:
    """Some of one side's rows, each of which is shared among 2^log_lanes threads."""

    matrix: SparseMatrix
    offsets: NDArray[np.uint32]
    log_lanes: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class TemplateRows:
    curve: Curve
    matrices: Mapping[str, SparseMatrix]
    """For "a", "b" and "c", over the template's own numbering of wires. No row names a wire twice."""
    coefficients: Sequence[int]
    offsets: NDArray[np.uint32]
    """Each row's place in a copy, rising. The gaps belong to the templates within it."""

    @functools.cached_property
    def table(self) -> Limbs:
        return coefficient_table(self.coefficients, self.curve)

    @functools.cached_property
    def bands(self) -> dict[str, list[Band]]:
        """Each side's rows by length, so that no thread has much more to do than its neighbours."""
        return {side: self._bands_of(matrix) for side, matrix in self.matrices.items()}

    def _bands_of(self, matrix: SparseMatrix) -> list[Band]:
        lengths, bands = np.diff(matrix.row_starts), []
        classes = np.searchsorted(_LONGEST_ROWS, lengths)
        for chosen in np.unique(classes):
            terms = np.repeat(rows := classes == chosen, lengths)
            part = SparseMatrix(row_starts_from(lengths[rows]), matrix.wires[terms], matrix.coefficient_ids[terms])
            bands.append(Band(part, self.offsets[rows], _LOG_LANES[chosen]))
        return bands


@dataclass(frozen=True, eq=False, repr=False)
class Copies:
    rows: TemplateRows
    layout: Layout
    first_rows: NDArray[np.int64]
    """Of each copy, rising."""

    @staticmethod
    def joined(parts: Sequence["Copies"]) -> "Copies":
        first_rows = np.concatenate([part.first_rows for part in parts])
        order = np.argsort(first_rows, kind="stable")
        return Copies(parts[0].rows, Layout.joined([part.layout for part in parts])[order], first_rows[order])

    def within(self, outer: Layout, first_rows: NDArray[np.int64]) -> "Copies":
        return Copies(self.rows, self.layout.within(outer), (first_rows[:, None] + self.first_rows).ravel())

    def items(self, band: Band, first_row: int, end_row: int) -> range:
        """Those of a band that lie in a run of the circuit's rows. See `copy_kernels`."""
        return range(self._items_before(band, first_row), self._items_before(band, end_row))

    def _items_before(self, band: Band, row: int) -> int:
        copy = int(self.first_rows.searchsorted(row)) - 1
        if copy < 0:
            return 0
        return copy * len(band.offsets) + int(band.offsets.searchsorted(np.uint32(row - self.first_rows[copy])))

    def arguments(self, band: Band) -> tuple[Any, ...]:
        """As the kernels take them."""
        terms = band.matrix.row_starts, band.matrix.wires, band.matrix.coefficient_ids
        return *self.layout.arguments, self.first_rows, band.offsets, len(band.offsets), *terms
