"""What the host holds of a key: its circuit, ready for the device, and its points while they are off the device."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from field import Fr
from field.device.base import HostArray
from field.workers import map_in_threads
from prover.errors import InputError
from prover.formats.data import Constraints, Densities, Limbs
from prover.protocol.key import KeyShape, KeySource
from prover.r1cs.analysis import densities_of, montgomery_coefficients
from prover.r1cs.products import BalancedMatrix
from prover.r1cs.source import CircuitSource, constraints_of, rereader


@dataclass(frozen=True, eq=False)
class PreparedCircuit:
    """Empty for a .params without its circuit."""

    matrices: dict[str, BalancedMatrix]
    coefficients: Limbs
    """In Montgomery form."""
    row_count: int | None
    densities: Densities | None
    read: Callable[[], Constraints | None] | None
    """Gives all three matrices again."""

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
    h_is_empty: bool

    @property
    def nbytes(self) -> int:
        return sum(points.nbytes for points in self.points.values())


def prepare_circuit(source: KeySource, circuit: CircuitSource | None) -> PreparedCircuit:
    """Takes the key's own matrices where it has them, and checks that the circuit fits the key."""
    key, constraints, read = source.shape, source.constraints(), None
    name = os.fspath(circuit) if isinstance(circuit, str | os.PathLike) else "the circuit"
    if circuit is not None:
        given, read = constraints_of(circuit), rereader(circuit)
        key.check_circuit(name, given.wire_count, given.public_count, given.constraint_count + given.public_count + 1)
        if given.c is None:
            raise InputError("the circuit has no matrix C: give one from an .r1cs")
        constraints = constraints or given
        del given
    densities = source.densities or (densities_of(constraints) if constraints else None)
    if densities:
        key.check_densities(name, densities)
    if constraints is None:
        return PreparedCircuit({}, np.empty((0, Fr.limbs), np.uint64), None, densities, None)
    sides = {side: matrix for side in "abc" if (matrix := getattr(constraints, side))}
    balance = functools.partial(BalancedMatrix, wire_count=key.wire_count)  # NumPy does the work, without the GIL
    matrices = dict(zip(sides, map_in_threads(balance, sides.values(), len(sides)), strict=True))
    row_count = constraints.constraint_count + key.public_count + 1
    return PreparedCircuit(matrices, montgomery_coefficients(constraints), row_count, densities, read)
