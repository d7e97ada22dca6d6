"""A finished circuit: its matrices, and the program that computes its witnesses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from prover.circuit.layout import Layout
from prover.circuit.linear import signed
from prover.circuit.program import Stage, stages_within
from prover.circuit.rows import row_value
from prover.circuit.signals import Signal, checked_count, inputs_named, port_count
from prover.circuit.tiling import ConstraintNames, require_room, tile
from prover.errors import InputError, UnsatisfiedError
from prover.files.source import AnyPath
from prover.formats.data import Constraints, Limbs, SparseMatrix
from prover.formats.iden3.r1cs import write_r1cs
from prover.formats.iden3.wtns import write_witness
from prover.formats.scalars import SCALAR_LIMBS, first_unreduced, ints_from_limbs
from prover.r1cs.analysis import first_failing_constraint

if TYPE_CHECKING:
    from field import FrVector

_ONE = [1, 0, 0, 0]
_SIGNALS_SHOWN = 6


@dataclass(frozen=True)
class Failure:
    """A constraint that a witness breaks: a * b is not c. The values come from the witness, and may be secret."""

    index: int
    name: str
    a: int
    b: int
    c: int

    def __str__(self) -> str:
        values = f"a = {signed(self.a)}, b = {signed(self.b)}, c = {signed(self.c)}"
        return f"constraint {self.index} ({self.name}) fails: a * b != c for {values}"


@dataclass(frozen=True, eq=False, repr=False)
class Circuit:
    """What `ConstraintSystem.compile` returns. It never changes, so threads may share it."""

    constraints: Constraints
    """What `Prover` takes as `r1cs`, and `setup` as its circuit."""
    signals: Mapping[str, Signal]
    """In the order of their wires, which start at 1: the public ones, then the private inputs."""
    names: ConstraintNames
    stages: Sequence[Stage]

    def witness(self, inputs: Mapping[str, Any], out: Limbs | None = None) -> Limbs:
        """Computes every wire, into `out` if given. It does not test the constraints: `check` does."""
        encoded = [(signal, signal.encode(inputs[signal.name])) for signal in inputs_named(self.signals, inputs)]
        if out is None:
            out = np.empty((self.constraints.wire_count, SCALAR_LIMBS), np.uint64)
        self._require_limbs(out, "out")
        if not (out.flags.c_contiguous and out.flags.writeable):
            raise InputError("out must be contiguous and writable")
        out[0] = _ONE
        for signal, limbs in encoded:
            out[signal.wires.ravel()] = limbs
        for stage in self.stages:
            stage.run(out)
        return out

    def read(self, witness: "Limbs | FrVector", name: str) -> Any:
        """The value of an input or output: an integer, or nested lists of them."""
        witness = self._limbs_of(witness)
        if name not in self.signals:
            raise InputError(f"the circuit has no input or output {name!r}: it has {list(self.signals)}")
        return self.signals[name].read(witness)

    def first_failure(self, witness: "Limbs | FrVector") -> Failure | None:
        witness, constraints = self._checked(witness), self.constraints
        row = first_failing_constraint(constraints, np.ascontiguousarray(witness))
        if row is None:
            return None
        assert constraints.c is not None
        a, b, c = (self._row_value(matrix, row, witness) for matrix in (constraints.a, constraints.b, constraints.c))
        return Failure(row, self.names[row], a, b, c)

    def check(self, witness: "Limbs | FrVector") -> None:
        """Raises UnsatisfiedError for the first failure. This is for debugging: its message shows witness values."""
        if failure := self.first_failure(witness):
            raise UnsatisfiedError(str(failure), failure.index)

    def repeat(self, copies: int) -> "Circuit":
        """Independent copies as one circuit. Each input and output gains a first axis, and keeps its name and role."""
        copies, own = checked_count(copies, "the number of copies"), self.constraints
        wire_count = 1 + copies * (own.wire_count - 1)
        require_room(wire_count)
        own_ports = port_count(self.signals)
        ports, signals, next_wire = np.zeros((copies, own_ports), np.uint32), {}, 1
        for name, signal in self.signals.items():
            wires = np.arange(next_wire, next_wire + copies * signal.wires.size, dtype=np.uint32)
            ports[:, signal.wires.ravel()] = wires.reshape(copies, -1)
            signals[name] = replace(signal, wires=wires.reshape(copies, *signal.wires.shape))
            next_wire += len(wires)
        layout = Layout(ports, next_wire + (own.wire_count - own_ports) * np.arange(copies, dtype=np.uint32))
        constraints = tile(wire_count, copies * own.public_count, [(own, layout)])
        names = ConstraintNames((), [("copy", copies, self.names)])
        return Circuit(constraints, signals, names, stages_within(self.stages, layout))

    def write_r1cs(self, path: AnyPath) -> None:
        write_r1cs(path, self.constraints)

    def write_wtns(self, path: AnyPath, witness: "Limbs | FrVector") -> None:
        write_witness(path, self._checked(witness))

    def __repr__(self) -> str:
        own = self.constraints
        shown = [*map(repr, self.signals.values())]
        shown[_SIGNALS_SHOWN:] = ["..."] * (len(shown) > _SIGNALS_SHOWN)
        size = f"{own.constraint_count:,} constraints, {own.wire_count:,} wires, {own.public_count:,} public"
        return f"<Circuit: {'; '.join([size, *shown])}>"

    def _row_value(self, matrix: SparseMatrix, row: int, witness: Limbs) -> int:
        terms = slice(*matrix.row_starts[row : row + 2])
        coefficients = ints_from_limbs(self.constraints.coefficients[matrix.coefficient_ids[terms]])
        return row_value(coefficients, witness[matrix.wires[terms]])

    def _require_limbs(self, limbs: Limbs, what: str) -> None:
        shape = self.constraints.wire_count, SCALAR_LIMBS
        if not isinstance(limbs, np.ndarray):
            raise InputError(f"{what} must be a uint64 array of shape {shape}, not {type(limbs).__name__}")
        if limbs.shape != shape or limbs.dtype != np.uint64:
            raise InputError(f"{what} must be a uint64 array of shape {shape}, not {limbs.dtype} of {limbs.shape}")

    def _limbs_of(self, witness: "Limbs | FrVector") -> Limbs:
        limbs = witness.to_limbs() if hasattr(witness, "to_limbs") else witness
        self._require_limbs(limbs, "the witness")
        return limbs

    def _checked(self, given: "Limbs | FrVector") -> Limbs:
        witness = self._limbs_of(given)
        if (wire := first_unreduced(witness)) is not None:
            raise InputError(f"the value of wire {wire} is not below the modulus r")
        if witness[0].tolist() != _ONE:
            raise InputError("wire 0 is not 1, as the constant wire must be")
        return witness
