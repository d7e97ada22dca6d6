"""A circuit's module under wasmtime. It can import nothing but `glue.RUNTIME`, so it has no files and no network."""

import hashlib
import itertools
import os
import platform
import resource
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from importlib import metadata
from typing import Any, Generic, TypeVar

import wasmtime

from field.device.cache import cached
from prover.circom import glue
from prover.files.source import Source

T = TypeVar("T")

MAX_MODULE_BYTES = 512 << 20
MAX_MEMORY = 4 << 30
"""All that WebAssembly's 32-bit addresses reach."""
WASM_ERRORS = wasmtime.Trap, wasmtime.WasmtimeError
COMPILE_AGAIN = "compile the circuit again with `circom --wasm`"

_MAX_TABLE_ELEMENTS = 1 << 20
_FIRST_PROCESS = os.getpid()
"""A forked child would wait for the compiler's threads, which it has not inherited."""
_CONFIGURATION_VERSION = 1
"""Part of each cache entry's name."""


class Sandbox:
    """The compiled module, from which any thread may make instances."""

    def __init__(self, source: Source) -> None:
        if source.size > MAX_MODULE_BYTES:
            raise source.error(f"is a module of more than {MAX_MODULE_BYTES >> 20} MiB", "use circom's --c calculator")
        config = wasmtime.Config()
        config.epoch_interruption, config.wasm_memory64, config.wasm_threads, config.wasm_gc = True, False, False, False
        # Reserving 4 GiB of addresses for each memory saves the bounds checks, but `ulimit -v` counts them.
        self._checks_bounds = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
        if self._checks_bounds:
            config.memory_reservation = config.memory_guard_size = 0
            config.memory_reservation_for_growth = 16 << 20
        config.parallel_compilation = not self._checks_bounds and os.getpid() == _FIRST_PROCESS
        self.engine = wasmtime.Engine(config)
        self._tickets, self._epoch, self._epoch_lock = itertools.count(1), 0, threading.Lock()
        try:
            self.circuit = _on_thread(lambda: self._compile(source.read(0, source.size))).result()
        except wasmtime.WasmtimeError as error:
            raise source.error(f"is a damaged or truncated module ({cause_of(error)})") from None
        self.runtime, self.driver = (self._compile(text.encode()) for text in (glue.RUNTIME, glue.DRIVER))
        self.circuit_imports = {(each.module, each.name) for each in self.circuit.imports}

    def _compile(self, code: bytes) -> wasmtime.Module:
        def compile_now() -> wasmtime.Module:
            return wasmtime.Module(self.engine, code)

        settings = _CONFIGURATION_VERSION, metadata.version("wasmtime"), platform.machine(), self._checks_bounds
        stored = cached(
            "wasm", f"{hashlib.sha256(code).hexdigest()} {settings}", lambda: bytes(compile_now().serialize())
        )
        try:
            return wasmtime.Module.deserialize(self.engine, stored)
        except wasmtime.WasmtimeError:  # a machine with another processor shares the cache
            return compile_now()

    def start(self, task: Callable[["Instance"], T], seconds: float, memory: int) -> "Running[T]":
        """Runs the task on a new instance, so that nothing is left of an earlier witness."""
        # An epoch is the engine's, so it counts runs: with one time limit, they expire in the order of their tickets.
        store = wasmtime.Store(self.engine)
        with self._epoch_lock:
            ticket = next(self._tickets)
            store.set_epoch_deadline(ticket - self._epoch)

        def run() -> T:
            with store:
                return task(Instance(self, store, memory))

        def expire() -> None:
            with self._epoch_lock:
                while self._epoch < ticket:
                    self.engine.increment_epoch()
                    self._epoch += 1

        return Running(_on_thread(run), time.monotonic() + seconds, expire)


class Running(Generic[T]):
    def __init__(self, future: Future[T], deadline: float, expire: Callable[[], None]) -> None:
        self._future, self._deadline, self._expire = future, deadline, expire

    def result(self) -> T:
        try:
            self._future.exception(self._seconds_left())
        except TimeoutError:
            self._expire()
        except BaseException:  # Ctrl-C. Expiring now would end the earlier runs of other threads too.
            timer = threading.Timer(self._seconds_left(), self._expire)
            timer.daemon = True
            timer.start()
            raise
        return self._future.result()

    def _seconds_left(self) -> float:
        return min(max(0, self._deadline - time.monotonic()), threading.TIMEOUT_MAX)


def _on_thread(task: Callable[[], T]) -> Future[T]:
    """A call into wasmtime is deaf to Ctrl-C, but the wait for it is not."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="groth16 wasm", daemon=True).start()
    return future


class Instance:
    """The circuit between its runtime and its driver. It lasts as long as the task that it is given to."""

    def __init__(self, sandbox: Sandbox, store: wasmtime.Store, memory: int) -> None:
        self._store = store
        # The limit holds for each memory, so it must admit the glue's.
        limit = max(memory, 2 * glue.JOURNAL_BYTES)
        store.set_limits(memory_size=limit, table_elements=_MAX_TABLE_ELEMENTS, tables=2, memories=3)
        self._linker = wasmtime.Linker(sandbox.engine)
        for part, module in (("runtime", sandbox.runtime), ("circuit", sandbox.circuit), ("driver", sandbox.driver)):
            self._linker.define_instance(store, part, self._linker.instantiate(store, module))

    def _export(self, part: str, name: str) -> Any:
        return self._linker.get(self._store, part, name)

    def call(self, part: str, name: str, *arguments: int) -> Any:
        return self._export(part, name)(self._store, *arguments)

    def read(self, part: str, start: int, stop: int) -> bytearray:
        """From a part's memory, and cut short at its end."""
        content: bytearray = self._export(part, "memory").read(self._store, start, stop)
        return content

    def write(self, part: str, content: bytearray) -> None:
        self._export(part, "memory").write(self._store, content, 0)

    def error_code(self) -> int:
        """What the circuit gave its exception handler, or 0."""
        return int(self._export("runtime", "code").value(self._store))

    def journal(self) -> bytes:
        end = self._export("runtime", "end").value(self._store)
        return bytes(self.read("runtime", 0, end))


def cause_of(error: Exception) -> str:
    """The last line of wasmtime's message, which may quote the module."""
    line = str(error).strip().rpartition("\n")[2].strip().lstrip("0123456789: ")
    return "".join(filter(str.isprintable, line))[:120]
