"""A circuit that keeps its structure: a few templates, where their copies lie, and the launches of its witness."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from field.device.cpu import run_on_host
from field.device.kernel import Kernel
from field.fields import FieldType, fields_of
from field.integers import ceil_div
from field.parameters import Curve
from prover.formats.data import MINUS_ONE_ID, PLUS_ONE_ID, Constraints, Densities, Limbs, SparseMatrix
from prover.formats.scalars import limbs_from_ints
from prover.r1cs.copies import Band, Copies
from prover.r1cs.copy_kernels import THREADS, flatten_copies, multiply_copies
from prover.r1cs.layout import Wires
from prover.r1cs.products import failing_rows

RUN_ROWS = 1 << 18
"""The host goes through a circuit this many rows at a time, which bounds its memory."""
_LOCATED_WIRES = 1 << 22

Runner = Callable[..., None]
"""Takes a kernel, a count of blocks and the arguments, as `run_on_host` does."""


@dataclass(frozen=True, eq=False)
class Launch:
    """A step of a witness program. Its kernel takes the witness, then these arrays and integers."""

    kernel: Kernel
    blocks: int
    arguments: tuple[Any, ...]
    depth: int
    """Roughly how many loads or products a thread must do one after another, however many run beside it."""


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """Without the rows that a prover appends for its inputs. All values are plain."""

    curve: Curve
    wire_count: int
    public_count: int
    constraint_count: int
    copies: Sequence[Copies]
    """Between them, they hold every row once."""
    input_wires: Wires | None
    """Where packed inputs go. None if the whole witness comes from the host."""
    program: Sequence[Launch]

    @property
    def field(self) -> FieldType:
        return fields_of(self.curve).Fr

    @property
    def input_count(self) -> int:
        return self.wire_count if self.input_wires is None else len(self.input_wires)

    @property
    def term_counts(self) -> tuple[int, ...]:
        """Of A, B and C."""
        return tuple(
            sum(len(each.layout) * len(each.rows.matrices[side].wires) for each in self.copies) for side in "abc"
        )

    @functools.cached_property
    def _shared_ids(self) -> tuple[dict[int, int], list[np.ndarray]]:
        """One numbering of all the coefficients, and each template's own ids in it."""
        ids = {1: PLUS_ONE_ID, self.curve.r - 1: MINUS_ONE_ID}
        own = [[ids.setdefault(value, len(ids)) for value in each.rows.coefficients] for each in self.copies]
        return ids, [np.array(each, np.uint32) for each in own]

    @functools.cached_property
    def coefficients(self) -> Limbs:
        """What the ids of `side_rows` index."""
        return limbs_from_ints(self._shared_ids[0])

    def side_rows(self, side: str, first: int, end: int) -> SparseMatrix:
        """Rows first .. end - 1 of one matrix, flat, each by rising wire."""
        starts = np.zeros(end - first + 1, np.int64)

        def fill(wires: Wires, ids: np.ndarray, only_lengths: bool) -> None:
            for copies, shared_ids in zip(self.copies, self._shared_ids[1], strict=True):
                band = Band(copies.rows.matrices[side], copies.rows.offsets)
                if items := copies.items(band, first, end):
                    arguments = only_lengths, first, items.start, items.stop, *copies.arguments(band), shared_ids
                    run_on_host(flatten_copies, ceil_div(len(items), THREADS), starts, wires, ids, *arguments)

        fill(nothing := np.empty(0, np.uint32), nothing, only_lengths=True)
        np.cumsum(starts, out=starts)
        fill(wires := np.empty(starts[-1], np.uint32), ids := np.empty(starts[-1], np.uint32), only_lengths=False)
        return SparseMatrix(starts, wires, ids)

    def rows(self) -> Constraints:
        """All the constraints, flat."""
        a, b, c = (self.side_rows(side, 0, self.constraint_count) for side in "abc")
        return Constraints(self.wire_count, self.public_count, self.coefficients, a, b, c, self.curve)

    def runs(self) -> Iterator[tuple[int, int]]:
        """The first row and the end of each of the runs that cover the circuit."""
        count = self.constraint_count
        return ((first, min(first + RUN_ROWS, count)) for first in range(0, count, RUN_ROWS))

    def densities(self) -> Densities:
        """The appended rows put every input in A."""
        a, b = (np.zeros(self.wire_count, np.bool_) for _ in range(2))
        a[: self.public_count + 1] = True
        for copies in self.copies:
            for side, flags in (("a", a), ("b", b)):
                wires = np.unique(copies.rows.matrices[side].wires)
                step = ceil_div(_LOCATED_WIRES, len(wires) + 1)
                for first in range(0, len(copies.layout), step):
                    flags[copies.layout[first : first + step].locate(wires)] = True
        return Densities(a, b)

    def over_rows(self, run: Runner, kernel: Kernel, side: str, first: int, end: int, *arrays: Any) -> None:
        """Runs `multiply_copies` or `spread_copies`, with its first arguments, over a run of one side's rows."""
        end = min(end, self.constraint_count)
        for copies in self.copies:
            for band in copies.rows.bands[side]:
                if items := copies.items(band, min(first, end), end):
                    blocks, table = ceil_div(len(items) << band.log_lanes, THREADS), copies.rows.table
                    span = first, items.start, items.stop
                    run(kernel, blocks, *arrays, *span, *copies.arguments(band), table, band.log_lanes)

    def failing_rows(self, witness: Limbs) -> Iterator[int]:
        """On the host, in order."""
        scratch = np.empty((3, min(RUN_ROWS, self.constraint_count), self.field.limbs), np.uint64)
        for first, end in self.runs():
            for side, out in zip("abc", scratch, strict=True):
                self.over_rows(run_on_host, multiply_copies[self.field], side, first, end, out, witness, 0)
            yield from (first + row for row in failing_rows(self.field, *scratch[:, : end - first]))
