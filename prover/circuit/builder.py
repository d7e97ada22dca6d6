"""The constraint system that a circuit is written against."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from types import CodeType
from typing import Any

import numpy as np

from field.parameters import DEFAULT_CURVE, Curve, curve_named
from prover.circuit.compiled import Circuit
from prover.circuit.debugging import check_bound
from prover.circuit.draft import Draft, renumbered
from prover.circuit.linear import Linear, LinearCombination, Operand, Terms, Unknown, common_system, unreduced
from prover.circuit.signals import (
    Role,
    Shape,
    Signal,
    checked_count,
    checked_shape,
    flatten,
    inputs_named,
    nest,
    shape_of,
)
from prover.circuit.sources import caller_code
from prover.circuit.templates import Template
from prover.errors import InputError
from prover.r1cs.layout import Wires


class ConstraintSystem:
    """Collects variables and constraints, and how each variable is computed. It holds no values."""

    def __init__(self, curve: Curve | str = DEFAULT_CURVE) -> None:
        try:
            self.curve = curve_named(curve)
        except ValueError as error:
            raise InputError(str(error)) from None
        self.draft = Draft(self.curve, caller_code())
        self.traced: dict[Hashable, tuple[Template, Any]] = {}
        """Each template's trace and result, by its function and the pattern of its arguments."""
        self._is_nested = False
        self._signals: dict[str, Signal] = {}
        self._placed_inputs: dict[str, list[Wires]] = {}
        """The private inputs of templates, with the wires of each call."""

    @contextmanager
    def namespace(self, name: str) -> Iterator[None]:
        """Puts "name/" before the names of the constraints, inputs and outputs made inside."""
        outer = self.draft.namespace
        self.draft.namespace = f"{outer}{name}/"
        try:
            yield
        finally:
            self.draft.namespace = outer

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
            self.draft.tape.copy(wire, terms)
            self.draft.add_row(terms, {0: 1}, {wire: 1}, name)

    def enforce(self, a: Operand, b: Operand, c: Operand, name: str = "unnamed") -> None:
        """Adds the constraint a * b = c."""
        self.draft.add_row(self._terms(a), self._terms(b), self._terms(c), name)

    def enforce_equal(self, left: Operand, right: Operand, name: str = "equal") -> None:
        self.enforce(left, 1, right, name)

    def product(self, left: Operand, right: Operand, name: str = "product") -> LinearCombination:
        """A new variable, constrained to be left * right."""
        factors = self._terms(left), self._terms(right)
        self.draft.tape.multiply(wire := self.draft.allocate(1), *factors, {})
        self.draft.add_row(*factors, {wire: 1}, name)
        return self._variable(wire)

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
        targets = self._array(self.draft.allocate_hint, checked_shape(shape, "a hint"))
        self.draft.tape.call(targets, function, arguments)
        return self._variables(targets)

    def hint_copy(self, value: Operand) -> LinearCombination:
        """The value itself."""
        terms = self._terms(value)
        self.draft.tape.copy(wire := self.draft.allocate_hint(1), terms)
        return self._variable(wire)

    def hint_product(self, left: Operand, right: Operand, addend: Operand = 0) -> LinearCombination:
        """left * right + addend."""
        sums = self._terms(left), self._terms(right), self._terms(addend)
        self.draft.tape.multiply(wire := self.draft.allocate_hint(1), *sums)
        return self._variable(wire)

    def hint_inverse(self, value: Operand) -> LinearCombination:
        """1 / value, or 0 for 0."""
        return self.hint_quotient(1, value)

    def hint_quotient(self, dividend: Operand, divisor: Operand) -> LinearCombination:
        """dividend / divisor, or 0 for a divisor of 0."""
        sums = self._terms(dividend), self._terms(divisor)
        self.draft.tape.divide(wire := self.draft.allocate_hint(1), *sums)
        return self._variable(wire)

    def hint_bits(self, value: Operand, count: int, skip: int = 0) -> list[LinearCombination]:
        """Bits of the value, least significant first, from bit `skip` on."""
        terms, count, most = self._terms(value), checked_count(count, "the number of bits"), self.curve.r.bit_length()
        if not isinstance(skip, int | np.integer) or skip < 0:
            raise InputError(f"the number of bits to skip must be an integer of 0 or more, not {skip!r}")
        if skip + count > most:
            raise InputError(f"a value has at most {most} bits, not {skip + count}")
        self.draft.tape.split(first := self.draft.allocate_hint(count), terms, count, skip)
        return [self._variable(wire) for wire in range(first, first + count)]

    def hint_table(self, table: int, x: Operand, y: Operand = 1, z: Operand = 1) -> LinearCombination:
        """Bit x + 2y + 4z of an 8-bit truth table. Operands must be bits, and pass through `wire_of`."""
        if not isinstance(table, int) or not 0 <= table < 256:
            raise InputError(f"a truth table is an integer in 0 .. 255, not {table!r}")
        operands = self.wire_of(x), self.wire_of(y), self.wire_of(z)
        self.draft.tape.look_up(wire := self.draft.allocate_hint(1), table, *operands)
        return self._variable(wire)

    def repeat(self, name: str, circuit: Circuit, inputs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Adds a copy of a compiled circuit for each dict of linear combinations, and returns each copy's outputs.

        Nothing of a copy is public here, whatever its role in the sub-circuit.
        """
        if not isinstance(circuit, Circuit):
            raise InputError(f"repeat takes a compiled Circuit, not {type(circuit).__name__}")
        if circuit.curve != self.curve:
            raise InputError(f"a circuit over {circuit.curve} cannot be repeated in a system over {self.curve}")
        if 1 + sum(signal.wires.size for signal in circuit.signals.values()) != circuit.template.port_count:
            raise InputError("repeat cannot give values to a template's private inputs: call the template here instead")
        if not isinstance(inputs, Sequence) or not inputs:
            raise InputError("repeat takes a list with a dict of inputs for each copy, and at least one")
        ports = np.zeros((len(inputs), circuit.template.port_count), np.uint32)
        for copy, given in enumerate(inputs):
            taken = {0}
            for signal in inputs_named(circuit.signals, given):
                values = flatten(given[signal.name], signal.wires.shape, f"input {signal.name!r} of copy {copy}")
                label = f"{name}[{copy}]/{signal.name}"
                ports[copy, signal.wires.ravel()] = [self._port(value, taken, label) for value in values]
        outputs = [signal for signal in circuit.signals.values() if signal.role == "public output"]
        first_output = self.draft.wire_count
        for signal in outputs:
            ports[:, signal.wires.ravel()] = self._array(self.draft.allocate, (len(inputs), signal.wires.size))
        written = np.arange(first_output, self.draft.wire_count, dtype=np.uint32)
        self.draft.place(name, circuit.template, ports, written, trailing=True)
        return [{signal.name: self._variables(copy[signal.wires]) for signal in outputs} for copy in ports]

    def compile(self) -> Circuit:
        """The circuit so far. The system can still be added to, and compiled again."""
        if self._is_nested:
            raise InputError("a template cannot compile its system: return its result instead")
        # Groth16 wants the public wires first.
        declared = sorted(self._signals.values(), key=lambda signal: signal.role == "private input")
        ports = np.concatenate([np.zeros(1, np.uint32), *(signal.wires.ravel() for signal in declared)])
        declared += [Signal(name, "private input", np.stack(calls)) for name, calls in self._placed_inputs.items()]
        wires = renumbered(np.concatenate([ports[:0], *(signal.wires.ravel() for signal in declared)]), ports)
        parts = np.split(wires, np.cumsum([signal.wires.size for signal in declared], dtype=np.int64))
        signals = {
            signal.name: replace(signal, wires=part.reshape(signal.wires.shape))
            for signal, part in zip(declared, parts[:-1], strict=True)
        }
        circuit = Circuit(self.draft.finish(ports), signals)
        check_bound(circuit.template, signals)
        return circuit

    def __repr__(self) -> str:
        rows = self.draft.row_count + self.draft.trailing_rows
        return f"<ConstraintSystem: {rows:,} constraints, {self.draft.wire_count:,} wires>"

    # For `@template`.

    def nested(self, port_count: int, outermost: CodeType) -> "ConstraintSystem":
        """A system to trace a template in, whose first wires are its ports."""
        inner = ConstraintSystem(self.curve)
        inner.draft, inner.traced, inner._is_nested = Draft(self.curve, outermost), self.traced, True
        inner.draft.allocate(port_count - 1)
        return inner

    def as_template(self, port_count: int) -> Template:
        inputs = {name: signal.wires for name, signal in self._signals.items()}
        inputs |= {name: np.stack(calls) for name, calls in self._placed_inputs.items()}
        return replace(self.draft.finish(np.arange(port_count, dtype=np.uint32)), inputs=inputs)

    def place(self, name: str, template: Template, ports: Wires) -> int:
        """Adds one copy here, and returns the first of its inner wires."""
        layout = self.draft.place(name, template, ports[None])
        for inner_name, wires in template.inputs.items():
            full_name = f"{self.draft.namespace}{name}/{inner_name}"
            calls = self._placed_inputs.setdefault(full_name, [])
            if full_name in self._signals or (calls and calls[0].shape != wires.shape):
                raise InputError(f"{full_name!r} is already an input of another shape: make this call in a namespace")
            calls.append(layout.locate(wires)[0])
        return int(layout.bases[0])

    def _declare(self, name: str, role: Role, shape: int | Shape) -> Wires:
        if not isinstance(name, str) or not name:
            raise InputError(f"the name of a {role} must be a string that is not empty, not {name!r}")
        if self._is_nested and role != "private input":
            raise InputError(f"a template cannot have a {role}: declare {name!r} outside it")
        if (name := self.draft.namespace + name) in self._signals or name in self._placed_inputs:
            raise InputError(f"{name!r} is already the name of an input or output")
        wires = self._array(self.draft.allocate, checked_shape(shape, repr(name)))
        self._signals[name] = Signal(name, role, wires)
        return wires

    def _copy(self, terms: Terms, name: str) -> int:
        self.draft.tape.copy(wire := self.draft.allocate(1), terms)
        self.draft.add_row(terms, {0: 1}, {wire: 1}, name)
        return wire

    def _port(self, value: Operand, taken: set[int], name: str) -> int:
        """No two ports of a copy share a wire, or a row could name it twice, which snarkjs misreads."""
        if (wire := self.wire_of(value, name)) in taken:
            wire = self._copy({wire: 1}, name)
        taken.add(wire)
        return wire

    def _array(self, allocate: Callable[[int], int], shape: Shape) -> Wires:
        first = allocate(math.prod(shape))
        return np.arange(first, self.draft.wire_count, dtype=np.uint32).reshape(shape)

    def _variable(self, wire: int) -> LinearCombination:
        return LinearCombination(self, {wire: 1})

    def _variables(self, wires: Wires) -> Any:
        return nest([self._variable(wire) for wire in wires.ravel().tolist()], wires.shape)

    def _terms(self, value: Operand) -> Terms:
        if isinstance(value, Linear) and value.system is self:
            return value.value.terms
        combination = unreduced(value, self.curve, signed=True)
        common_system(self, combination.system)
        return {0: constant} if (constant := combination.terms.get(0, 0) % self.curve.r) else {}


def system_of(*values: object) -> ConstraintSystem | None:
    """The system that a gadget's operands belong to, or None if all are constants."""
    return reduce(common_system, {value.system for value in values if isinstance(value, Unknown)}, None)
