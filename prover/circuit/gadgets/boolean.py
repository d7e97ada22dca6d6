"""Bits and their logic. Constants fold away, and negation is free."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from field.parameters import CURVES
from prover.circuit.builder import ConstraintSystem
from prover.circuit.linear import (
    DEPENDS_ON_CURVE,
    Linear,
    LinearCombination,
    Operand,
    System,
    Terms,
    common_system,
    operands,
)
from prover.errors import InputError

_Gate = Callable[[int, int, int], int]


class Boolean(Linear):
    """Constrains a value to be 0 or 1. &, | and ^ cost a constraint each. In arithmetic it is that value."""

    __slots__ = ("negated", "system", "wire")

    wire: int
    """It is this wire, or 1 minus it if `negated`. The constant wire gives true, and its negation false."""
    negated: bool

    def __init__(self, value: Operand, name: str = "boolean") -> None:
        if isinstance(value, Boolean):
            self.system, self.wire, self.negated = value.system, value.wire, value.negated
            return
        (value,) = operands(value)
        if value.constant is None:
            self.system, self.wire, self.negated = value.system, value.system.wire_of(value, name), False
            self.system.draft.add_row(self.terms, (~self).terms, {}, name)
        elif value.constant > 1:
            raise InputError("a constant Boolean must be 0 or 1")
        else:
            self.system, self.wire, self.negated = None, 0, not value.integer

    @staticmethod
    def unchecked(system: Any, wire: int, negated: bool = False) -> "Boolean":
        """For a wire that other constraints already hold to 0 or 1."""
        bit = object.__new__(Boolean)
        bit.system, bit.wire, bit.negated = system, wire, negated
        return bit

    @property
    def terms(self) -> Terms:
        if not self.negated:
            return {self.wire: 1}
        return {0: 1, self.wire: self.system.curve.r - 1} if self.wire else {}

    @property
    def value(self) -> LinearCombination:
        return LinearCombination(self.system, self.terms)

    @property
    def constant(self) -> bool | None:
        return None if self.wire else not self.negated

    def pattern(self, wires: Mapping[int, int]) -> Hashable:
        return 2 * wires[self.wire] + self.negated

    def moved(self, system: System, wires: Mapping[int, int]) -> "Boolean":
        return Boolean.unchecked(system, wires[self.wire], self.negated) if self.wire else self

    def __invert__(self) -> "Boolean":
        return Boolean.unchecked(self.system, self.wire, not self.negated)

    def __and__(self, other: "Boolean") -> "Boolean":
        require_booleans([other])
        if not self.wire:
            return FALSE if self.negated else other
        if not other.wire:
            return other & self
        result = hint_gate(_and, self, other)
        self.system.draft.add_row(self.terms, other.terms, result.terms, "and")
        return result

    def __or__(self, other: "Boolean") -> "Boolean":
        require_booleans([other])
        return ~(~self & ~other)

    def __xor__(self, other: "Boolean") -> "Boolean":
        require_booleans([other])
        if not self.wire:
            return other if self.negated else ~other
        if not other.wire:
            return other ^ self
        system, x, y = common_system(self.system, other.system), self.wire, other.wire
        result = system.draft.look_up(_truth_table(_xor, 0), x, y, 0)
        total = {x: 1, y: 1} if x != y else {x: 2}
        system.draft.add_row({x: 2}, {y: 1}, total | {result: system.curve.r - 1}, "xor")
        return Boolean.unchecked(system, result, self.negated != other.negated)

    def __repr__(self) -> str:
        return f"Boolean({'~' * self.negated}v{self.wire})" if self.wire else f"Boolean({self.constant:d})"


TRUE, FALSE = Boolean(1), Boolean(0)


def select(condition: Boolean, if_true: Boolean, if_false: Boolean) -> Boolean:
    """At most one constraint."""
    require_booleans([condition, if_true, if_false])
    if condition.constant is not None:
        return if_true if condition.constant else if_false
    if if_true.constant is not None and if_false.constant is not None:
        return if_true if if_true.constant == if_false.constant else condition ^ if_false
    result = hint_gate(select_gate, condition, if_true, if_false)
    condition.system.enforce(condition, if_true - if_false, result - if_false, "select")
    return result


def majority(x: Boolean, y: Boolean, z: Boolean) -> Boolean:
    """At most two constraints."""
    require_booleans([x, y, z])
    if x.constant is not None:
        return y | z if x.constant else y & z
    return select(y ^ z, x, y)


def is_zero(value: Operand) -> Boolean:
    """Three constraints. The last fixes the inverse of 0, which would otherwise be free to take any value."""
    (value,) = operands(value, signed=True)
    if value.constant is not None:
        if value.system is None and len({value.terms.get(0, 0) % curve.r == 0 for curve in CURVES}) > 1:
            raise InputError(DEPENDS_ON_CURVE)
        return FALSE if value.constant else TRUE
    system = value.system
    inverse = system.hint_inverse(value)
    nonzero = system.product(value, inverse, "is zero/flag")
    system.enforce(value, 1 - nonzero, 0, "is zero/value")
    system.enforce(inverse, 1 - nonzero, 0, "is zero/inverse")
    return ~Boolean.unchecked(system, system.wire_of(nonzero))


def require_booleans(bits: Iterable[object]) -> None:
    for bit in bits:
        if not isinstance(bit, Boolean):
            raise InputError(f"expected a Boolean, not {type(bit).__name__}: make one with Boolean(value)")


def namespace(system: ConstraintSystem | None, name: str) -> AbstractContextManager[None]:
    return system.namespace(name) if system else nullcontext()


def _and(x: int, y: int, _: int) -> int:
    return x & y


def _xor(x: int, y: int, _: int) -> int:
    return x ^ y


def select_gate(condition: int, if_true: int, if_false: int) -> int:
    return if_true if condition else if_false


@cache
def _truth_table(gate: _Gate, negations: int) -> int:
    """Over the operands' wires, with their negations folded in."""
    return sum(gate(*((entry ^ negations) >> i & 1 for i in range(3))) << entry for entry in range(8))


def hint_gate(gate: _Gate, x: Boolean, y: Boolean, z: Boolean = TRUE) -> Boolean:
    """A new wire that holds a function of three bits, not all constant. The caller has yet to constrain it."""
    system = common_system(common_system(x.system, y.system), z.system)
    table = _truth_table(gate, x.negated | y.negated << 1 | z.negated << 2)
    return Boolean.unchecked(system, system.draft.look_up(table, x.wire, y.wire, z.wire))
