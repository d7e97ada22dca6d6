"""What a derived key holds, for H as points or, where the setup's secrets are known, as their logarithms.

Write D for (x / n) d/dx. On the domain, h = Da b + a Db - Dc. With a0 and b0 the constant wire's columns, a proof
computes the first two terms for a - a0 and b - b0 alone. All the rest is linear in the witness, and goes into L.
Folding a column in costs two NTTs over points, so one that few rows have is left to the proof.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from field.arrays.elements import FieldVector, vector_over
from field.arrays.storage import allocate, working_on
from field.device import Device
from field.fields import fields_of
from prover.formats.data import Constraints
from prover.protocol.key import KeyShape
from prover.protocol.keygen.piecewise import Piecewise, V, store
from prover.protocol.quotient import half_step
from prover.r1cs.analysis import product_of
from prover.r1cs.loaded import LoadedStructure
from prover.r1cs.source import System

_LEAST_FOLDED_SHARE = 1 / 128
"""Of the rows. A column that is not folded adds at most its rows to the MSM of H."""
_OTHER = {"a": "b", "b": "a"}


@dataclass(frozen=True)
class Folding:
    key: KeyShape
    system: System
    work: Piecewise
    home: Device
    """Where the vectors lie."""

    @functools.cached_property
    def folded(self) -> str:
        """The sides whose constant column goes into L."""
        least = _LEAST_FOLDED_SHARE * self.system.constraint_count
        return "".join(side for side in "ab" if np.count_nonzero(self._constant(side) != 0) > least)

    @property
    def transforms(self) -> int:
        return 2 + 2 * len(self.folded) + (self.key.header.convention.h_basis != "monomial")

    def weights(self, h: V) -> Iterator[tuple[str, V]]:
        """The new H as "h", and for some sides the weight of each row: L gains that matrix's transpose times them.

        `h` has the domain's length, and is overwritten.
        """
        key = self.key
        work = self.work
        if key.header.convention.h_basis != "monomial":
            work.scale(work.transform(h, key.root), work.powers(key.scalars, half_step(key), -2))
        yield "c", work.interpolate(work.scale(h.copy(), self._degrees), key.root, -self._over_size)
        lagrange = work.interpolate(h, key.root)
        yield "h", lagrange
        for side in self.folded:
            yield _OTHER[side], self._weights_beside(self._constant(side), lagrange)

    def _weights_beside(self, constant: FieldVector, lagrange: V) -> V:
        """For the side x that multiplies the constant k: the transpose of x -> Dx k + x Dk."""
        work = self.work
        weights = work.transform(work.scale(lagrange.copy(), constant.__getitem__), self.key.root)
        work.interpolate(work.scale(weights, self._degrees), self.key.root, self._over_size)
        derivative = self.derivative(constant)
        for piece in work.pieces(len(weights)):
            store(weights[piece], work.at(weights, piece) + work.at(lagrange, piece) * work.at(derivative, piece))
        return weights

    def derivative(self, values: FieldVector) -> FieldVector:
        """D of a polynomial, from its values on the domain to those of the result."""
        coefficients = self.work.interpolate(values.copy(), self.key.root, self._over_size)
        return self.work.transform(self.work.scale(coefficients, self._degrees), self.key.root)

    def _constant(self, side: str) -> FieldVector:
        return constant_column(self.system, side, self.key.domain_size, self.home)

    @property
    def _over_size(self) -> int:
        """D's 1 / n goes into an NTT's twiddles, which leaves the degrees as short scalars."""
        return pow(self.key.domain_size, -1, self.key.curve.r)

    def _degrees(self, piece: slice) -> Any:
        ones = vector_over(self.key.scalars).zeros(piece.stop - piece.start, device=self.work.device) + 1
        return ones.cumsum() + (piece.start - 1)


def constant_column(system: System, side: str, length: int, device: Device) -> FieldVector:
    """Wire 0's coefficient in each constraint, padded with zeros."""
    witness = vector_over(fields_of(system.curve).Fr).zeros(system.wire_count, device=device)
    witness[0] = 1
    return rows_of(system, side, witness, length)


def side_of(system: System, side: str, witness: FieldVector, length: int) -> FieldVector:
    """`rows_of`, with the row that A has for each input after the constraints."""
    rows, inputs = rows_of(system, side, witness, length), system.public_count + 1
    if side == "a":
        rows[system.constraint_count :][:inputs] = witness[:inputs]
    return rows


def rows_of(system: System, side: str, witness: FieldVector, length: int) -> FieldVector:
    """A.w, B.w or C.w, padded with zeros."""
    rows, device = witness.zeros(length, device=witness.device), witness.device
    if isinstance(system, Constraints):
        rows[: system.constraint_count] = rows.from_limbs(product_of(system, side, witness.to_limbs()), device=device)
        return rows
    with working_on(device, rows._array, witness._array) as stream:
        loaded = LoadedStructure(system, stream, lambda kind, count: allocate(device, kind, count))
        loaded.evaluate(stream, side, witness._array, rows._array)  # both are in Montgomery form
        stream.synchronize()
    return rows
