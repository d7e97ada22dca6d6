"""One point of G1 or G2. Nothing here takes constant time."""

import functools
import operator
from typing import Any, ClassVar, NamedTuple, Self, SupportsIndex

from field.parameters import DEFAULT_CURVE, Curve
from field.values.compression import compress, decompress
from field.values.scalar import abbreviate, integer_in

_INFINITY_FLAG = 0x40
"""The first byte of uncompressed infinity, on a curve with room for Zcash's flags."""


class _Quadratic(NamedTuple):
    """An element of Fp2 with the operators of an integer, so that one group law serves both groups."""

    c0: int
    c1: int

    def __add__(self, other: Any) -> Any:
        return _Quadratic(self.c0 + other.c0, self.c1 + other.c1)

    def __sub__(self, other: Any) -> Any:
        return _Quadratic(self.c0 - other.c0, self.c1 - other.c1)

    def __mul__(self, other: Any) -> Any:
        (a, b), (c, d) = self, other
        return _Quadratic(a * c - b * d, a * d + b * c)

    def __mod__(self, p: int) -> Any:
        return _Quadratic(self.c0 % p, self.c1 % p)

    def __bool__(self) -> bool:
        return any(self)


_Jacobian = tuple[Any, Any, Any] | None
"""Stands for (x / z^2, y / z^3), or for infinity."""


def _double(point: _Jacobian, p: int) -> _Jacobian:
    if point is None:
        return None
    x, y, z = point
    xx, twice_yy = x * x, (y + y) * y % p
    slope, s, w = (xx + xx + xx) % p, (x + x) * twice_yy % p, twice_yy * twice_yy
    new_x = (slope * slope - s - s) % p
    return new_x, (slope * (s - new_x) - w - w) % p, (y + y) * z % p


def _add_affine(point: _Jacobian, affine: _Jacobian, p: int) -> _Jacobian:
    if point is None or affine is None:
        return point or affine
    x, y, z = point
    zz = z * z % p
    run, rise = (affine[0] * zz - x) % p, (affine[1] * zz * z - y) % p
    if not run:
        return None if rise else _double(point, p)
    run2 = run * run % p
    run3, scaled_x = run * run2 % p, x * run2 % p
    new_x = (rise * rise - run3 - scaled_x - scaled_x) % p
    return new_x, (rise * (scaled_x - new_x) - y * run3) % p, z * run % p


class GroupPoint(tuple[Any, ...]):
    """The tuple (x, y) of affine coordinates, with the group's +, - and multiples in place of a tuple's.

    Infinity is empty and false, and equals None. None and plain coordinates go wherever a point does.
    """

    __slots__ = ()
    __array_ufunc__ = None  # NumPy then leaves `number * point` to us

    curve: ClassVar[Curve]
    degree: ClassVar[int]
    """Of the coordinates' field: 1 in G1, and 2 in G2."""

    @classmethod
    def shaped(cls, value: Any) -> Self:
        """Tests only that the value has the form of this group's points."""
        if isinstance(value, GroupPoint):
            if not isinstance(value, cls):
                raise TypeError(f"expected a point of {cls.__name__}, not of {type(value).__name__}")
            return value
        if value is None:
            return cls()
        try:
            x, y = (_coordinate(each, cls.degree) for each in value)
        except (TypeError, ValueError):
            form = "(x, y)" if cls.degree == 1 else "((x.c0, x.c1), (y.c0, y.c1))"
            raise TypeError(f"a point of {cls.__name__} is {form} in integers, or None for infinity") from None
        return cls((x, y))

    @classmethod
    def of(cls, value: Any) -> Self:
        """Tests that the value is a point of the group."""
        point, curve = cls.shaped(value), cls.curve
        if not point:
            return point
        if not all(0 <= integer < curve.p for integer in point._integers()):
            raise ValueError("the point has a coordinate that is negative or not below the modulus")
        x, y, _ = point._jacobian()
        if (x * x * x - y * y + (curve.b if cls.degree == 1 else _Quadratic(*curve.g2_b))) % curve.p:
            raise ValueError(f"the point is not on the curve of {cls.__name__}")
        if point._times(curve.r):
            raise ValueError(f"the point is on the curve, but outside the subgroup {cls.__name__}")
        return point

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Compressed or not, as the length tells."""
        data, width = bytes(memoryview(data)), cls.curve.coordinate_bytes
        if len(data) == (size := cls.degree * width):
            try:
                return cls.of(decompress(data, cls.curve))
            except ValueError as error:
                raise ValueError(f"the point {str(error).removeprefix('the point ')}") from None
        if len(data) != 2 * size:
            raise ValueError(f"a point of {cls.__name__} takes {size} bytes compressed or {2 * size}, not {len(data)}")
        if data == cls().to_bytes():
            return cls()
        parts = [int.from_bytes(data[at : at + width], "big") for at in range(0, len(data), width)]
        return cls.of(parts if cls.degree == 1 else (parts[1::-1], parts[:1:-1]))

    def to_bytes(self, *, compressed: bool = False) -> bytes:
        """In the encodings of the group's vectors."""
        if compressed:
            return compress(self or None, self.degree, self.curve)
        width = self.curve.coordinate_bytes
        if not self:
            return bytes([_INFINITY_FLAG * (self.curve.spare_bits >= 3)]).ljust(2 * self.degree * width, b"\0")
        return b"".join(integer.to_bytes(width, "big") for integer in self._integers())

    @property
    def x(self) -> Any:
        return self._finite()[0]

    @property
    def y(self) -> Any:
        return self._finite()[1]

    @property
    def is_infinity(self) -> bool:
        return not self

    def _operand(self, other: Any) -> Self:
        return self.shaped(other) if isinstance(other, GroupPoint) else self.of(other)

    def _finite(self) -> Self:
        if not self:
            raise ValueError("infinity has no coordinates")
        return self

    def _integers(self) -> list[int]:
        """In the order of the encodings: c1 before c0."""
        return list(self) if self.degree == 1 else [part for pair in self for part in reversed(pair)]

    def _jacobian(self) -> Any:
        if not self:
            return None
        return (*self, 1) if self.degree == 1 else (_Quadratic(*self[0]), _Quadratic(*self[1]), _Quadratic(1, 0))

    @classmethod
    def _from_jacobian(cls, point: _Jacobian) -> Self:
        if point is None:
            return cls()
        (x, y, z), p = point, cls.curve.p
        if cls.degree == 1:
            inverse: Any = pow(z, -1, p)
        else:
            inverse = _Quadratic(z.c0, -z.c1) * _Quadratic(pow(z.c0**2 + z.c1**2, -1, p), 0) % p
        affine = x * inverse * inverse % p, y * inverse * inverse * inverse % p
        return cls(affine if cls.degree == 1 else map(tuple, affine))

    def _times(self, count: int) -> Self:
        base, total, p = self._jacobian(), None, self.curve.p
        for bit in f"{count:b}":
            total = _double(total, p)
            if bit == "1":
                total = _add_affine(total, base, p)
        return self._from_jacobian(total)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int) and other == 0:  # where Python's sum() starts
            return self
        if other is not None and not isinstance(other, tuple):
            return NotImplemented
        return self._from_jacobian(_add_affine(self._jacobian(), self._operand(other)._jacobian(), self.curve.p))

    __radd__ = __add__

    def __neg__(self) -> Self:
        if not self:
            return self
        (x, y), p = self, self.curve.p
        return type(self)((x, -y % p if self.degree == 1 else (-y[0] % p, -y[1] % p)))

    def __sub__(self, other: Any) -> Any:
        return self + -self._operand(other) if other is None or isinstance(other, tuple) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return (-self).__add__(other)

    def __mul__(self, scalar: Any) -> Any:
        if isinstance(scalar, GroupPoint):
            raise TypeError("points cannot be multiplied together: see pairing()")
        if not isinstance(scalar, SupportsIndex):
            return NotImplemented
        r = self.curve.r
        count = integer_in(scalar, r) % r
        return self._times(count) if 2 * count < r else -self._times(r - count)

    __rmul__ = __mul__

    def __eq__(self, other: object) -> Any:
        if other is None:
            return not self
        if isinstance(other, GroupPoint):
            return type(other) is type(self) and tuple(self) == tuple(other)
        return bool(self) and tuple(self) == other if isinstance(other, tuple) else NotImplemented

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal

    def __hash__(self) -> int:
        return hash(tuple(self) or None)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_version_1, (self.curve, self.degree, tuple(self))

    def __repr__(self) -> str:
        return type(self).__name__ + (abbreviate(self) if self else ".infinity")


def _coordinate(value: Any, degree: int) -> Any:
    if degree == 1:
        return operator.index(value)
    c0, c1 = map(operator.index, value)
    return c0, c1


@functools.cache
def point_type(curve: Curve, degree: int) -> type[GroupPoint]:
    """Calling it on coordinates checks nothing: see `of`. Its name is its group's path from `field`."""
    name = f"G{degree}" if curve == DEFAULT_CURVE else f"{curve.aliases[0]}.G{degree}"
    return type(name, (GroupPoint,), {"__slots__": (), "curve": curve, "degree": degree})


def as_point(coordinates: Any, curve: Curve, degree: int) -> Any:
    """Gives a plain tuple the group's arithmetic, with no test. Infinity stays None, which programs test with `is`."""
    return point_type(curve, degree)(coordinates) if type(coordinates) is tuple else coordinates


def _restore_version_1(curve: Curve, degree: int, coordinates: tuple[Any, ...]) -> GroupPoint:
    return point_type(curve, degree)(coordinates)
