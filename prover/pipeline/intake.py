"""Turns what a caller gives as a witness into a checked assignment."""

import dataclasses
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union, cast

import numpy as np

from field.device import DeviceError
from field.parameters import SCALAR_LIMBS
from prover.errors import InputError, ProofError, UnsatisfiedError
from prover.files.source import AnyPath, file_error
from prover.formats.bellman.assignment import AssignmentFile, assignment_in
from prover.formats.curves import require_same_curve
from prover.formats.data import Densities, Limbs
from prover.formats.detect import Kind, kind_of, open_as_witness
from prover.formats.iden3.wtns import WitnessFile, read_if_usual, witness_in
from prover.memory.circuit import Calculator, CircuitFacts
from prover.memory.pool import Assignment, Loan, PackedInputs, Pool
from prover.pipeline.diagnosis import unsatisfied
from prover.protocol.key import KeyShape
from prover.r1cs.witness_values import check_reduced, limbs_of_witness

if TYPE_CHECKING:
    from field.arrays.elements import FieldVector

Witness = Union[
    AnyPath, Assignment, Limbs, "FieldVector", Sequence[int], bytes, bytearray, memoryview, Mapping[str, Any]
]
Opened = tuple[Loan | None, int, Callable[[], Assignment]]
"""A job's buffers, how many bytes will be read into them, and what fills them."""

_CALCULATOR = "the calculator's witness"
_MOST_SMALL_WIRES = 2**16
"""Up to here, reading a witness takes less time than handing it to another thread."""


@dataclasses.dataclass
class Intake:
    key: KeyShape
    pool: Pool
    circuit: CircuitFacts
    _last_densities: Densities | None = None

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

    def read_small(self, path: AnyPath) -> Assignment | None:
        """A small .wtns, in a buffer that was free. Any other case, and so every error, is left to `open_file`."""
        if self.key.wire_count > _MOST_SMALL_WIRES or self.job_buffers != 1 or not self.circuit.densities:
            return None
        try:
            assignment = self.lend(None, timeout=0)
        except TimeoutError:
            return None
        if not read_if_usual(path, assignment.witness, self.key.curve):
            assignment.release()
            return None
        assignment.name, assignment.densities = os.fspath(path), self.circuit.densities
        return assignment

    def open_file(self, path: str | os.PathLike[str]) -> Opened:
        """Checks a file's header and waits for buffers."""
        try:
            file, name = open_for_key(path, self.key, self.circuit.row_count is not None), os.fspath(path)
        except InputError:
            if self.takes_inputs and kind_of(path) is Kind.INPUT_JSON:
                remedy = "give them as a dict, which prover.circom.read_inputs(path) makes"
                raise file_error(path, "holds inputs, not a witness", remedy) from None
            raise
        assignment = self.lend(file.row_count if isinstance(file, AssignmentFile) else None)

        def read() -> Assignment:
            file.read_into(assignment.witness, *assignment.sides.values())
            own = file.read_densities() if isinstance(file, AssignmentFile) and not self.circuit.densities else None
            assignment.densities = self._densities(name, own)
            return assignment

        assignment.name = name
        return assignment.loan, assignment.witness.nbytes + sum(rows.nbytes for rows in assignment.sides.values()), read

    def open_inputs(self, inputs: Mapping[str, Any], cancelled: Callable[[], bool]) -> Opened:
        """Unless the device computes the witness, waits for a buffer, which bounds how many are computed ahead."""
        circuit, compiled = self.circuit, self.circuit.compiled
        if compiled and circuit.synthesizes:
            return None, 0, lambda: PackedInputs(compiled.pack(inputs), densities=circuit.densities, inputs=inputs)
        if (calculator := circuit.calculator or (compiled.witness if compiled else None)) is None:
            raise InputError("to prove from inputs, give the Prover a Circuit as r1cs, or a .wasm as calculator")
        lent = self.lend(None)

        def compute() -> Assignment:
            computed = self.accept(_calculate(calculator, inputs, cancelled))
            lent.witness[:] = computed.witness
            return Assignment(lent.witness, densities=computed.densities, loan=lent.loan)

        return lent.loan, 0, compute

    def accept(self, given: object) -> Assignment:
        """Checks an assignment in memory, without a pass over all its values. Returns a copy that shares the arrays."""
        assignment = (
            given
            if isinstance(given, Assignment)
            else Assignment(limbs_of_witness(given, self.key.curve, self.key.name))
        )
        name, sides = assignment.name, assignment.sides
        for part, values in {"witness": assignment.witness, **sides}.items():
            if not (
                isinstance(values, np.ndarray) and values.dtype == np.uint64 and values.shape[1:] == (SCALAR_LIMBS,)
            ):
                raise file_error(name, f"its {part} is not an array of limbs", "give uint64 of shape [count, 4]")
        self.key.check_wire_count(name, len(assignment.witness))
        if not sides:
            _check_has_matrices(name, self.key, self.circuit.row_count is not None)
        elif len(sides) < 3 or len({len(rows) for rows in sides.values()}) > 1:
            raise file_error(name, "its a, b and c differ in length", "give all three, with one scalar for each row")
        else:
            self.key.check_circuit(name, self.key.wire_count, self.key.public_count, len(sides["a"]))
        if assignment.witness[0].tolist() != [1, 0, 0, 0]:
            raise file_error(name, "wire 0 is not 1", "give plain values, not Montgomery form, with the constant first")
        check_reduced(name, "witness", assignment.witness[: self.key.public_count + 1], self.key.curve)
        arrays = [np.ascontiguousarray(values) for values in (assignment.witness, *sides.values())]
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


def _calculate(calculator: Calculator, inputs: Mapping[str, Any], cancelled: Callable[[], bool]) -> Limbs:
    """A calculator of ours can be stopped. What a caller's own function or hint raises may hold a private value."""
    if compute := getattr(calculator, "compute", None):
        return cast(Limbs, compute(inputs, cancelled))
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
    name, (source, kind) = os.fspath(path), open_as_witness(path)
    file = assignment_in(source) if kind is Kind.ASSIGNMENT else witness_in(source, key.curve)
    require_same_curve(name, file.curve, key.name, key.curve)
    if isinstance(file, AssignmentFile):
        key.check_circuit(name, file.wire_count, file.input_count - 1, file.row_count)
    else:
        key.check_wire_count(name, file.wire_count)
        _check_has_matrices(name, key, has_matrices)
    return file


def _check_has_matrices(name: str, key: KeyShape, has_matrices: bool) -> None:
    if not has_matrices:
        raise file_error(
            name,
            f"a witness alone is not enough, since {key.name} does not hold the circuit",
            "add --r1cs FILE, or give an assignment .npz",
        )
