"""Fp, Fr and Fp2 as Numba value types: uint64 limbs in Montgomery form, always below the modulus."""

from collections.abc import Iterable
from typing import Annotated, Protocol, Self

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from field.device.kinds import LIMB, Array, LimbsType, declare_layout
from field.parameters import P, R


class FieldType(LimbsType):
    """A prime field, or with `base` its extension by u^2 = -1, whose elements are stored as c0, then c1."""

    def __init__(self, name: str, modulus: int, base: "FieldType | None" = None) -> None:
        self.modulus, self.base, self.degree = modulus, base or self, 2 if base else 1
        self.component_limbs = -(-modulus.bit_length() // 64)
        self.radix = 2 ** (64 * self.component_limbs)
        self._radix_inverse = pow(self.radix, -1, modulus)
        super().__init__(name, self.degree * self.component_limbs)

    def pack(self, components: Iterable[int], montgomery: bool = True) -> NDArray[np.uint64]:
        """Integers as a row of limbs an element. Fp2 takes two integers for each."""
        factor, size = self.radix if montgomery else 1, 8 * self.component_limbs
        raw = bytearray().join((value * factor % self.modulus).to_bytes(size, "little") for value in components)
        return np.frombuffer(raw, np.uint64).reshape(-1, self.limbs)

    def unpack(self, limbs: NDArray[np.uint64], montgomery: bool = True) -> list[int]:
        """The inverse of `pack`."""
        factor = self._radix_inverse if montgomery else 1
        raw, size = limbs.tobytes(), 8 * self.component_limbs
        return [int.from_bytes(raw[i : i + size], "little") * factor % self.modulus for i in range(0, len(raw), size)]


Fr = FieldType("Fr", R)
Fp = FieldType("Fp", P)
Fp2 = FieldType("Fp2", P, base=Fp)
FIELDS = Fr, Fp, Fp2


def layout_of(field: FieldType) -> ir.Type:
    return ir.LiteralStructType([LIMB] * field.limbs)


declare_layout(FieldType, layout_of)


class Element(Protocol):
    """A field element as a kernel sees it."""

    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __neg__(self) -> Self: ...


def _same_field(field: FieldType) -> FieldType:
    return field


FrArray = Annotated[Array[Element], Fr]
ElementArray = Annotated[Array[Element], _same_field]
"""An array over whichever field the kernel is declared for."""
