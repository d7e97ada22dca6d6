"""Turns what a caller gives as a witness into a checked assignment, and explains a proof that fails."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Union

import numpy as np

from field import Fr
from prover.errors import ProofError, UnsatisfiedError
from prover.files.source import AnyPath, file_error
from prover.formats.bellman.assignment import AssignmentFile, assignment_in
from prover.formats.data import Constraints, Densities, Limbs
from prover.formats.detect import Kind, open_as_witness
from prover.formats.iden3.wtns import WitnessFile, witness_in
from prover.formats.scalars import first_unreduced
from prover.memory.pool import Assignment, Loan, Pool
from prover.protocol.key import KeyShape
from prover.r1cs.analysis import first_failing_constraint, first_failing_row
from prover.r1cs.witness_check import check_sides

if TYPE_CHECKING:
    from field import FrVector

Witness = Union[str, os.PathLike[str], Assignment, Limbs, "FrVector", Sequence[int], bytes, bytearray, memoryview]


@dataclasses.dataclass
class Intake:
    key: KeyShape
    pool: Pool
    row_count: int | None
    """With the appended rows. Known only with the matrices."""
    fixed_densities: Densities | None
    read_circuit: Callable[[], Constraints | None] | None
    """Gives all three matrices, which are needed on the host only to explain a failure."""
    _last_densities: Densities | None = None

    def lend(self, row_count: int | None, timeout: float | None = None) -> Assignment:
        """With a `row_count`, it has a, b and c."""
        loan = self.pool.lend(1 if row_count is None else 4, timeout)
        witness, *sides = loan.buffers
        a, b, c = [side[:row_count] for side in sides] or (None, None, None)
        return Assignment(witness[: self.key.wire_count], a, b, c, loan=loan)

    def open_file(self, path: str | os.PathLike[str]) -> tuple[Loan, int, Callable[[], Assignment]]:
        """Checks a file's header and waits for buffers. Returns them, their bytes, and what fills them."""
        file, name = open_for_key(path, self.key, self.row_count is not None), os.fspath(path)
        assignment = self.lend(file.row_count if isinstance(file, AssignmentFile) else None)

        def read() -> Assignment:
            file.read_into(assignment.witness, *assignment.sides.values())
            own = file.read_densities() if isinstance(file, AssignmentFile) and not self.fixed_densities else None
            assignment.densities = self._densities(name, own)
            return assignment

        assignment.name = name
        assert assignment.loan
        return assignment.loan, assignment.witness.nbytes + sum(rows.nbytes for rows in assignment.sides.values()), read

    def accept(self, given: object) -> Assignment:
        """Checks an assignment in memory, without a pass over all its values. Returns a copy that shares the arrays."""
        assignment = given if isinstance(given, Assignment) else Assignment(_as_limbs(given))
        name, sides = assignment.name, assignment.sides
        for part, values in {"witness": assignment.witness, **sides}.items():
            if not (isinstance(values, np.ndarray) and values.dtype == np.uint64 and values.shape[1:] == (Fr.limbs,)):
                raise file_error(name, f"its {part} is not an array of limbs", "give uint64 of shape [count, 4]")
        _check_wire_count(name, len(assignment.witness), self.key)
        if not sides:
            _check_has_matrices(name, self.key, self.row_count is not None)
        elif len(sides) < 3 or len({len(rows) for rows in sides.values()}) > 1:
            raise file_error(name, "its a, b and c differ in length", "give all three, with one scalar for each row")
        else:
            self.key.check_circuit(name, self.key.wire_count, self.key.public_count, len(sides["a"]))
        if assignment.witness[0].tolist() != [1, 0, 0, 0]:
            raise file_error(name, "wire 0 is not 1", "give plain values, not Montgomery form, with the constant first")
        _check_reduced(name, "witness", assignment.witness[: self.key.public_count + 1])
        arrays = [np.ascontiguousarray(values) for values in (assignment.witness, *sides.values())]
        a, b, c = arrays[1:] or (None, None, None)
        return Assignment(arrays[0], a, b, c, self._densities(name, assignment.densities), name, loan=assignment.loan)

    def _densities(self, name: str, given: Densities | None) -> Densities:
        """The same object as last time if they are equal, so that the device keeps its maps and jobs can be batched."""
        if self.fixed_densities:
            return self.fixed_densities
        if given is None:
            raise file_error(name, "it has no densities", "set them, or give the prover the circuit as r1cs")
        last = self._last_densities
        if last and np.array_equal(given.a, last.a) and np.array_equal(given.b, last.b):
            return last
        own = Densities(np.array(given.a, np.bool_), np.array(given.b, np.bool_))
        self.key.check_densities(name, own)
        self._last_densities = own
        return own

    def check_satisfied(self, assignment: Assignment) -> bool:
        """Raises if a value is out of range or a constraint fails. Returns whether the constraints could be tested."""
        for part, values in {"witness": assignment.witness, **assignment.sides}.items():
            _check_reduced(assignment.name, part, values)
        failing = first_failing_row(*assignment.sides.values()) if assignment.sides else None
        circuit = self.read_circuit() if failing is None and self.read_circuit else None
        if circuit:
            failing = first_failing_constraint(circuit, assignment.witness)
        if failing is not None:
            raise UnsatisfiedError(
                f"{assignment.name} does not satisfy constraint {failing} (counting from 0)", failing
            )
        if circuit and assignment.sides:
            check_sides(assignment.name, circuit, assignment.witness, assignment.sides)
        return circuit is not None

    def explain_failure(self, assignment: Assignment, device: str) -> ProofError:
        elsewhere = "" if device == "cpu" else f"; if it proves with --device cpu, {device} is at fault"
        others = f"{self.key.name} may be damaged or of another circuit (`groth16 check KEY` tests its points, and "
        others += f"`groth16 info KEY` gives a digest to compare), or the device may err{elsewhere}"
        name = assignment.name
        if self.check_satisfied(assignment):
            return ProofError(f"the proof does not verify, although {name} satisfies the circuit: {others}")
        return ProofError(
            f"the proof does not verify: {name} may not satisfy the circuit (--r1cs FILE tests that), {others}"
        )


def open_for_key(path: AnyPath, key: KeyShape, has_matrices: bool) -> WitnessFile | AssignmentFile:
    """Reads and checks the header alone."""
    name, (source, kind) = os.fspath(path), open_as_witness(path)
    if kind is Kind.ASSIGNMENT:
        archive = assignment_in(source)
        key.check_circuit(name, archive.wire_count, archive.input_count - 1, archive.row_count)
        return archive
    file = witness_in(source)
    _check_wire_count(name, file.wire_count, key)
    _check_has_matrices(name, key, has_matrices)
    return file


def _check_wire_count(name: str, wire_count: int, key: KeyShape) -> None:
    if wire_count != key.wire_count:
        raise file_error(
            name,
            f"it has {wire_count} wires, but {key.name} has {key.wire_count}",
            "use a witness of the key's circuit, compiled with the same circom --O1 or --O2",
        )


def _check_has_matrices(name: str, key: KeyShape, has_matrices: bool) -> None:
    if not has_matrices:
        raise file_error(
            name,
            f"a witness alone is not enough, since {key.name} does not hold the circuit",
            "add --r1cs FILE, or give an assignment .npz",
        )


def _as_limbs(given: object) -> Limbs:
    if isinstance(given, np.ndarray) and given.ndim != 1:
        return given
    from prover.pipeline.witness_values import limbs_of_witness  # only now, since it imports the vectors

    return limbs_of_witness(given)


def _check_reduced(name: str, part: str, values: Limbs) -> None:
    if (index := first_unreduced(np.ascontiguousarray(values))) is not None:
        raise file_error(name, f"value {index} of its {part} is not below the modulus r", "reduce it")
