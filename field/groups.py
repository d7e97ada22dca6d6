"""G1 and G2 on the host: their kinds, and points as plain integers."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.curve import affine_kind, point_kind
from field.device.kinds import Kind
from field.fields import FieldType, Fp, Fp2
from field.parameters import G1_GENERATOR, G2_GENERATOR

Coordinates = Any
"""`G1Coordinates` or `G2Coordinates`, according to the group."""


@dataclass(frozen=True, eq=False, repr=False)
class Group:
    name: str
    field: FieldType
    generator: Coordinates

    def __repr__(self) -> str:
        return self.name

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
            if point is None:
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


G1 = Group("G1", Fp, G1_GENERATOR)
G2 = Group("G2", Fp2, G2_GENERATOR)


def group_of(affine: Kind) -> Group:
    for group in (G1, G2):
        if affine is group.affine:
            return group
    raise TypeError(f"expected affine points of G1 or G2, not {affine}")
