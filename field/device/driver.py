"""The CUDA driver's C interface, reached in two ways.

A call that gives up the GIL waits 5 ms to get it back whenever another Python thread is busy, and NVIDIA's own
bindings give it up in every call. A proof enqueues hundreds of things, so calls that only enqueue keep the GIL here
(`quick`), and only those that may block release it (`blocking`).
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_void_p
from typing import Any

from field.device.base import DeviceError, OutOfMemoryError

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_OUT_OF_MEMORY = 2

_SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuDriverGetVersion": [c_void_p],
    "cuDeviceGetCount": [c_void_p],
    "cuDeviceGet": [c_void_p, c_int],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDeviceGetAttribute": [c_void_p, c_int, c_int],
    "cuDevicePrimaryCtxRetain": [c_void_p, c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuPointerGetAttribute": [c_void_p, c_int, c_void_p],
    "cuCtxGetStreamPriorityRange": [c_void_p, c_void_p],
    "cuMemGetInfo_v2": [c_void_p, c_void_p],
    "cuMemAlloc_v2": [c_void_p, c_size_t],
    "cuMemFree_v2": [c_void_p],
    "cuMemHostRegister_v2": [c_void_p, c_size_t, c_uint],
    "cuMemHostUnregister": [c_void_p],
    "cuMemcpyHtoDAsync_v2": [c_void_p, c_void_p, c_size_t, c_void_p],
    "cuMemcpyDtoHAsync_v2": [c_void_p, c_void_p, c_size_t, c_void_p],
    "cuMemcpyDtoDAsync_v2": [c_void_p, c_void_p, c_size_t, c_void_p],
    "cuMemsetD8Async": [c_void_p, c_ubyte, c_size_t, c_void_p],
    "cuModuleLoadData": [c_void_p, c_char_p],
    "cuModuleGetFunction": [c_void_p, c_void_p, c_char_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    "cuStreamCreateWithPriority": [c_void_p, c_uint, c_int],
    "cuStreamDestroy_v2": [c_void_p],
    "cuStreamWaitEvent": [c_void_p, c_void_p, c_uint],
    "cuEventCreate": [c_void_p, c_uint],
    "cuEventRecord": [c_void_p, c_void_p],
    "cuEventQuery": [c_void_p],
    "cuEventSynchronize": [c_void_p],
    "cuEventElapsedTime": [c_void_p, c_void_p, c_void_p],
}
_NOT_READY = 600


class _Calls:
    """The functions above as attributes. Each raises on failure, and returns false only for "not ready"."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Callable[..., bool]:
        function = getattr(self._library, name)
        function.argtypes = _SIGNATURES[name]

        def call(*arguments: object) -> bool:
            status = function(*arguments)
            if status and status != _NOT_READY:
                text = c_char_p()
                self._library.cuGetErrorString(status, ctypes.byref(text))
                reason = (text.value or b"unknown error").decode()
                raise (OutOfMemoryError if status == _OUT_OF_MEMORY else DeviceError)(f"{name}: {reason} ({status})")
            return not status

        setattr(self, name, call)
        return call


class Driver:
    def __init__(self) -> None:
        self.quick, self.blocking = _Calls(ctypes.PyDLL(_LIBRARY)), _Calls(ctypes.CDLL(_LIBRARY))
        self.blocking.cuInit(0)


@functools.cache
def driver() -> Driver:
    """Raises OSError where no driver is installed, and DeviceError where it does not start."""
    return Driver()


def output_of(call: Callable[..., bool], *arguments: object, kind: Any = c_void_p) -> Any:
    """The value that a driver call writes through its first argument."""
    result = kind()
    call(ctypes.byref(result), *arguments)
    return result.value
