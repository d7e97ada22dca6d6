"""Writing one routine of a witness program.

A value of 0 or more is that constant. A negative one numbers a result that only playing will tell, or a label.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from prover.circom.program import operations as op

Instruction = tuple[int, Any, int, int]
"""The target of a call is a `Call`."""


@dataclass(eq=False)
class Routine:
    """A template or a function. Its code serves every use of it."""

    code: list[Instruction]
    parameters: list[int]
    value_count: int
    outputs: dict[int, int]
    """By their places: the signals that a template writes, or the array that a function returns."""
    has_signals: bool
    zeros: set[int] = field(default_factory=set)
    """Signals that it takes to be zero, since it knows of nothing that writes them."""

    @functools.cached_property
    def parameter_places(self) -> dict[int, int]:
        return {parameter: place for place, parameter in enumerate(self.parameters)}


@dataclass(eq=False)
class Call:
    routine: Routine
    arguments: list[int]
    first_signal: int
    results: dict[int, int] = field(default_factory=dict)
    """The caller's name for each of the routine's values that it uses."""


class Builder:
    """It computes what is constant, and simplifies the rest."""

    def __init__(self, r: int) -> None:
        self.r = r
        self.code: list[Any] = []
        """Instructions, and lists of them that are filled in later."""
        self.value_count = 0
        self._arithmetic = op.arithmetic(r)
        self._definitions: dict[int, tuple[int, int, int]] = {}

    def fresh(self) -> int:
        self.value_count += 1
        return -self.value_count

    def emit(self, code: int, target: Any = 0, a: int = 0, b: int = 0) -> None:
        self.code.append((code, target, a, b))

    def variable(self, first: int) -> int:
        """A value that a later move may change."""
        self.emit(op.MOVE, target := self.fresh(), first)
        return target

    def apply(self, code: int, a: int, b: int = 0) -> int:
        if a >= 0 and b >= 0:
            return self._arithmetic[code](a, b)
        if a >= 0 and code in _COMMUTATIVE:
            a, b = b, a
        if b >= 0:
            if b == _NEUTRAL.get(code):
                return a
            if b == 0 and code in (op.MULTIPLY, op.AND):
                return 0
            if code in (op.QUOTIENT, op.REMAINDER) and b.bit_count() == 1:
                code, b = (op.SHIFT_RIGHT, b.bit_length() - 1) if code == op.QUOTIENT else (op.AND, b - 1)
            if code == op.AND and b == 1:
                inner, shifted, distance = self._definitions.get(a, _OPAQUE)
                is_shifted = inner == op.SHIFT_RIGHT and 0 <= distance < self.r.bit_length()
                code, a, b = (op.BIT, shifted, distance) if is_shifted else (op.BIT, a, 0)
        elif code == op.MULTIPLY and self._is_bit(a) and self._definitions.get(b) == (op.SUBTRACT, a, 1):
            return 0  # the usual constraint on a bit
        self.emit(code, target := self.fresh(), a, b)
        self._definitions[target] = code, a, b
        return target

    def _is_bit(self, value: int) -> bool:
        return op.LESS <= self._definitions.get(value, _OPAQUE)[0] <= op.BIT

    def truth(self, value: int) -> int:
        """0 or 1."""
        return value if self._is_bit(value) else self.apply(op.UNEQUAL, value, 0)

    def select(self, condition: int, chosen: int, otherwise: int) -> int:
        if condition >= 0:
            return chosen if condition else otherwise
        result = self.variable(otherwise)
        self.jump_if(condition, False, end := self.fresh())
        self.emit(op.MOVE, result, chosen)
        self.emit(op.LABEL, end)
        return result

    def look_up(self, index: int, table: list[int]) -> int:
        """It gives up at an index outside the table."""
        self.require(self.apply(op.EQUAL, self.apply(op.QUOTIENT, index, len(table)), 0))
        self.emit(op.LOOK_UP, found := self.fresh(), index, len(table))
        self.code += [(op.ENTRY, found, each, 0) for each in table]
        return self.variable(found)  # The linker may put an output right after a value, which must not be the table's.

    def jump_if(self, condition: int, truth: bool, label: int) -> None:
        code, tested, other = self._definitions.get(condition, _OPAQUE)
        if other == 0 and code in (op.EQUAL, op.UNEQUAL):
            condition, truth = tested, truth == (code == op.UNEQUAL)
        self.emit(op.JUMP_UNLESS_ZERO if truth else op.JUMP_IF_ZERO, label, condition)

    def require(self, condition: int) -> None:
        code, a, b = self._definitions.get(condition, _OPAQUE)
        if code == op.EQUAL:
            if a != b:
                self.emit(op.REQUIRE_EQUAL, 0, a, b)
        elif condition <= 0:
            self.emit(op.REQUIRE, 0, condition)

    def inline(self, routine: Routine, arguments: list[int]) -> Callable[[int], int]:
        """Copies the code of a routine that calls no other. The result gives our name for each of its values."""
        names = list(range(-self.value_count - routine.value_count, -self.value_count))
        self.value_count += routine.value_count
        for parameter, argument in zip(routine.parameters, arguments, strict=True):
            names[parameter] = argument
        self.code += [
            (code, target and names[target], names[a] if a < 0 else a, names[b] if b < 0 else b)
            for code, target, a, b in routine.code
        ]
        return lambda value: names[value] if value < 0 else value

    def finish(self, parameters: list[int], outputs: dict[int, int], has_signals: bool) -> Routine:
        code = [each for part in self.code for each in (part if type(part) is list else (part,))]
        code = _without_idle_jumps(pruned(code, outputs.values()))
        return Routine(code, parameters, self.value_count, outputs, has_signals)


_OPAQUE = op.MOVE, 0, 0
_COMMUTATIVE = {op.ADD, op.MULTIPLY, op.AND, op.OR, op.XOR, op.EQUAL, op.UNEQUAL}
_NEUTRAL = {op.ADD: 0, op.SUBTRACT: 0, op.MULTIPLY: 1, op.SHIFT_LEFT: 0, op.SHIFT_RIGHT: 0, op.OR: 0, op.XOR: 0}


def _binary(code: int) -> Callable[[Builder, int, int], int]:
    return lambda builder, a, b: builder.apply(code, a, b)


OPERATORS: dict[str, Callable[[Builder, int, int], int]] = {
    "+": _binary(op.ADD),
    "-": _binary(op.SUBTRACT),
    "*": _binary(op.MULTIPLY),
    "/": lambda builder, a, b: builder.apply(op.MULTIPLY, a, builder.apply(op.INVERT, b)),
    "**": _binary(op.POWER),
    "\\": _binary(op.QUOTIENT),
    "%": _binary(op.REMAINDER),
    "<<": _binary(op.SHIFT_LEFT),
    ">>": _binary(op.SHIFT_RIGHT),
    "&": _binary(op.AND),
    "|": _binary(op.OR),
    "^": _binary(op.XOR),
    "<": _binary(op.LESS),
    "<=": _binary(op.AT_MOST),
    ">": lambda builder, a, b: builder.apply(op.LESS, b, a),
    ">=": lambda builder, a, b: builder.apply(op.AT_MOST, b, a),
    "==": _binary(op.EQUAL),
    "!=": _binary(op.UNEQUAL),
    "&&": lambda builder, a, b: builder.apply(op.MULTIPLY, builder.truth(a), builder.truth(b)),
    "||": lambda builder, a, b: 1 if a > 0 or b > 0 else builder.apply(op.OR, builder.truth(a), builder.truth(b)),
    "negate": lambda builder, a, _: builder.apply(op.SUBTRACT, 0, a),
    "!": lambda builder, a, _: builder.apply(op.EQUAL, a, 0),
    "~": lambda builder, a, _: builder.apply(op.COMPLEMENT, a),
}
"""circom's. Those with one operand ignore the second."""


def pruned(code: list[Instruction], wanted: Iterable[int]) -> list[Instruction]:
    """The code that has an effect or leads to a wanted value."""
    used = set(wanted)
    while True:
        count = len(used)
        kept = []
        passed: set[int] = set()
        has_loop = False
        for instruction in reversed(code):
            kind, target, a, b = instruction
            if kind <= op.LAST_TO_WRITE:
                if target not in used:
                    continue
            elif kind == op.CALL:
                used.update(target.arguments)
            elif kind == op.LABEL:
                passed.add(target)
            elif kind == op.JUMP:
                has_loop |= target not in passed
            used.add(a)
            used.add(b)
            kept.append(instruction)
        if not has_loop or len(used) == count:
            return kept[::-1]


def _without_idle_jumps(code: list[Instruction]) -> list[Instruction]:
    """Nor the labels that no jump needs."""
    pairs = itertools.zip_longest(code, code[1:])
    code = [each for each, following in pairs if each[0] != op.JUMP or following != (op.LABEL, each[1], 0, 0)]
    needed = {target for kind, target, _, _ in code if op.JUMP <= kind <= op.JUMP_UNLESS_ZERO}
    return [each for each in code if each[0] != op.LABEL or each[1] in needed]
