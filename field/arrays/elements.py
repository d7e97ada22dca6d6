"""Vectors over Fr, Fp and Fp2."""

import functools
import operator
import pkgutil
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Literal, Self, TypeGuard

import numpy as np

from field import vectors
from field.arrays import plain, scans
from field.arrays.storage import download, empty_like, run, upload, working_on
from field.arrays.vector import Vector, checked_length, common_length, twin_on, whole_values
from field.device.base import Device, DeviceArray
from field.device.kernel import kernel_over
from field.device.kinds import U8, U8Array
from field.device.language import lanes
from field.element import one_like, square
from field.fields import EVERY_FIELD, ElementArray, FieldType, Fp, Fp2, Fr, fields_of
from field.groups import groups_of
from field.values.point import GroupPoint
from field.values.scalar import Scalar

_THREADS = 128

ByteOrder = Literal["little", "big"]


@kernel_over(EVERY_FIELD, _THREADS)
def raise_elements(block: int, out: ElementArray, bases: ElementArray, count: int, bits: U8Array, length: int) -> None:
    """Square and multiply, with the exponent's bits from the top."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        base = bases[block * _THREADS + lane]
        result = one_like(base)
        for i in range(length):
            result = square(result)
            if bits[i]:
                result *= base
        out[block * _THREADS + lane] = result


class FieldVector(Vector):
    field: ClassVar[FieldType]

    def __init_subclass__(cls) -> None:
        cls._kind = cls.field
        cls._prime = cls.field.base
        cls._width = cls.field.degree

    @classmethod
    def from_bytes(
        cls, data: bytes, byteorder: ByteOrder = "little", *, device: str | Device = "auto", reduce: bool = False
    ) -> Self:
        """From plain integers of 8 bytes a limb, end to end. An element of Fp2 is c0, then c1."""
        raw = whole_values(data, 8 * cls.field.limbs, f"values of {cls.field}")
        limbs = cls._in_order(raw, byteorder).view(np.uint64).reshape(-1, cls.field.limbs)
        return cls.from_limbs(limbs, device=device, reduce=reduce)

    def to_bytes(self, byteorder: ByteOrder = "little") -> bytes:
        return self._in_order(self.to_limbs().view(np.uint8), byteorder).tobytes()

    @classmethod
    def _in_order(cls, raw: np.ndarray, byteorder: ByteOrder) -> np.ndarray:
        if byteorder not in ("little", "big"):
            raise ValueError("byteorder is 'little' or 'big'")
        return raw if byteorder == "little" else raw.reshape(-1, 8 * cls._prime.limbs)[:, ::-1].copy()

    @classmethod
    def random(cls, length: int, seed: int | None = None, *, device: str | Device = "auto") -> Self:
        """Uniform values, the same for one seed on every device. They are predictable, so never use them as secrets."""
        prime = cls._prime
        generator = np.random.PCG64(seed)
        limbs = np.empty((checked_length(length) * cls.field.degree, prime.limbs), np.uint64)
        top = prime.modulus >> 64 * (prime.limbs - 1)
        filled = 0
        while filled < len(limbs):
            drawn = generator.random_raw((len(limbs) - filled, prime.limbs))
            drawn[:, -1] >>= np.uint64(64 - top.bit_length())
            drawn = drawn[drawn[:, -1] < top]  # on every curve this leaves out under 2^-60 of the field
            limbs[filled : filled + len(drawn)] = drawn
            filled += len(drawn)
        return cls.from_limbs(limbs.reshape(-1, cls.field.limbs), device=device)

    @classmethod
    def powers(cls, base: Any, length: int, *, device: str | Device = "auto") -> Self:
        """1, base, base^2 and so on."""
        result = cls.zeros(length, device=device)
        factor = result._operand(base)._array
        if len(factor) != 1:
            raise TypeError(f"the base of the powers is one value, not {len(factor)}")
        result[:1] = 1
        with working_on(result.device, factor) as stream:
            scans.scan(stream, scans.PRODUCT, result[1:]._array, factor, factor)
        return result

    @classmethod
    def _flatten(cls, values: Iterable[Any]) -> list[int]:
        modulus = cls.field.modulus
        integers = plain.flatten(values, modulus, pairs=cls._width == 2)
        if integers and min(integers) < 0:
            return [integer + modulus if -modulus < integer < 0 else integer for integer in integers]
        return integers

    def tolist(self) -> list[Any]:
        integers = self._prime.unpack(download(self._array))
        return integers if self.field.degree == 1 else list(zip(integers[::2], integers[1::2], strict=True))

    def __iter__(self) -> Iterator[Any]:
        return map(self.field.cast_python_value, self.tolist())

    @classmethod
    def _check_members(cls, array: DeviceArray) -> None:
        """Any reduced limbs are an element."""

    @classmethod
    def _single(cls, value: Any) -> Any:
        return (value, 0) if cls.field.degree == 2 and isinstance(value, int | np.integer | Scalar) else value

    def _add(self, out: DeviceArray, a: DeviceArray, b: DeviceArray, subtract: bool) -> None:
        with working_on(self.device, a, b) as stream:
            (vectors.subtract if subtract else vectors.add)(stream, out, a, b)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Vector) and not isinstance(other, FieldVector):
            return NotImplemented
        if isinstance(other, GroupPoint):
            return self._times_point(other)
        operand = self._operand(other)
        a, b = (self, operand) if len(self) == common_length(self, operand) else (operand, self)
        out = empty_like(a._array)
        with working_on(self.device, a._array, b._array) as stream:
            vectors.multiply(stream, out, a._array, b._array)
        return self._of(out)

    __rmul__ = __mul__

    def _times_point(self, point: GroupPoint) -> Any:
        vector_of_points = pkgutil.resolve_name("field.arrays.points:vector_of_points")  # which imports this module
        points = vector_of_points(groups_of(point.curve)[point.degree - 1])
        return points([point], device=self.device) * self

    def _fold(self, how: int, other: "FieldVector") -> Any:
        if not len(self):
            return self.field(int(how == scans.PRODUCT))
        with working_on(self.device, self._array, other._array) as stream:
            total = scans.fold(stream, how, self._array, other._array)
        return self._of(total)[0]

    def _scan(self, how: int, other: "FieldVector") -> Self:
        out = empty_like(self._array)
        with working_on(self.device, self._array, other._array) as stream:
            scans.scan(stream, how, out, self._array, other._array)
        return self._of(out)

    def _sum(self) -> Any:
        return self._fold(scans.SUM, self)

    def prod(self) -> Any:
        return self._fold(scans.PRODUCT, self)

    def dot(self, other: Any) -> Any:
        """The inner product with as many values."""
        if len(operand := self._operand(other)) != len(self):
            raise ValueError(f"lengths differ: {len(self)} and {len(operand)}")
        return self._fold(scans.DOT, operand)

    __matmul__ = __rmatmul__ = dot

    def cumsum(self) -> Self:
        return self._scan(scans.SUM, self)

    def cumprod(self) -> Self:
        return self._scan(scans.PRODUCT, self)

    def inverse(self) -> Self:
        """Raises ZeroDivisionError if a value is zero."""
        if (zeros := self == self.zeros(1, device=self.device)).any():
            raise ZeroDivisionError(f"value {zeros.argmax()} is zero, which has no inverse")
        out = empty_like(self._array)
        with working_on(self.device, self._array) as stream:
            vectors.invert(stream, out, self._array)
        return self._of(out)

    def __truediv__(self, other: Any) -> Self:
        return self * self._operand(other).inverse()

    def __rtruediv__(self, other: Any) -> Self:
        return self._operand(other) * self.inverse()

    def __pow__(self, exponent: int) -> Self:
        """For any integer. 0 ** 0 is 1."""
        if not isinstance(exponent, int | np.integer | Scalar):
            raise TypeError(f"an exponent is one integer, not {type(exponent).__name__}")
        if (exponent := operator.index(exponent)) < 0:
            return self.inverse() ** -exponent
        if exponent:  # it stays positive, for the sake of a zero base
            exponent = (exponent - 1) % (self.field.modulus**self.field.degree - 1) + 1
        bits = upload(self.device, U8, np.array(list(map(int, f"{exponent:b}")), np.uint8))
        out = empty_like(self._array)
        run(raise_elements[self.field], len(self), out, self._array, len(self), bits, len(bits))
        return self._of(out)

    def __itruediv__(self, other: Any) -> Self:
        return self._assign(self / other)

    def __ipow__(self, exponent: int) -> Self:
        return self._assign(self**exponent)


class FrVector(FieldVector):
    """Scalars: integers modulo r, the order of G1 and G2."""

    field = Fr


class FpVector(FieldVector):
    """Integers modulo p, the coordinates of G1."""

    field = Fp


class Fp2Vector(FieldVector):
    """Pairs (c0, c1) for c0 + c1 u with u^2 = -1, the coordinates of G2."""

    field = Fp2


@functools.cache
def vector_over(field: FieldType) -> type[FieldVector]:
    """The type of vectors over one of a curve's fields."""
    default = (FrVector, FpVector, Fp2Vector)[fields_of(field.curve).index(field)]
    return default if field is default.field else twin_on(field.curve, default, FieldVector, field=field)


def is_scalar_vector(value: object) -> TypeGuard[FieldVector]:
    """Whether it is any curve's `FrVector`."""
    return isinstance(value, FieldVector) and value.field is value.field.scalars
