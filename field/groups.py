"""G1 and G2 on the host: their kinds, and their points to and from limbs."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.curve import affine_kind, point_kind
from field.device.kinds import Kind
from field.fields import FieldType, fields_of, name_on
from field.parameters import DEFAULT_CURVE, Curve
from field.values.point import GroupPoint, point_type


@dataclass(frozen=True, eq=False, repr=False)
class Group:
    name: str
    field: FieldType
    generator: GroupPoint

    def __repr__(self) -> str:
        return self.name

    def __call__(self, coordinates: Any) -> GroupPoint:
        """A point from plain coordinates, which are checked."""
        return self.generator.of(coordinates)

    def from_bytes(self, data: bytes) -> GroupPoint:
        """A point, compressed or not."""
        return self.generator.from_bytes(data)

    @property
    def infinity(self) -> GroupPoint:
        return type(self.generator)()

    @property
    def curve(self) -> Curve:
        return self.field.curve

    @functools.cached_property
    def scalars(self) -> FieldType:
        return self.field.scalars

    @functools.cached_property
    def affine(self) -> Kind:
        return affine_kind(self.field)

    @functools.cached_property
    def point(self) -> Kind:
        return point_kind(self.field)

    def pack(self, points: Iterable[GroupPoint]) -> NDArray[np.uint64]:
        """Affine points as rows of limbs."""
        zeros = (0,) * 2 * self.field.degree
        integers = [integer for point in points for integer in point.integers or zeros]
        return self.field.pack(integers).reshape(-1, 2 * self.field.limbs)

    def unpack(self, limbs: NDArray[np.uint64]) -> list[GroupPoint]:
        """The inverse of `pack`."""
        values: list[Any] = self.field.unpack(limbs)
        if self.field.degree == 2:
            values = list(zip(values[::2], values[1::2], strict=True))
        point = type(self.generator)
        return [point(() if y in (0, (0, 0)) else (x, y)) for x, y in zip(values[::2], values[1::2], strict=True)]


@functools.cache
def groups_of(curve: Curve) -> tuple[Group, Group]:
    fields = fields_of(curve)
    return (
        Group(name_on(curve, "G1"), fields.Fp, point_type(curve, 1)(curve.g1_generator)),
        Group(name_on(curve, "G2"), fields.Fp2, point_type(curve, 2)(curve.g2_generator)),
    )


G1, G2 = groups_of(DEFAULT_CURVE)


def group_of(affine: Kind) -> Group:
    field = getattr(affine, "dtype", None)
    if not isinstance(field, FieldType) or affine is not affine_kind(field):
        raise TypeError(f"expected affine points of G1 or G2, not {affine}")
    return groups_of(field.curve)[field.degree - 1]
