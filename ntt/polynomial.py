"""Polynomials over Fr, with their coefficients on a device."""

import operator
from collections.abc import Iterable
from typing import Any, Self, SupportsIndex

import numpy as np

from field.arrays import scans
from field.arrays.elements import FieldVector, is_scalar_vector
from field.arrays.vector import Vector, check_same_device
from field.device.base import Device
from field.parameters import Curve
from field.values.scalar import Scalar, abbreviate
from ntt import series
from ntt.cosets import Domain
from ntt.one_call import as_vector
from ntt.product_tree import ProductTree

_MOST_BY_HORNER = 32
"""At more points than this, a product tree is faster."""
_SHOWN = 3
"""Terms at each end of a repr."""


def _scalars(values: Any, curve: str | Curve | None, device: str | Device) -> FieldVector:
    if not is_scalar_vector(vector := as_vector(values, curve, device)):
        raise TypeError(f"a polynomial takes an FrVector or integers, not a {type(vector).__name__}")
    return vector


def _trimmed(coefficients: FieldVector) -> FieldVector:
    if not len(coefficients) or coefficients[-1]:
        return coefficients
    nonzero = coefficients != 0
    return coefficients[: len(nonzero) - int(nonzero[::-1].argmax()) if nonzero.any() else 0]


class Polynomial:
    """From its coefficients, lowest first, which are copied. A list is over `curve`, and goes to `device`."""

    __array_ufunc__ = None  # NumPy then leaves `number * polynomial` to us

    coefficients: FieldVector
    """The last is never zero, so the zero polynomial has none."""

    def __init__(self, coefficients: Any, *, curve: str | Curve | None = None, device: str | Device = "auto") -> None:
        vector = _trimmed(_scalars(coefficients, curve, device))
        self.coefficients = vector.copy() if isinstance(coefficients, Vector) else vector

    @classmethod
    def _of(cls, coefficients: FieldVector) -> Self:
        polynomial = object.__new__(cls)
        polynomial.coefficients = _trimmed(coefficients)
        return polynomial

    @classmethod
    def interpolate(cls, points: Any, values: Any, *, curve: str | Curve | None = None) -> Self:
        """The one of least degree with these values, on a `Domain` or at any distinct points."""
        if isinstance(points, Domain):
            return cls._of(points.ntt(_scalars(values, points.curve, points.device), inverse=True))
        if isinstance(values, Vector):
            points = _scalars(points, curve or values._prime.curve, values.device)
        xs = _scalars(points, curve, "auto")
        ys = _scalars(values, xs.field.curve, xs.device)
        check_same_device(xs, ys)
        if len(xs) != len(ys):
            raise ValueError(f"lengths differ: {len(xs)} points and {len(ys)} values")
        tree = ProductTree(xs)
        slopes = tree.evaluate(cls._of(tree.vanishing()).derivative().coefficients)
        if (repeated := np.flatnonzero(slopes == 0)).size:
            raise ValueError(f"point {repeated[0]} is given more than once")
        return cls._of(tree.combine(ys / slopes))

    @classmethod
    def vanishing(cls, points: Any, *, curve: str | Curve | None = None, device: str | Device = "auto") -> Self:
        """The product of x - point over a `Domain`, or over any points."""
        if not isinstance(points, Domain):
            return cls._of(ProductTree(_scalars(points, curve, device)).vanishing())
        coefficients = series.resized(_scalars([points.vanishing_at(0)], points.curve, points.device), len(points) + 1)
        coefficients[-1] = 1
        return cls._of(coefficients)

    @property
    def degree(self) -> int:
        """-1 for the zero polynomial."""
        return len(self.coefficients) - 1

    def __call__(self, where: Any) -> Any:
        """A scalar at one point, or a vector at many: a `Domain`, a vector or a list. At a polynomial, the
        composition."""
        coefficients = self.coefficients
        if isinstance(where, Polynomial):
            return self._after(self._of(self._operand(where)))
        if isinstance(where, Domain):
            remainder = self.divide_by_vanishing(where)[1] if self.degree >= len(where) else self
            return where.ntt(series.resized(remainder.coefficients, len(where)))
        if not isinstance(where, Iterable):
            return coefficients._fold(scans.HORNER, self._constant(where))
        points = coefficients._operand(where if isinstance(where, Vector) else list(where))
        if len(points) > _MOST_BY_HORNER:
            return ProductTree(points).evaluate(coefficients)
        return coefficients._operand([self(point) for point in points])

    def _after(self, inner: Self) -> Self:
        """f(g) = low(g) + g^half high(g), which keeps the long products few."""
        if self.degree < 1:
            return self._of(self.coefficients.copy())
        half = len(self.coefficients) // 2
        low, high = self._of(self.coefficients[:half]), self._of(self.coefficients[half:])
        return low._after(inner) + inner**half * high._after(inner)

    def divide_by_linear(self, point: SupportsIndex) -> tuple[Self, Scalar]:
        """The quotient by x - point, and the remainder, which is the value there."""
        steps = self.coefficients._scan(scans.HORNER, self._constant(point))
        return self._of(steps[1:]), steps[0] if len(steps) else steps.field(0)

    def divide_by_vanishing(self, domain: Domain) -> tuple[Self, Self]:
        """The quotient and the remainder by the polynomial that vanishes on the domain."""
        if not isinstance(domain, Domain):
            raise TypeError(f"expected a Domain, not {type(domain).__name__}")
        # Horner's rule in x^size, whose steps are summed in twice as long a run each time.
        steps = self.coefficients.copy()
        hop = len(domain)
        factor = -domain.vanishing_at(0)
        while hop < len(steps):
            steps[:-hop] = steps[:-hop] + steps[hop:] * factor
            hop, factor = 2 * hop, factor * factor
        return self._of(steps[len(domain) :]), self._of(steps[: len(domain)])

    def derivative(self) -> Self:
        higher = self.coefficients[1:]
        return self._of(higher * higher.powers(1, len(higher), device=higher.device).cumsum())

    def _constant(self, value: Any) -> FieldVector:
        return self.coefficients._operand(self.coefficients.field(value))

    def _operand(self, other: Any) -> FieldVector:
        if isinstance(other, Polynomial):
            return self.coefficients._operand(other.coefficients)
        if not isinstance(other, int | np.integer | Scalar):
            raise TypeError(f"expected a Polynomial or one scalar, not {type(other).__name__}")
        return _trimmed(self._constant(other))

    def __add__(self, other: Any) -> Self:
        shorter, longer = sorted((self.coefficients, self._operand(other)), key=len)
        return self._of(longer.concatenate([longer[: len(shorter)] + shorter, longer[len(shorter) :]]))

    def __neg__(self) -> Self:
        return self._of(-self.coefficients)

    def __sub__(self, other: Any) -> Self:
        return self + self._of(-self._operand(other))

    def __rsub__(self, other: Any) -> Self:
        return -self + other

    def __mul__(self, other: Any) -> Self:
        return self._of(series.product(self.coefficients, self._operand(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, exponent: int) -> Self:
        if (exponent := operator.index(exponent)) < 0:
            raise ValueError("a polynomial has no negative powers")
        if (length := exponent * self.degree + 1) > 2**self.coefficients.field.curve.two_adicity:
            raise ValueError(f"the power would have {length:,} coefficients, more than Fr's largest NTT takes")
        if length < 2:
            return self._of(self._constant(self(0) ** exponent))
        size = 1 << (length - 1).bit_length()
        values = series.transformed(series.resized(self.coefficients, size), size) ** exponent
        return self._of(series.transformed(values, size, inverse=True)[:length])

    def __floordiv__(self, other: Any) -> Self:
        divisor = self._operand(other)
        if not len(divisor):
            raise ZeroDivisionError("division by the zero polynomial")
        if len(divisor) > 2:
            return self._of(series.quotient(self.coefficients, divisor))
        *constant, leading = divisor
        return (self.divide_by_linear(-constant[0] / leading)[0] if constant else self) * leading.inverse()

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        quotient = self // other
        return quotient, self - quotient * other

    def __mod__(self, other: Any) -> Self:
        return divmod(self, other)[1]

    def __truediv__(self, other: Any) -> Self:
        """By a scalar, or by a polynomial that leaves no remainder."""
        quotient, remainder = divmod(self, other)
        if remainder:
            raise ValueError(f"the division leaves a remainder of degree {remainder.degree}: see // and divmod")
        return quotient

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, Polynomial | int | np.integer | Scalar):
            return NotImplemented
        coefficients = self._operand(other)
        return len(coefficients) == len(self.coefficients) and bool((coefficients == self.coefficients).all())

    def __bool__(self) -> bool:
        return self.degree >= 0

    def __repr__(self) -> str:
        powers = np.flatnonzero(self.coefficients != 0)
        low, high = ("".join(map(self._term, part.tolist())) for part in (powers[:_SHOWN], powers[_SHOWN:][-_SHOWN:]))
        text = low + " + ..." * (len(powers) > 2 * _SHOWN) + high
        return f"Polynomial({text.removeprefix(' +').strip() or 0})"

    def _term(self, power: int) -> str:
        value = int(self.coefficients[power])
        modulus = self.coefficients.field.modulus
        sign, value = ("-", modulus - value) if modulus - value < 10**12 else ("+", value)
        factors = [abbreviate(value)] * (value != 1 or not power) + ["x" if power == 1 else f"x^{power}"] * (power > 0)
        return f" {sign} {' '.join(factors)}"
