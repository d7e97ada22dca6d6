"""What the host holds of a key: its circuit, ready for the device, and its points while they are off the device."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from field.device.base import HostArray
from field.parameters import SCALAR_LIMBS
from field.workers import map_in_threads
from prover.errors import InputError
from prover.formats.data import Constraints, Densities, Limbs
from prover.protocol.key import KeyShape, KeySource
from prover.protocol.quotient import quotient_of
from prover.r1cs.analysis import densities_of, montgomery_coefficients
from prover.r1cs.products import BalancedMatrix
from prover.r1cs.source import CircuitSource, constraints_of, name_of_circuit, rereader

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
    calculator: Calculator | None = None


@dataclass(frozen=True, eq=False)
class PreparedCircuit:
    """It has no matrices for a .params without its circuit."""

    matrices: dict[str, BalancedMatrix]
    coefficients: Limbs
    """In Montgomery form."""
    facts: CircuitFacts

    @property
    def piece_count(self) -> int:
        return max((matrix.piece_count for matrix in self.matrices.values()), default=0)

    @property
    def matrix_bytes(self) -> int:
        return sum(matrix.nbytes for matrix in self.matrices.values())

    @property
    def nbytes(self) -> int:
        return self.matrix_bytes + self.coefficients.nbytes


@dataclass(frozen=True, eq=False)
class ParkedKey:
    """Decoded and checked points in pinned memory, which return to the device at the speed of the bus."""

    shape: KeyShape
    points: dict[str, HostArray]
    circuit: PreparedCircuit
    forgery_risk: str | None

    @property
    def nbytes(self) -> int:
        return sum(points.nbytes for points in self.points.values())


def prepare_circuit(source: KeySource, circuit: CircuitSource | None, keep_matrices: bool) -> PreparedCircuit:
    """Takes the key's own matrices where it has them, and checks that the circuit fits the key."""
    key, given, facts, name = source.shape, None, CircuitFacts(), "the circuit"
    if circuit is not None:  # first, so that a wrong path is reported at once
        given, name = constraints_of(circuit), name_of_circuit(circuit)
        key.check_constraints(name, given)
        if given.c is None:
            raise InputError("the circuit has no matrix C: give one from an .r1cs")
        read = functools.partial(_same, given) if keep_matrices else rereader(circuit)
        facts = CircuitFacts(read=read, calculator=getattr(circuit, "witness", None))
    constraints = source.constraints() or given
    del given
    densities = source.densities or (densities_of(constraints) if constraints else None)
    if densities:
        key.check_densities(name, densities)
    if constraints is None:
        return PreparedCircuit({}, np.empty((0, SCALAR_LIMBS), np.uint64), CircuitFacts(densities=densities))
    sides = {side: getattr(constraints, side) for side in quotient_of(key).sides}
    balance = functools.partial(BalancedMatrix, wire_count=key.wire_count)  # NumPy does the work, without the GIL
    matrices = dict(zip(sides, map_in_threads(balance, sides.values(), len(sides)), strict=True))
    facts = replace(facts, row_count=constraints.constraint_count + key.public_count + 1, densities=densities)
    return PreparedCircuit(matrices, montgomery_coefficients(constraints), facts)


def _same(constraints: Constraints) -> Constraints:
    return constraints
