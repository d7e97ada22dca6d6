"""Linear combinations of a constraint system's wires."""

import functools
import heapq
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Protocol, Self, TypeAlias

import numpy as np

from field.parameters import CURVES, Curve
from field.values.scalar import Scalar
from prover.errors import InputError

Terms = dict[int, int]
"""The coefficient of each wire, in 1 .. r - 1. Wire 0 holds the constant 1."""
Operand: TypeAlias = "Linear | Scalar | int"

_EVERY_MODULUS = math.prod(curve.r for curve in CURVES)
"""A constant that belongs to no system yet is kept modulo this, so that it is right in whichever field it meets."""
_LARGEST_FIELD = max(CURVES, key=lambda curve: curve.r)
_NO_TERMS: Terms = {}
_SHORT_SUM, _TERMS_A_STEP = 32, 4
_TERMS_SHOWN = 6
DEPENDS_ON_CURVE = "this constant's value depends on the curve: compute it with `plain`, or add 0 times a variable"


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
        return LinearCombination._sum((1, 1), (self.value, LinearCombination.of(other, self.system)))

    def __sub__(self, other: Operand) -> "LinearCombination":
        return LinearCombination._sum((1, -1), (self.value, LinearCombination.of(other, self.system)))

    def __rsub__(self, other: Operand) -> "LinearCombination":
        return LinearCombination._sum((-1, 1), (self.value, LinearCombination.of(other, self.system)))

    def __neg__(self) -> "LinearCombination":
        return LinearCombination._sum((-1,), (self.value,))

    def __mul__(self, other: Operand) -> "LinearCombination":
        if isinstance(other, int):
            return LinearCombination._sum((other,), (self.value,))
        left, right = self.value, LinearCombination.of(other, self.system)
        # Looking at the terms of a deferred sum would add it up, so the other factor is tried first.
        for scale, rest in ((left, right), (right, left)) if right.depth else ((right, left), (left, right)):
            if scale.terms.keys() <= {0}:
                return LinearCombination._sum((scale.terms.get(0, 0), 0), (rest, scale))
        return left.system.product(left, right)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> "LinearCombination":
        """Dividing by a variable also constrains it not to be 0."""
        divisor = LinearCombination.of(other, self.system)
        if divisor.constant is None:
            return self * divisor.system.inverse(divisor)
        system = common_system(self.system, divisor.system)
        try:
            inverse = pow(divisor.terms.get(0, 0), -1, _modulus_of(system))
        except ValueError:
            raise InputError("cannot divide by the constant 0") from None
        return self * LinearCombination(system, {0: inverse})

    def __rtruediv__(self, other: Operand) -> "LinearCombination":
        return LinearCombination.of(other, self.system) / self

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
    the chain of deferred sums has a step for every few of them. Building a sum term by term thus takes linear time.
    """

    __slots__ = ("_age", "_length", "_parts", "_terms", "_weights", "depth", "least_r", "system")

    def __init__(self, system: System | None, terms: Terms) -> None:
        self.system = system
        self._terms = terms
        self.least_r = 0
        """For a constant of no system: the least r in which the integers given for it are not reduced."""
        self._weights: Sequence[int] = ()
        self._parts: Sequence[LinearCombination] = ()
        self.depth = 0
        """The longest chain of deferred sums that ends here."""
        self._length = len(terms)
        """The terms of the longest operand that has been added up."""
        self._age = 0
        """The longest chain of deferred sums from that operand to here."""

    @staticmethod
    def of(value: Operand, system: System | None = None) -> "LinearCombination":
        """Integers become constants, modulo r. So do scalars, which must be of the system's field if one is given."""
        if isinstance(value, Linear):
            return value.value
        if isinstance(value, Scalar):
            if system:
                require_field(value, system.curve, "a constant")
        elif not isinstance(value, int | np.integer):
            advice = ": use its .value" if hasattr(type(value), "value") else ""
            raise InputError(f"expected a linear combination or an integer, not {type(value).__name__}{advice}")
        constant = int(value) % _EVERY_MODULUS
        return LinearCombination(None, {0: constant} if constant else {})

    @staticmethod
    def weighted_sum(parts: Iterable[tuple[int, Operand]]) -> "LinearCombination":
        """The sum of weight * value."""
        pairs = [(int(weight), LinearCombination.of(value)) for weight, value in parts]
        return LinearCombination._sum(*zip(*pairs, strict=True)) if pairs else LinearCombination(None, {})

    @staticmethod
    def _sum(weights: Sequence[int], parts: Sequence["LinearCombination"]) -> "LinearCombination":
        system = None
        depth = length = age = least_r = 0
        for part in parts:
            if part.system is not system:
                system = common_system(system, part.system)
            if part.least_r > least_r:
                least_r = part.least_r
            if part.depth > depth:
                depth = part.depth
            if part._length > length or (part._length == length and part._age > age):
                length, age = part._length, part._age
        if least_r and system:
            _require_room(least_r, system.curve)
        if length <= _SHORT_SUM:  # then no part is deferred
            result = LinearCombination(system, _added(zip(weights, parts, strict=True), system))
            result.least_r = 0 if system else least_r
            return result
        result = LinearCombination(system, _NO_TERMS)
        result._weights, result._parts = weights, parts
        result.depth, result._length, result._age = depth + 1, length, age + 1
        if _TERMS_A_STEP * age > length:
            result._add_up()
        return result

    def _add_up(self) -> None:
        self._terms = _added(self._leaves(), self.system)
        self._weights, self._parts, self.depth, self._length, self._age = (), (), 0, len(self._terms), 0

    def _leaves(self) -> Iterator[tuple[int, "LinearCombination"]]:
        """The operands below a deferred sum that are not deferred themselves, each with its weight in the whole."""
        modulus, weights, pending = _modulus_of(self.system), {id(self): 1}, [(-self.depth, id(self), self)]
        # Deepest first, so that a sum used twice has its whole weight before it passes that on. Where the weight
        # cancels, as in a difference of two partial sums, all that lies below is skipped.
        while pending:
            node = heapq.heappop(pending)[-1]
            if not (outer := weights.pop(id(node)) % modulus):
                continue
            if not node.depth:
                yield outer, node
            for weight, part in zip(node._weights, node._parts, strict=True):
                if part._length <= _SHORT_SUM:
                    yield outer * weight, part
                elif id(part) in weights:
                    weights[id(part)] += outer * weight
                else:
                    weights[id(part)] = outer * weight
                    heapq.heappush(pending, (-part.depth, id(part), part))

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
    def integer(self) -> int | None:
        """The same, for a gadget that reads its digits."""
        constant = self.constant
        if constant is not None and constant != self.terms.get(0, 0):
            raise InputError(DEPENDS_ON_CURVE)
        return constant

    @property
    def wire(self) -> int | None:
        """The wire that it equals, if it is just one."""
        return next(iter(self.terms)) if len(self.terms) == 1 and 1 in self.terms.values() else None

    def pattern(self, wires: Mapping[int, int]) -> Hashable:
        terms = ((wires[wire], coefficient) for wire, coefficient in self.terms.items())
        return LinearCombination, self.least_r, *terms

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


def unreduced(value: Operand, curve: Curve | None, *, signed: bool = False) -> LinearCombination:
    """A gadget's operand. Arithmetic reduces an integer modulo r, but here that would change what is proved.

    With `signed`, it may be as low as -r / 2. With no curve yet, the first system that it meets tests it.
    """
    operand = LinearCombination.of(value)
    if not isinstance(value, Linear):
        if curve:
            require_field(value, curve, "a constant")
        integer = int(value)
        operand.least_r = integer + 1 if integer >= 0 else -2 * integer if signed else _EVERY_MODULUS
    _require_room(operand.least_r, curve or curve_of(None))
    return operand


def operands(*values: Operand, signed: bool = False) -> list[LinearCombination]:
    """Each one `unreduced`, in the field of the variables among them."""
    system = functools.reduce(common_system, (value.system for value in values if isinstance(value, Unknown)), None)
    return [unreduced(value, system and system.curve, signed=signed) for value in values]


def _require_room(least_r: int, curve: Curve) -> None:
    if least_r > curve.r:
        raise InputError("a constant is outside 0 .. r - 1: reduce it modulo r if that is meant")


def _added(parts: Iterable[tuple[int, LinearCombination]], system: System | None) -> Terms:
    sums, modulus = Terms(), _modulus_of(system)
    for weight, part in parts:
        for wire, coefficient in part._terms.items():
            sums[wire] = sums.get(wire, 0) + weight * coefficient
    return {wire: reduced for wire, total in sums.items() if (reduced := total % modulus)}


def _modulus_of(system: System | None) -> int:
    return system.curve.r if system else _EVERY_MODULUS


def common_system(first: Any, second: Any) -> Any:
    """Constants belong to no system, and go with any."""
    if first is not None and second is not None and first is not second:
        raise InputError(
            "variables of two constraint systems cannot be mixed: "
            "give a template its variables as arguments, or use repeat() to put one system in the other"
        )
    return first or second


def require_field(value: object, curve: Curve, what: str) -> None:
    if isinstance(value, Scalar) and value.modulus != curve.r:
        raise InputError(f"{what} is a value of {value.field_name}, but the circuit is over {curve}'s Fr")


def curve_of(system: System | None) -> Curve:
    return system.curve if system else _LARGEST_FIELD


def signed(value: int, curve: Curve) -> int:
    """The representative nearest to zero, so that r - 1 reads as -1."""
    return (value + curve.r // 2) % curve.r - curve.r // 2
