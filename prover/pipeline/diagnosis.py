"""Finds out why a proof does not verify."""

from dataclasses import dataclass

from prover.errors import ProofError, UnsatisfiedError
from prover.formats.scalars import check_side, check_witness
from prover.memory.circuit import CircuitFacts
from prover.memory.pool import Assignment, PackedInputs
from prover.protocol.key import KeyShape
from prover.protocol.replaced import Replaced
from prover.r1cs.analysis import first_faults
from prover.r1cs.products import failing_rows
from prover.r1cs.witness_check import wrong_side_error


def unsatisfied(name: str, constraint: int, source: str = "") -> UnsatisfiedError:
    """It shows no value, since errors end up in logs."""
    message = f"{name} does not satisfy constraint {constraint} (counting from 0)\n{source}"
    return UnsatisfiedError(message.rstrip(), constraint)


@dataclass(frozen=True)
class Diagnosis:
    key: KeyShape
    circuit: CircuitFacts
    replaced: Replaced
    device: str

    def check_satisfied(self, assignment: Assignment) -> bool:
        """Raises if a value is out of range or a constraint fails. Returns whether the constraints could be tested."""
        name, witness, sides, wrong = assignment.name, assignment.witness, assignment.sides, None
        compiled, structure, constraints = self.circuit.compiled, self.circuit.structure, None
        if compiled and isinstance(assignment, PackedInputs):
            witness = compiled.witness(assignment.inputs)
        check_witness(name, witness, self.key.curve)
        for side, rows in sides.items():
            check_side(name, side, rows, self.key.curve)
        if sides:
            failing = next(failing_rows(self.key.scalars, *sides.values()), None)
        else:
            failing = next(structure.failing_rows(witness), None) if structure else None
        if failing is None and (sides or not structure) and (constraints := self.circuit.read()):
            failing, wrong = first_faults(constraints, witness, sides)
        if failing is not None:
            is_named = compiled and failing < compiled.structure.constraint_count
            raise unsatisfied(name, failing, compiled.explain(failing) if compiled and is_named else "")
        if wrong:
            raise wrong_side_error(name, *wrong)
        return bool(constraints or structure)

    def explain_failure(self, assignment: Assignment) -> ProofError:
        name, satisfied = assignment.name, self.check_satisfied(assignment)
        if self.replaced.suspects:
            others = f"{self.replaced.suspects} may give a wrong result (prove without it to tell)"
        else:
            others = f"{self.key.name} may be damaged or of another circuit (`groth16 check KEY` tests its points, and "
            others += "`groth16 info KEY` gives a digest to compare), or the device may err"
            others += "" if self.device == "cpu" else f"; if it proves with --device cpu, {self.device} is at fault"
        if satisfied:
            return ProofError(f"the proof does not verify, although {name} satisfies the circuit: {others}")
        return ProofError(
            f"the proof does not verify: {name} may not satisfy the circuit (with its .r1cs, the prover tests that), "
            + others
        )
