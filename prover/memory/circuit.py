"""What the host holds of a key's circuit: its matrices, ready for the device, and the means to explain a failure."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from field.parameters import SCALAR_BYTES, SCALAR_LIMBS
from field.workers import map_in_threads
from prover.formats.data import Constraints, Densities, Limbs
from prover.memory.plan import CircuitNeeds
from prover.protocol.key import KeyShape, KeySource
from prover.protocol.quotient import quotient_of
from prover.r1cs.analysis import densities_of, montgomery_coefficients
from prover.r1cs.loaded import device_bytes
from prover.r1cs.products import BalancedMatrix
from prover.r1cs.source import (
    CircuitSource,
    Compiled,
    as_compiled,
    name_of_circuit,
    require_matrix_c,
    rereader,
    system_of,
)
from prover.r1cs.structure import Structure

Calculator = Callable[[Mapping[str, Any]], Limbs]
"""From a circuit's inputs to its witness. Several threads may call it at once."""


@dataclass(frozen=True, eq=False)
class CircuitFacts:
    """What stays on the host once the matrices are on the device."""

    row_count: int | None = None
    """With the appended rows. It is known only with the matrices."""
    densities: Densities | None = None
    read: Callable[[], Constraints | None] = lambda: None
    """Gives all three matrices, if it can. They are needed only to explain a failure."""
    compiled: Compiled | None = None
    structure: Structure | None = None
    """Set where the device holds this in place of flat matrices."""
    calculator: Calculator | None = None
    """The caller's, which goes before the compiled circuit's own."""

    @property
    def synthesizes(self) -> bool:
        """Whether the device computes the witness for a dict of inputs."""
        return self.calculator is None and self.structure is not None and self.structure.input_wires is not None


@dataclass(frozen=True, eq=False)
class PreparedCircuit:
    """It has neither matrices nor a structure for a .params without its circuit."""

    facts: CircuitFacts
    matrices: dict[str, BalancedMatrix] = field(default_factory=dict)
    coefficients: Limbs = field(default_factory=lambda: np.empty((0, SCALAR_LIMBS), np.uint64))
    """In Montgomery form."""

    @property
    def needs(self) -> CircuitNeeds:
        if structure := self.facts.structure:
            packed = structure.input_count if self.facts.synthesizes else 0
            return CircuitNeeds(table_bytes=device_bytes(structure), packed_scalars=packed)
        pieces = max((matrix.piece_count for matrix in self.matrices.values()), default=0)
        matrix_bytes = sum(matrix.nbytes for matrix in self.matrices.values())
        return CircuitNeeds(matrix_bytes, len(self.coefficients) * SCALAR_BYTES, pieces)

    @property
    def nbytes(self) -> int:
        return self.needs.matrix_bytes + self.coefficients.nbytes


def prepare_circuit(source: KeySource, circuit: CircuitSource | None, keep_matrices: bool) -> PreparedCircuit:
    """Takes the key's own matrices where it has them, and checks that the circuit fits the key."""
    key, given, facts, name = source.shape, None, CircuitFacts(), "the circuit"
    if circuit is not None:  # first, so that a wrong path is reported at once
        given, name = system_of(circuit), name_of_circuit(circuit)
        key.check_constraints(name, given)
        facts = CircuitFacts(read=rereader(circuit), compiled=as_compiled(circuit))
        require_matrix_c(given)
        source.check_circuit(name, given)
        if isinstance(given, Constraints) and keep_matrices:
            facts = replace(facts, read=rereader(given))
    system = source.constraints() or given
    del given
    densities = source.densities or (densities_of(system) if system else None)
    if densities:
        key.check_densities(name, densities)
    if system is None:
        return PreparedCircuit(CircuitFacts(densities=densities))
    facts = replace(facts, row_count=system.constraint_count + key.public_count + 1, densities=densities)
    if isinstance(system, Structure):
        return PreparedCircuit(replace(facts, structure=system))
    return prepare_flat(key, system, facts)


def prepare_flat(key: KeyShape, constraints: Constraints, facts: CircuitFacts) -> PreparedCircuit:
    sides = {side: getattr(constraints, side) for side in quotient_of(key).sides}
    balance = functools.partial(BalancedMatrix, wire_count=key.wire_count)  # NumPy does the work, without the GIL
    matrices = dict(zip(sides, map_in_threads(balance, sides.values(), len(sides)), strict=True))
    return PreparedCircuit(facts, matrices, montgomery_coefficients(constraints))
