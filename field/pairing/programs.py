"""Formulas in Fp12, written with operators and recorded as programs for `kernels.run_program`.

A whole formula is then one call, during which the GIL is released, and no formula needs compiling.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from field.device.cpu import run_on_host
from field.fields import fields_of
from field.pairing.kernels import (
    CONJUGATE,
    CYCLOTOMIC_SQUARE,
    DEGREE,
    FROBENIUS,
    INVERT_IN_FP2,
    MULTIPLY,
    run_program,
)
from field.parameters import Curve
from field.values.fp2 import fp2_type

Fp12Limbs = NDArray[np.uint64]
"""A row for each coefficient of 1, w, ... w^5, in Montgomery form."""

_FROBENIUS_FACTORS = 0
"""This value comes before the arguments'."""


def signed_digits(value: int) -> list[int]:
    """The non-adjacent form, highest first: digits -1, 0 and 1, of which a third are not zero."""
    digits = []
    while value:
        digits.append(2 - value % 4 if value % 2 else 0)
        value = (value - digits[-1]) // 2
    return digits[::-1]


@dataclass(frozen=True)
class Fp12:
    """A value of a program that is being recorded."""

    program: "Program"
    number: int

    def __mul__(self, other: "Fp12") -> "Fp12":
        return self.program.record(MULTIPLY, self.number, other.number)

    def __truediv__(self, other: "Fp12") -> "Fp12":
        return self * other.inverse()

    def frobenius(self, times: int) -> "Fp12":
        """To the power p^times."""
        for _ in range(times):
            self = self.program.record(FROBENIUS, self.number, _FROBENIUS_FACTORS)
        return self

    def conjugate(self) -> "Fp12":
        """Over Fp6. In the cyclotomic subgroup, that is the inverse."""
        return self.program.record(CONJUGATE, self.number)

    def inverse(self) -> "Fp12":
        """The product of the five other conjugates over Fp2, divided by the norm."""
        conjugate = self.conjugate()
        turned = (self * conjugate).frobenius(2)
        others = conjugate * turned * turned.frobenius(2)
        return others * self.program.record(INVERT_IN_FP2, (self * others).number)

    def __pow__(self, exponent: int) -> "Fp12":
        """For an exponent of 1 or more, in the cyclotomic subgroup."""
        digits = signed_digits(exponent)[1:]
        result = self
        inverse = self.conjugate() if -1 in digits else self
        for digit in digits:
            result = self.program.record(CYCLOTOMIC_SQUARE, result.number)
            if digit:
                result = result * (self if digit == 1 else inverse)
        return result


class Program:
    """Records a formula once, then computes it for any arguments, on any thread."""

    def __init__(self, curve: Curve, formula: Callable[..., Fp12], argument_count: int) -> None:
        self.curve = curve
        self._first_free = 1 + argument_count
        self._recorded: list[tuple[int, int, int]] = []
        self._assign_registers(formula(*(Fp12(self, 1 + i) for i in range(argument_count))).number)

    def record(self, operation: int, a: int, b: int = 0) -> Fp12:
        self._recorded.append((operation, a, b))
        return Fp12(self, self._first_free + len(self._recorded) - 1)

    def _assign_registers(self, result: int) -> None:
        """A value's register is used again after its last reader, so that all of them stay in the cache."""
        last_reader = {value: step for step, (_, *read) in enumerate(self._recorded) for value in read}
        registers = list(range(self._first_free))
        free = list[int]()
        steps = []
        self._size = self._first_free
        for step, (operation, a, b) in enumerate(self._recorded):
            registers.append(free.pop() if free else self._size)
            self._size = max(self._size, registers[-1] + 1)
            steps.append((operation, registers[a], registers[b], registers[-1]))
            free += [registers[value] for value in {a, b} - {result} if last_reader[value] == step]
        self._steps = np.array(steps, np.int64)
        self._result = registers[result]

    def __call__(self, *arguments: Fp12Limbs) -> Fp12Limbs:
        result: Fp12Limbs = self.for_each(*(argument[None] for argument in arguments))[0]
        return result

    def for_each(self, *arguments: Fp12Limbs) -> Fp12Limbs:
        """The same for stacks of values, on all cores."""
        return _run(self.curve, self._steps, self._size, arguments)[:, self._result].copy()


def _run(curve: Curve, steps: NDArray[np.int64], size: int, arguments: Sequence[Fp12Limbs]) -> Fp12Limbs:
    field = fields_of(curve).Fp2
    registers = np.empty((len(arguments[0]), size, DEGREE, field.limbs), np.uint64)
    for number, values in enumerate((_frobenius_factors(curve), *arguments)):
        registers[:, number] = values
    run_on_host(run_program[field], len(registers), registers, size, steps, len(steps))
    return registers


def cyclotomic_power(curve: Curve, limbs: Fp12Limbs, exponent: int) -> Fp12Limbs:
    """As `Fp12.__pow__`, for an exponent that serves once: recording would take longer than running."""
    base, inverse, spare = 1, 2, 3
    steps = [(CONJUGATE, base, 0, inverse)]
    result = base
    for digit in signed_digits(exponent)[1:]:
        squared = spare + (result == spare)
        steps.append((CYCLOTOMIC_SQUARE, result, 0, squared))
        if digit:
            steps.append((MULTIPLY, squared, base if digit == 1 else inverse, squared))
        result = squared
    power: Fp12Limbs = _run(curve, np.array(steps, np.int64), spare + 2, [limbs[None]])[0, result].copy()
    return power


program_of = functools.cache(Program)
"""For a formula that serves many times."""


@functools.cache
def _frobenius_factors(curve: Curve) -> Fp12Limbs:
    """(w^k)^p is w^k times xi^(k (p - 1) / 6)."""
    first = fp2_type(curve.p)(curve.xi) ** ((curve.p - 1) // DEGREE)
    return fields_of(curve).Fp2.pack(part for k in range(DEGREE) for part in first**k)
