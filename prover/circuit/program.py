"""The witness program: stages that fill in the wires, each from those that the inputs and earlier stages filled."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.device.cpu import run_on_host
from field.fields import Fr
from field.parameters import R
from prover.circuit.layout import Layout, Wires
from prover.circuit.linear import Terms
from prover.circuit.player import COPY, INVERT, MULTIPLY, OPERATION_WORDS, SPLIT, play
from prover.circuit.rows import CoefficientIds, Rows, row_value
from prover.circuit.signals import flatten
from prover.errors import InputError
from prover.formats.data import Limbs, SparseMatrix
from prover.formats.scalars import limbs_from_ints


@dataclass(frozen=True, eq=False)
class Tape:
    operations: NDArray[np.uint32]
    sums: SparseMatrix
    coefficients: Limbs
    """In Montgomery form, so that a product with a plain value is plain."""


class Recorder:
    """A tape being written. Each operation reads only wires that earlier ones, or the inputs, have filled."""

    def __init__(self) -> None:
        self._ids = CoefficientIds()
        self._sums = Rows(self._ids)
        self._words = array("I")

    def __len__(self) -> int:
        return len(self._words) // OPERATION_WORDS

    def look_up(self, target: int, table: int, first: int, second: int, third: int) -> None:
        self._words.extend((table, target, first, second, third))

    def copy(self, target: int, value: Terms) -> None:
        self._words.extend((COPY, target, self._sums.append(value), 0, 0))

    def multiply(self, target: int, left: Terms, right: Terms, addend: Terms) -> None:
        self._words.extend((MULTIPLY, target, *map(self._sums.append, (left, right, addend))))

    def invert(self, target: int, value: Terms) -> None:
        self._words.extend((INVERT, target, self._sums.append(value), 0, 0))

    def split(self, first_target: int, value: Terms, count: int) -> None:
        self._words.extend((SPLIT, first_target, self._sums.append(value), count, 0))

    def tape(self, numbering: Wires) -> Tape:
        operations = np.array(self._words, np.uint32).reshape(-1, OPERATION_WORDS)
        tables = operations[:, 0] < COPY
        operations[:, 1] = numbering[operations[:, 1]]
        operations[tables, 2:] = numbering[operations[tables, 2:]]
        return Tape(operations, self._sums.matrix(numbering), Fr.pack(self._ids))


@dataclass(frozen=True, eq=False)
class Playback:
    """A stretch of tape, played once for each copy. Copies do not depend on each other, so they share the cores."""

    tape: Tape
    span: slice
    layout: Layout

    def run(self, witness: Limbs) -> None:
        operations, sums = self.tape.operations[self.span], self.tape.sums
        ports, bases = np.ascontiguousarray(self.layout.ports), self.layout.bases
        terms = sums.row_starts, sums.wires, sums.coefficient_ids, self.tape.coefficients
        run_on_host(play, len(bases), witness, ports, ports.shape[1], bases, operations, len(operations), *terms)


@dataclass(frozen=True, eq=False)
class Call:
    """A user's Python function, called once for each copy."""

    function: Callable[..., Any]
    arguments: Sequence[tuple[Wires, Sequence[int]]]
    """The wires and coefficients of each."""
    targets: Wires
    """In the shape of the function's result."""
    layout: Layout

    def run(self, witness: Limbs) -> None:
        what = f"the result of hint {getattr(self.function, '__name__', 'function')}"
        located = [(self.layout.locate(wires), coefficients) for wires, coefficients in self.arguments]
        for copy, targets in enumerate(self.layout.locate(self.targets)):
            result = self.function(*(row_value(coefficients, witness[wires[copy]]) for wires, coefficients in located))
            values = flatten(result, self.targets.shape, what)
            if not all(isinstance(value, int | np.integer) for value in values):
                raise InputError(f"{what} must be integers in shape {self.targets.shape}")
            witness[targets.ravel()] = limbs_from_ints(int(value) % R for value in values)


Stage = Playback | Call


def stages_within(stages: Sequence[Stage], layout: Layout) -> list[Stage]:
    """The program of a circuit's copies."""
    return [replace(stage, layout=stage.layout.within(layout)) for stage in stages]
