"""The routines that compute a template's wires: a tape of simple operations, Python functions, or its own kernel."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from field.fields import fields_of
from field.integers import ceil_div
from field.parameters import Curve
from field.values.scalar import Scalar
from prover.circuit.linear import Terms
from prover.circuit.player import COPY, DIVIDE, MULTIPLY, OPERATION_WORDS, SPLIT, play
from prover.circuit.rows import Rows, coefficient_ids, row_value
from prover.circuit.signals import flatten
from prover.errors import InputError
from prover.formats.data import Limbs, SparseMatrix
from prover.formats.scalars import limbs_from_ints
from prover.r1cs.layout import Layout, Wires
from prover.r1cs.structure import Launch

_MOST_COPIES_IN_A_BLOCK = 32
_OPERATION_DEPTH, _INVERSION_DEPTH = 3, 100


class Routine(Protocol):
    def launch(self, layout: Layout) -> Launch:
        """What computes its wires in every copy at once."""


@dataclass(frozen=True, eq=False)
class Hint:
    """A user's Python function, called on the host once for each copy."""

    function: Callable[..., Any]
    arguments: Sequence[tuple[Wires, Sequence[int]]]
    """The wires and coefficients of each."""
    targets: Wires
    """In the shape of the function's result."""
    position: int

    def run(self, witness: Limbs, layout: Layout, modulus: int) -> None:
        what = f"the result of hint {getattr(self.function, '__name__', 'function')}"
        located = [(layout.locate(wires), coefficients) for wires, coefficients in self.arguments]
        for copy, targets in enumerate(layout.locate(self.targets)):
            arguments = (row_value(coefficients, witness[wires[copy]], modulus) for wires, coefficients in located)
            values = flatten(self.function(*arguments), self.targets.shape, what)
            if not all(isinstance(value, int | np.integer | np.bool_ | Scalar) for value in values):
                raise InputError(f"{what} must be integers in shape {self.targets.shape}")
            witness[targets.ravel()] = limbs_from_ints(int(value) % modulus for value in values)


@dataclass(frozen=True, eq=False)
class Tape:
    """Operations in an order in which each reads only wires that are filled by then. See `player` for their form."""

    curve: Curve
    operations: NDArray[np.uint32]
    sums: SparseMatrix
    coefficients: Sequence[int]
    hints: Sequence[Hint]
    pauses: Sequence[int]
    """For each hint and placement in turn, how many operations come before it."""


class TapeWriter:
    def __init__(self, curve: Curve) -> None:
        self._curve, self._ids = curve, coefficient_ids(curve.r)
        self._sums = Rows(self._ids)
        self._words = array("I")
        self._hints: list[Hint] = []
        self._pauses: list[int] = []

    def pause(self) -> int:
        """Marks that something else runs here. Returns its position among the pauses."""
        self._pauses.append(len(self._words) // OPERATION_WORDS)
        return len(self._pauses) - 1

    def look_up(self, target: int, table: int, first: int, second: int, third: int) -> None:
        self._words.extend((table, target, first, second, third))

    def copy(self, target: int, value: Terms) -> None:
        self._words.extend((COPY, target, self._sums.append(value), 0, 0))

    def multiply(self, target: int, left: Terms, right: Terms, addend: Terms) -> None:
        self._words.extend((MULTIPLY, target, *map(self._sums.append, (left, right, addend))))

    def divide(self, target: int, dividend: Terms, divisor: Terms) -> None:
        self._words.extend((DIVIDE, target, *map(self._sums.append, (divisor, dividend, {}))))

    def split(self, first_target: int, value: Terms, count: int, first_bit: int) -> None:
        self._words.extend((SPLIT, first_target, self._sums.append(value), count, first_bit))

    def call(self, targets: Wires, function: Callable[..., Any], values: Sequence[Terms]) -> None:
        arguments = [(np.array(list(terms), np.uint32), list(terms.values())) for terms in values]
        self._hints.append(Hint(function, arguments, targets, self.pause()))

    def finish(self, number: Callable[[Wires], Wires]) -> Tape:
        """The tape so far, with its wires renumbered."""
        operations, sums = np.array(self._words, np.uint32).reshape(-1, OPERATION_WORDS), self._sums.matrix()
        tables = operations[:, 0] < COPY
        operations[:, 1] = number(operations[:, 1])
        operations[tables, 2:] = number(operations[tables, 2:])
        hints = [
            replace(hint, arguments=[(number(w), c) for w, c in hint.arguments], targets=number(hint.targets))
            for hint in self._hints
        ]
        sums = replace(sums, wires=number(sums.wires))
        return Tape(self._curve, operations, sums, tuple(self._ids), hints, tuple(self._pauses))


@dataclass(frozen=True, eq=False)
class Playback:
    """Some operations of a tape, by level: those of one level read only what earlier levels wrote."""

    tape: Tape
    coefficients: Limbs
    operations: NDArray[np.uint32]
    level_starts: NDArray[np.int64]

    def launch(self, layout: Layout) -> Launch:
        kernel, sums, levels = play[fields_of(self.tape.curve).Fr], self.tape.sums, len(self.level_starts) - 1
        # Copies share a block until an average level gives each of its threads an operation.
        sharing = min(_MOST_COPIES_IN_A_BLOCK, ceil_div(kernel.threads * levels, len(self.operations)))
        program = self.operations, self.level_starts, levels
        terms = sums.row_starts, sums.wires, sums.coefficient_ids, self.coefficients
        arguments = *layout.arguments, len(layout), sharing, *program, *terms
        return Launch(kernel, ceil_div(len(layout), sharing), arguments, self._depth(kernel.threads))

    def _depth(self, threads: int) -> int:
        """A level lasts as long as its longest operation, or as all of them shared among the threads."""
        codes, first, third = self.operations[:, [0, 2, 4]].astype(np.int64).T
        starts, is_table = self.tape.sums.row_starts, codes < COPY
        first, last = np.where(is_table, 0, first), np.where(codes >= MULTIPLY, third, np.where(is_table, -1, first))
        steps = _OPERATION_DEPTH + starts[last + 1] - starts[first] + _INVERSION_DEPTH * (codes == DIVIDE)
        longest, total = (each.reduceat(steps, self.level_starts[:-1]) for each in (np.maximum, np.add))
        return int(np.maximum(longest, total // threads).sum())
