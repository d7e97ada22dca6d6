"""Witnesses from the .wasm that circom 2 compiles."""

import functools
import math
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import wasmtime
from numpy.typing import NDArray

from field.parameters import CURVES, SCALAR_BYTES, SCALAR_LIMBS, Curve
from prover.circom import glue
from prover.circom.inputs import field_elements, signals_of
from prover.circom.sandbox import COMPILE_AGAIN, MAX_MEMORY, WASM_ERRORS, Instance, Sandbox, cause_of
from prover.circom.signals import Signals
from prover.errors import InputError, ProofError
from prover.files.source import Readable, printable
from prover.formats.curves import unsupported_curve
from prover.formats.data import Limbs
from prover.formats.detect import Kind, open_as
from prover.formats.scalars import first_unreduced, limbs_from_ints

T = TypeVar("T")

BASE_SECONDS, WIRES_A_SECOND = 30, 4000
"""The default time limit, which is tens of times what circomlib's circuits take."""
STACK_BYTES = 1 << 30
"""By default, how far a module may grow beyond the memory that it declares, which holds all of its signals."""

_ASSERT_FAILED, _OUT_OF_MEMORY = 4, 5
"""Codes that a circuit gives its exception handler."""
_PLACE = re.compile(r"Error in (template|function) ([\w$]+?)(?:_\d+)? line: (\d+)")
_MOST_PLACES = 4
_TABLE_BYTES = 17 << 20
"""Room for a million names of inputs."""
_QUERIES = "getVersion", "getFieldNumLen32", "getRawPrime", "getWitnessSize"


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


class WitnessCalculator:
    """A circuit's .wasm, compiled once. Call it with a dict of inputs, from any thread, for the witness as limbs.

    `log` is given each line of the circuit's `log` calls, and None drops them. `time_limit` is in seconds for one
    witness, and `memory_limit` in bytes. By default both follow the circuit's size.
    """

    def __init__(
        self,
        path: Readable,
        *,
        log: Callable[[str], object] | None = _to_stderr,
        time_limit: float | None = None,
        memory_limit: int | None = None,
    ) -> None:
        for name, limit in (("time", time_limit), ("memory", memory_limit)):
            if limit is not None and not 0 < limit < math.inf:
                raise InputError(f"the {name} limit of a witness must be a number above 0")
        self._source, _ = open_as(path, Kind.WASM.value, Kind.WASM)
        self._sandbox, self._log = Sandbox(self._source), log
        self._exports = {each.name: each.type for each in self._sandbox.circuit.exports}
        self._declared_bytes = declared = self._check_interface()
        self.memory_limit = min(MAX_MEMORY, int(memory_limit or declared + STACK_BYTES))
        if declared > self.memory_limit:
            raise self._too_little_memory()
        self.time_limit = time_limit or BASE_SECONDS
        self.curve, self.wire_count, self._signals = self._start(self._inspect, None)()
        self.time_limit = time_limit or BASE_SECONDS + self.wire_count // WIRES_A_SECOND

    def __repr__(self) -> str:
        return f"<WitnessCalculator {printable(self._source.path)}: {self.wire_count:,} wires on {self.curve}>"

    def __call__(self, inputs: Mapping[str, Any]) -> Limbs:
        """Raises InputError for inputs that do not fit the circuit, and ProofError for those that fail an assert."""
        return self.start(inputs)()

    def start(self, inputs: Mapping[str, Any]) -> Callable[[], Limbs]:
        """Checks the inputs, and starts on another thread. The result waits for the witness, and must be called."""
        signals = signals_of(inputs)
        sizes = {name: len(values) for name, values in signals.items()}
        hashes, counts = self._signals.match(sizes), list(sizes.values())
        records = np.empty(sum(counts), glue.RECORD)
        records["hash"] = np.repeat(np.array(hashes, np.uint64), counts)
        records["index"] = np.arange(len(records)) - np.repeat(np.cumsum(counts) - counts, counts)
        elements = (field_elements(name, values, self.curve.r) for name, values in signals.items())
        records["value"] = limbs_from_ints(value for values in elements for value in values)
        return self._start(functools.partial(self._compute, records), self._log)

    def _check_interface(self) -> int:
        """Returns the bytes of memory that the module declares."""
        sandbox, exports = self._sandbox, self._exports
        if "getFrLen" in exports and "getVersion" not in exports:
            raise self._source.error(
                "was made by circom 1, which is not supported", "compile the circuit with circom 2"
            )
        offered = {
            ("runtime", each.name) for each in sandbox.runtime.exports if isinstance(each.type, wasmtime.FuncType)
        }
        functions = {*_QUERIES, *(each.name or "" for each in sandbox.driver.imports if each.module == "circuit")}
        functions |= exports.keys() & {"getInputSize"}  # which the first modules lack
        if not (
            offered.issuperset(sandbox.circuit_imports)
            and all(isinstance(exports.get(name), wasmtime.FuncType) for name in functions - {"memory"})
            and isinstance(memory := exports.get("memory"), wasmtime.MemoryType)
        ):
            raise self._source.error("is WebAssembly, but not a witness calculator of circom 2", COMPILE_AGAIN)
        return memory.limits.min << 16

    def _inspect(self, instance: Instance) -> tuple[Curve, int, Signals]:
        def ask(name: str) -> int:
            if type(answer := instance.call("circuit", name)) is not int or answer < 0:
                raise self._damaged(f"{name} gives no count")
            return answer

        if (version := ask("getVersion")) != 2:
            raise self._source.error(f"is for version {version} of circom, not 2", COMPILE_AGAIN)
        instance.call("circuit", "getRawPrime")
        shared = ask("getSharedRWMemoryStart")
        prime = int.from_bytes(instance.read("circuit", shared, shared + SCALAR_BYTES), "little")
        curve = next((curve for curve in CURVES if curve.r == prime), None)
        if curve is None or 4 * ask("getFieldNumLen32") != SCALAR_BYTES:
            raise unsupported_curve(self._source)
        wire_count = ask("getWitnessSize")
        count = ask("getInputSize") if "getInputSize" in self._exports else None
        table = b""
        if count != 0:  # with no inputs, `init` would run the circuit
            table, count = self._input_table(instance, shared, count)
        if not wire_count or max(wire_count, count or 0) * SCALAR_BYTES > self._declared_bytes:
            raise self._damaged("its signals do not fit its memory")
        has_sizes = "getInputSignalSize" in self._exports
        return curve, wire_count, Signals.from_table(table, has_sizes, count or 0, self._source.path)

    def _input_table(self, instance: Instance, shared: int, count: int | None) -> tuple[bytes, int]:
        """The table follows the shared scalar. It ends at the count of inputs, the first word that `init` writes."""
        region = shared + SCALAR_BYTES + 8, min(shared + _TABLE_BYTES, self._declared_bytes)
        before = instance.read("circuit", *region)
        instance.call("driver", "begin")
        after = instance.read("circuit", *region)
        changed = np.frombuffer(before, np.uint8) != np.frombuffer(after, np.uint8)
        end = int(changed.argmax()) // 4 * 4 if changed.any() else 0
        written = int.from_bytes(after[end : end + 4], "little")
        if not end or count not in (None, written):
            raise self._damaged("its table of inputs cannot be read")
        return bytes(before[:end]), written

    def _compute(self, records: NDArray[np.void], instance: Instance) -> Limbs:
        instance.call("driver", "begin")
        witness = np.empty((self.wire_count, SCALAR_LIMBS), np.uint64)
        for first in range(0, len(records), glue.CHUNK):
            chunk = records[first : first + glue.CHUNK]
            instance.write("driver", bytearray(chunk.tobytes()))
            instance.call("driver", "set_inputs", len(chunk))
        for first in range(0, len(witness), glue.CHUNK):
            wires = witness[first : first + glue.CHUNK]
            instance.call("driver", "get_wires", first, len(wires))
            wires.ravel()[:] = np.frombuffer(instance.read("driver", 0, wires.nbytes), np.uint64)
        if witness[0].tolist() != [1, 0, 0, 0] or first_unreduced(witness, self.curve) is not None:
            raise self._damaged("what it computes is not a witness")
        return witness

    def _start(self, task: Callable[[Instance], T], log: Callable[[str], object] | None) -> Callable[[], T]:
        journal: list[bytes] = []

        def run(instance: Instance) -> T:
            try:
                return task(instance)
            except WASM_ERRORS as error:
                raise self._explain(error, instance.error_code(), instance.journal()) from None
            finally:
                if log:
                    journal.append(instance.journal())

        def result() -> T:
            try:
                return running.result()
            except WASM_ERRORS as error:  # there was no instance
                raise self._explain(error, 0, b"") from None
            finally:
                if log:
                    has_line_ends = ("runtime", "writeBufferMessage") in self._sandbox.circuit_imports
                    for line in glue.logged_lines(b"".join(journal), has_line_ends):
                        log(line)

        running = self._sandbox.start(run, self.time_limit, self.memory_limit)
        return result

    def _explain(self, error: Exception, code: int, journal: bytes) -> Exception:
        name, trap = printable(self._source.path), error.trap_code if isinstance(error, wasmtime.Trap) else None
        if code == _ASSERT_FAILED:
            found = (_PLACE.match(text) for kind, text in glue.read_journal(journal) if kind == glue.ERROR)
            places = [f"{place[1]} {place[2]}, line {place[3]}" for place in found if place]
            trail = "; called from ".join(places[:_MOST_PLACES]) + "; ..." * (len(places) > _MOST_PLACES)
            return ProofError(f"the inputs fail an assert of {name}" + f" in {trail}" * bool(places))
        if trap is wasmtime.TrapCode.INTEGER_DIVISION_BY_ZERO:
            return ProofError(f"the inputs make {name} divide by zero")
        if trap is wasmtime.TrapCode.INTERRUPT:
            cause = f"gave no witness within {self.time_limit:g} s"
            return self._source.error(cause, "look for an endless loop in the circuit, or raise the time limit")
        if trap is wasmtime.TrapCode.STACK_OVERFLOW:
            return self._source.error("recurses too deep on these inputs", "look for a function that never returns")
        if code == _OUT_OF_MEMORY:
            return self._too_little_memory()
        if "mmap" in str(error):
            return MemoryError(f"{name} could not have the memory that it declares")
        return self._damaged(f"error {code}" if code else cause_of(error))

    def _too_little_memory(self) -> InputError:
        remedy = "raise the memory limit" if self.memory_limit < MAX_MEMORY else "use circom's --c calculator"
        return self._source.error(f"needs more than {self.memory_limit / 2**20:,.1f} MiB for a witness", remedy)

    def _damaged(self, cause: str) -> InputError:
        return self._source.error(f"is damaged, or fails on these inputs ({cause})", COMPILE_AGAIN)
