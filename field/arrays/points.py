"""Vectors over G1 and G2. Every way in checks that points have order r, which the MSM relies on."""

import functools
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from field import encoding
from field.arrays import rows
from field.arrays.compressed import compress_points, decompress_points
from field.arrays.elements import FieldVector, vector_over
from field.arrays.glv import Multiplier
from field.arrays.point_sums import add_points
from field.arrays.storage import allocate, copy_of, download, run, upload, working_on
from field.arrays.vector import Vector, common_length, twin_on, whole_values
from field.device import get_device
from field.device.base import Device, DeviceArray
from field.device.kinds import size_of
from field.groups import G1, G2, Group, groups_of
from field.multiples import FixedBase
from field.subgroup import outsiders
from field.values.point import GroupPoint

_LEAST_FOR_A_TABLE = 64
"""With fewer multiples of one point, making a table costs more than it saves."""


def _decode(points: DeviceArray, big_endian: bool) -> None:
    """In place. Raises for a point that is not on its curve."""
    with working_on(points.device, points) as stream:
        decoder = encoding.Decoder(big_endian)
        decoder.decode(stream, points)
        decoder.check(stream)


class PointVector(Vector):
    """A value is a point. The limbs of infinity are all zero."""

    group: ClassVar[Group]

    def __init_subclass__(cls) -> None:
        cls._kind = cls.group.affine
        cls._prime = cls.group.field.base
        cls._width = 2 * cls.group.field.degree

    @classmethod
    def from_bytes(cls, data: bytes, *, compressed: bool = False, device: str | Device = "auto") -> Self:
        """From Zcash's encoding, as in bellman. BN254 has Ethereum's, and arkworks' when compressed."""
        size = size_of(cls._kind) // (2 if compressed else 1)
        raw = whole_values(data, size, f"{'' if compressed else 'un'}compressed points of {cls.group}")
        if compressed:
            points = decompress_points(cls.group, raw, get_device(device))
        else:
            _decode(points := upload(get_device(device), cls._kind, raw), big_endian=True)
        cls._check_members(points)
        return cls._of(points)

    def to_bytes(self, *, compressed: bool = False) -> bytes:
        if compressed:
            return compress_points(self.group, self._array)
        encoded = copy_of(self._array)
        run(encoding.encode_big_endian[self.group.field], len(self), encoded, len(self))
        return download(encoded).tobytes()

    @classmethod
    def random(cls, length: int, seed: int | None = None, *, device: str | Device = "auto") -> Self:
        """The generator times `FrVector.random(length, seed)`, so the seed gives their logarithms away."""
        return cls._multiples_of(
            cls.group.generator, vector_over(cls.group.scalars).random(length, seed, device=device)
        )

    @classmethod
    def _multiples_of(cls, base: GroupPoint, scalars: FieldVector) -> Self:
        out = allocate(scalars.device, cls._kind, len(scalars))
        factors = scalars._to_plain()
        with working_on(scalars.device) as stream:
            table = FixedBase(stream, cls.group, base, len(out))
            table.multiply(stream, out, factors)
        return cls._of(out)

    @classmethod
    def _flatten(cls, values: Iterable[Any]) -> list[int]:
        integers: list[int] = []
        for index, value in enumerate(values):
            try:
                point = cls.group.generator.shaped(value)
            except TypeError as error:
                raise TypeError(f"value {index}: {error}") from None
            if point and not any(point.integers):  # its limbs would pass for infinity's
                raise ValueError(f"point {index} is not on the curve: for infinity, give the group's `infinity`")
            integers += point.integers or [0] * cls._width
        return integers

    def tolist(self) -> list[GroupPoint]:
        return self.group.unpack(download(self._array))

    @classmethod
    def _check_members(cls, array: DeviceArray) -> None:
        _decode(array, big_endian=False)  # only tests the curve
        with working_on(array.device, array) as stream:
            found = outsiders(stream, array)
        if len(found):
            raise ValueError(f"point {found[0]} is on the curve, but outside the subgroup {cls.group}")

    def _add(self, out: DeviceArray, a: DeviceArray, b: DeviceArray, subtract: bool) -> None:
        run(add_points[self.group.field], len(out), out, a, b, len(b) != 1, subtract, len(out))

    @classmethod
    def _scale(cls, points: DeviceArray, scalars: FieldVector) -> None:
        """In place."""
        with working_on(points.device, points, scalars._array) as stream:
            multiplier = Multiplier(stream, cls.group, len(points))
            multiplier.multiply(points, scalars._array)

    def __mul__(self, other: Any) -> Self:
        """By scalars: an `FrVector`, or integers."""
        scalars = vector_over(self.group.scalars)._coerce(other, self)
        length = common_length(self, scalars)
        if len(self) == 1 and length >= _LEAST_FOR_A_TABLE:
            return self._multiples_of(self[0], scalars)
        products = copy_of(self._array) if len(self) == length else rows.stretched(self._array, length)
        self._scale(products, scalars)
        return self._of(products)

    __rmul__ = __mul__


class G1Vector(PointVector):
    """Points of G1, each (x, y)."""

    group = G1


class G2Vector(PointVector):
    """Points of G2, each ((x.c0, x.c1), (y.c0, y.c1))."""

    group = G2


@functools.cache
def vector_of_points(group: Group) -> type[PointVector]:
    """The type of vectors over one of a curve's groups."""
    default = (G1Vector, G2Vector)[groups_of(group.curve).index(group)]
    return default if group is default.group else twin_on(group.curve, default, PointVector, group=group)
