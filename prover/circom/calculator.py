"""Witnesses from the .wasm that circom 2 compiles."""

import math
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from field.parameters import SCALAR_LIMBS
from prover.circom import glue
from prover.circom.inputs import field_elements, signals_of
from prover.circom.limits import Stop, TimeLimitError, on_thread, run_limited
from prover.circom.module import Module
from prover.errors import InputError
from prover.files.source import Readable, printable
from prover.formats.data import Limbs
from prover.formats.detect import Kind, open_as
from prover.formats.scalars import require_shape

T = TypeVar("T")
Cancelled = Callable[[], bool]

BASE_SECONDS, WIRES_A_SECOND = 30, 4000
"""The default time limit, which is tens of times what circomlib's circuits take."""


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


class WitnessCalculator:
    """A circuit's .wasm, compiled once. Call it with a dict of inputs, from any thread, for the witness as limbs.

    `log` is given each line of the circuit's `log` calls, and None drops them. `time_limit` is in seconds of CPU time
    for one witness, and `memory_limit` in bytes. By default both follow the circuit's size. With `reduce_inputs`, an
    input of r or more is taken modulo r rather than refused.
    """

    def __init__(
        self,
        path: Readable,
        *,
        log: Callable[[str], object] | None = _to_stderr,
        time_limit: float | None = None,
        memory_limit: int | None = None,
        reduce_inputs: bool = False,
    ) -> None:
        for name, limit in (("time", time_limit), ("memory", memory_limit)):
            if limit is not None and not 0 < limit < math.inf:
                raise InputError(f"the {name} limit of a witness must be a number above 0")
        self._source, _ = open_as(path, Kind.WASM.value, Kind.WASM)
        self._log = log
        self._reduce_inputs = reduce_inputs
        self._module = Module(self._source, memory_limit)
        self.memory_limit = self._module.memory_limit
        self.time_limit = time_limit or BASE_SECONDS
        self.curve, self.wire_count, self._signals = self._limited(self._module.inspect, None)
        self.time_limit = time_limit or BASE_SECONDS + self.wire_count // WIRES_A_SECOND

    def __repr__(self) -> str:
        return f"<WitnessCalculator {printable(self._source.path)}: {self.wire_count:,} wires on {self.curve}>"

    def __call__(self, inputs: Mapping[str, Any]) -> Limbs:
        """Raises InputError for inputs that do not fit the circuit, and ProofError for those that fail an assert."""
        return self.compute(inputs)

    def compute(self, inputs: Mapping[str, Any], cancelled: Cancelled | None = None, out: Limbs | None = None) -> Limbs:
        """The same, into `out` if there is one. Soon after `cancelled()` is true, it raises CancelledError."""
        return self._compute(self._records(inputs), cancelled, out)

    def start(self, inputs: Mapping[str, Any]) -> Callable[[], Limbs]:
        """Checks the inputs, and starts on another thread. The result waits for the witness."""
        records = self._records(inputs)
        interrupted = threading.Event()
        future = on_thread(lambda: self._compute(records, interrupted.is_set, None))

        def result() -> Limbs:
            try:
                return future.result()
            finally:
                interrupted.set()

        return result

    def _records(self, inputs: Mapping[str, Any]) -> NDArray[np.void]:
        signals = signals_of(inputs)
        hashes = self._signals.match({name: len(values) for name, values in signals.items()})
        counts = np.array([len(values) for values in signals.values()], np.int64)
        records = np.empty(counts.sum(), glue.RECORD)
        records["hash"] = np.repeat(np.array(hashes, np.uint64), counts)
        records["index"] = np.arange(len(records)) - np.repeat(np.cumsum(counts) - counts, counts)
        records["value"] = field_elements(signals, self.curve.r, self._reduce_inputs)
        return records

    def _compute(self, records: NDArray[np.void], cancelled: Cancelled | None, out: Limbs | None) -> Limbs:
        witness = np.empty((self.wire_count, SCALAR_LIMBS), np.uint64) if out is None else out
        require_shape(witness, self.wire_count)
        journal = bytearray()
        try:
            self._limited(lambda stop: self._module.compute(records, witness, self.curve, journal, stop), cancelled)
        finally:
            if self._log:
                for line in self._module.logged_lines(journal):
                    self._log(line)
        return witness

    def _limited(self, task: Callable[[Stop], T], cancelled: Cancelled | None) -> T:
        try:
            return run_limited(task, self.time_limit, cancelled)
        except TimeLimitError:
            cause = f"gave no witness within {self.time_limit:g} s of CPU time"
            raise self._source.error(
                cause, "look for an endless loop in the circuit, or raise the time limit"
            ) from None
