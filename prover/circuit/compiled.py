"""A finished circuit: its rows by template, and the program that computes its witnesses."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from field.device.cpu import run_on_host
from field.parameters import SCALAR_LIMBS, Curve
from prover.circuit.debugging import ConstraintNames, Failure, failure_at
from prover.circuit.draft import Draft
from prover.circuit.program import Hint
from prover.circuit.schedule import stages_of
from prover.circuit.signals import Signal, checked_count, inputs_named
from prover.circuit.sources import quoted
from prover.circuit.templates import Template
from prover.errors import InputError, UnsatisfiedError
from prover.files.source import AnyPath
from prover.formats.data import Constraints, Limbs
from prover.formats.iden3.r1cs import write_r1cs
from prover.formats.iden3.wtns import write_witness
from prover.formats.scalars import check_witness
from prover.r1cs.layout import Layout, Wires
from prover.r1cs.structure import Launch, Structure

_ONE = [1, 0, 0, 0]
_SIGNALS_SHOWN = 6
# A GPU's thread takes about 0.5 us for a step, in which a core computes some 30 wires.
_HOST_WIRES_A_STEP, _LAUNCH_DEPTH, _SHORT_DEPTH = 30, 10, 2000


class _Vector(Protocol):
    """Such as an `FrVector`."""

    def to_limbs(self) -> Limbs: ...


@dataclass(frozen=True, eq=False, repr=False)
class Circuit:
    """What `ConstraintSystem.compile` returns. It never changes, so threads may share it."""

    template: Template
    signals: Mapping[str, Signal]
    """The public ones and the private inputs, whose wires start at 1 in this order; then the templates' inputs."""

    @property
    def curve(self) -> Curve:
        return self.template.rows.curve

    @property
    def names(self) -> ConstraintNames:
        return ConstraintNames(self.template)

    @functools.cached_property
    def structure(self) -> Structure:
        """What a prover loads. A program that calls Python, or is long and narrow, stays on the host."""
        launches = [step for step in self._steps if isinstance(step, Launch)]
        depth = sum(_LAUNCH_DEPTH + launch.depth for launch in launches)
        is_wide = depth <= max(_SHORT_DEPTH, self.template.wire_count // _HOST_WIRES_A_STEP)
        program = (self._input_wires, launches) if is_wide and len(launches) == len(self._steps) else (None, [])
        counts = self.template.wire_count, self._public_count, self.template.row_count
        return Structure(self.curve, *counts, self.template.copies, *program)

    @functools.cached_property
    def constraints(self) -> Constraints:
        """The flat matrices, made on first use. They take 8 bytes a term and 24 a constraint."""
        return self.structure.rows()

    def witness(self, inputs: Mapping[str, Any], out: Limbs | None = None) -> Limbs:
        """Computes every wire, into `out` if given. It does not test the constraints: `check` does."""
        packed = self._packed(inputs, None)
        out = self._buffer(out, self.template.wire_count)
        out[self._input_wires] = packed
        for step in self._steps:
            if isinstance(step, Launch):
                run_on_host(step.kernel, step.blocks, out, *step.arguments)
            else:
                step[0].run(out, step[1], self.curve.r)
        return out

    def pack(self, inputs: Mapping[str, Any], out: Limbs | None = None) -> Limbs:
        """What a device computes the witness from: `structure.input_count` values."""
        return self.witness(inputs, out) if self.structure.input_wires is None else self._packed(inputs, out)

    def read(self, witness: Limbs | _Vector, name: str) -> Any:
        """The value of an input or output: an integer, or nested lists of them."""
        witness = self._limbs_of(witness)
        if name not in self.signals:
            raise InputError(f"the circuit has no input or output {name!r}: it has {list(self.signals)}")
        return self.signals[name].read(witness)

    def first_failure(self, witness: Limbs | _Vector) -> Failure | None:
        witness = np.ascontiguousarray(self._checked(witness))
        row = next(self.structure.failing_rows(witness), None)
        return None if row is None else failure_at(row, witness, self.structure, self.template, self.signals)

    def check(self, witness: Limbs | _Vector) -> None:
        """Raises UnsatisfiedError for the first failure. This is for debugging: its message shows witness values."""
        if failure := self.first_failure(witness):
            raise UnsatisfiedError(failure.explanation, failure.index)

    def explain(self, index: int, given: Mapping[str, Any] | Limbs | _Vector | None = None) -> str:
        """A constraint's name and source lines. Given inputs or a witness that break it, their values too."""
        index = range(self.template.row_count)[index]
        if given is not None:
            witness = self.witness(given) if isinstance(given, Mapping) else np.ascontiguousarray(self._checked(given))
            failure = failure_at(index, witness, self.structure, self.template, self.signals)
            if (failure.a * failure.b - failure.c) % self.curve.r:
                return failure.explanation
        name, source = self.template.label_of(index)
        return "\n  ".join([f"constraint {index} ({name})", *quoted(source)])

    def counts(self, depth: int = 1) -> dict[str, int]:
        """How many constraints each part has, most first. A part is the first `depth` steps of a name."""
        depth, parts = checked_count(depth, "the depth"), Counter[str]()
        for name, count in self.template.counts.items():
            parts["/".join(name.split("/")[:depth])] += count
        return dict(parts.most_common())

    def repeat(self, copies: int) -> "Circuit":
        """Independent copies as one circuit. Each input and output gains a first axis, and keeps its name and role."""
        copies, own, draft = checked_count(copies, "the number of copies"), self.template, Draft(self.curve, None)
        Draft(self.curve, None).allocate(copies * (own.wire_count - 1))  # refuses too many before memory is taken
        ports = np.zeros((copies, own.port_count), np.uint32)
        for signal in self.signals.values():
            if signal.wires.max() < own.port_count:
                first = draft.allocate(copies * signal.wires.size)
                ports[:, signal.wires.ravel()] = np.arange(first, draft.wire_count).reshape(copies, -1)
        outer_ports = np.arange(draft.wire_count, dtype=np.uint32)
        layout = draft.place("copy", own, ports)
        signals = {name: replace(signal, wires=layout.locate(signal.wires)) for name, signal in self.signals.items()}
        return Circuit(draft.finish(outer_ports), signals)

    def write_r1cs(self, path: AnyPath) -> None:
        write_r1cs(path, self.constraints)

    def write_wtns(self, path: AnyPath, witness: Limbs | _Vector) -> None:
        write_witness(path, self._checked(witness), self.curve)

    def __repr__(self) -> str:
        own = self.template
        shown = [*map(repr, self.signals.values())]
        shown[_SIGNALS_SHOWN:] = ["..."] * (len(shown) > _SIGNALS_SHOWN)
        size = f"{own.row_count:,} constraints, {own.wire_count:,} wires, {self._public_count:,} public"
        return f"<Circuit: {'; '.join([size, *shown])}>"

    @property
    def _public_count(self) -> int:
        return sum(signal.wires.size for signal in self.signals.values() if signal.role != "private input")

    @functools.cached_property
    def _input_wires(self) -> Wires:
        inputs = (signal.wires.ravel() for signal in self.signals.values() if signal.role != "public output")
        return np.concatenate([np.zeros(1, np.uint32), *inputs])

    @functools.cached_property
    def _steps(self) -> list[Launch | tuple[Hint, Layout]]:
        routines = (pair for stage in stages_of(self.template, {}) for pair in stage.items())
        return [(each, layout) if isinstance(each, Hint) else each.launch(layout) for each, layout in routines]

    def _packed(self, inputs: Mapping[str, Any], out: Limbs | None) -> Limbs:
        encoded = [signal.encode(inputs[signal.name], self.curve) for signal in inputs_named(self.signals, inputs)]
        return np.concatenate([np.array([_ONE], np.uint64), *encoded], out=self._buffer(out, len(self._input_wires)))

    @staticmethod
    def _buffer(out: Limbs | None, count: int) -> Limbs:
        if out is None:
            return np.empty((count, SCALAR_LIMBS), np.uint64)
        _require_limbs(out, count, "out")
        if not (out.flags.c_contiguous and out.flags.writeable):
            raise InputError("out must be contiguous and writable")
        return out

    def _limbs_of(self, witness: Limbs | _Vector) -> Limbs:
        limbs = witness.to_limbs() if hasattr(witness, "to_limbs") else witness
        _require_limbs(limbs, self.template.wire_count, "the witness")
        return limbs

    def _checked(self, given: Limbs | _Vector) -> Limbs:
        check_witness("the witness", witness := self._limbs_of(given), self.curve)
        return witness


def _require_limbs(limbs: Limbs, count: int, what: str) -> None:
    shape = count, SCALAR_LIMBS
    if not isinstance(limbs, np.ndarray):
        raise InputError(f"{what} must be a uint64 array of shape {shape}, not {type(limbs).__name__}")
    if limbs.shape != shape or limbs.dtype != np.uint64:
        raise InputError(f"{what} must be a uint64 array of shape {shape}, not {limbs.dtype} of {limbs.shape}")
