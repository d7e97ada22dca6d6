"""Bits and their logic. Constants fold away, and negation is free."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, reduce

from prover.circuit.builder import ConstraintSystem
from prover.circuit.linear import LinearCombination, Operand, Unknown, common_system
from prover.errors import InputError

_Gate = Callable[[int, int, int], int]


class Boolean(Unknown):
    """Constrains a value to be 0 or 1. &, | and ^ cost a constraint each."""

    __slots__ = ("_negated", "_variable")

    def __init__(self, value: Operand, name: str = "boolean") -> None:
        value = LinearCombination.of(value)
        # The variable is a single wire. The constant wire gives true, and its negation false.
        if value.constant is None:
            assert value.system is not None
            self._variable, self._negated = (
                LinearCombination(value.system, {value.system.wire_of(value, name): 1}),
                False,
            )
            value.system.enforce(self._variable, 1 - self._variable, 0, name)
        elif value.constant > 1:
            raise InputError("a constant Boolean must be 0 or 1")
        else:
            self._variable, self._negated = LinearCombination.of(1), not value.constant

    @property
    def value(self) -> LinearCombination:
        return 1 - self._variable if self._negated else self._variable

    @property
    def constant(self) -> bool | None:
        return not self._negated if 0 in self._variable.terms else None

    def __invert__(self) -> "Boolean":
        return _known(self._variable, not self._negated)

    def __and__(self, other: "Boolean") -> "Boolean":
        require_booleans([other])
        if self.constant is not None:
            return other if self.constant else FALSE
        if other.constant is not None:
            return other & self
        system, result = _hint(_and, self, other)
        system.enforce(self.value, other.value, result, "and")
        return _known(result)

    def __or__(self, other: "Boolean") -> "Boolean":
        require_booleans([other])
        return ~(~self & ~other)

    def __xor__(self, other: "Boolean") -> "Boolean":
        require_booleans([other])
        if self.constant is not None:
            return ~other if self.constant else other
        if other.constant is not None:
            return other ^ self
        x, y = self._variable, other._variable
        system, result = _hint(_xor, _known(x), _known(y))
        system.enforce(x + x, y, LinearCombination.weighted_sum(((1, x), (1, y), (-1, result))), "xor")
        return _known(result, self._negated != other._negated)

    def __repr__(self) -> str:
        if self.constant is not None:
            return f"Boolean({self.constant:d})"
        return f"Boolean({'~' * self._negated}v{self._variable.wire})"


TRUE, FALSE = Boolean(1), Boolean(0)


def select(condition: Boolean, if_true: Boolean, if_false: Boolean) -> Boolean:
    """At most one constraint."""
    require_booleans([condition, if_true, if_false])
    if condition.constant is not None:
        return if_true if condition.constant else if_false
    if if_true.constant is not None and if_false.constant is not None:
        return if_true if if_true.constant == if_false.constant else condition ^ if_false
    system, result = _hint(_select, condition, if_true, if_false)
    system.enforce(condition.value, if_true.value - if_false.value, result - if_false.value, "select")
    return _known(result)


def majority(x: Boolean, y: Boolean, z: Boolean) -> Boolean:
    """At most two constraints."""
    require_booleans([x, y, z])
    if x.constant is not None:
        return y | z if x.constant else y & z
    return select(y ^ z, x, y)


def is_zero(value: Operand) -> Boolean:
    """Three constraints. The last fixes the inverse of 0, which would otherwise be free to take any value."""
    value = LinearCombination.of(value)
    if value.constant is not None:
        return FALSE if value.constant else TRUE
    system = value.system
    assert system is not None
    inverse = system.hint_inverse(value)
    nonzero = system.product(value, inverse, "is zero/flag")
    system.enforce(value, 1 - nonzero, 0, "is zero/value")
    system.enforce(inverse, 1 - nonzero, 0, "is zero/inverse")
    return ~_known(nonzero)


def require_booleans(bits: Iterable[object]) -> None:
    for bit in bits:
        if not isinstance(bit, Boolean):
            raise InputError(f"expected a Boolean, not {type(bit).__name__}: make one with Boolean(value)")


def system_of(bits: Iterable[Boolean]) -> ConstraintSystem | None:
    """None if all are constants."""
    return reduce(common_system, (bit._variable.system for bit in bits), None)


def namespace(system: ConstraintSystem | None, name: str) -> AbstractContextManager[None]:
    return system.namespace(name) if system else nullcontext()


def _known(variable: LinearCombination, negated: bool = False) -> Boolean:
    """For a wire that other constraints already hold to 0 or 1."""
    bit = object.__new__(Boolean)
    bit._variable, bit._negated = variable, negated
    return bit


def _and(x: int, y: int, _: int) -> int:
    return x & y


def _xor(x: int, y: int, _: int) -> int:
    return x ^ y


def _select(condition: int, if_true: int, if_false: int) -> int:
    return if_true if condition else if_false


@cache
def _truth_table(gate: _Gate, negations: int) -> int:
    """Over the operands' wires, with their negations folded in."""
    return sum(gate(*((entry ^ negations) >> i & 1 for i in range(3))) << entry for entry in range(8))


def _hint(gate: _Gate, x: Boolean, y: Boolean, z: Boolean = TRUE) -> tuple[ConstraintSystem, LinearCombination]:
    system = x._variable.system
    assert system is not None
    table = _truth_table(gate, x._negated | y._negated << 1 | z._negated << 2)
    return system, system.hint_table(table, x._variable, y._variable, z._variable)
