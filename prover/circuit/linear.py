"""Linear combinations of a constraint system's wires."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, Protocol, Self, TypeAlias

import numpy as np

from field.parameters import CURVES, DEFAULT_CURVE, Curve
from prover.errors import InputError

Terms = dict[int, int]
"""The coefficient of each wire, in 1 .. r - 1. Wire 0 holds the constant 1."""
Operand: TypeAlias = "Linear | int"

_EVERY_MODULUS = math.prod(curve.r for curve in CURVES)
"""A constant that belongs to no system yet is kept modulo this, so that it is right in whichever field it meets."""
_SHORT_SUM = 32
_TERMS_SHOWN = 6


class System(Protocol):
    """What arithmetic needs of a `ConstraintSystem`."""

    curve: Curve

    def product(self, left: Operand, right: Operand) -> "LinearCombination": ...
    def inverse(self, value: Operand) -> "LinearCombination": ...


class Unknown:
    """Stands for a value that only a witness has. Python's own tests of it would silently give a wrong answer."""

    __slots__ = ()
    __hash__ = object.__hash__

    system: Any
    """The `ConstraintSystem` that it belongs to. A constant may have none."""

    def __bool__(self) -> NoReturn:
        raise InputError("a variable has no value while the circuit is built, so Python cannot branch: use select()")

    def __eq__(self, other: object) -> NoReturn:
        raise InputError("a variable has no value while the circuit is built: use enforce_equal() or is_zero(), not ==")

    def pattern(self, wires: Mapping[int, int]) -> Hashable:
        """All that a template can see of it, once each wire w is renamed to wires[w]."""
        raise NotImplementedError

    def moved(self, system: System, wires: Mapping[int, int]) -> Self:
        """The same value in another system, where each wire w is wires[w]."""
        raise NotImplementedError


class Linear(Unknown):
    """The arithmetic of whatever stands for one field element. Only a product of two variables adds a constraint."""

    __slots__ = ()

    @property
    def value(self) -> "LinearCombination":
        raise NotImplementedError

    def __add__(self, other: Operand) -> "LinearCombination":
        return LinearCombination.weighted_sum(((1, self), (1, other)))

    def __sub__(self, other: Operand) -> "LinearCombination":
        return LinearCombination.weighted_sum(((1, self), (-1, other)))

    def __rsub__(self, other: Operand) -> "LinearCombination":
        return LinearCombination.weighted_sum(((1, other), (-1, self)))

    def __neg__(self) -> "LinearCombination":
        return LinearCombination.weighted_sum(((-1, self),))

    def __mul__(self, other: Operand) -> "LinearCombination":
        left, right = self.value, LinearCombination.of(other)
        # Looking at the terms of a deferred sum would add it up, so the other factor is tried first.
        for scale, rest in ((left, right), (right, left)) if right.depth else ((right, left), (left, right)):
            if scale.terms.keys() <= {0}:
                return LinearCombination.weighted_sum(((scale.terms.get(0, 0), rest), (0, scale)))
        return left.system.product(left, right)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> "LinearCombination":
        """Dividing by a variable also constrains it not to be 0."""
        divisor = LinearCombination.of(other)
        if divisor.constant is None:
            return self * divisor.system.inverse(divisor)
        system = common_system(self.system, divisor.system)
        try:
            inverse = pow(divisor.terms.get(0, 0), -1, system.curve.r if system else _EVERY_MODULUS)
        except ValueError:
            raise InputError("cannot divide by the constant 0") from None
        return self * LinearCombination(system, {0: inverse})

    def __rtruediv__(self, other: Operand) -> "LinearCombination":
        return LinearCombination.of(other) / self

    def __pow__(self, exponent: int) -> "LinearCombination":
        if not isinstance(exponent, int | np.integer) or exponent < 0:
            raise InputError(f"an exponent must be an integer of 0 or more, not {exponent!r}")
        result = LinearCombination.of(1)
        for bit in f"{exponent:b}":
            result = result * result * (self if bit == "1" else 1)
        return result


class LinearCombination(Linear):
    """An immutable sum of wires times constants.

    A sum with a long operand is deferred: it keeps its operands, and adds them up only when its terms are needed or
    the chain of deferred sums grows about as long as they are. Building a sum term by term thus takes linear time.
    """

    __slots__ = ("_length", "_parts", "_terms", "depth", "system")

    def __init__(self, system: System | None, terms: Terms) -> None:
        self.system, self._terms = system, terms
        self._parts: Sequence[tuple[int, LinearCombination]] = ()
        self.depth = 0
        """The longest chain of deferred sums that ends here."""
        self._length = len(terms)
        """The terms of the longest operand that has been added up."""

    @staticmethod
    def of(value: Operand) -> "LinearCombination":
        """Integers become constants, modulo r."""
        if isinstance(value, Linear):
            return value.value
        if not isinstance(value, int | np.integer):
            advice = ": use its .value" if hasattr(type(value), "value") else ""
            raise InputError(f"expected a linear combination or an integer, not {type(value).__name__}{advice}")
        constant = int(value) % _EVERY_MODULUS
        return LinearCombination(None, {0: constant} if constant else {})

    @staticmethod
    def weighted_sum(parts: Iterable[tuple[int, Operand]]) -> "LinearCombination":
        """The sum of weight * value."""
        result = LinearCombination(None, {})
        result._parts = [(int(weight), LinearCombination.of(value)) for weight, value in parts]
        depth = length = 0
        for _, part in result._parts:
            if part.system is not result.system:
                result.system = common_system(result.system, part.system)
            depth, length = max(depth, part.depth), max(length, part._length)
        result.depth, result._length = depth + 1, length
        if length <= _SHORT_SUM or 2 * depth > length:
            result._add_up()
        return result

    def _add_up(self) -> None:
        modulus = self.system.curve.r if self.system else _EVERY_MODULUS
        deferred, weights = [self], {id(self): 1}
        for node in deferred:
            for _, part in node._parts:
                if part.depth and id(part) not in weights:
                    weights[id(part)] = 0
                    deferred.append(part)
        sums: Terms = {}
        # Deepest first, so that a sum used twice has its whole weight before it passes that on.
        for node in sorted(deferred, key=lambda node: -node.depth):
            outer = weights.pop(id(node)) % modulus
            for weight, part in node._parts:
                if part.depth:
                    weights[id(part)] += outer * weight
                elif factor := outer * weight:
                    for wire, coefficient in part._terms.items():
                        sums[wire] = sums.get(wire, 0) + factor * coefficient
        self._terms = {wire: reduced for wire, total in sums.items() if (reduced := total % modulus)}
        self._parts, self.depth, self._length = (), 0, len(self._terms)

    @property
    def value(self) -> "LinearCombination":
        return self

    @property
    def terms(self) -> Terms:
        if self.depth:
            self._add_up()
        return self._terms

    @property
    def constant(self) -> int | None:
        """Its value, if that depends on no variable."""
        return self.terms.get(0, 0) % curve_of(self.system).r if self.terms.keys() <= {0} else None

    @property
    def wire(self) -> int | None:
        """The wire that it equals, if it is just one."""
        return next(iter(self.terms)) if len(self.terms) == 1 and 1 in self.terms.values() else None

    def pattern(self, wires: Mapping[int, int]) -> Hashable:
        return LinearCombination, *((wires[wire], coefficient) for wire, coefficient in self.terms.items())

    def moved(self, system: System, wires: Mapping[int, int]) -> Self:
        terms = {wires[wire]: coefficient for wire, coefficient in self.terms.items()}
        return type(self)(system, terms) if self.system else self

    def __repr__(self) -> str:
        shown = [
            f"{signed(coefficient, curve_of(self.system))}" + (f"*v{wire}" if wire else "")
            for wire, coefficient in sorted(self.terms.items())[:_TERMS_SHOWN]
        ]
        rest = ["..."] if len(self.terms) > _TERMS_SHOWN else []
        return f"LinearCombination({' + '.join(shown + rest).replace('+ -', '- ') or 0})"


def common_system(first: Any, second: Any) -> Any:
    """Constants belong to no system, and go with any."""
    if first is not None and second is not None and first is not second:
        raise InputError(
            "variables of two constraint systems cannot be mixed: "
            "give a template its variables as arguments, or use repeat() to put one system in the other"
        )
    return first or second


def curve_of(system: System | None) -> Curve:
    return system.curve if system else DEFAULT_CURVE


def signed(value: int, curve: Curve) -> int:
    """The representative nearest to zero, so that r - 1 reads as -1."""
    return (value + curve.r // 2) % curve.r - curve.r // 2
