"""Device memory for what no vector holds: a kernel's integers, and its sums of points."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from field.arrays.storage import allocate, download, upload, working_on
from field.arrays.vector import checked_length
from field.curve import Point, affine_kind
from field.device import get_device
from field.device.base import Device, DeviceArray
from field.device.kinds import as_kind, kind_name
from field.groups import group_of
from field.values.point import GroupPoint


class Buffer:
    """Integers or `Point`s that stay on a device between launches. A slice is a view, and NumPy gets a copy."""

    def __init__(self, integers: ArrayLike, *, device: str | Device = "auto") -> None:
        values = np.asarray(integers)
        if values.ndim != 1 or values.dtype.kind not in "iu":
            raise TypeError(f"expected a row of integers, not an array of {values.dtype} and shape {values.shape}")
        self._array = upload(get_device(device), as_kind(values.dtype), values)

    @classmethod
    def _of(cls, array: DeviceArray) -> Self:
        buffer = object.__new__(cls)
        buffer._array = array
        return buffer

    @classmethod
    def zeros(cls, kind: Any, length: int, *, device: str | Device = "auto") -> Self:
        """Zeros of an integer dtype, or points at infinity of `G1.point` or `G2.point`."""
        if not isinstance(held := as_kind(kind), types.Integer) and getattr(held, "instance_class", None) is not Point:
            raise TypeError(f"a Buffer holds integers or a group's `point`: for values of {kind}, make a vector")
        array = allocate(get_device(device), held, checked_length(length))
        with working_on(array.device) as stream:
            stream.fill(array)
        return cls._of(array)

    @property
    def device(self) -> Device:
        return self._array.device

    def __len__(self) -> int:
        return len(self._array)

    def __repr__(self) -> str:
        return f"<Buffer of {len(self):,} {kind_name(self._array.kind)}, on {self.device.name}>"

    def __getitem__(self, index: int | slice) -> Any:
        places = range(len(self))[index]
        if isinstance(places, int):
            return self[places : places + 1].tolist()[0]
        if places.step != 1:
            raise IndexError("a slice of a Buffer is a view, and so has no step")
        return self._of(self._array[places.start : places.start + len(places)])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False or not isinstance(self._array.kind, types.Integer):
            raise ValueError("NumPy gets a copy of a Buffer of integers. For points, use tolist()")
        return np.asarray(download(self._array), dtype)

    def tolist(self) -> list[Any]:
        """Integers, or points, which are tested for their group."""
        values, kind = download(self._array), self._array.kind
        if isinstance(kind, types.Integer):
            return list(values.tolist())
        field, integers = kind.dtype, kind.dtype.unpack(values)
        components = integers if field.degree == 1 else zip(integers[::2], integers[1::2], strict=True)
        coordinates = [field.cast_python_value(each) for each in components]
        return [self._point(*coordinates[i : i + 4]) for i in range(0, len(coordinates), 4)]

    def _point(self, x: Any, y: Any, zz: Any, zzz: Any) -> GroupPoint:
        group = group_of(affine_kind(self._array.kind.dtype))
        return group.infinity if zz in (0, (0, 0)) else group((x * zz.inverse(), y * zzz.inverse()))
