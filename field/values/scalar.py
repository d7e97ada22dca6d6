"""One element of a prime field."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, SupportsIndex


def _operator(function: Callable[[int, int, int], int]) -> Callable[["Scalar", Any], "Scalar"]:
    def apply(self: "Scalar", other: Any) -> Any:
        if not isinstance(other, int | Scalar) and (hasattr(other, "__len__") or not isinstance(other, SupportsIndex)):
            return NotImplemented
        return self._with(function(self.value, integer_in(other, self.modulus), self.modulus))

    return apply


def _inverse(value: int, modulus: int) -> int:
    if value % modulus == 0:
        raise ZeroDivisionError("zero has no inverse")
    return pow(value, -1, modulus)


@dataclass(frozen=True, eq=False, repr=False)
class Scalar:
    """Arithmetic with integers and with its own field's scalars is modular. `int()` gives the value.

    It is no subclass of int, or code that took it for one would reduce its own arithmetic unawares.
    """

    value: int
    modulus: int
    field_name: str

    __array_ufunc__ = None  # NumPy then leaves `number * scalar` to us

    def _with(self, value: int) -> "Scalar":
        return Scalar(value % self.modulus, self.modulus, self.field_name)

    __add__ = __radd__ = _operator(lambda a, b, modulus: a + b)
    __mul__ = __rmul__ = _operator(lambda a, b, modulus: a * b)
    __sub__ = _operator(lambda a, b, modulus: a - b)
    __rsub__ = _operator(lambda a, b, modulus: b - a)
    __truediv__ = _operator(lambda a, b, modulus: a * _inverse(b, modulus))
    __rtruediv__ = _operator(lambda a, b, modulus: b * _inverse(a, modulus))

    def __neg__(self) -> "Scalar":
        return self._with(-self.value)

    def __mod__(self, modulus: int) -> "Scalar":
        """Only by its own modulus, so that a formula written for integers serves scalars too."""
        if modulus != self.modulus:
            raise TypeError(f"a value of {self.field_name} has no remainder by another number: convert it with int()")
        return self

    def __pow__(self, exponent: SupportsIndex) -> "Scalar":
        base = self if (exponent := operator.index(exponent)) >= 0 else self.inverse()
        return self._with(pow(base.value, abs(exponent), self.modulus))

    def inverse(self) -> "Scalar":
        return self._with(_inverse(self.value, self.modulus))

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, Scalar) and other.modulus != self.modulus:
            return False
        difference = self.__sub__(other)
        return difference if difference is NotImplemented else not difference

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return self.value != 0

    def __index__(self) -> int:
        return self.value

    def __format__(self, specification: str) -> str:
        return format(self.value, specification)

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        negative = self.value - self.modulus
        return f"{self.field_name}({negative if negative > -(10**12) and self.value > -negative else self.value})"


def integer_in(value: Any, modulus: int) -> int:
    """An integer as it is, or the value of a scalar that has this modulus."""
    if isinstance(value, Scalar) and value.modulus != modulus:
        raise TypeError(f"a value of {value.field_name} belongs to another field: convert it with int()")
    return operator.index(value)


def abbreviate(value: Any) -> str:
    """Short integers in decimal, and long ones by the ends of their hexadecimal digits."""
    if isinstance(value, tuple):
        return f"({', '.join(map(abbreviate, value))})" if len(value) else "infinity"
    if (value := int(value)) < 10**12:
        return str(value)
    digits = f"{value:x}"
    return f"0x{digits[:4]}..{digits[-4:]}"
