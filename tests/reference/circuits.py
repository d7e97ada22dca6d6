"""Circuits as lists of terms, and the shapes at which provers tend to break."""

import random
from dataclasses import dataclass

from tests.constants import R

Terms = list[tuple[int, int]]
"""(wire, coefficient) pairs. Coefficients may be negative or zero, and wires may repeat."""
Row = tuple[Terms, Terms, Terms]


def evaluate(terms: Terms, witness: list[int]) -> int:
    return sum(coefficient * witness[wire] for wire, coefficient in terms) % R


@dataclass(frozen=True)
class Circuit:
    public_count: int
    witness: list[int]
    constraints: list[Row]

    @property
    def wire_count(self) -> int:
        return len(self.witness)

    @property
    def public(self) -> list[int]:
        return self.witness[1 : self.public_count + 1]

    @property
    def rows(self) -> list[Row]:
        """The constraints, then the row that is appended for each input."""
        return self.constraints + [([(wire, 1)], [], []) for wire in range(self.public_count + 1)]

    @property
    def domain_size(self) -> int:
        return 1 << (len(self.rows) - 1).bit_length()

    def evaluations(self, side: int) -> list[int]:
        """A.w, B.w or C.w, for side 0, 1 or 2."""
        return [evaluate(row[side], self.witness) for row in self.rows]

    def is_satisfied(self) -> bool:
        return all(a * b % R == c for a, b, c in zip(*map(self.evaluations, range(3)), strict=True))

    def density(self, side: int) -> list[bool]:
        """For each wire, whether its terms add up to something in some row."""
        flags = [False] * self.wire_count
        for row in self.rows:
            totals = {}
            for wire, coefficient in row[side]:
                totals[wire] = (totals.get(wire, 0) + coefficient) % R
            for wire, total in totals.items():
                flags[wire] |= total != 0
        return flags


def with_products(public_count: int, values: list[int], factors: list[tuple[Terms, Terms]]) -> Circuit:
    """A circuit whose wires are 1, `values`, and then a new one for each product."""
    witness, constraints = [1, *values], []
    for a, b in factors:
        constraints.append((a, b, [(len(witness), 1)]))
        witness.append(evaluate(a, witness) * evaluate(b, witness) % R)
    return Circuit(public_count, witness, constraints)


def _scalars(count: int, seed: int = 0) -> list[int]:
    generator = random.Random(seed)
    return [generator.randrange(R) for _ in range(count)]


def chain(row_count: int, public_count: int = 1) -> Circuit:
    """Exactly row_count rows, the appended ones included, each with coefficients of its own."""
    steps = row_count - public_count - 1
    last = public_count + 1
    factors = [([(last + at, 1), (0, k)], [(last + at, -1), (1, k + 1)]) for at, k in enumerate(_scalars(steps, 1))]
    return with_products(public_count, _scalars(last), factors)


def _long_row() -> Circuit:
    coefficients = [(1, -1, 2**at, k)[at % 4] for at, k in enumerate(_scalars(700, 2))]
    terms = [(1 + at % 300, coefficient) for at, coefficient in enumerate(coefficients)]
    values = [(0, 1, R - 1, value, value)[at % 5] for at, value in enumerate(_scalars(300))]
    short = [([(4, 1)], [(wire, 3)]) for wire in range(1, 5)]
    circuit = with_products(4, values, [*short, (terms, terms[:333]), *short])
    return Circuit(4, circuit.witness, [*circuit.constraints, (terms[:400], [(0, 1)], terms[:400])])


_X, _Y = _scalars(2)
_XY = _X * _Y % R
_PRODUCT: Row = ([(2, 1)], [(3, 1)], [(1, 1)])

EDGE_CIRCUITS = {
    "only_the_constant": Circuit(0, [1], []),
    "no_constraint": Circuit(2, [1, _X, 0, _Y], []),
    "no_public": chain(6, public_count=0),
    "no_private": Circuit(3, [1, _XY, _X, _Y], [_PRODUCT]),
    "empty_rows": Circuit(
        1,
        [1, _XY, _X, _Y, (_X + _Y) % R],
        [
            ([], [], []),
            _PRODUCT,
            ([], [], [(2, 1), (3, 1), (4, -1)]),
            ([(2, 5)], [], []),
            ([], [(4, 7)], []),
            ([], [], []),
        ],
    ),
    # Wires 2 (public), 4 and the last are in no constraint. Their values are not 0.
    "unused_wires": Circuit(2, [1, _XY, 77, _X, 88, _Y, 99], [([(3, 1)], [(5, 1)], [(1, 1)])] * 3),
    # Wires 4 and 5 occur only in terms that are zero or cancel; wire 6 cancels in one row and counts in another.
    "zero_and_repeated_coefficients": with_products(
        1,
        _scalars(6),
        [
            ([(2, 1), (2, 1), (4, 0), (2, 3)], [(3, 2), (4, 0), (3, -1)]),
            ([(5, 1), (5, -1)], [(3, 1)]),
            ([(6, 1), (1, 1), (6, -1)], [(5, _X), (2, 1), (5, -_X), (1, 0)]),
            ([(6, 2)], [(6, 9), (0, 1), (6, -9)]),
        ],
    ),
    # Equal and opposite columns give equal and opposite points, here with equal scalars.
    "equal_and_opposite_points": with_products(
        1, [_Y, _X, _X, _X], [([(2, k), (3, k), (4, -k)], [(2, 1), (3, -1), (4, 1)]) for k in (1, 2, 3)]
    ),
    "empty_b_query": Circuit(
        1, [1, (_X + _Y) % R, _X, _Y], [([(2, 1)], [], [(2, 1), (3, 1), (1, -1)]), ([(3, 4)], [], [])] * 2
    ),
    "all_zero_witness": with_products(1, [0, 0], [([(1, 1)], [(2, 1)])] * 5),
    "8_rows": chain(8),
    "9_rows": chain(9),
    "32_rows": chain(32, public_count=3),
    "33_rows": chain(33, public_count=3),
    "long_row": _long_row(),
}
