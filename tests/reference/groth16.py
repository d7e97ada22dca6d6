"""A setup that keeps its toxic waste, so that every point of a key or proof has a known logarithm."""

import functools
import random

from py_arkworks_bls12381 import G1Point, G2Point, Scalar

from field.parameters import BLS12_381
from field.values.point import point_type
from prover.formats.data import ProofPoints, VerifyingKey
from tests.constants import R
from tests.reference.circuits import Circuit

ROOT_GENERATOR = {"snarkjs": 5, "bellman": 7}


def coordinates(point: G1Point | G2Point):
    data = b"" if point == point.identity() else point.to_xy_bytes_le()
    values = [int.from_bytes(data[at : at + 48], "little") for at in range(0, len(data), 48)]
    return point_type(BLS12_381, 1 if isinstance(point, G1Point) else 2).from_integers(values)


@functools.cache
def g1(logarithm: int):
    return coordinates(G1Point() * Scalar(logarithm % R))


@functools.cache
def g2(logarithm: int):
    return coordinates(G2Point() * Scalar(logarithm % R))


def divide(numerator: int, denominator: int) -> int:
    return numerator * pow(denominator, -1, R) % R


def lagrange_basis(size: int, convention: str, at: int) -> list[int]:
    """The value at `at` of each Lagrange polynomial of the domain."""
    root = pow(ROOT_GENERATOR[convention], (R - 1) // size, R)
    points = (pow(root, index, R) for index in range(size))
    return [divide(point * (pow(at, size, R) - 1), size * (at - point)) for point in points]


class Setup:
    """Attributes are logarithms. Those of `u`, `v`, `ic` and `private` go by wire, with nothing dropped."""

    def __init__(self, circuit: Circuit, convention: str, seed: int = 0) -> None:
        self.circuit, self.convention = circuit, convention
        generator = random.Random(f"toxic waste {seed}")
        self.tau, self.alpha, self.beta, self.gamma, self.delta = (generator.randrange(1, R) for _ in range(5))

        size = circuit.domain_size
        self.u, self.v, w = columns = [[0] * circuit.wire_count for _ in range(3)]
        for row, basis in zip(circuit.rows, lagrange_basis(size, convention, self.tau), strict=False):
            for column, terms in zip(columns, row, strict=True):
                for wire, coefficient in terms:
                    column[wire] = (column[wire] + coefficient * basis) % R
        mixed = [self.beta * self.u[wire] + self.alpha * self.v[wire] + w[wire] for wire in range(circuit.wire_count)]
        self.ic = [divide(value, self.gamma) for value in mixed[: circuit.public_count + 1]]
        self.private = [divide(value, self.delta) for value in mixed[circuit.public_count + 1 :]]

        if convention == "snarkjs":
            h = lagrange_basis(2 * size, convention, self.tau)[1::2]
        else:
            h = [pow(self.tau, power, R) * (pow(self.tau, size, R) - 1) for power in range(size - 1)]
        self.h = [divide(value, self.delta) for value in h]

    def verifying_key(self) -> VerifyingKey:
        return VerifyingKey(g1(self.alpha), g2(self.beta), g2(self.gamma), g2(self.delta), tuple(map(g1, self.ic)))

    def logarithms(self, r: int, s: int) -> tuple[int, int, int]:
        """Of what every correct prover gives for these blinding values: A and B leave only one C that verifies."""
        witness = self.circuit.witness
        a = self.alpha + dot(witness, self.u) + r * self.delta
        b = self.beta + dot(witness, self.v) + s * self.delta
        x = dot([1, *self.circuit.public], self.ic)
        return a, b, divide(a * b - self.alpha * self.beta - x * self.gamma, self.delta)

    def proof(self, r: int, s: int) -> ProofPoints:
        a, b, c = self.logarithms(r, s)
        return ProofPoints(g1(a), g2(b), g1(c))


def dot(left: list[int], right: list[int]) -> int:
    return sum(x * y for x, y in zip(left, right, strict=True)) % R
