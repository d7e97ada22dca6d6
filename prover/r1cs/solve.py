"""Three random vectors u, v and w with A.u * B.v = C.w in every row, found with no knowledge of the circuit.

Rows are taken away while one has a wire that the rest of C lacks, and then solved for that wire in reverse order. The
rows that are left are made to say 0 = 0.
"""

import numpy as np

from field.arrays.elements import FieldVector, vector_over
from field.device.cpu import run_on_host
from field.device.kernel import kernel, kernel_over
from field.device.kinds import I64Array, U8Array, U32Array
from field.element import zero_like
from field.fields import SCALARS, ElementArray, fields_of
from prover.formats.data import Constraints
from prover.r1cs.analysis import product_of


@kernel(threads=1)
def _order_rows(
    block: int,
    order: I64Array,
    pivots: I64Array,
    uses: I64Array,
    row_sums: I64Array,
    starts: I64Array,
    rows: int,
    wires: U32Array,
    ids: U32Array,
    invertible: U8Array,
) -> None:
    """`pivots` gets the term that each row is solved for. Where a wire has one use left, its row sum is that row."""
    for row in range(rows):
        for term in range(starts[row], starts[row + 1]):
            uses[wires[term]] += 1
            row_sums[wires[term]] += row
    taken, followed = 0, 0
    for first in range(rows):
        row, next_term = first, -1
        while True:
            for term in range(starts[row], starts[row + 1]):
                if pivots[row] < 0 and uses[wires[term]] == 1 and invertible[ids[term]]:
                    pivots[row] = term
                    order[taken] = row
                    taken += 1
                    for other in range(starts[row], starts[row + 1]):
                        uses[wires[other]] -= 1
                        row_sums[wires[other]] -= row
            # The next row to try is one that has become the last to use a wire of a row already taken.
            row = -1
            while row < 0 and followed < taken:
                next_term = max(next_term, starts[order[followed]])
                if uses[wires[next_term]] == 1:
                    row = row_sums[wires[next_term]]
                next_term += 1
                if next_term == starts[order[followed] + 1]:
                    followed, next_term = followed + 1, -1
            if row < 0:
                break


@kernel_over(SCALARS, threads=1)
def _solve_rows(
    block: int,
    w: ElementArray,
    targets: ElementArray,
    order: I64Array,
    count: int,
    pivots: I64Array,
    starts: I64Array,
    wires: U32Array,
    ids: U32Array,
    coefficients: ElementArray,
    inverses: ElementArray,
) -> None:
    for turn in range(count - 1, -1, -1):
        row, total = order[turn], zero_like(w[0])
        for term in range(starts[row], starts[row + 1]):
            total += w[wires[term]] * coefficients[ids[term]]
        w[wires[pivots[row]]] += (targets[row] - total) * inverses[ids[pivots[row]]]


def random_solution(constraints: Constraints) -> tuple[FieldVector, FieldVector, FieldVector]:
    """On the host."""
    field, c, rows = fields_of(constraints.curve).Fr, constraints.c, constraints.constraint_count
    assert c is not None
    scalars, invertible = vector_over(field), np.asarray(constraints.coefficients.any(axis=1))
    order, pivots = np.full((2, rows), -1, np.int64)
    uses, row_sums = np.zeros((2, constraints.wire_count), np.int64)
    terms = c.wires, c.coefficient_ids
    run_on_host(_order_rows, 1, order, pivots, uses, row_sums, c.row_starts, rows, *terms, invertible.view(np.uint8))

    u, v, w = (scalars.random(constraints.wire_count, device="cpu") for _ in range(3))
    for vector, matrix in ((v, constraints.b), (w, c)):
        vector.montgomery_limbs()[matrix.wires[np.repeat(pivots < 0, np.diff(matrix.row_starts))]] = 0
    a = scalars.from_limbs(product_of(constraints, "a", u.to_limbs()), device="cpu")
    b = scalars.from_limbs(product_of(constraints, "b", v.to_limbs()), device="cpu")
    coefficients = scalars.from_limbs(constraints.coefficients, device="cpu")
    coefficients.montgomery_limbs()[~invertible] = 1  # any value with an inverse, since none of these is a pivot
    inverses = coefficients.inverse().montgomery_limbs()
    coefficients.montgomery_limbs()[~invertible] = 0
    unknowns = w.montgomery_limbs(), (a * b).montgomery_limbs(), order, int(np.count_nonzero(pivots >= 0)), pivots
    run_on_host(_solve_rows[field], 1, *unknowns, c.row_starts, *terms, coefficients.montgomery_limbs(), inverses)
    return u, v, w
