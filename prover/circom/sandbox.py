"""A circuit's module under wasmtime. It can import nothing but `glue.RUNTIME`, so it has no files and no network."""

import contextlib
import hashlib
import os
import platform
import resource
import weakref
from collections.abc import Iterator
from importlib import metadata
from typing import Any, NamedTuple

import wasmtime

from field.device.compiling.cache import cached
from prover.circom import glue
from prover.circom.limits import Stop, on_thread
from prover.files.source import Source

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


class _Engine(NamedTuple):
    """wasmtime interrupts all that runs in an engine, so each witness in progress has one of its own."""

    engine: wasmtime.Engine
    modules: dict[str, wasmtime.Module]


class Sandbox:
    """The compiled module, from which any thread may make instances."""

    def __init__(self, source: Source) -> None:
        if source.size > MAX_MODULE_BYTES:
            raise source.error(f"is a module of more than {MAX_MODULE_BYTES >> 20} MiB", "use circom's --c calculator")
        # Reserving 4 GiB of addresses for each memory saves the bounds checks, but `ulimit -v` counts them.
        self._checks_bounds = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
        self.code = source.read(0, source.size)
        parts = {"runtime": glue.RUNTIME.encode(), "circuit": self.code, "driver": glue.DRIVER.encode()}
        try:
            self._compiled = on_thread(lambda: {part: self._compile(code) for part, code in parts.items()}).result()
        except wasmtime.WasmtimeError as error:
            raise source.error(f"is a damaged or truncated module ({cause_of(error)})") from None
        self._idle = [self._new_engine()]
        self.modules = self._idle[0].modules
        # Left to the end of the interpreter, they could outlive the library that frees them.
        weakref.finalize(self, _close, self._idle)

    def _configured(self) -> wasmtime.Engine:
        config = wasmtime.Config()
        config.epoch_interruption = True
        config.wasm_memory64 = config.wasm_threads = config.wasm_gc = False
        if self._checks_bounds:
            config.memory_reservation = config.memory_guard_size = 0
            config.memory_reservation_for_growth = 16 << 20
        config.parallel_compilation = not self._checks_bounds and os.getpid() == _FIRST_PROCESS
        return wasmtime.Engine(config)

    def _compile(self, code: bytes) -> bytes:
        engine = self._configured()

        def compile_now() -> bytes:
            return bytes(wasmtime.Module(engine, code).serialize())

        settings = _CONFIGURATION_VERSION, metadata.version("wasmtime"), platform.machine(), self._checks_bounds
        stored = cached("wasm", f"{hashlib.sha256(code).hexdigest()} {settings}", compile_now)
        try:
            wasmtime.Module.deserialize(engine, stored)
        except wasmtime.WasmtimeError:  # a machine with another processor shares the cache
            return compile_now()
        return stored

    def _new_engine(self) -> _Engine:
        engine = self._configured()
        modules = {part: wasmtime.Module.deserialize(engine, code) for part, code in self._compiled.items()}
        return _Engine(engine, modules)

    @contextlib.contextmanager
    def instance(self, memory: int, stop: Stop) -> Iterator["Instance"]:
        """A new one, so that nothing is left of an earlier witness."""
        try:
            own = self._idle.pop()
        except IndexError:
            own = self._new_engine()
        try:
            with wasmtime.Store(own.engine) as store, wasmtime.Linker(own.engine) as linker:
                store.set_epoch_deadline(1)
                # The limit holds for each memory, so it must admit the glue's.
                limit = max(memory, 2 * glue.JOURNAL_BYTES)
                store.set_limits(memory_size=limit, table_elements=_MAX_TABLE_ELEMENTS, tables=2, memories=3)
                with stop.by(own.engine.increment_epoch):
                    for part, module in own.modules.items():
                        linker.define_instance(store, part, linker.instantiate(store, module))
                    yield Instance(store, linker)
        finally:
            self._idle.append(own)


def _close(engines: list[_Engine]) -> None:
    while engines:
        engine, modules = engines.pop()
        for module in modules.values():
            module.close()
        engine.close()


class Instance:
    """The circuit between its runtime and its driver."""

    def __init__(self, store: wasmtime.Store, linker: wasmtime.Linker) -> None:
        self._store = store
        self._linker = linker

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
