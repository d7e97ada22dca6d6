"""What a derived key holds, for H as points or, where the setup's secrets are known, as their logarithms.

Write D for (x / n) d/dx. On the domain, h = Da b + a Db - Dc. With a0 and b0 the constant wire's columns, a proof
computes the first two terms for a - a0 and b - b0 alone. All the rest is linear in the witness, and goes into L.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from field.arrays.elements import FieldVector, vector_over
from field.arrays.storage import allocate, working_on
from field.arrays.vector import Vector
from field.device import Device
from field.fields import fields_of
from ntt.one_call import ntt
from prover.formats.data import Constraints
from prover.protocol.key import KeyShape
from prover.protocol.quotient import half_step
from prover.r1cs.analysis import product_of
from prover.r1cs.loaded import LoadedStructure
from prover.r1cs.source import System

V = TypeVar("V", bound=Vector)

PIECE = {True: 2**22, False: 2**14}
"""Values that a GPU, or the CPU, takes at a time."""


@dataclass(frozen=True)
class Folding:
    """Vectors stay where H is. They visit `device` for the heavy steps, which thus needs room for only one."""

    key: KeyShape
    system: System
    device: Device
    on_transform: Callable[[], object] = lambda: None

    @property
    def transforms(self) -> int:
        """The most that `weights` takes."""
        return 6 + (self.key.header.convention.h_basis != "monomial")

    def weights(self, h: V) -> Iterator[tuple[str, V]]:
        """The new H as "h", then for each side the weight of each row: L gains that matrix's transpose times them.

        `h` has the domain's length, and is overwritten.
        """
        key, scalars, home = self.key, vector_over(self.key.scalars), h.device
        if key.header.convention.h_basis != "monomial":
            self._scale(self._transform(h), scalars.powers(half_step(key), len(h), device=home) * -2)
        slopes = self._slopes(home)
        yield "c", self._transform(self._scale(h.copy(), -slopes), inverse=True)
        lagrange = self._transform(h, inverse=True)
        yield "h", lagrange
        for side, other in ("ab", "ba"):
            constant = constant_column(self.system, other, len(h), home)
            weights = self._scale(lagrange.copy(), constant)
            self._transform(self._scale(self._transform(weights), slopes), inverse=True)  # the transpose of D
            derivative = self.derivative(constant)
            for part in self._pieces(weights):
                weights[part] = (self._at(weights, part) + self._at(lagrange, part) * self._at(derivative, part)).to(
                    home
                )
            del constant, derivative
            yield side, weights
            del weights

    def derivative(self, values: FieldVector) -> FieldVector:
        """D of a polynomial, from its values on the domain to those of the result."""
        coefficients = ntt(values.to(self.device), inverse=True, root=self.key.root)
        ntt(self._scale(coefficients, self._slopes(values.device)), root=self.key.root, out=coefficients)
        return coefficients.to(values.device)

    def _slopes(self, device: Device) -> FieldVector:
        """k / n, by which D multiplies coefficient k."""
        size = self.key.domain_size
        step = vector_over(self.key.scalars).zeros(size, device=device) + pow(size, -1, self.key.curve.r)
        return step.cumsum() - step

    def _pieces(self, vector: Vector) -> Iterator[slice]:
        step = PIECE[self.device.is_gpu]
        return (slice(first, first + step) for first in range(0, len(vector), step))

    def _at(self, vector: Vector, part: slice) -> Any:
        return vector[part].to(self.device)

    def _scale(self, vector: V, factors: FieldVector) -> V:
        for part in self._pieces(vector):
            vector[part] = (self._at(vector, part) * self._at(factors, part)).to(vector.device)
        return vector

    def _transform(self, vector: V, inverse: bool = False) -> V:
        visitor = vector.to(self.device)
        ntt(visitor, inverse=inverse, root=self.key.root, out=visitor)
        if visitor is not vector:
            for part in self._pieces(vector):
                vector[part] = visitor[part].to(vector.device)
        self.on_transform()
        return vector


def constant_column(system: System, side: str, length: int, device: Device) -> FieldVector:
    """Wire 0's coefficient in each constraint, padded with zeros."""
    witness = vector_over(fields_of(system.curve).Fr).zeros(system.wire_count, device=device)
    witness[0] = 1
    return rows_of(system, side, witness, length)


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
