"""An NVIDIA GPU as a device. It works in the primary context, which Numba and CuPy share."""

import collections
import contextlib
import ctypes
import struct
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from field.device.base import (
    Device,
    DeviceArray,
    DeviceError,
    Event,
    HostArray,
    Launch,
    OutOfMemoryError,
    PinningError,
    Recording,
    Stream,
    check_transfer,
    host_layout,
)
from field.device.card import Card, bus_rate
from field.device.compiling.cuda_compiler import cubin_of, numba_cuda
from field.device.compiling.precompile import filling_cubin_cache
from field.device.driver import driver, output_of
from field.device.host import core_count, host_memory
from field.device.kernel import MOST_WORDS, Kernel
from field.device.kinds import Kind, size_of
from field.device.order import this_thread
from field.workers import map_in_threads

# Values from cuda.h.
_MULTIPROCESSOR_COUNT, _INTEGRATED, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 18, 75, 76
_CLOCK_KHZ, _MEMORY_CLOCK_KHZ, _MEMORY_BUS_BITS, _PCI_DOMAIN, _PCI_BUS, _PCI_DEVICE = 13, 36, 37, 50, 33, 34
_NON_BLOCKING_STREAM = 1
_PARAMETER_BUFFER, _PARAMETER_BUFFER_SIZE = 1, 2
_KERNEL_NODE = struct.Struct("P7IPP")
"""CUDA_KERNEL_NODE_PARAMS_v1: the function, the grid, the block, shared bytes, and two ways to give arguments."""
_MEMSET_NODE = struct.Struct("QNIINN")
"""CUDA_MEMSET_NODE_PARAMS: the address, a pitch, the value, its size, the width and the height."""

_SHARED_MEMORY_RATE = 200.0
"""GB/s, as of a Jetson Orin."""
_LEAST_PINNED_BY_NUMBA = 1 << 26
"""Bytes. Smaller arrays come straight from the driver: importing `numba.cuda` takes longer than a small proof."""
_LAUNCHES_PER_MARK, _MARKS_AHEAD = 128, 4
"""A launch blocks once about a thousand are queued, and would hold the GIL meanwhile. We wait sooner, without it."""


class CudaEvent(Event):
    def __init__(self, device: "CudaDevice") -> None:
        self._device = device
        try:
            self.handle = device.spare_events.pop()
        except IndexError:
            self.handle = output_of(device.quick.cuEventCreate, 0)

    def __del__(self) -> None:
        if hasattr(self, "handle"):
            self._device.spare_events.append(self.handle)

    def synchronize(self) -> None:
        if not self._device.quick.cuEventQuery(self.handle):
            self._device.blocking.cuEventSynchronize(self.handle)
        this_thread.follow(self.causes)

    def seconds_since(self, earlier: Event) -> float:
        assert isinstance(earlier, CudaEvent)
        call = self._device.quick.cuEventElapsedTime
        return float(output_of(call, earlier.handle, self.handle, kind=ctypes.c_float)) / 1000


class CudaStream(Stream):
    """One thread at a time may launch on a stream."""

    device: "CudaDevice"

    def __init__(self, device: "CudaDevice", name: str, urgent: bool) -> None:
        super().__init__(device, name)
        least, greatest = ctypes.c_int(), ctypes.c_int()
        device.quick.cuCtxGetStreamPriorityRange(ctypes.byref(least), ctypes.byref(greatest))
        priority = (greatest if urgent else least).value
        self._handle = output_of(device.blocking.cuStreamCreateWithPriority, _NON_BLOCKING_STREAM, priority)
        weakref.finalize(self, device.discard, "cuStreamDestroy_v2", self._handle).atexit = False
        self._words, self._size = (ctypes.c_int64 * MOST_WORDS)(), ctypes.c_size_t()
        self._parameters = (ctypes.c_void_p * 5)(
            _PARAMETER_BUFFER, ctypes.addressof(self._words), _PARAMETER_BUFFER_SIZE, ctypes.addressof(self._size), 0
        )
        self._launches = 0
        self._marks: collections.deque[Event] = collections.deque()

    def launch(self, kernel: Kernel, blocks: int, *arguments: DeviceArray | int) -> None:
        if not blocks:
            return
        function = self.device.function_of(kernel)
        self._set_parameters(kernel, arguments)
        self.device.quick.cuLaunchKernel(
            function, blocks, 1, 1, kernel.threads, 1, 1, 0, self._handle, None, self._parameters
        )
        self._launches += 1
        if self._launches % _LAUNCHES_PER_MARK == 0:
            self._marks.append(self.record())
            if len(self._marks) > _MARKS_AHEAD:
                self._marks.popleft().synchronize()

    def _set_parameters(self, kernel: Kernel, arguments: tuple[DeviceArray | int, ...]) -> None:
        words = kernel.pack(arguments)
        struct.pack_into(f"{len(words)}q", self._words, 0, *words)
        self._size.value = 8 * len(words)

    def replayer(self, recording: Recording) -> Callable[[], None]:
        """The steps become a CUDA graph, which one driver call launches."""
        device, last = self.device, list[int]()
        graph = output_of(device.quick.cuGraphCreate, 0)
        try:
            for step in recording.steps:
                after = graph, (ctypes.c_void_p * 1)(*last), len(last)
                if isinstance(step, Launch):
                    function, sizes = device.function_of(step.kernel), (step.blocks, 1, 1, step.kernel.threads, 1, 1)
                    self._set_parameters(step.kernel, step.arguments)
                    node = _KERNEL_NODE.pack(function, *sizes, 0, 0, ctypes.addressof(self._parameters))
                    last = [output_of(device.quick.cuGraphAddKernelNode, *after, node)]
                else:
                    node = _MEMSET_NODE.pack(step.array.address, 0, step.byte, 1, step.array.nbytes, 1)
                    last = [output_of(device.quick.cuGraphAddMemsetNode, *after, node, device._context)]
            executable = output_of(device.blocking.cuGraphInstantiateWithFlags, graph, 0)
        finally:
            device.discard("cuGraphDestroy", graph)

        def replay() -> None:
            device.quick.cuGraphLaunch(executable, self._handle)

        weakref.finalize(replay, device.discard, "cuGraphExecDestroy", executable).atexit = False
        return replay

    def upload(self, destination: DeviceArray, source: HostArray, pinned: bool = False) -> None:
        check_transfer(destination, source)
        if source.nbytes:
            calls = self.device.quick if pinned else self.device.blocking
            calls.cuMemcpyHtoDAsync_v2(destination.address, source.ctypes.data, source.nbytes, self._handle)

    def download(self, destination: HostArray, source: DeviceArray, pinned: bool = False) -> None:
        check_transfer(source, destination)
        if source.nbytes:
            calls = self.device.quick if pinned else self.device.blocking
            calls.cuMemcpyDtoHAsync_v2(destination.ctypes.data, source.address, source.nbytes, self._handle)

    def copy(self, destination: DeviceArray, source: DeviceArray) -> None:
        if source.nbytes:
            target = destination[: len(source)]
            self.device.quick.cuMemcpyDtoDAsync_v2(target.address, source.address, source.nbytes, self._handle)

    def fill(self, array: DeviceArray, byte: int = 0) -> None:
        if array.nbytes:
            self.device.quick.cuMemsetD8Async(array.address, byte, array.nbytes, self._handle)

    def record(self) -> Event:
        event = CudaEvent(self.device)
        self.device.quick.cuEventRecord(event.handle, self._handle)
        event.causes = self.order.follow(this_thread.causes)
        return event

    def wait(self, event: Event) -> None:
        assert isinstance(event, CudaEvent)
        self.device.quick.cuStreamWaitEvent(self._handle, event.handle, 0)
        self.order.follow(event.causes)


class _Allocation:
    def __init__(self, device: "CudaDevice", size: int) -> None:
        self.address = output_of(device.blocking.cuMemAlloc_v2, size)
        weakref.finalize(self, device.discard, "cuMemFree_v2", self.address).atexit = False


class CudaDevice(Device):
    is_gpu = True

    def __init__(self, index: int) -> None:
        self.index, self.name, self._driver = index, f"cuda:{index}", driver()
        calls = self._driver.blocking
        handle = output_of(calls.cuDeviceGet, index, kind=ctypes.c_int)
        model = ctypes.create_string_buffer(256)
        calls.cuDeviceGetName(model, len(model), handle)
        self.description = model.value.decode()

        def read(attribute: int) -> int:
            return int(output_of(calls.cuDeviceGetAttribute, attribute, handle, kind=ctypes.c_int))

        self.processors = read(_MULTIPROCESSOR_COUNT)
        self.capability = read(_CAPABILITY_MAJOR), read(_CAPABILITY_MINOR)
        self.is_integrated = bool(read(_INTEGRATED))
        self.card = Card(
            self.description,
            self.processors,
            clock_ghz=read(_CLOCK_KHZ) / 1e6,
            memory_bytes=output_of(calls.cuDeviceTotalMem_v2, handle, kind=ctypes.c_size_t),
            # Data moves on both edges of the clock. A GPU that shares the host's memory may not know that clock.
            memory_gb_per_second=2 * read(_MEMORY_CLOCK_KHZ) * read(_MEMORY_BUS_BITS) / 8e6 or _SHARED_MEMORY_RATE,
            bus_gb_per_second=bus_rate(f"{read(_PCI_DOMAIN):04x}:{read(_PCI_BUS):02x}:{read(_PCI_DEVICE):02x}.0"),
        )
        self._context = output_of(calls.cuDevicePrimaryCtxRetain, handle)
        self._functions: dict[Kernel, int] = {}
        self._loading = threading.Lock()
        self.spare_events: list[int] = []
        self._numba_has_pinned = False

    # Each call names its context, since a new thread has none and a caller may have chosen another GPU.
    @property
    def quick(self) -> Any:
        self._driver.quick.cuCtxSetCurrent(self._context)
        return self._driver.quick

    @property
    def blocking(self) -> Any:
        self._driver.quick.cuCtxSetCurrent(self._context)
        return self._driver.blocking

    def discard(self, call: str, handle: int) -> None:
        with contextlib.suppress(DeviceError):  # a poisoned context has nothing left to free
            getattr(self.blocking, call)(handle)

    def function_of(self, kernel: Kernel) -> int:
        if kernel not in self._functions:
            cubin = cubin_of(kernel, self.capability)
            with self._loading:
                if kernel not in self._functions:
                    module = output_of(self.blocking.cuModuleLoadData, cubin)
                    self._functions[kernel] = output_of(self.blocking.cuModuleGetFunction, module, kernel.name.encode())
        return self._functions[kernel]

    def compiling(
        self, kernels: Iterable[Kernel], on_host: Iterable[Kernel] = ()
    ) -> contextlib.AbstractContextManager[None]:
        missing = (kernel for kernel in kernels if kernel not in self._functions)
        return filling_cubin_cache(missing, self.capability, on_host)

    def prepare(self, kernels: Iterable[Kernel]) -> None:
        missing = [kernel for kernel in kernels if kernel not in self._functions]
        with self.compiling(missing):
            pass  # leaving the block waits for the helpers
        on_gpu = [kernel for kernel in missing if kernel.threads > 1]  # the others are loaded at their first use
        map_in_threads(self.function_of, on_gpu, core_count())  # the assembler runs without the GIL

    def empty(self, kind: Kind, length: int) -> DeviceArray:
        try:
            allocation = _Allocation(self, max(1, length * size_of(kind)))
        except OutOfMemoryError:
            raise OutOfMemoryError(
                f"{self.name} has no room for {length * size_of(kind)} bytes: {self.memory()[0]} are free"
            ) from None
        return DeviceArray(self, kind, length, allocation.address, allocation)

    def _numba(self) -> Any:
        """`numba.cuda`, with this GPU as its current one."""
        cuda = numba_cuda()
        self._driver.quick.cuCtxSetCurrent(self._context)
        return cuda

    def pinned(self, kind: Kind, length: int) -> HostArray:
        (shape, dtype), size = host_layout(kind, length), length * size_of(kind)
        if not size:
            return np.empty(shape, dtype)
        try:
            if size < _LEAST_PINNED_BY_NUMBA:
                return np.ndarray(shape, dtype, self._pinned_bytes(size))
            cuda, self._numba_has_pinned = self._numba(), True
            array: HostArray = cuda.pinned_array(shape, dtype)
        except Exception as error:
            if not isinstance(error, OutOfMemoryError) and "OUT_OF_MEMORY" not in str(error):
                raise
            raise PinningError(
                f"no room for {size:,} more bytes of pinned host memory: use --transfer staged, or lower --host-memory"
            ) from error
        return array

    def _pinned_bytes(self, size: int) -> Any:
        address = output_of(self.blocking.cuMemHostAlloc, size, 0)
        memory = (ctypes.c_ubyte * size).from_address(address)
        weakref.finalize(memory, self.discard, "cuMemFreeHost", address).atexit = False
        return memory

    def release_dropped(self) -> None:
        if self._numba_has_pinned:
            self._numba().current_context().memory_manager.deallocations.clear()

    @contextlib.contextmanager
    def registered(self, array: HostArray) -> Iterator[None]:
        self.blocking.cuMemHostRegister_v2(array.ctypes.data, array.nbytes, 0)
        try:
            yield
        finally:
            self.discard("cuMemHostUnregister", array.ctypes.data)

    def stream(self, name: str = "main", urgent: bool = False) -> Stream:
        return CudaStream(self, name, urgent)

    def memory(self) -> tuple[int, int]:
        if self.is_integrated:  # the driver would count the page cache as used
            return host_memory()
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self.blocking.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
        return free.value, total.value
