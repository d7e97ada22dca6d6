"""One point of G1 or G2. Nothing here takes constant time."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, Self, SupportsIndex

from field.parameters import DEFAULT_CURVE, Curve
from field.values import codec
from field.values.fp2 import fp2_type
from field.values.scalar import abbreviate, integer_in

OFF_CURVE = "is not on the curve"

_Jacobian = tuple[Any, ...]
"""(x, y, z) stands for (x / z^2, y / z^3), and () for infinity."""


def _double(point: _Jacobian, p: int) -> _Jacobian:
    if not point:
        return point
    x, y, z = point
    twice_yy = (y + y) * y % p
    slope = 3 * x * x % p
    s = (x + x) * twice_yy % p
    new_x = (slope * slope - s - s) % p
    return new_x, (slope * (s - new_x) - 2 * twice_yy * twice_yy) % p, (y + y) * z % p


def _add_affine(point: _Jacobian, affine: _Jacobian, p: int) -> _Jacobian:
    if not point or not affine:
        return point or affine
    x, y, z = point
    zz = z * z % p
    run = (affine[0] * zz - x) % p
    rise = (affine[1] * zz * z - y) % p
    if not run:
        return () if rise else _double(point, p)
    run2 = run * run % p
    run3 = run * run2 % p
    scaled_x = x * run2 % p
    new_x = (rise * rise - run3 - scaled_x - scaled_x) % p
    return new_x, (rise * (scaled_x - new_x) - y * run3) % p, z * run % p


class GroupPoint(tuple[Any, ...]):
    """The tuple (x, y) of affine coordinates, with the group's +, - and multiples in place of a tuple's.

    Infinity is empty, and so false. Only `of` and `from_bytes` test that a point is in its group.
    """

    __slots__ = ()
    __array_ufunc__ = None  # NumPy then leaves `number * point` to us

    curve: ClassVar[Curve]
    degree: ClassVar[int]
    """Of the coordinates' field: 1 in G1, and 2 in G2."""
    size: ClassVar[int]
    """In bytes, uncompressed. A compressed point takes half."""
    _coordinate: ClassVar[Any]
    """The type that gives a coordinate its field's arithmetic."""

    @classmethod
    def shaped(cls, value: Any) -> Self:
        """From a point, plain coordinates, or None for no coordinates. Tests only their form."""
        if isinstance(value, cls):
            return value
        if isinstance(value, GroupPoint):
            raise TypeError(f"expected a point of {cls.__name__}, not of {type(value).__name__}")
        if value is None:
            return cls()
        try:
            if cls.degree == 1:
                x, y = value
                return cls((operator.index(x), operator.index(y)))
            (x0, x1), (y0, y1) = value
            return cls.from_integers(list(map(operator.index, (x0, x1, y0, y1))))
        except (TypeError, ValueError):
            form = "(x, y)" if cls.degree == 1 else "((x.c0, x.c1), (y.c0, y.c1))"
            raise TypeError(f"a point of {cls.__name__} is {form} in integers, or its `infinity`") from None

    @classmethod
    def of(cls, value: Any) -> Self:
        """Tests that the value is a point of the group."""
        point = cls.shaped(value)
        if not all(0 <= integer < cls.curve.p for integer in point.integers):
            raise ValueError("the point has a coordinate that is negative or not below the modulus")
        if not point.is_on_curve:
            raise ValueError(f"the point {OFF_CURVE} of {cls.__name__}")
        if point._times(cls.curve.r):
            raise ValueError(f"the point is on the curve, but outside the subgroup {cls.__name__}")
        return point

    @classmethod
    def from_integers(cls, integers: Sequence[int]) -> Self:
        return cls((tuple(integers[:2]), tuple(integers[2:])) if len(integers) == 4 else integers)

    @property
    def integers(self) -> Sequence[int]:
        """(x, y) or (x.c0, x.c1, y.c0, y.c1). Infinity has none."""
        return self[0] + self[1] if self and self.degree == 2 else tuple(self)

    @classmethod
    def decode(cls, data: bytes, montgomery: bool = False) -> Self:
        """A point of the curve, compressed or not, as the length tells. An error's text can follow the point's name."""
        if len(data) not in (cls.size // 2, cls.size):
            raise ValueError(f"takes {cls.size // 2} bytes compressed or {cls.size}, not {len(data)}")
        compressed = len(data) < cls.size
        integers = codec.decompress(data, cls.curve) if compressed else codec.decode(data, cls.curve, montgomery)
        point = cls.from_integers(integers)
        if not point.is_on_curve:
            raise ValueError(codec.NOT_COMPRESSED if compressed else OFF_CURVE)
        return point

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """A point of the group, compressed or not."""
        try:
            point = cls.decode(bytes(memoryview(data)))
        except ValueError as error:
            raise ValueError(f"the point {error}") from None
        return cls.of(point)

    def to_bytes(self, *, compressed: bool = False, montgomery: bool = False) -> bytes:
        """In one of the encodings of `field.values.codec`."""
        if compressed:
            return codec.compress(self.integers, self.size // 2, self.curve)
        return codec.encode(self.integers, self.size, self.curve, montgomery)

    @property
    def x(self) -> Any:
        return self._finite()[0]

    @property
    def y(self) -> Any:
        return self._finite()[1]

    @property
    def is_infinity(self) -> bool:
        return not self

    @property
    def is_on_curve(self) -> bool:
        if not self:
            return True
        x, y = map(self._coordinate, self)
        p = self.curve.p
        integers = self.integers
        return min(integers) >= 0 and max(integers) < p and y * y % p == self.curve.y_squared(x)

    def _operand(self, other: Any) -> Self:
        return self.shaped(other) if isinstance(other, GroupPoint) else self.of(other)

    def _finite(self) -> Self:
        if not self:
            raise ValueError("infinity has no coordinates")
        return self

    def _jacobian(self) -> _Jacobian:
        return tuple(map(self._coordinate, (*self, 1 if self.degree == 1 else (1, 0)))) if self else ()

    @classmethod
    def _from_jacobian(cls, point: _Jacobian) -> Self:
        if not point or not point[2]:
            return cls()
        x, y, z = point
        p = cls.curve.p
        inverse = pow(z, -1, p)
        affine = x * inverse * inverse % p, y * inverse * inverse * inverse % p
        return cls(affine if cls.degree == 1 else map(tuple, affine))

    def _times(self, count: int) -> Self:
        base = self._jacobian()
        total: _Jacobian = ()
        for bit in f"{count:b}":
            total = _double(total, self.curve.p)
            if bit == "1":
                total = _add_affine(total, base, self.curve.p)
        return self._from_jacobian(total)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int) and other == 0:  # where Python's sum() starts
            return self
        if not isinstance(other, tuple):
            return NotImplemented
        return self._from_jacobian(_add_affine(self._jacobian(), self._operand(other)._jacobian(), self.curve.p))

    __radd__ = __add__

    def __neg__(self) -> Self:
        integers = self.integers
        return self.from_integers([*integers[: self.degree], *(-y % self.curve.p for y in integers[self.degree :])])

    def __sub__(self, other: Any) -> Any:
        return self + -self._operand(other) if isinstance(other, tuple) else NotImplemented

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
        if isinstance(other, GroupPoint) and type(other) is not type(self):
            return False
        return tuple.__eq__(self, other)

    __ne__ = object.__ne__
    __hash__ = tuple.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_version_1, (self.curve, self.degree, tuple(self))

    def __repr__(self) -> str:
        return type(self).__name__ + (abbreviate(self) if self else ".infinity")


@functools.cache
def point_type(curve: Curve, degree: int) -> type[GroupPoint]:
    """Calling it on coordinates checks nothing: see `of`. Its name is its group's path from `field`."""
    name = f"G{degree}" if curve == DEFAULT_CURVE else f"{curve.aliases[0]}.G{degree}"
    traits = {"curve": curve, "degree": degree, "size": degree * curve.g1_bytes}
    coordinate = int if degree == 1 else fp2_type(curve.p)
    return type(name, (GroupPoint,), {"__slots__": (), "_coordinate": coordinate, **traits})


def _restore_version_1(curve: Curve, degree: int, coordinates: tuple[Any, ...]) -> GroupPoint:
    return point_type(curve, degree)(coordinates)
