"""The .wasm that circom 2 compiles, as the definition of a circuit's witnesses: its interface, and its failures."""

import contextlib
import re
from collections.abc import Iterator

import numpy as np
import wasmtime

from field.parameters import CURVES, SCALAR_BYTES, Curve
from prover.circom import glue
from prover.circom.limits import Stop
from prover.circom.sandbox import COMPILE_AGAIN, MAX_MEMORY, WASM_ERRORS, Instance, Sandbox, cause_of
from prover.circom.signals import Signals, name_hash
from prover.errors import InputError, ProofError
from prover.files.source import Source, printable
from prover.formats.curves import unsupported_curve
from prover.formats.data import Limbs
from prover.formats.scalars import witness_flaw

STACK_BYTES = 1 << 30
"""By default, how far a module may grow beyond the memory that it declares, which holds all of its signals."""

_ASSERT_FAILED, _OUT_OF_MEMORY = 4, 5
"""Codes that a circuit gives its exception handler."""
_PLACE = re.compile(r"Error in (template|function) ([\w$]+?)(?:_\d+)? line: (\d+)")
_MOST_PLACES = 4
_TABLE_BYTES = 17 << 20
"""Room for a million names of inputs."""
_QUERIES = "getVersion", "getFieldNumLen32", "getRawPrime", "getWitnessSize"
_OVERRUNS = {
    wasmtime.TrapCode.STACK_OVERFLOW: "it recurses too deep",
    wasmtime.TrapCode.MEMORY_OUT_OF_BOUNDS: "it reaches beyond its memory",
}
"""Older modules never grow their memory, so deep recursion ends in the second."""


class Module:
    def __init__(self, source: Source, memory_limit: int | None) -> None:
        self._source = source
        self._sandbox = Sandbox(source)
        self.code = self._sandbox.code
        circuit = self._sandbox.modules["circuit"]
        self._imports = {(each.module, each.name) for each in circuit.imports}
        self._exports = {each.name for each in circuit.exports}
        self._declared_bytes = self._check_interface()
        self.memory_limit = min(MAX_MEMORY, int(memory_limit or self._declared_bytes + STACK_BYTES))
        if self._declared_bytes > self.memory_limit:
            raise self._too_little_memory()

    def inspect(self, stop: Stop) -> tuple[Curve, int, Signals]:
        """Its curve, its count of wires and its inputs."""
        with self._running(stop, bytearray()) as instance:
            return self._inspect(instance)

    def compute(
        self, sizes: dict[str, int], inputs: Limbs, witness: Limbs, curve: Curve, journal: bytearray, stop: Stop
    ) -> None:
        """Fills the witness, from signals of these sizes. What the circuit logs goes to `journal`, even if it fails."""
        counts = np.array(list(sizes.values()), np.int64)
        records = np.empty(len(inputs), glue.RECORD)
        records["hash"] = np.repeat(np.array(list(map(name_hash, sizes)), np.uint64), counts)
        records["index"] = np.arange(len(records)) - np.repeat(np.cumsum(counts) - counts, counts)
        records["value"] = inputs
        with self._running(stop, journal) as instance:
            instance.call("driver", "begin")
            for first in range(0, len(records), glue.CHUNK):
                chunk = records[first : first + glue.CHUNK]
                instance.write("driver", bytearray(chunk.tobytes()))
                instance.call("driver", "set_inputs", len(chunk))
            for first in range(0, len(witness), glue.CHUNK):
                wires = witness[first : first + glue.CHUNK]
                instance.call("driver", "get_wires", first, len(wires))
                wires.ravel()[:] = np.frombuffer(instance.read("driver", 0, wires.nbytes), np.uint64)
        if witness_flaw(witness, curve):
            raise self._damaged("what it computes is not a witness")

    def logged_lines(self, journal: bytearray) -> Iterator[str]:
        return glue.logged_lines(bytes(journal), has_line_ends=("runtime", "writeBufferMessage") in self._imports)

    @contextlib.contextmanager
    def _running(self, stop: Stop, journal: bytearray) -> Iterator[Instance]:
        code = 0
        try:
            with self._sandbox.instance(self.memory_limit, stop) as instance:
                try:
                    yield instance
                finally:
                    code = instance.error_code()
                    journal += instance.journal()
        except WASM_ERRORS as error:
            raise self._explain(error, code, bytes(journal)) from None

    def _check_interface(self) -> int:
        """Returns the bytes of memory that the module declares."""
        runtime, circuit, driver = self._sandbox.modules.values()
        exports = {each.name: each.type for each in circuit.exports}
        if "getFrLen" in exports and "getVersion" not in exports:
            raise self._source.error(
                "was made by circom 1, which is not supported", "compile the circuit with circom 2"
            )
        offered = {("runtime", each.name) for each in runtime.exports if isinstance(each.type, wasmtime.FuncType)}
        functions = {*_QUERIES, *(each.name or "" for each in driver.imports if each.module == "circuit")}
        functions |= exports.keys() & {"getInputSize"}  # which the first modules lack
        if not (
            offered.issuperset(self._imports)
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

    def _explain(self, error: Exception, code: int, journal: bytes) -> Exception:
        name = printable(self._source.path)
        trap = error.trap_code if isinstance(error, wasmtime.Trap) else None
        if code == _ASSERT_FAILED:
            found = (_PLACE.match(text) for kind, text in glue.read_journal(journal) if kind == glue.ERROR)
            places = [f"{place[1]} {place[2]}, line {place[3]}" for place in found if place]
            trail = "; called from ".join(places[:_MOST_PLACES]) + "; ..." * (len(places) > _MOST_PLACES)
            return ProofError(f"the inputs fail an assert of {name}" + f" in {trail}" * bool(places))
        if trap is wasmtime.TrapCode.INTEGER_DIVISION_BY_ZERO:
            return ProofError(f"the inputs make {name} divide by zero")
        if trap in _OVERRUNS:
            return self._source.error(
                f"fails on these inputs ({_OVERRUNS[trap]})",
                "look for a function that recurses too deep, or an index beyond its array",
            )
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
