"""The CPU as a device. Its streams are real threads, so a missing wait fails here as it would on a GPU."""

import ctypes
import functools
import os
import platform
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from field.device.base import (
    Device,
    DeviceArray,
    DeviceError,
    Event,
    HostArray,
    OutOfMemoryError,
    Stream,
    check_transfer,
    host_dtype,
    host_layout,
)
from field.device.compiling.cpu_compiler import load_kernel
from field.device.compiling.precompile import load_kernels
from field.device.host import core_count, host_memory
from field.device.kernel import Kernel
from field.device.kinds import Kind, size_of
from field.device.order import this_thread
from field.workers import Workers

Task = Callable[[], object]


@functools.cache
def _helpers() -> tuple[Workers, int]:
    count = core_count() - 1
    return Workers("groth16 kernel", count), count


os.register_at_fork(after_in_child=_helpers.cache_clear)


def _run(kernel: Kernel, blocks: int, words: list[int], arguments: object) -> None:
    """Runs a kernel on this thread and on any helpers that are free before it ends."""
    function, launch = load_kernel(kernel), (ctypes.c_int64 * (2 + len(words)))(0, blocks, *words)
    workers, count = _helpers()
    statuses, kept_alive = [], [arguments]  # helpers outlive this call if Ctrl-C interrupts the wait for them

    def take_blocks() -> None:
        statuses.append(function((ctypes.c_int64 * 2)(), (ctypes.c_int64 * 2)(), launch))

    def help_in_time(turn: threading.Lock, kept_alive: object) -> None:
        if turn.acquire(blocking=False):
            try:
                take_blocks()
            finally:
                turn.release()

    turns = [threading.Lock() for _ in range(min(blocks - 1, count))]
    try:
        for turn in turns:
            workers.post(functools.partial(help_in_time, turn, kept_alive))
        take_blocks()
    finally:
        # Late helpers are locked out. Lowering the launch's block count would lose a block that one has just claimed.
        for turn in turns:
            turn.acquire()
        kept_alive.clear()
    if any(status > 0 for status in statuses):
        raise DeviceError(f"kernel {kernel.name} raised an exception")


@functools.cache
def _host_dtypes(kernel: Kernel) -> list[np.dtype[Any] | None]:
    """Kept for each kernel, since a Numba type is slow to hash."""
    return [None if kind is None else host_dtype(kind) for kind in kernel.parameters]


def run_on_host(kernel: Kernel, blocks: int, *arguments: HostArray | int) -> None:
    """Runs a kernel over NumPy arrays, in place, and waits for it. An array of limbs stands for any wider kind."""
    words: list[int] = []
    for dtype, argument in zip(_host_dtypes(kernel), arguments, strict=True):
        if not isinstance(argument, np.ndarray):
            if dtype is not None:
                raise TypeError(f"{kernel.name} takes an array as argument {len(words)}")
            words.append(int(argument))
        elif dtype is not None and argument.flags.c_contiguous and argument.dtype == dtype:
            words.append(argument.ctypes.data)
        else:
            kind = kernel.parameters[len(words)]
            raise TypeError(f"{kernel.name} takes {kind or 'an integer'}, contiguous, as argument {len(words)}")
    _run(kernel, blocks, words, arguments)


class CpuEvent(Event):
    def __init__(self) -> None:
        self.pending = threading.Lock()  # a timeline keeps many events, and a threading.Event takes a kilobyte
        self.pending.acquire()
        self.time = 0.0
        self.failure: BaseException | None = None

    def synchronize(self) -> None:
        with self.pending:
            pass
        if self.failure:
            raise DeviceError(f"work on the CPU device failed: {self.failure}") from self.failure
        this_thread.follow(self.causes)

    def seconds_since(self, earlier: Event) -> float:
        assert isinstance(earlier, CpuEvent)
        return self.time - earlier.time


class CpuStream(Stream):
    def __init__(self, device: "CpuDevice", name: str) -> None:
        super().__init__(device, name)
        self._worker = Workers(f"groth16 stream {name}")
        weakref.finalize(self, self._worker.stop).atexit = False  # closing a prover at exit waits for streams
        self._failure: BaseException | None = None

    def _enqueue(self, task: Task) -> None:
        def run() -> None:
            try:
                if not self._failure:
                    task()
            except BaseException as failure:  # sticky, as on CUDA: every later event reports it
                self._failure = failure

        self._worker.post(run)

    def launch(self, kernel: Kernel, blocks: int, *arguments: DeviceArray | int) -> None:
        if blocks:
            load_kernel(kernel)
            self._enqueue(functools.partial(_run, kernel, blocks, kernel.pack(arguments), arguments))

    def upload(self, destination: DeviceArray, source: HostArray, pinned: bool = False) -> None:
        check_transfer(destination, source)
        self._enqueue(lambda: ctypes.memmove(destination.address, source.ctypes.data, source.nbytes))

    def download(self, destination: HostArray, source: DeviceArray, pinned: bool = False) -> None:
        check_transfer(source, destination)
        self._enqueue(lambda: ctypes.memmove(destination.ctypes.data, source.address, source.nbytes))

    def copy(self, destination: DeviceArray, source: DeviceArray) -> None:
        target = destination[: len(source)]
        self._enqueue(lambda: ctypes.memmove(target.address, source.address, source.nbytes))

    def fill(self, array: DeviceArray, byte: int = 0) -> None:
        self._enqueue(lambda: ctypes.memset(array.address, byte, array.nbytes))

    def record(self) -> Event:
        event = CpuEvent()
        event.causes = self.order.follow(this_thread.causes)

        def happen() -> None:
            event.time, event.failure = time.perf_counter(), self._failure
            event.pending.release()

        self._worker.post(happen)
        return event

    def wait(self, event: Event) -> None:
        self._enqueue(event.synchronize)
        self.order.follow(event.causes)


class CpuDevice(Device):
    name, is_gpu = "cpu", False

    def __init__(self) -> None:
        self.processors = core_count()
        self.description = f"{platform.machine()}, {self.processors} core{'s' * (self.processors > 1)}"

    def empty(self, kind: Kind, length: int) -> DeviceArray:
        memory = self.pinned(kind, length)
        return DeviceArray(self, kind, length, memory.ctypes.data, memory)

    def pinned(self, kind: Kind, length: int) -> HostArray:
        try:
            return np.empty(*host_layout(kind, length))
        except MemoryError as error:
            cause = f"no room for {length * size_of(kind):,} bytes of host memory"
            raise OutOfMemoryError(f"{cause}: free some, or allow this process more (ulimit -v)") from error

    def stream(self, name: str = "main", urgent: bool = False) -> Stream:
        return CpuStream(self, name)

    def memory(self) -> tuple[int, int]:
        return host_memory()

    def prepare(self, kernels: Iterable[Kernel]) -> None:
        load_kernels(kernels)
