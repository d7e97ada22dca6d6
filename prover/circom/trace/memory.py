"""The module's memory as one routine sees it, and the joining of paths through that routine.

Addresses are made up, with each region far from the others. So a routine's trace holds wherever its stack, its signals
and its result really lie, and an address that strays from its region is noticed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from prover.circom.program import operations as op
from prover.circom.program.builder import Builder, Instruction
from prover.circom.program.stored import NoProgramError
from prover.circom.trace.layout import CELL, Layout

_REGION = CELL << 40
STACK, RESULT, SIGNALS, RECORD, HEAP = range(_REGION, 6 * _REGION, _REGION)
"""RECORD is the running component's own, and HEAP has those of the components that it makes."""
_REACH = 1 << 32
_INDEX_BITS = 16

Value = int | None
"""None is what the module would find left on its stack."""

VARYING_INDEX = "has an index that depends on a signal"
UNSET = "uses a variable that it has not set"
OUTSIDE = "writes outside an array"


@dataclass(frozen=True)
class Varying:
    """An i32 that depends on signals: a constant, and pairs of a value and its factor. With none, it is unknown."""

    base: int = 0
    terms: tuple[tuple[int, int], ...] = ()

    def __add__(self, other: "int | Varying") -> "Varying":
        if isinstance(other, int):
            return Varying(self.base + other, self.terms)
        return Varying(self.base + other.base, self.terms + other.terms) if self.terms and other.terms else UNKNOWN

    def __mul__(self, other: "int | Varying") -> "Varying":
        if not isinstance(other, int):
            return UNKNOWN
        return Varying(self.base * other, tuple((value, factor * other) for value, factor in self.terms))

    __radd__, __rmul__ = __add__, __mul__


UNKNOWN = Varying()


def known(word: int | Varying) -> int:
    if isinstance(word, Varying):
        raise NoProgramError(VARYING_INDEX)
    return word


def signal_at(address: int) -> int | None:
    return (address - SIGNALS) // CELL if SIGNALS <= address < SIGNALS + _REACH and address % CELL == 0 else None


class Memory(dict[Any, Value]):
    """The elements that a routine has written, by address. Indexing finds any other element too."""

    def __init__(self, layout: Layout, builder: Builder, given: Callable[[int], Value], result_size: int) -> None:
        """`given` has the signals that other routines write."""
        self._layout = layout
        self._builder = builder
        self._given = given
        self._result_end = RESULT + CELL * result_size
        self.top = STACK
        self.arguments: dict[int, Value] = {}
        """What lies beyond the top of the stack, until the next call overwrites it."""
        self.locals: list[Any] = []
        self.zeros: set[int] = set()
        self.history: list[tuple[int, Any]] = []
        """What each write replaced, while there is a `Fork`."""
        self.forks = 0

    def __missing__(self, address: int | Varying) -> Value:
        if isinstance(address, Varying):
            return self._look_up(address)
        if address < _REACH:
            self[address] = constant = self._layout.constant(address)
            return constant
        if (signal := signal_at(address)) is None:
            return self.arguments.get(address)
        if (value := self._given(signal)) is None:
            self.zeros.add(signal)
        return value or 0

    def _look_up(self, address: Varying) -> int:
        """An array's end is not known, so the table runs on as far as elements have been set."""
        builder, index = self._builder, 0
        table: list[int] = []
        for at in range(address.base, address.base + (CELL << _INDEX_BITS), CELL) if address.base >= STACK else ():
            signal = signal_at(at)
            if (value := self.get(at) if at in self or signal is None else self._given(signal)) is None:
                break
            table.append(value)
        if not table or not address.terms:
            raise NoProgramError(VARYING_INDEX)
        for value, factor in address.terms:
            if factor % CELL or not 0 < factor < CELL << _INDEX_BITS:
                raise NoProgramError(VARYING_INDEX)
            builder.require(builder.apply(op.EQUAL, builder.apply(op.SHIFT_RIGHT, value, _INDEX_BITS), 0))
            index = builder.apply(op.ADD, index, builder.apply(op.MULTIPLY, value, factor // CELL))
        return builder.look_up(index, table)

    def write(self, address: Any, value: Value) -> None:
        if type(address) is not int:
            raise NoProgramError("writes at an index that depends on a signal")
        if address % CELL:
            raise NoProgramError(OUTSIDE)
        if not STACK <= address < self.top:
            if self.top <= address < STACK + _REACH:
                self.arguments[address] = value
                return
            if not RESULT <= address < self._result_end:
                if self._result_end > RESULT or signal_at(address) is None:
                    raise NoProgramError(OUTSIDE)
                if value is None:
                    raise NoProgramError(UNSET)
        if self.forks:
            self.history.append((address, self.get(address, _ABSENT)))
        self[address] = value

    def reserve(self, size: int) -> int:
        if self.forks or not 0 <= size < _REACH:
            raise NoProgramError(OUTSIDE)
        before = self.top
        self.top += size
        self.update({address: value for address, value in self.arguments.items() if address < self.top})
        self.arguments.clear()
        return before

    def take_arguments(self) -> list[Value]:
        values: list[Value] = []
        while (address := self.top + CELL * len(values)) in self.arguments:
            values.append(self.arguments[address])
        self.arguments.clear()
        return values


_ABSENT = object()


class Edge(NamedTuple):
    """A path as it jumps to a join."""

    elements: dict[int, Value]
    locals: list[Any]
    moves: list[Instruction]


def leave_for(label: int, builder: Builder, elements: dict[int, Value], locals_: list[Any]) -> Edge:
    edge = Edge(elements, locals_, [])
    builder.code.append(edge.moves)
    builder.emit(op.JUMP, label)
    return edge


def merged(edges: list[Edge], label: int, builder: Builder, before: Callable[[int], Value]) -> dict[int, Value]:
    """The elements where these paths meet. One on which they disagree becomes a variable, which each path sets."""
    builder.emit(op.LABEL, label)
    elements = {}
    for address in dict.fromkeys(address for edge in edges for address in edge.elements):
        values: list[Any] = [edge.elements[address] if address in edge.elements else before(address) for edge in edges]
        if None in values or len(set(values)) == 1:
            elements[address] = None if None in values else values[0]
        else:
            elements[address] = variable = builder.fresh()
            for edge, value in zip(edges, values, strict=True):
                edge.moves.append((op.MOVE, variable, value, 0))
    return elements


class Fork:
    """The state where paths part, on a condition that depends on signals."""

    def __init__(self, memory: Memory, builder: Builder) -> None:
        self._memory = memory
        self._builder = builder
        self._mark = len(memory.history)
        self._locals = memory.locals.copy()
        self._label = builder.fresh()
        self._edges: list[Edge] = []
        memory.forks += 1
        memory.arguments.clear()

    def changes(self) -> dict[int, Value]:
        return {address: self._memory[address] for address, _ in self._memory.history[self._mark :]}

    def changed_locals(self) -> set[int]:
        pairs = zip(self._locals, self._memory.locals, strict=True)
        return {index for index, (before, now) in enumerate(pairs) if before != now}

    def arrive(self) -> None:
        """The present path goes on at the join."""
        self._edges.append(leave_for(self._label, self._builder, self.changes(), self._memory.locals.copy()))

    def close(self) -> None:
        """Back to the state where the paths parted."""
        memory = self._memory
        while len(memory.history) > self._mark:
            address, value = memory.history.pop()
            if value is _ABSENT:
                del memory[address]
            else:
                memory[address] = value
        memory.locals[:] = self._locals
        memory.arguments.clear()
        memory.forks -= 1

    def join(self) -> bool:
        """Whether any path has arrived."""
        memory = self._memory
        self.close()
        if self._edges:
            for address, value in merged(self._edges, self._label, self._builder, memory.__getitem__).items():
                memory.write(address, value)
            each = zip(*(edge.locals for edge in self._edges), strict=True)
            memory.locals[:] = [values[0] if len(set(values)) == 1 else UNKNOWN for values in each]
        return bool(self._edges)
