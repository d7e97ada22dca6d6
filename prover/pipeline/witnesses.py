"""Turns what a caller gives as a witness into a checked assignment."""

import contextlib
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from field.device import DeviceError
from field.parameters import SCALAR_LIMBS
from field.workers import thread_name
from prover import circom
from prover.errors import InputError, ProofError, UnsatisfiedError
from prover.files.source import AnyPath, file_error
from prover.formats.bellman.assignment import AssignmentFile
from prover.formats.curves import require_same_curve
from prover.formats.data import Densities, Limbs
from prover.formats.detect import JSON_OBJECTS, Kind, kind_of
from prover.formats.iden3.wtns import WitnessFile, read_if_usual
from prover.formats.scalars import check_witness
from prover.memory.circuit import Calculator, CircuitFacts
from prover.memory.plan import is_small
from prover.memory.pool import Assignment, PackedInputs, Pool
from prover.pipeline.diagnosis import unsatisfied
from prover.pipeline.jobs import ProofJob
from prover.protocol.key import KeyShape
from prover.r1cs.witness_values import limbs_of_witness, open_witness_file
from prover.timeline.recorder import SpanRecorder
from prover.timeline.span import SpanKind

if TYPE_CHECKING:
    from field.arrays.elements import FieldVector

Witness = Union[
    AnyPath, Assignment, Limbs, "FieldVector", Sequence[int], bytes, bytearray, memoryview, Mapping[str, Any]
]
Opened = Assignment | Callable[[], Assignment]
"""The assignment, or what fills its buffers if that is worth another thread."""

_CALCULATOR = "the calculator's witness"


@dataclass
class WitnessReader:
    key: KeyShape
    pool: Pool
    circuit: CircuitFacts
    recorder: SpanRecorder
    overlap: bool
    _last_densities: Densities | None = field(default=None, init=False)

    @property
    def takes_inputs(self) -> bool:
        return bool(self.circuit.calculator or self.circuit.compiled)

    @property
    def job_buffers(self) -> int:
        """How many of the pool's buffers a job takes. A key without its circuit needs a, b and c too."""
        return 0 if self.circuit.synthesizes else 4 if self.circuit.row_count is None else 1

    def lend(self, row_count: int | None, timeout: float | None = None) -> Assignment:
        """With a `row_count`, it has a, b and c."""
        loan = self.pool.lend(1 if row_count is None else 4, timeout)
        witness, *sides = loan.buffers
        a, b, c = [side[:row_count] for side in sides] or (None, None, None)
        return Assignment(witness[: self.key.wire_count], a, b, c, loan=loan)

    def open(self, job: ProofJob, witness: Witness) -> Opened:
        """Waits for the job's buffers, if it needs any."""
        if isinstance(witness, str | os.PathLike):
            return self._open_file(job, witness)
        return self._open_inputs(job, lambda: witness) if isinstance(witness, Mapping) else self.accept(witness)

    def _span(self, job: ProofJob, name: str, kind: SpanKind, nbytes: int = 0) -> AbstractContextManager[None]:
        return self.recorder.host(thread_name(), name, kind, job.number, nbytes)

    def _lend_to(self, job: ProofJob, row_count: int | None) -> Assignment:
        with self._span(job, "host buffers", "wait"), self.lend(row_count) as assignment:
            job.hold(assignment.loan)
        return assignment

    def _open_file(self, job: ProofJob, path: AnyPath) -> Opened:
        name = os.fspath(path)
        # A small .wtns takes less time to read than to parse or hand over. Any other case, or error, is left for below.
        if is_small(self.key) and self.overlap and self.job_buffers == 1:
            start = self.recorder.now()
            with contextlib.suppress(TimeoutError), self.lend(None, timeout=0) as small:
                if read_if_usual(path, small.witness, self.key.curve):
                    job.hold(small.loan)
                    small.name, small.densities = name, self.circuit.densities
                    self.recorder.add_ended(thread_name(), "witness", "read", start, job.number, small.witness.nbytes)
                    return small
        try:
            file = open_for_key(path, self.key, self.circuit.row_count is not None)
        except InputError:
            if self.circuit.calculator and kind_of(path) in JSON_OBJECTS:
                return self._open_inputs(job, lambda: circom.read_inputs(path))
            if self.circuit.compiled and kind_of(path) is Kind.INPUT_JSON:
                remedy = "give them as a dict, which prover.circom.read_inputs(path) makes"
                raise file_error(path, "holds inputs, not a witness", remedy) from None
            raise
        assignment = self._lend_to(job, file.row_count if isinstance(file, AssignmentFile) else None)

        def read() -> Assignment:
            arrays = assignment.witness, *assignment.sides.values()
            with self._span(job, "witness", "read", sum(array.nbytes for array in arrays)):
                file.read_into(*arrays)
                own = file.read_densities() if isinstance(file, AssignmentFile) and not self.circuit.densities else None
                assignment.name, assignment.densities = name, self._densities(name, own)
            return assignment

        return read

    def _open_inputs(self, job: ProofJob, read: Callable[[], Mapping[str, Any]]) -> Opened:
        """Unless the device computes the witness, it needs a buffer, which bounds how many are computed ahead."""
        circuit, compiled = self.circuit, self.circuit.compiled
        if compiled and circuit.synthesizes:

            def pack() -> Assignment:
                with self._span(job, "inputs", "synthesis"):
                    inputs = read()
                    return PackedInputs(compiled.pack(inputs), densities=circuit.densities, inputs=inputs)

            return pack
        if (calculator := circuit.calculator or (compiled.witness if compiled else None)) is None:
            raise InputError("to prove from inputs, give the Prover a Circuit as r1cs, or a .wasm as calculator")
        lent = self._lend_to(job, None)

        def compute() -> Assignment:
            with self._span(job, "synthesis", "synthesis"):
                if hasattr(calculator, "compute"):  # a `WitnessCalculator`, which can be stopped
                    calculator.compute(read(), job.outcome.cancelled, out=lent.witness)
                else:
                    lent.witness[:] = self.accept(_call_hiding_values(calculator, read())).witness
                return self.accept(lent)

        return compute

    def accept(self, given: object) -> Assignment:
        """Checks an assignment in memory, without a pass over all its values. Returns a copy that shares the arrays."""
        key = self.key
        assignment = (
            given if isinstance(given, Assignment) else Assignment(limbs_of_witness(given, key.curve, key.name))
        )
        name, sides = assignment.name, assignment.sides
        for part, values in {"witness": assignment.witness, **sides}.items():
            if not isinstance(values, np.ndarray) or (values.dtype, values.shape[1:]) != (np.uint64, (SCALAR_LIMBS,)):
                raise file_error(name, f"its {part} is not an array of limbs", "give uint64 of shape [count, 4]")
        if sides and (len(sides) < 3 or len({len(rows) for rows in sides.values()}) > 1):
            raise file_error(name, "its a, b and c differ in length", "give all three, with one scalar for each row")
        row_count = len(sides["a"]) if sides else None
        _check_size(name, key, len(assignment.witness), row_count, self.circuit.row_count is not None)
        arrays = [np.ascontiguousarray(values) for values in (assignment.witness, *sides.values())]
        check_witness(name, arrays[0][: key.public_count + 1], key.curve)
        a, b, c = arrays[1:] or (None, None, None)
        return Assignment(arrays[0], a, b, c, self._densities(name, assignment.densities), name, loan=assignment.loan)

    def _densities(self, name: str, given: Densities | None) -> Densities:
        """The same object as last time if they are equal, so that the device keeps its maps and jobs can be batched."""
        if self.circuit.densities:
            return self.circuit.densities
        if given is None:
            raise file_error(name, "it has no densities", "set them, or give the prover the circuit as r1cs")
        last = self._last_densities
        if last and np.array_equal(given.a, last.a) and np.array_equal(given.b, last.b):
            return last
        own = Densities(np.array(given.a, np.bool_), np.array(given.b, np.bool_))
        self.key.check_densities(name, own)
        self._last_densities = own
        return own


def _call_hiding_values(calculator: Calculator, inputs: Mapping[str, Any]) -> Limbs:
    """What a caller's own function or hint raises may hold a private value."""
    try:
        return calculator(inputs)
    except UnsatisfiedError as error:  # such as that of `Circuit.check`
        failure: ProofError = unsatisfied("the witness", error.constraint)
    except (InputError, ProofError, MemoryError, DeviceError):
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        failure = ProofError(
            f"computing the witness raised {type(error).__name__} at {place.filename}:{place.lineno}; its text may "
            "hold a private value, so compute the witness by itself to see it"
        )
    raise failure  # outside the handler, so that it has no context


def check_calculator(calculator: Calculator | None, key: KeyShape) -> None:
    """One that knows its curve and size must agree with the key."""
    if calculator is not None:
        if not callable(calculator):
            raise InputError(f"calculator= takes a function from inputs to a witness, not {type(calculator).__name__}")
        require_same_curve(_CALCULATOR, getattr(calculator, "curve", key.curve), key.name, key.curve)
        key.check_wire_count(_CALCULATOR, getattr(calculator, "wire_count", key.wire_count))


def open_for_key(path: AnyPath, key: KeyShape, has_matrices: bool) -> WitnessFile | AssignmentFile:
    """Reads and checks the header alone."""
    file = open_witness_file(path, key.curve, key.name)
    if isinstance(file, AssignmentFile):
        key.check_circuit(os.fspath(path), file.wire_count, file.input_count - 1, file.row_count)
    else:
        _check_size(os.fspath(path), key, file.wire_count, None, has_matrices)
    return file


def _check_size(name: str, key: KeyShape, wire_count: int, row_count: int | None, has_matrices: bool) -> None:
    """`row_count` is that of a, b and c, if there are any."""
    key.check_wire_count(name, wire_count)
    if row_count is not None:
        key.check_circuit(name, wire_count, key.public_count, row_count)
    elif not has_matrices:
        cause = f"a witness alone is not enough, since {key.name} does not hold the circuit"
        raise file_error(name, cause, "add --r1cs FILE, or give an assignment .npz")
