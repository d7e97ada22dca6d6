"""What vectors of field elements and of points have in common: making, indexing, comparing and converting them."""

import abc
import operator
import pkgutil
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from field import vectors
from field.arrays import plain, rows, sharing
from field.arrays.storage import allocate, copy_into, copy_of, download, empty_like, stored, upload, working_on
from field.device import get_device
from field.device.base import Device, DeviceArray, DeviceError
from field.device.kinds import Kind
from field.fields import FieldType
from field.parameters import Curve
from field.values.scalar import abbreviate

_SHOWN = 3
"""Values at each end of a repr."""


class Vector(abc.ABC):
    """Values on one device. They are held in Montgomery form, which only the `montgomery_limbs` methods show."""

    _kind: ClassVar[Kind]
    _prime: ClassVar[FieldType]
    _width: ClassVar[int]
    """How many integers a value has."""

    __array_ufunc__ = None  # NumPy then leaves `array * vector` to us

    def __init__(self, values: Iterable[Any], *, device: str | Device = "auto", reduce: bool = False) -> None:
        """From integers, or tuples of them. Each must be nearer to 0 than the modulus is, unless `reduce` is set."""
        if isinstance(values, bytes | bytearray | memoryview | str) or not isinstance(values, Iterable):
            raise TypeError(f"expected a list of values, not {type(values).__name__}: see also from_bytes and zeros")
        if isinstance(values, np.ndarray) and values.ndim > self._width.bit_length():
            raise TypeError(f"expected a list of values, not an array of shape {values.shape}: see also from_limbs")
        limbs = plain.plain_limbs(self._prime, self._flatten(values), reduce, self._width)
        self._array = stored(self._from_plain(upload(get_device(device), self._kind, limbs)))

    @classmethod
    def _of(cls, array: DeviceArray) -> Self:
        vector = object.__new__(cls)
        vector._array = stored(array)
        return vector

    @classmethod
    def from_limbs(cls, limbs: NDArray[np.uint64], *, device: str | Device = "auto", reduce: bool = False) -> Self:
        """A copy of plain values: a row of uint64 for each, least significant limb first."""
        if not isinstance(limbs, np.ndarray):
            raise TypeError(f"expected a NumPy array of limbs, not {type(limbs).__name__}")
        sharing.check_shape(cls._kind, limbs.dtype, limbs.shape)
        array = upload(get_device(device), cls._kind, limbs)
        if len(unreduced := cls._unreduced(array)):
            if not reduce:
                raise plain.UnreducedError(int(unreduced[0]) // cls._width, cls._prime)
            integers = cls._prime.unpack(limbs.reshape(-1, cls._prime.limbs)[unreduced], montgomery=False)
            reduced = upload(array.device, cls._prime, cls._prime.pack(integers, montgomery=False))
            rows.scatter(array.view(cls._prime), reduced, unreduced)
        return cls._of(cls._from_plain(array))

    @classmethod
    def from_montgomery_limbs(cls, limbs: Any, *, check: bool = True) -> Self:
        """Shares the memory of a NumPy, CuPy or Numba array of raw limbs, on whichever device it is.

        Without `check` the values are trusted, and invalid ones give wrong results.
        """
        array = sharing.adopt(cls._kind, limbs)
        if check:
            if len(unreduced := cls._unreduced(array)):
                index = unreduced[0] // cls._width
                raise ValueError(f"the limbs of value {index} are not below the modulus of {cls._prime}")
            cls._check_members(array)
        return cls._of(array)

    @classmethod
    def zeros(cls, length: int, *, device: str | Device = "auto") -> Self:
        """Zeros, or points at infinity."""
        array = allocate(get_device(device), cls._kind, checked_length(length))
        with working_on(array.device) as stream:
            stream.fill(array)
        return cls._of(array)

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        if not (parts := list(parts)):
            raise ValueError("there is nothing to concatenate")
        for part in parts:
            if not isinstance(part, cls):
                raise TypeError(f"expected parts of type {cls.__name__}, not {type(part).__name__}")
            check_same_device(parts[0], part)
        whole = empty_like(parts[0]._array, sum(map(len, parts)))
        start = 0
        for part in parts:
            copy_into(whole[start : start + len(part)], part._array)
            start += len(part)
        return cls._of(whole)

    @classmethod
    @abc.abstractmethod
    def _flatten(cls, values: Iterable[Any]) -> list[int]: ...

    @classmethod
    def _unreduced(cls, array: DeviceArray) -> rows.Indices:
        """Counted in integers, of which a value may have several."""
        largest = upload(array.device, cls._prime, cls._prime.pack([-1], montgomery=False))
        return np.flatnonzero(rows.compare(array.view(cls._prime), largest) == rows.ABOVE)

    @classmethod
    def _rescale(cls, out: DeviceArray, array: DeviceArray, limbs_of_factor: NDArray[np.uint64]) -> DeviceArray:
        factor = upload(array.device, cls._prime, limbs_of_factor)
        with working_on(array.device, array) as stream:
            vectors.multiply(stream, out.view(cls._prime), array.view(cls._prime), factor)
        return out

    @classmethod
    def _from_plain(cls, array: DeviceArray) -> DeviceArray:
        """In place."""
        cls._check_members(cls._rescale(array, array, cls._prime.pack([cls._prime.radix])))
        return array

    def _to_plain(self) -> DeviceArray:
        return self._rescale(empty_like(self._array), self._array, self._prime.pack([1], montgomery=False))

    @classmethod
    @abc.abstractmethod
    def _check_members(cls, array: DeviceArray) -> None:
        """Raises unless all of these reduced limbs are values of this type."""

    @abc.abstractmethod
    def _add(self, out: DeviceArray, a: DeviceArray, b: DeviceArray, subtract: bool) -> None:
        """`out` may be `a`, and a `b` of one value stands for all."""

    @property
    def device(self) -> Device:
        return self._array.device

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self._array)

    def to(self, device: str | Device) -> Self:
        """A copy on another device, or this vector if it is there already."""
        target = get_device(device)
        return self if target is self.device else self._of(upload(target, self._kind, download(self._array)))

    def copy(self) -> Self:
        return self._of(copy_of(self._array))

    @abc.abstractmethod
    def tolist(self) -> list[Any]:
        """Plain integers, pairs of them, or points."""

    def to_limbs(self) -> NDArray[np.uint64]:
        """A NumPy copy of the plain values, as `from_limbs` takes them."""
        return download(self._to_plain())

    def montgomery_limbs(self) -> Any:
        """This vector's own memory, as uint64 with a row for each value times 2^(64 limbs), mod the modulus.

        On the CPU it is a NumPy array. On a GPU it is a Numba device array, which `cupy.asarray` takes with no copy.
        """
        return sharing.export(self._array)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("plain values need a copy: montgomery_limbs() shares the raw ones")
        return np.fromiter(self.tolist(), object, len(self)).astype(dtype or object)

    def __reduce__(self) -> tuple[Any, ...]:
        cls = type(self)
        named = cls.__name__ if cls.__module__.startswith("field.") else cls  # our modules may move; a user's is theirs
        return _restore_version_1, (named, download(self._array), self.device.name)

    def __bool__(self) -> bool:
        raise ValueError("the truth of a vector is ambiguous: use len(), or compare it and use any() or all()")

    def __repr__(self) -> str:
        shown = _SHOWN if self._width == 1 else 1
        if len(self) > 2 * shown:
            texts = [*map(abbreviate, self[:shown]), "...", *map(abbreviate, self[-shown:])]
        else:
            texts = list(map(abbreviate, self))
        return f"{type(self).__name__}([{', '.join(texts)}], length={len(self)}, device={self.device.name!r})"

    def __getitem__(self, index: Any) -> Any:
        """A scalar or a point for an integer, a view for a slice with no step, and a copy for any other index."""
        place = self._locate(index)
        part = self._of(self._array[place] if isinstance(place, slice) else rows.gather(self._array, place))
        return next(iter(part)) if isinstance(index, int | np.integer) else part

    def __setitem__(self, index: Any, values: Any) -> None:
        place = self._locate(index)
        source = self._operand(values)._array
        length = place.stop - place.start if isinstance(place, slice) else len(place)
        if len(source) not in (1, length):
            raise ValueError(f"lengths differ: {len(source)} values for {length} places")
        source = rows.stretched(source, length)
        if isinstance(place, slice):
            target = self._array[place]
            copy_into(target, copy_of(source) if abs(target.address - source.address) < source.nbytes else source)
        else:
            rows.scatter(self._array, source, place)

    def _locate(self, index: Any) -> slice | rows.Indices:
        length = len(self)
        if isinstance(index, slice):
            start, stop, step = index.indices(length)
            return slice(start, max(start, stop)) if step == 1 else np.arange(start, stop, step, dtype=np.int64)
        indices = np.asarray(index)
        if indices.dtype == np.bool_ and indices.ndim == 1:
            if len(indices) != length:
                raise IndexError(f"lengths differ: a mask of {len(indices)} for {length} values")
            return np.flatnonzero(indices)
        single = isinstance(index, int | np.integer) and not isinstance(index, bool)
        listed = indices.ndim == 1 and not isinstance(index, tuple) and (indices.dtype.kind in "iu" or not indices.size)
        if not (single or listed):
            raise IndexError("an index is an integer, a slice, a list or array of integers, or a mask")
        if indices.size and not -length <= int(indices.min()) <= int(indices.max()) < length:
            raise IndexError(f"an index is out of range for {length} values")
        indices = indices.astype(np.int64) % max(1, length)
        return slice(int(indices), int(indices) + 1) if single else indices

    @classmethod
    def _coerce(cls, other: Any, beside: "Vector") -> Self:
        """An operand as a vector of this type. A list or an array is many values, and anything else is one."""
        if isinstance(other, Vector):
            if not isinstance(other, cls):
                raise TypeError(f"expected values of {cls.__name__}, not of {type(other).__name__}")
            check_same_device(beside, other)
            return other
        many = isinstance(other, list | range) or (isinstance(other, np.ndarray) and other.ndim > 0)
        try:
            return cls(other if many else [cls._single(other)], device=beside.device)
        except plain.UnreducedError:
            raise ValueError(f"an operand is out of range for {cls._prime}: reduce it by the modulus first") from None

    @classmethod
    def _single(cls, value: Any) -> Any:
        return value

    def _operand(self, other: Any) -> Self:
        return self._coerce(other, self)

    def __eq__(self, other: object) -> Any:
        """A NumPy array of booleans."""
        try:
            operand = self._operand(other)
        except TypeError:
            if isinstance(other, Vector):
                raise
            return NotImplemented
        longer, shorter = (self, operand) if len(self) == common_length(self, operand) else (operand, self)
        return rows.compare(longer._array, shorter._array) == rows.EQUAL

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else ~equal

    def _plus(self, other: Self, subtract: bool) -> Self:
        a = rows.stretched(self._array, common_length(self, other))
        self._add(out := empty_like(a), a, other._array, subtract)
        return self._of(out)

    def __add__(self, other: Any) -> Self:
        return self._plus(self._operand(other), subtract=False)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Self:
        return self._plus(self._operand(other), subtract=True)

    def __rsub__(self, other: Any) -> Self:
        return self._operand(other)._plus(self, subtract=True)

    def __neg__(self) -> Self:
        return self.zeros(len(self), device=self.device)._plus(self, subtract=True)

    @abc.abstractmethod
    def __mul__(self, other: Any) -> Any: ...

    def _assign(self, result: Self) -> Self:
        self[:] = result
        return self

    def __iadd__(self, other: Any) -> Self:
        return self._assign(self + other)

    def __isub__(self, other: Any) -> Self:
        return self._assign(self - other)

    def __imul__(self, other: Any) -> Self:
        return self._assign(self * other)

    def sum(self, axis: None = None, out: None = None) -> Any:
        """A scalar or a point. The arguments are those that `numpy.sum` passes."""
        if axis not in (None, 0, -1) or out is not None:
            raise ValueError("a vector has one axis, and its sum is returned")
        return self._sum()

    def _sum(self) -> Any:
        terms = copy_of(self._array) if len(self) else self.zeros(1, device=self.device)._array
        while (half := len(terms) // 2) > 0:
            self._add(terms[:half], terms[:half], terms[len(terms) - half :], subtract=False)
            terms = terms[: len(terms) - half]
        return self._of(terms)[0]


def _restore_version_1(named: str | type[Vector], montgomery_limbs: NDArray[np.uint64], device: str) -> Vector:
    """Pickles name this function, so it stays. A vector whose device is not here goes to the default one."""
    cls: type[Vector] = pkgutil.resolve_name(f"field.{named}") if isinstance(named, str) else named
    try:
        chosen = get_device(device)
    except DeviceError:
        chosen = get_device()
    return cls._of(upload(chosen, cls._kind, montgomery_limbs))


def twin_on(curve: Curve, default: type[Vector], base: type[Vector], **attributes: object) -> Any:
    """Another curve's counterpart of one of `field`'s types. Its name is its path from there: bn254.FrVector."""
    namespace = {"__doc__": default.__doc__, "__module__": default.__module__, **attributes}
    return abc.ABCMeta(f"{curve.aliases[0]}.{default.__name__}", (base,), namespace)


def checked_length(length: int) -> int:
    if (length := operator.index(length)) < 0:
        raise ValueError(f"a length cannot be {length}")
    return length


def check_same_device(a: Vector, b: Vector) -> None:
    if a.device.name != b.device.name:
        raise ValueError(f"devices differ: {a.device.name} and {b.device.name}; move one vector with .to(device)")


def common_length(a: Vector, b: Vector) -> int:
    """A single value stands for any number."""
    if len(a) != len(b) and 1 not in (len(a), len(b)):
        raise ValueError(f"lengths differ: {len(a)} and {len(b)}")
    return len(b) if len(a) == 1 else len(a)


def whole_values(data: Any, size: int, what: str) -> NDArray[np.uint8]:
    """Bytes, as a row for each value."""
    raw = np.frombuffer(data, np.uint8)
    if len(raw) % size:
        raise ValueError(f"{len(raw)} bytes are not a whole number of {what}, which take {size} bytes each")
    return raw.reshape(-1, size)
