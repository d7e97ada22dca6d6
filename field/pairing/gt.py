"""A value of the pairing."""

from collections.abc import Sequence
from typing import Self, SupportsIndex

from field.fields import fields_of
from field.pairing.programs import Fp12, Fp12Limbs, cyclotomic_power, program_of
from field.parameters import CURVES, DEFAULT_CURVE, Curve, curve_named
from field.values.scalar import integer_in

_ONE = (1, *[0] * 11)
_ZERO = (0,) * 6
"""In Fp6."""


class Gt:
    """An element of order r in Fp12, on either curve. It multiplies, divides, raises and compares."""

    def __init__(self, curve: Curve, limbs: Fp12Limbs) -> None:
        """Tests nothing: see `pairing`, `one` and `from_bytes`."""
        self.curve = curve
        self._limbs = limbs

    @classmethod
    def one(cls, curve: str | Curve = DEFAULT_CURVE) -> Self:
        curve = curve_named(curve)
        return cls(curve, _limbs_of(_ONE, curve))

    @property
    def coefficients(self) -> tuple[int, ...]:
        """Twelve integers, in the order of arkworks and snarkjs: the Fp2 coefficients of 1, w^2, w^4, w, w^3, w^5."""
        return tuple(fields_of(self.curve).Fp2.unpack(self._limbs[[0, 2, 4, 1, 3, 5]]))

    @property
    def is_one(self) -> bool:
        return self.coefficients == _ONE

    def to_bytes(self, *, compressed: bool = False) -> bytes:
        """The coefficients, little-endian. c0 + c1 w over Fp6 compresses to (c0 + 1) / c1, and 1 to zero."""
        values = self.coefficients
        if compressed:
            values = _quotient((values[0] + 1, *values[1:6], *_ZERO), (*values[6:], *_ZERO), self.curve)[:6]
        return b"".join(value.to_bytes(self.curve.coordinate_bytes, "little") for value in values)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The length tells the curve, and whether it is compressed. Tests that the value has order r."""
        data = bytes(memoryview(data))
        curves = {count * curve.coordinate_bytes: curve for curve in CURVES for count in (6, 12)}
        if not (curve := curves.get(len(data))):
            sizes = ", ".join(f"{size} on {curve}" for size, curve in curves.items())
            raise ValueError(f"a value of the pairing has one of these lengths: {sizes}; not {len(data)}")
        width = curve.coordinate_bytes
        values = tuple(int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width))
        if max(values) >= curve.p:
            raise ValueError("the value has a coefficient that is not below the modulus")
        if len(values) == 6:  # b gives (b + w) / (b - w)
            values = _quotient((*values, 1, *_ZERO[1:]), (*values, -1, *_ZERO[1:]), curve) if any(values) else _ONE
        value = cls(curve, _limbs_of(values, curve))
        # `**` is right only in the cyclotomic subgroup, so that is tested first.
        if not all(
            Gt(curve, program_of(curve, test, 1)(value._limbs)).is_one for test in (_cyclotomic_power, _power_r)
        ):
            raise ValueError(f"the value is outside the subgroup of order r of {curve}")
        return value

    def __mul__(self, other: "Gt") -> "Gt":
        if not isinstance(other, Gt):
            return NotImplemented
        if other.curve != self.curve:
            raise TypeError(f"cannot multiply a value of {self.curve}'s pairing by one of {other.curve}'s")
        return Gt(self.curve, program_of(self.curve, Fp12.__mul__, 2)(self._limbs, other._limbs))

    def __truediv__(self, other: "Gt") -> "Gt":
        if not isinstance(other, Gt):
            return NotImplemented
        return self * Gt(other.curve, program_of(other.curve, Fp12.conjugate, 1)(other._limbs))

    def __pow__(self, exponent: SupportsIndex) -> "Gt":
        r = self.curve.r
        positive = integer_in(exponent, r) % r or r
        return Gt(self.curve, cyclotomic_power(self.curve, self._limbs, positive))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gt) and self._limbs.tobytes() == other._limbs.tobytes()

    def __hash__(self) -> int:
        return hash(self._limbs.tobytes())

    def __reduce__(self) -> tuple[object, ...]:
        return _restore_version_1, (self.curve.name, self.coefficients)

    def __repr__(self) -> str:
        return f"<{self.curve}'s Gt {self.coefficients[0]:#x}, ...>"


def _cyclotomic_power(f: Fp12) -> Fp12:
    """To p^4 - p^2 + 1."""
    return f.frobenius(4) * f / f.frobenius(2)


def _power_r(f: Fp12) -> Fp12:
    return f**f.program.curve.r


def _quotient(dividend: Sequence[int], divisor: Sequence[int], curve: Curve) -> tuple[int, ...]:
    """In Fp12, on coefficients. A divisor of zero gives zero."""
    limbs = program_of(curve, Fp12.__truediv__, 2)(_limbs_of(dividend, curve), _limbs_of(divisor, curve))
    return Gt(curve, limbs).coefficients


def _limbs_of(coefficients: Sequence[int], curve: Curve) -> Fp12Limbs:
    return fields_of(curve).Fp2.pack(coefficients)[[0, 3, 1, 4, 2, 5]]


def _restore_version_1(curve_name: str, coefficients: Sequence[int]) -> Gt:
    curve = curve_named(curve_name)
    return Gt(curve, _limbs_of(coefficients, curve))
