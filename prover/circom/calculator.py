"""Witnesses from the .wasm that circom 2 compiles, or from a graph of circom-witnesscalc."""

import functools
import math
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from field.parameters import SCALAR_LIMBS
from prover.circom.inputs import field_elements, signals_of
from prover.circom.limits import Stop, on_thread, run_limited
from prover.circom.module import Module
from prover.circom.program.graph import Graph
from prover.circom.program.stored import NoProgramError
from prover.errors import InputError
from prover.files.source import Readable, printable
from prover.formats.data import Limbs
from prover.formats.detect import Kind, open_as
from prover.formats.scalars import require_shape

if TYPE_CHECKING:
    from prover.circom.program.player import Player

Cancelled = Callable[[], bool]

BASE_SECONDS, WIRES_A_SECOND = 30, 4000
"""The default time limit, which is tens of times what circomlib's circuits take."""
LARGE_WIRES = 1 << 17
"""From here on, one witness from the module takes longer than loading the player does."""
MODULE_SECONDS = 0.25
"""A smaller circuit is traced once its module has had this much time."""


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


class _Inputs(NamedTuple):
    sizes: dict[str, int]
    """Of each signal that is given, in the circuit's order."""
    values: Limbs


class WitnessCalculator:
    """A circuit's .wasm or graph. Call it with a dict of inputs, from any thread, for the witness as limbs.

    `log` is given each line of the circuit's `log` calls, and None drops them. `time_limit` is in seconds of CPU time
    for one witness, and `memory_limit` in bytes. By default both follow the circuit's size. With `reduce_inputs`, an
    input of r or more is taken modulo r rather than refused. `progress` shows a bar while the circuit is traced.
    """

    def __init__(
        self,
        path: Readable,
        *,
        log: Callable[[str], object] | None = _to_stderr,
        time_limit: float | None = None,
        memory_limit: int | None = None,
        reduce_inputs: bool = False,
        progress: bool = False,
    ) -> None:
        for name, limit in (("time", time_limit), ("memory", memory_limit)):
            if limit is not None and not 0 < limit < math.inf:
                raise InputError(f"the {name} limit of a witness must be a number above 0")
        source, kind = open_as(path, f"{Kind.WASM.value} or graph", Kind.WASM, Kind.GRAPH)
        self._source = source
        self._log = log
        self._reduce_inputs = reduce_inputs
        self._progress = progress
        self._circuit: Module | Graph = (Module if kind is Kind.WASM else Graph)(source, memory_limit)
        self.memory_limit = self._circuit.memory_limit
        self.time_limit = time_limit or BASE_SECONDS
        found = run_limited(self._circuit.inspect, self.time_limit, self._out_of_time)
        self.curve, self.wire_count, self._signals = found
        self.time_limit = time_limit or BASE_SECONDS + self.wire_count // WIRES_A_SECOND
        self.input_count = self._signals.count
        self._player: Player | None = None
        self._obstacle: str | None = None
        self._preparing = threading.Lock()
        self._module_seconds = 0.0

    def __repr__(self) -> str:
        return f"<WitnessCalculator {printable(self._source.path)}: {self.wire_count:,} wires on {self.curve}>"

    def __call__(self, inputs: Mapping[str, Any]) -> Limbs:
        """Raises InputError for inputs that do not fit the circuit, and ProofError for those that fail an assert."""
        return self.compute(inputs)

    def compute(self, inputs: Mapping[str, Any], cancelled: Cancelled | None = None, out: Limbs | None = None) -> Limbs:
        """The same, into `out` if there is one. Soon after `cancelled()` is true, it raises CancelledError."""
        return self._compute(self._checked(inputs), cancelled, out)

    def start(self, inputs: Mapping[str, Any]) -> Callable[[], Limbs]:
        """Checks the inputs, and starts on another thread. The result waits for the witness."""
        checked = self._checked(inputs)
        interrupted = threading.Event()
        future = on_thread(lambda: self._compute(checked, interrupted.is_set, None))

        def result() -> Limbs:
            try:
                return future.result()
            finally:
                interrupted.set()

        return result

    def prepare(self) -> str:
        """Traces the circuit now, rather than once that pays. The result says how its witnesses are computed."""
        with self._preparing:
            self._load_player(None)
        if self._player is None:
            return f"by the module, since the circuit {self._obstacle}"
        program = self._player.program
        exceptions = f"; by the module where the circuit {', or '.join(program.exceptions)}" * bool(program.exceptions)
        return f"by a program of {len(program.code):,} instructions{exceptions}"

    def _checked(self, inputs: Mapping[str, Any]) -> _Inputs:
        signals = signals_of(inputs)
        names = self._signals.match({name: len(values) for name, values in signals.items()})
        values = field_elements({name: signals[name] for name in names}, self.curve.r, self._reduce_inputs)
        return _Inputs({name: len(signals[name]) for name in names}, values)

    def _compute(self, inputs: _Inputs, cancelled: Cancelled | None, out: Limbs | None) -> Limbs:
        witness = np.empty((self.wire_count, SCALAR_LIMBS), np.uint64) if out is None else out
        require_shape(witness, self.wire_count)
        self._prepare_if_it_pays(cancelled)
        journal = bytearray()
        deadline = time.thread_time() + self.time_limit

        def check_limits() -> None:
            if cancelled and cancelled():
                raise CancelledError
            if time.thread_time() > deadline:
                raise self._out_of_time()

        def run_module(stop: Stop) -> None:
            assert isinstance(self._circuit, Module)  # A graph's program never gives up.
            began = time.thread_time()
            self._circuit.compute(inputs.sizes, inputs.values, witness, self.curve, journal, stop)
            self._module_seconds += time.thread_time() - began

        try:
            if not (self._player and self._player.play(inputs.values, witness, journal, check_limits)):
                run_limited(run_module, self.time_limit, self._out_of_time, cancelled)
        finally:
            if self._log and isinstance(self._circuit, Module):
                for line in self._circuit.logged_lines(journal):
                    self._log(line)
        return witness

    def _prepare_if_it_pays(self, cancelled: Cancelled | None) -> None:
        """Meanwhile, other threads use the module."""
        is_graph = isinstance(self._circuit, Graph)
        pays = is_graph or self.wire_count >= LARGE_WIRES or self._module_seconds >= MODULE_SECONDS
        if pays and not self._player and self._preparing.acquire(blocking=is_graph):
            try:
                self._load_player(cancelled)
            finally:
                self._preparing.release()

    def _load_player(self, cancelled: Cancelled | None) -> None:
        if self._player or self._obstacle:
            return
        from prover.circom import preparing  # A small circuit's first witness does without it.

        limits = self.time_limit, self.memory_limit
        order = preparing.Order(self.curve.r, self.wire_count, self._signals.first, self.input_count, *limits)
        task = functools.partial(preparing.prepare, self._circuit.code, order, self._progress)
        try:
            program = run_limited(task, math.inf, self._out_of_time, cancelled)
        except NoProgramError as reason:
            if isinstance(self._circuit, Graph):
                raise self._circuit.refusal(str(reason)) from None
            self._obstacle = str(reason)
        else:
            from prover.circom.program.player import Player  # which loads Numba

            self._player = Player(program, self.curve)

    def _out_of_time(self) -> InputError:
        cause = f"gave no witness within {self.time_limit:g} s of CPU time"
        return self._source.error(cause, "look for an endless loop in the circuit, or raise the time limit")
