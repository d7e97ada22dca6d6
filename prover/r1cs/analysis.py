"""Questions about a constraint system that are asked once, or after a failure. They run on the host."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np

from field.device.cpu import run_on_host
from field.device.kernel import kernel
from field.device.kinds import I64Array, U8Array, U32Array
from field.element import is_zero, radix_like, zero_like
from field.fields import Fr, FrArray
from field.integers import ceil_div
from prover.formats.data import Constraints, Densities, Limbs, SparseMatrix
from prover.r1cs.products import term_value

_BLOCK_ROWS = 4096


@kernel(threads=1)
def _enter_montgomery_form(block: int, values: FrArray, count: int) -> None:
    for i in range(count):
        values[i] *= radix_like(values[i])


def montgomery_coefficients(constraints: Constraints) -> Limbs:
    coefficients = constraints.coefficients.copy()
    run_on_host(_enter_montgomery_form, 1, coefficients, len(coefficients))
    return coefficients


@kernel(threads=1)
def _flag_wires(
    block: int,
    flags: U8Array,
    totals: FrArray,
    starts: I64Array,
    rows: int,
    wires: U32Array,
    ids: U32Array,
    coefficients: FrArray,
) -> None:
    for row in range(rows):
        for term in range(starts[row], starts[row + 1]):
            if not flags[wires[term]]:
                totals[wires[term]] += coefficients[ids[term]]
        for term in range(starts[row], starts[row + 1]):
            if not flags[wires[term]] and not is_zero(totals[wires[term]]):
                flags[wires[term]] = 1


def densities_of(constraints: Constraints) -> Densities:
    """A wire counts if its terms in some row do not add up to zero. The appended rows put every input in A."""
    a, b = (np.zeros(constraints.wire_count, np.uint8) for _ in range(2))
    a[: constraints.public_count + 1] = 1
    for flags, matrix in ((a, constraints.a), (b, constraints.b)):
        totals = np.zeros((constraints.wire_count, Fr.limbs), np.uint64)
        terms = matrix.row_starts, constraints.constraint_count, matrix.wires, matrix.coefficient_ids
        run_on_host(_flag_wires, 1, flags, totals, *terms, constraints.coefficients)
    return Densities(a.view(np.bool_), b.view(np.bool_))


@kernel(threads=1)
def _evaluate_rows(
    block: int,
    out: FrArray,
    starts: I64Array,
    rows: int,
    wires: U32Array,
    ids: U32Array,
    coefficients: FrArray,
    witness: FrArray,
) -> None:
    for row in range(block * _BLOCK_ROWS, min(rows, (block + 1) * _BLOCK_ROWS)):
        total = zero_like(witness[0])
        for term in range(starts[row], starts[row + 1]):
            total += term_value(witness[wires[term]], ids[term], coefficients)
        out[row] = total


@kernel(threads=1)
def _compare_rows(block: int, failing: I64Array, a: FrArray, b: FrArray, c: FrArray, rows: int) -> None:
    for row in range(block * _BLOCK_ROWS, min(rows, (block + 1) * _BLOCK_ROWS)):
        if a[row] * radix_like(a[row]) * b[row] != c[row]:
            failing[block] = row
            return


def first_failing_row(a: Limbs, b: Limbs, c: Limbs) -> int | None:
    """The first row with a * b != c."""
    failing = np.full(ceil_div(len(a), _BLOCK_ROWS), len(a), np.int64)
    run_on_host(_compare_rows, len(failing), failing, a, b, c, len(a))
    first = int(failing.min(initial=len(a)))
    return first if first < len(a) else None


def _products(constraints: Constraints, witness: Limbs) -> Iterator[tuple[int, list[Limbs]]]:
    """A.w, B.w and C.w a run of rows at a time, with the run's first row."""
    assert constraints.c is not None and len(witness) == constraints.wire_count
    coefficients, step = montgomery_coefficients(constraints), 256 * _BLOCK_ROWS

    def evaluate(matrix: SparseMatrix, first: int) -> Limbs:
        starts = matrix.row_starts[first : first + step + 1]
        out = np.empty((len(starts) - 1, Fr.limbs), np.uint64)
        terms = starts, len(out), matrix.wires, matrix.coefficient_ids
        run_on_host(_evaluate_rows, ceil_div(len(out), _BLOCK_ROWS), out, *terms, coefficients, witness)
        return out

    for first in range(0, constraints.constraint_count, step):
        yield first, [evaluate(matrix, first) for matrix in (constraints.a, constraints.b, constraints.c)]


def first_failing_constraint(constraints: Constraints, witness: Limbs) -> int | None:
    for first, products in _products(constraints, witness):
        if (row := first_failing_row(*products)) is not None:
            return first + row
    return None


def first_wrong_row(constraints: Constraints, witness: Limbs, sides: Mapping[str, Limbs]) -> tuple[str, int] | None:
    """Where a, b or c is not what the witness gives. After the constraints, a has the inputs, and the rest is zero."""
    inputs = witness[: constraints.public_count + 1]
    appended = np.zeros((3, max(len(inputs), len(sides["a"]) - constraints.constraint_count), Fr.limbs), np.uint64)
    appended[0, : len(inputs)] = inputs
    for first, products in chain(_products(constraints, witness), [(constraints.constraint_count, list(appended))]):
        for side, expected in zip("abc", products, strict=True):
            given = sides[side][first : first + len(expected)]
            wrong = np.asarray(expected.any(axis=1))  # rows that are left out count as zero
            wrong[: len(given)] = (given != expected[: len(given)]).any(axis=1)
            if wrong.any():
                return side, first + int(wrong.argmax())
    return None
