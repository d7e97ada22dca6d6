"""One element of Fp2 = Fp[u] / (u^2 + 1)."""

import functools
import numbers
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self, SupportsIndex

from field.values.scalar import Scalar, integer_in


def _operator(function: Callable[[int, int, int, int], tuple[int, int]]) -> Callable[["Fp2Value", Any], Any]:
    def apply(self: "Fp2Value", other: Any) -> Any:
        cls = type(self)
        if type(other) is cls:
            c, d = other
        elif type(other) is tuple:
            c, d = map(operator.index, other)
        elif isinstance(other, int | Scalar | numbers.Integral):
            c, d = integer_in(other, cls.modulus), 0
        else:
            return NotImplemented
        c0, c1 = function(self[0], self[1], c, d)
        return cls((c0 % cls.modulus, c1 % cls.modulus))

    return apply


class Fp2Value(tuple[int, int]):
    """The pair (c0, c1) for c0 + c1 u. It has an integer's operators, so one formula serves both G1 and G2."""

    __slots__ = ()
    __array_ufunc__ = None  # NumPy then leaves `number * value` to us

    modulus: ClassVar[int]

    __add__ = __radd__ = _operator(lambda a, b, c, d: (a + c, b + d))
    __sub__ = _operator(lambda a, b, c, d: (a - c, b - d))
    __rsub__ = _operator(lambda a, b, c, d: (c - a, d - b))
    __mul__ = __rmul__ = _operator(lambda a, b, c, d: (a * c - b * d, a * d + b * c))

    def __neg__(self) -> Any:
        return 0 - self

    def __truediv__(self, other: Any) -> Any:
        return self * (self * 0 + other).inverse()

    def __rtruediv__(self, other: Any) -> Any:
        return self.inverse() * other

    def __mod__(self, modulus: int) -> Self:
        return self if modulus == self.modulus else NotImplemented

    def __pow__(self, exponent: SupportsIndex, modulus: int | None = None) -> Any:
        exponent = operator.index(exponent)
        base = self if exponent >= 0 else self.inverse()
        result = type(self)((1, 0))
        for bit in f"{abs(exponent):b}":
            result = result * result * base if bit == "1" else result * result
        return result

    def inverse(self) -> Any:
        if not self:
            raise ZeroDivisionError("zero has no inverse")
        c0, c1 = self
        return type(self)((c0, -c1)) * pow(c0 * c0 + c1 * c1, -1, self.modulus)

    def square_root(self) -> Self:
        """If there is one. It needs p = 3 mod 4.

        With t = (c0 + sqrt(c0^2 + c1^2)) / 2, a root is (sqrt(t), c1 / 2 sqrt(t)) or else (c1 / 2 sqrt(-t), sqrt(-t)).
        The one power t^((p - 3) / 4) gives both the root of t or -t and its inverse.
        """
        c0, c1 = self
        p = self.modulus
        half = (p + 1) // 2
        t = (c0 + pow(c0 * c0 + c1 * c1, (p + 1) // 4, p)) * half % p if c1 else c0
        inverse = pow(t, (p - 3) // 4, p)
        root = inverse * t % p
        other = inverse * c1 * half % p
        return type(self)((root, other) if root * root % p == t else (-other % p, root))

    def __bool__(self) -> bool:
        return any(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_version_1, (self.modulus, *self)


@functools.cache
def fp2_type(modulus: int) -> type[Fp2Value]:
    return type("Fp2", (Fp2Value,), {"__slots__": (), "modulus": modulus})


def _restore_version_1(modulus: int, c0: int, c1: int) -> Fp2Value:
    return fp2_type(modulus)((c0, c1))
