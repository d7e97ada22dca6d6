"""The constraint system that a circuit is written against."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from field.parameters import R
from prover.circuit.compiled import Circuit
from prover.circuit.layout import Layout, Wires
from prover.circuit.linear import LinearCombination, Operand, Terms, common_system
from prover.circuit.program import Call, Playback, Recorder, Stage, stages_within
from prover.circuit.rows import CoefficientIds, Rows
from prover.circuit.signals import (
    Role,
    Shape,
    Signal,
    checked_count,
    checked_shape,
    flatten,
    inputs_named,
    nest,
    port_count,
    shape_of,
)
from prover.circuit.tiling import ConstraintNames, require_room, tile
from prover.errors import InputError
from prover.formats.data import Constraints


@dataclass(frozen=True, eq=False)
class _Repeat:
    name: str
    circuit: Circuit
    layout: Layout

    def stages(self, numbering: Wires, _: Layout) -> list[Stage]:
        return stages_within(self.circuit.stages, self.renumbered(numbering))

    def renumbered(self, numbering: Wires) -> Layout:
        return Layout(numbering[self.layout.ports], numbering[self.layout.bases])


@dataclass(frozen=True, eq=False)
class _Hint:
    function: Callable[..., Any]
    arguments: list[Terms]
    targets: Wires

    def stages(self, numbering: Wires, in_place: Layout) -> list[Stage]:
        arguments = [(numbering[list(terms)], list(terms.values())) for terms in self.arguments]
        return [Call(self.function, arguments, np.asarray(numbering[self.targets]), in_place)]


class ConstraintSystem:
    """Collects variables and constraints, and how each variable is computed. It holds no values."""

    def __init__(self) -> None:
        self._wire_count = 1
        self._signals: dict[str, Signal] = {}
        self._ids = CoefficientIds()
        self._a, self._b, self._c = (Rows(self._ids) for _ in range(3))
        self._names: list[str] = []
        self._prefix = ""
        self._recorder = Recorder()
        self._repeats: list[_Repeat] = []
        self._pauses: list[tuple[int, _Repeat | _Hint]] = []
        """What runs between the tape's operations, each with how many come before it."""

    @contextmanager
    def namespace(self, name: str) -> Iterator[None]:
        """Puts "name/" before the names of the constraints, inputs and outputs made inside."""
        outer, self._prefix = self._prefix, f"{self._prefix}{name}/"
        try:
            yield
        finally:
            self._prefix = outer

    def public_input(self, name: str, shape: int | Shape = ()) -> Any:
        """A variable, or nested lists of them."""
        return self._variables(self._declare(name, "public input", shape))

    def private_input(self, name: str, shape: int | Shape = ()) -> Any:
        """A variable, or nested lists of them."""
        return self._variables(self._declare(name, "private input", shape))

    def public_output(self, name: str, values: Any) -> None:
        """Makes a linear combination, or nested lists of them, public: one variable and one constraint each."""
        shape = shape_of(values)
        sums = [self._terms(value) for value in flatten(values, shape, f"output {name!r}")]
        for wire, terms in zip(self._declare(name, "public output", shape).ravel().tolist(), sums, strict=True):
            self._recorder.copy(wire, terms)
            self._add_constraint(terms, {0: 1}, {wire: 1}, name)

    def enforce(self, a: Operand, b: Operand, c: Operand, name: str = "unnamed") -> None:
        """Adds the constraint a * b = c."""
        self._add_constraint(self._terms(a), self._terms(b), self._terms(c), name)

    def enforce_equal(self, left: Operand, right: Operand, name: str = "equal") -> None:
        self.enforce(left, 1, right, name)

    def product(self, left: Operand, right: Operand, name: str = "product") -> LinearCombination:
        """A new variable, constrained to be left * right."""
        result = self.hint_product(left, right)
        self.enforce(left, right, result, name)
        return result

    def inverse(self, value: Operand, name: str = "inverse") -> LinearCombination:
        """A new variable, constrained to be 1 / value. No witness with a value of 0 satisfies it."""
        result = self.hint_inverse(value)
        self.enforce(value, result, 1, name)
        return result

    def wire_of(self, value: Operand, name: str = "copy") -> int:
        """A wire that equals the value. Unless the value is one already, that costs a variable and a constraint."""
        terms, wire = self._terms(value), LinearCombination.of(value).wire
        return self._copy(terms, name) if wire is None else wire

    # A hint is a private variable that the witness program computes, and that the caller has yet to constrain.

    def hint(self, function: Callable[..., Any], *values: Operand, shape: int | Shape = ()) -> Any:
        """Whatever a Python function of the values' integers returns, modulo r. Other hints run as compiled code."""
        if not callable(function):
            raise InputError(f"a hint takes a function first, not {type(function).__name__}")
        arguments = [self._terms(value) for value in values]
        targets = self._allocate_array(checked_shape(shape, "a hint"))
        self._pauses.append((len(self._recorder), _Hint(function, arguments, targets)))
        return self._variables(targets)

    def hint_product(self, left: Operand, right: Operand, addend: Operand = 0) -> LinearCombination:
        """left * right + addend."""
        sums = self._terms(left), self._terms(right), self._terms(addend)
        self._recorder.multiply(wire := self._allocate(1), *sums)
        return self._variable(wire)

    def hint_inverse(self, value: Operand) -> LinearCombination:
        """1 / value, or 0 for 0."""
        terms = self._terms(value)
        self._recorder.invert(wire := self._allocate(1), terms)
        return self._variable(wire)

    def hint_bits(self, value: Operand, count: int) -> list[LinearCombination]:
        """The low bits of the value, least significant first."""
        terms, count = self._terms(value), checked_count(count, "the number of bits")
        if count > R.bit_length():
            raise InputError(f"a value has at most {R.bit_length()} bits, not {count}")
        self._recorder.split(first := self._allocate(count), terms, count)
        return [self._variable(wire) for wire in range(first, first + count)]

    def hint_table(self, table: int, x: Operand, y: Operand = 1, z: Operand = 1) -> LinearCombination:
        """Bit x + 2y + 4z of an 8-bit truth table. Operands must be bits, and pass through `wire_of`."""
        if not isinstance(table, int) or not 0 <= table < 256:
            raise InputError(f"a truth table is an integer in 0 .. 255, not {table!r}")
        operands = self.wire_of(x), self.wire_of(y), self.wire_of(z)
        self._recorder.look_up(wire := self._allocate(1), table, *operands)
        return self._variable(wire)

    def repeat(self, name: str, circuit: Circuit, inputs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Adds a copy of a compiled circuit for each dict of linear combinations, and returns each copy's outputs.

        Nothing of a copy is public here, whatever its role in the sub-circuit.
        """
        if not isinstance(circuit, Circuit):
            raise InputError(f"repeat takes a compiled Circuit, not {type(circuit).__name__}")
        if not isinstance(inputs, Sequence) or not inputs:
            raise InputError("repeat takes a list with a dict of inputs for each copy, and at least one")
        ports = np.zeros((len(inputs), port_count(circuit.signals)), np.uint32)
        for copy, given in enumerate(inputs):
            taken = {0}
            for signal in inputs_named(circuit.signals, given):
                values = flatten(given[signal.name], signal.wires.shape, f"input {signal.name!r} of copy {copy}")
                label = f"{name}[{copy}]/{signal.name}"
                ports[copy, signal.wires.ravel()] = [self._port(value, taken, label) for value in values]
        outputs = [signal for signal in circuit.signals.values() if signal.role == "public output"]
        for signal in outputs:
            ports[:, signal.wires.ravel()] = self._allocate_array((len(inputs), signal.wires.size))
        stride = circuit.constraints.wire_count - ports.shape[1]
        bases = self._allocate(len(inputs) * stride) + stride * np.arange(len(inputs), dtype=np.uint32)
        self._repeats.append(_Repeat(self._prefix + name, circuit, Layout(ports, bases)))
        self._pauses.append((len(self._recorder), self._repeats[-1]))
        return [{signal.name: self._variables(copy[signal.wires]) for signal in outputs} for copy in ports]

    def compile(self) -> Circuit:
        """The circuit so far. The system can still be added to, and compiled again."""
        declared = sorted(self._signals.values(), key=lambda signal: signal.role == "private input")
        ports = np.concatenate([np.zeros(1, np.uint32), *(signal.wires.ravel() for signal in declared)])
        numbering = self._numbering(ports)
        signals = {signal.name: replace(signal, wires=np.asarray(numbering[signal.wires])) for signal in declared}
        public_count = sum(signal.wires.size for signal in declared if signal.role != "private input")
        a, b, c = (rows.matrix(numbering) for rows in (self._a, self._b, self._c))
        in_place = Layout.in_place(len(ports))
        parts = [(Constraints(self._wire_count, public_count, self._ids.limbs(), a, b, c), in_place)]
        parts += [(repeat.circuit.constraints, repeat.renumbered(numbering)) for repeat in self._repeats]
        repeats = [(repeat.name, len(repeat.layout.bases), repeat.circuit.names) for repeat in self._repeats]
        names = ConstraintNames(tuple(self._names), repeats)
        return Circuit(tile(self._wire_count, public_count, parts), signals, names, self._stages(numbering, in_place))

    def __repr__(self) -> str:
        copied = sum(len(each.layout.bases) * each.circuit.constraints.constraint_count for each in self._repeats)
        return f"<ConstraintSystem: {len(self._names) + copied:,} constraints, {self._wire_count:,} wires>"

    def _stages(self, numbering: Wires, in_place: Layout) -> list[Stage]:
        tape, played = self._recorder.tape(numbering), 0
        stages: list[Stage] = []
        for position, pause in [*self._pauses, (len(self._recorder), None)]:
            if played < position:
                stages.append(Playback(tape, slice(played, position), in_place))
            stages += pause.stages(numbering, in_place) if pause else []
            played = position
        return stages

    def _numbering(self, ports: Wires) -> Wires:
        """Each wire's final number: Groth16 wants the public ones first, and the rest keep their order."""
        # One entry more, where copies that have nothing but ports may have their base.
        is_inner = np.ones(self._wire_count + 1, np.bool_)
        is_inner[ports] = False
        numbering = np.cumsum(is_inner, dtype=np.uint32) + np.uint32(len(ports) - 1)
        numbering[ports] = np.arange(len(ports))
        return numbering

    def _declare(self, name: str, role: Role, shape: int | Shape) -> Wires:
        if not isinstance(name, str) or not name:
            raise InputError(f"the name of a {role} must be a string that is not empty, not {name!r}")
        if (name := self._prefix + name) in self._signals:
            raise InputError(f"{name!r} is already the name of a {self._signals[name].role}")
        wires = self._allocate_array(checked_shape(shape, repr(name)))
        self._signals[name] = Signal(name, role, wires)
        return wires

    def _copy(self, terms: Terms, name: str) -> int:
        self._recorder.copy(wire := self._allocate(1), terms)
        self._add_constraint(terms, {0: 1}, {wire: 1}, name)
        return wire

    def _port(self, value: Operand, taken: set[int], name: str) -> int:
        """No two ports of a copy share a wire, or a row could name it twice, which snarkjs misreads."""
        if (wire := self.wire_of(value, name)) in taken:
            wire = self._copy({wire: 1}, name)
        taken.add(wire)
        return wire

    def _allocate(self, count: int) -> int:
        require_room(self._wire_count + count)
        self._wire_count += count
        return self._wire_count - count

    def _allocate_array(self, shape: Shape) -> Wires:
        first = self._allocate(math.prod(shape))
        return np.arange(first, self._wire_count, dtype=np.uint32).reshape(shape)

    def _variable(self, wire: int) -> LinearCombination:
        return LinearCombination(self, {wire: 1})

    def _variables(self, wires: Wires) -> Any:
        return nest([self._variable(wire) for wire in wires.ravel().tolist()], wires.shape)

    def _terms(self, value: Operand) -> Terms:
        combination = LinearCombination.of(value)
        common_system(self, combination.system)
        return combination.terms

    def _add_constraint(self, a: Terms, b: Terms, c: Terms, name: str) -> None:
        self._names.append(f"{self._prefix}{name}")
        self._a.append(a)
        self._b.append(b)
        self._c.append(c)
