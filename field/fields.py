"""Prime fields and Fp2 as Numba value types: uint64 limbs in Montgomery form, always below the modulus."""

import functools
import hashlib
import secrets
from collections.abc import Callable, Iterable
from dataclasses import astuple
from typing import Annotated, Any, NamedTuple, Protocol, Self

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from field.device.kinds import LIMB, Array, LimbsType, declare_layout
from field.integers import ceil_div
from field.parameters import DEFAULT_CURVE, Curve
from field.values.fp2 import fp2_type
from field.values.scalar import Scalar, integer_in

SCALARS, COORDINATES = ("Fr",), ("Fp", "Fp2")
EVERY_FIELD = (*SCALARS, *COORDINATES)
"""Which of a curve's fields a `kernel_over` is meant for."""

DECLARED: dict[str, "FieldType"] = {}
"""Every field made so far, by its symbol."""
ON_DECLARING: list[Callable[["FieldType"], object]] = []


class FieldType(LimbsType):
    """A field of an odd prime, or with `base` its extension by u^2 = -1, whose elements are stored as c0, then c1."""

    def __init__(self, name: str, modulus: int, base: "FieldType | None" = None, curve: Curve | None = None) -> None:
        self.modulus = modulus
        self.base = base or self
        self.degree = 2 if base else 1
        self._curve = curve
        self.bits = modulus.bit_length()
        # Limbs are moved in pairs, and a sum of two elements must fit them.
        self.component_limbs = 2 * ceil_div(self.bits + 1, 128)
        self.radix = 2 ** (64 * self.component_limbs)
        self._radix_inverse = pow(self.radix, -1, modulus)
        identity = hashlib.sha256(repr((name, modulus, self.degree, curve and astuple(curve))).encode()).hexdigest()
        symbol = "".join(filter(str.isalnum, name.encode("ascii", "ignore").decode())) + "_" + identity[:8]
        super().__init__(name, self.degree * self.component_limbs, symbol)
        if DECLARED.setdefault(symbol, self) is self:
            for observer in ON_DECLARING:
                observer(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return FieldType, (self.name, self.modulus, self.base if self.degree > 1 else None, self._curve)

    @property
    def curve(self) -> Curve:
        if self._curve is None:
            raise TypeError(f"{self} is not a field of a curve")
        return self._curve

    @property
    def scalars(self) -> "FieldType":
        """Fr of this field's curve."""
        return fields_of(self.curve).Fr

    def cast_python_value(self, value: Any) -> Any:
        """`Fr(5)` or `Fp2((5, 7))`, which Numba's types hand to this method. Any integer is reduced."""
        if self.degree > 1:
            return fp2_type(self.modulus)((0, 0)) + value
        return Scalar(integer_in(value, self.modulus) % self.modulus, self.modulus, self.name)

    def random(self) -> Any:
        """A uniform value from the system's generator, fit to be a secret."""
        c0, c1 = (secrets.randbelow(self.modulus) for _ in range(2))
        return self.cast_python_value(c0 if self.degree == 1 else (c0, c1))

    def pack(self, components: Iterable[int], montgomery: bool = True) -> NDArray[np.uint64]:
        """Integers as a row of limbs an element. Fp2 takes two integers for each."""
        factor = self.radix if montgomery else 1
        size = 8 * self.component_limbs
        modulus = self.modulus
        raw = bytearray().join([(int(each) * factor % modulus).to_bytes(size, "little") for each in components])
        return np.frombuffer(raw, np.uint64).reshape(-1, self.limbs)

    def unpack(self, limbs: NDArray[np.uint64], montgomery: bool = True) -> list[int]:
        """The inverse of `pack`."""
        factor = self._radix_inverse if montgomery else 1
        raw = limbs.tobytes()
        size = 8 * self.component_limbs
        return [int.from_bytes(raw[i : i + size], "little") * factor % self.modulus for i in range(0, len(raw), size)]


class Fields(NamedTuple):
    Fr: FieldType
    Fp: FieldType
    Fp2: FieldType


def name_on(curve: Curve, name: str) -> str:
    """What messages call a field or group. Those of the default curve go by their bare names."""
    return name if curve == DEFAULT_CURVE else f"{curve}'s {name}"


@functools.cache
def fields_of(curve: Curve) -> Fields:
    coordinates = FieldType(name_on(curve, "Fp"), curve.p, curve=curve)
    extension = FieldType(name_on(curve, "Fp2"), curve.p, coordinates, curve)
    return Fields(FieldType(name_on(curve, "Fr"), curve.r, curve=curve), coordinates, extension)


Fr, Fp, Fp2 = FIELDS = fields_of(DEFAULT_CURVE)


def layout_of(field: FieldType) -> ir.Type:
    return ir.LiteralStructType([LIMB] * field.limbs)


declare_layout(FieldType, layout_of)


class Element(Protocol):
    """A field element as a kernel sees it."""

    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __neg__(self) -> Self: ...


ElementArray = Annotated[Array[Element], lambda field: field]
"""An array over whichever field a `kernel_over` is declared for."""
ScalarArray = Annotated[Array[Element], lambda field: field.scalars]
"""An array over Fr of that field's curve."""
FrArray = Annotated[Array[Element], Fr]
"""An array over the default curve's Fr, for a `kernel` that serves no other."""
