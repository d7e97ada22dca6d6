"""Linear combinations of a constraint system's wires."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn, TypeAlias

import numpy as np

from field.parameters import R
from prover.errors import InputError

if TYPE_CHECKING:
    from prover.circuit.builder import ConstraintSystem

Terms = dict[int, int]
"""The coefficient of each wire, in 1 .. r - 1. Wire 0 holds the constant 1."""
Operand: TypeAlias = "LinearCombination | int"

_TERMS_SHOWN = 6


class Unknown:
    """Stands for a value that only a witness has. Python's own tests of it would silently give a wrong answer."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise InputError("a variable has no value while the circuit is built, so Python cannot branch: use select()")

    def __eq__(self, other: object) -> NoReturn:
        raise InputError("a variable has no value while the circuit is built: use enforce_equal() or is_zero(), not ==")


class LinearCombination(Unknown):
    """An immutable sum of wires times constants. Only a product of two of them adds a variable and a constraint."""

    __slots__ = ("system", "terms")

    def __init__(self, system: "ConstraintSystem | None", terms: Terms) -> None:
        self.system, self.terms = system, terms

    @staticmethod
    def of(value: Operand) -> "LinearCombination":
        """Integers become constants, modulo r."""
        if isinstance(value, LinearCombination):
            return value
        if not isinstance(value, int | np.integer):
            advice = ": use its .value" if hasattr(type(value), "value") else ""
            raise InputError(f"expected a linear combination or an integer, not {type(value).__name__}{advice}")
        constant = int(value) % R
        return LinearCombination(None, {0: constant} if constant else {})

    @staticmethod
    def weighted_sum(parts: Iterable[tuple[int, Operand]]) -> "LinearCombination":
        """The sum of weight * value, in linear time, which a chain of + is not."""
        system = None
        terms: Terms = {}
        for weight, value in parts:
            part = LinearCombination.of(value)
            if part.system is not system:
                system = common_system(system, part.system)
            for wire, coefficient in part.terms.items():
                if total := (terms.get(wire, 0) + int(weight) * coefficient) % R:
                    terms[wire] = total
                else:
                    terms.pop(wire, None)
        return LinearCombination(system, terms)

    @property
    def constant(self) -> int | None:
        """Its value, if that depends on no variable."""
        return self.terms.get(0, 0) if self.terms.keys() <= {0} else None

    @property
    def wire(self) -> int | None:
        """The wire that it equals, if it is just one."""
        return next(iter(self.terms)) if list(self.terms.values()) == [1] else None

    def __add__(self, other: Operand) -> "LinearCombination":
        return self.weighted_sum(((1, self), (1, other)))

    def __sub__(self, other: Operand) -> "LinearCombination":
        return self.weighted_sum(((1, self), (-1, other)))

    def __rsub__(self, other: Operand) -> "LinearCombination":
        return self.weighted_sum(((1, other), (-1, self)))

    def __neg__(self) -> "LinearCombination":
        return self.weighted_sum(((-1, self),))

    def __mul__(self, other: Operand) -> "LinearCombination":
        factor = self.of(other)
        if (scale := factor.constant) is not None:
            return self.weighted_sum(((scale, self),))
        if (scale := self.constant) is not None:
            return self.weighted_sum(((scale, factor),))
        assert self.system is not None
        return self.system.product(self, factor)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> "LinearCombination":
        """Dividing by a variable also constrains it not to be 0."""
        divisor = self.of(other)
        if (constant := divisor.constant) == 0:
            raise InputError("cannot divide by the constant 0")
        if constant is not None:
            return self * pow(constant, -1, R)
        assert divisor.system is not None
        return self * divisor.system.inverse(divisor)

    def __rtruediv__(self, other: Operand) -> "LinearCombination":
        return self.of(other) / self

    def __pow__(self, exponent: int) -> "LinearCombination":
        if not isinstance(exponent, int | np.integer) or exponent < 0:
            raise InputError(f"an exponent must be an integer of 0 or more, not {exponent!r}")
        result = self.of(1)
        for bit in f"{exponent:b}":
            result = result * result * (self if bit == "1" else 1)
        return result

    def __repr__(self) -> str:
        shown = [
            f"{signed(coefficient)}" + (f"*v{wire}" if wire else "")
            for wire, coefficient in sorted(self.terms.items())[:_TERMS_SHOWN]
        ]
        rest = ["..."] if len(self.terms) > _TERMS_SHOWN else []
        return f"LinearCombination({' + '.join(shown + rest).replace('+ -', '- ') or 0})"


def common_system(first: "ConstraintSystem | None", second: "ConstraintSystem | None") -> "ConstraintSystem | None":
    """Constants belong to no system, and go with any."""
    if first is not None and second is not None and first is not second:
        raise InputError("variables of two constraint systems cannot be mixed: use repeat() to put one in the other")
    return first or second


def signed(value: int) -> int:
    """The representative nearest to zero, so that r - 1 reads as -1."""
    return value - R if value > R // 2 else value
