"""A value of the pairing."""

from collections.abc import Sequence
from typing import Self, SupportsIndex

from field.fields import fields_of
from field.pairing.programs import Fp12, Fp12Limbs, Program, program_of
from field.parameters import DEFAULT_CURVE, Curve, curve_named
from field.values.scalar import integer_in

_ONE = (1, *[0] * 11)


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
        return Gt(self.curve, Program(self.curve, lambda f: f**positive, 1)(self._limbs))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gt) and self._limbs.tobytes() == other._limbs.tobytes()

    def __hash__(self) -> int:
        return hash(self._limbs.tobytes())

    def __reduce__(self) -> tuple[object, ...]:
        return _restore_version_1, (self.curve.name, self.coefficients)

    def __repr__(self) -> str:
        return f"<{self.curve}'s Gt {self.coefficients[0]:#x}, ...>"


def _limbs_of(coefficients: Sequence[int], curve: Curve) -> Fp12Limbs:
    return fields_of(curve).Fp2.pack(coefficients)[[0, 3, 1, 4, 2, 5]]


def _restore_version_1(curve_name: str, coefficients: Sequence[int]) -> Gt:
    curve = curve_named(curve_name)
    return Gt(curve, _limbs_of(coefficients, curve))
