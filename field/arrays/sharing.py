"""Raw limbs as arrays of NumPy, Numba or CuPy, and back, with no copy."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from field.arrays.storage import Storage, stored
from field.device import get_device
from field.device.base import Device, DeviceArray, DeviceError, host_layout
from field.device.compiling.cuda_compiler import numba_cuda
from field.device.cuda import CudaDevice
from field.device.driver import output_of
from field.device.kinds import Kind

_LIMB = np.dtype(np.uint64)
_GPU_ALIGNMENT = 16
"""Kernels read two limbs at a time."""
_DEVICE_ORDINAL = 9  # from cuda.h

Interface = dict[str, Any]


def export(array: DeviceArray) -> Any:
    """A NumPy array on the CPU, and a Numba device array on a GPU."""
    assert isinstance(array.owner, Storage)
    array.owner.share()
    shape, _ = host_layout(array.kind, len(array))
    interface = {"shape": shape, "typestr": _LIMB.str, "data": (array.address, False), "strides": None, "version": 3}
    if not isinstance(array.device, CudaDevice):
        # NumPy keeps this as the base of its array, and so the memory alive.
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    cuda = numba_cuda()
    array.device.quick  # noqa: B018 (makes the context current)
    return cuda.from_cuda_array_interface(interface, owner=array)  # with no stream: our work has finished


def adopt(kind: Kind, limbs: Any) -> DeviceArray:
    """The memory of another library's array, which is kept alive."""
    on_host = isinstance(limbs, np.ndarray)
    interface = limbs.__array_interface__ if on_host else getattr(limbs, "__cuda_array_interface__", None)
    if interface is None:
        raise TypeError(f"expected a NumPy array, or one with __cuda_array_interface__, not {type(limbs).__name__}")
    length, address = _check_layout(kind, interface, _LIMB.alignment if on_host else _GPU_ALIGNMENT)
    device = get_device("cpu") if on_host else _gpu_holding(address) if length else get_device("cuda")
    array = stored(DeviceArray(device, kind, length, address, limbs))
    assert isinstance(array.owner, Storage)
    array.owner.share()
    return array


def check_shape(kind: Kind, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    row = host_layout(kind, 0)[0][1:]
    if dtype != _LIMB or shape[1:] != row:
        raise ValueError(f"expected limbs as uint64 of shape (length, {row[0]}), not {dtype} of shape {shape}")


def _check_layout(kind: Kind, interface: Interface, alignment: int) -> tuple[int, int]:
    """Returns the length and the address."""
    shape = tuple(interface["shape"])
    strides = interface.get("strides")
    address, read_only = interface["data"]
    check_shape(kind, np.dtype(interface["typestr"]), shape)
    length, width = shape
    if length and strides and (strides[1] != _LIMB.itemsize or (length > 1 and strides[0] != width * _LIMB.itemsize)):
        raise ValueError("strided limbs cannot be shared: make a C-contiguous copy")
    if length and address % alignment:
        raise ValueError(f"limbs that are not aligned to {alignment} bytes cannot be shared: make a copy")
    if read_only or interface.get("mask") is not None:
        raise ValueError("read-only or masked limbs cannot be shared: make a copy")
    return length, address or 0


def _gpu_holding(address: int) -> Device:
    first = get_device("cuda")
    assert isinstance(first, CudaDevice)
    try:
        index = output_of(first.quick.cuPointerGetAttribute, _DEVICE_ORDINAL, address, kind=ctypes.c_int)
    except DeviceError as error:
        raise ValueError(f"the limbs are not in the memory of a GPU ({error})") from None
    return get_device(f"cuda:{index}")
