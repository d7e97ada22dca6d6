"""The CUDA driver's C interface, reached in two ways.

A call that gives up the GIL waits 5 ms to get it back whenever another Python thread is busy, and NVIDIA's own
bindings give it up in every call. A proof enqueues hundreds of things, so calls that only enqueue keep the GIL here
(`quick`), and only those that may block release it (`blocking`).
"""

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_ulonglong, c_void_p
from typing import Any

from field.device.base import DeviceError, OutOfMemoryError

_LIBRARY = "libcuda.so.1"
_OUT_OF_MEMORY, _NOT_INITIALIZED, _STUB_LIBRARY, _NO_DEVICE, _NOT_READY = 2, 3, 34, 100, 600
_AFTER_FORK = 'CUDA does not survive a fork: start this process with multiprocessing.get_context("spawn")'

_SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuDriverGetVersion": [c_void_p],
    "cuDeviceGetCount": [c_void_p],
    "cuDeviceGet": [c_void_p, c_int],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDeviceGetAttribute": [c_void_p, c_int, c_int],
    "cuDeviceTotalMem_v2": [c_void_p, c_int],
    "cuDevicePrimaryCtxRetain": [c_void_p, c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuPointerGetAttribute": [c_void_p, c_int, c_void_p],
    "cuCtxGetStreamPriorityRange": [c_void_p, c_void_p],
    "cuMemGetInfo_v2": [c_void_p, c_void_p],
    "cuMemAlloc_v2": [c_void_p, c_size_t],
    "cuMemFree_v2": [c_void_p],
    "cuMemHostAlloc": [c_void_p, c_size_t, c_uint],
    "cuMemFreeHost": [c_void_p],
    "cuMemHostRegister_v2": [c_void_p, c_size_t, c_uint],
    "cuMemHostUnregister": [c_void_p],
    "cuMemcpyHtoDAsync_v2": [c_void_p, c_void_p, c_size_t, c_void_p],
    "cuMemcpyDtoHAsync_v2": [c_void_p, c_void_p, c_size_t, c_void_p],
    "cuMemcpyDtoDAsync_v2": [c_void_p, c_void_p, c_size_t, c_void_p],
    "cuMemsetD8Async": [c_void_p, c_ubyte, c_size_t, c_void_p],
    "cuModuleLoadData": [c_void_p, c_char_p],
    "cuModuleGetFunction": [c_void_p, c_void_p, c_char_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    "cuGraphCreate": [c_void_p, c_uint],
    "cuGraphAddKernelNode": [c_void_p, c_void_p, c_void_p, c_size_t, c_void_p],
    "cuGraphAddMemsetNode": [c_void_p, c_void_p, c_void_p, c_size_t, c_void_p, c_void_p],
    "cuGraphInstantiateWithFlags": [c_void_p, c_void_p, c_ulonglong],
    "cuGraphLaunch": [c_void_p, c_void_p],
    "cuGraphDestroy": [c_void_p],
    "cuGraphExecDestroy": [c_void_p],
    "cuStreamCreateWithPriority": [c_void_p, c_uint, c_int],
    "cuStreamDestroy_v2": [c_void_p],
    "cuStreamWaitEvent": [c_void_p, c_void_p, c_uint],
    "cuEventCreate": [c_void_p, c_uint],
    "cuEventRecord": [c_void_p, c_void_p],
    "cuEventQuery": [c_void_p],
    "cuEventSynchronize": [c_void_p],
    "cuEventElapsedTime": [c_void_p, c_void_p, c_void_p],
}


class NoGpuError(DeviceError):
    """There is no GPU, or none that this process may see."""


class _Calls:
    """The functions above as attributes. Each raises on failure, and returns false only for "not ready"."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library, self._forked = library, False

    def __getattr__(self, name: str) -> Callable[..., bool]:
        if self._forked:
            raise DeviceError(_AFTER_FORK)
        function = getattr(self._library, name)
        function.argtypes = _SIGNATURES[name]

        def call(*arguments: object) -> bool:
            status = function(*arguments)
            if status and status != _NOT_READY:
                raise self._error(name, status)
            return not status

        setattr(self, name, call)
        return call

    def _error(self, name: str, status: int) -> DeviceError:
        text = c_char_p()
        self._library.cuGetErrorString(status, ctypes.byref(text))
        message = f"{name}: {(text.value or b'unknown error').decode()} ({status})"
        if status == _NOT_INITIALIZED:  # another library may have started CUDA in a parent process
            message += f"; if this process was forked, note that {_AFTER_FORK}"
        kinds = {_OUT_OF_MEMORY: OutOfMemoryError, _STUB_LIBRARY: NoGpuError, _NO_DEVICE: NoGpuError}
        return kinds.get(status, DeviceError)(message)

    def refuse_after_fork(self) -> None:
        """A child must not enter the driver, whose locks may be held by threads that it does not have."""
        self._forked = True
        for name in _SIGNATURES:
            vars(self).pop(name, None)


class Driver:
    def __init__(self) -> None:
        self.quick, self.blocking = _Calls(ctypes.PyDLL(_LIBRARY)), _Calls(ctypes.CDLL(_LIBRARY))
        self.blocking.cuInit(0)
        for calls in self.quick, self.blocking:
            os.register_at_fork(after_in_child=calls.refuse_after_fork)


@functools.cache
def driver() -> Driver:
    """Raises OSError where no driver is installed, and DeviceError where it does not start."""
    return Driver()


def output_of(call: Callable[..., bool], *arguments: object, kind: Any = c_void_p) -> Any:
    """The value that a driver call writes through its first argument."""
    result = kind()
    call(ctypes.byref(result), *arguments)
    return result.value
