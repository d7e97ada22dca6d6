"""G1 and G2 on the host: their kinds, and points as plain integers."""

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

Coordinates = Any
"""`G1Coordinates` or `G2Coordinates`, according to the group."""


@dataclass(frozen=True, eq=False, repr=False)
class Group:
    name: str
    field: FieldType
    generator: GroupPoint

    def __repr__(self) -> str:
        return self.name

    def __call__(self, coordinates: Coordinates) -> GroupPoint:
        """A point from plain coordinates, which are checked, or from None."""
        return self.generator.of(coordinates)

    def from_bytes(self, data: bytes) -> GroupPoint:
        """A point, compressed or not."""
        return self.generator.from_bytes(data)

    @property
    def infinity(self) -> GroupPoint:
        return self(None)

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

    def pack(self, points: Iterable[Coordinates]) -> NDArray[np.uint64]:
        """Affine points as rows of limbs."""
        components: list[int] = []
        for point in points:
            if not point:
                components += [0] * (2 * self.field.degree)
            else:
                components += point if self.field.degree == 1 else (*point[0], *point[1])
        return self.field.pack(components).reshape(-1, 2 * self.field.limbs)

    def unpack(self, limbs: NDArray[np.uint64]) -> list[Coordinates]:
        """The inverse of `pack`."""
        values: list[Any] = self.field.unpack(limbs)
        if self.field.degree == 2:
            values = list(zip(values[::2], values[1::2], strict=True))
        points = zip(values[::2], values[1::2], strict=True)
        return [None if y in (0, (0, 0)) else (x, y) for x, y in points]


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
