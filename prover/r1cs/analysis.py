"""Questions about a constraint system that are asked once, or after a failure. They run on the host."""

from collections.abc import Mapping

import numpy as np

from field.device.cpu import run_on_host
from field.device.kernel import kernel_over
from field.device.kinds import I64Array, U8Array, U32Array
from field.element import is_zero, zero_like
from field.fields import SCALARS, ElementArray, FieldType, fields_of
from field.integers import ceil_div
from field.parameters import SCALAR_LIMBS
from field.vectors import scaled_on_host
from prover.formats.data import Constraints, Densities, Limbs, SparseMatrix
from prover.r1cs.products import failing_rows, term_value
from prover.r1cs.structure import Structure

_BLOCK_ROWS = 4096
_RUN_ROWS = 256 * _BLOCK_ROWS
"""Products are formed this many rows at a time, which bounds their memory."""


def _field_of(constraints: Constraints) -> FieldType:
    return fields_of(constraints.curve).Fr


def montgomery_coefficients(constraints: Constraints) -> Limbs:
    field = _field_of(constraints)
    return scaled_on_host(field, constraints.coefficients, field.radix)


@kernel_over(SCALARS, threads=1)
def _flag_wires(
    block: int,
    flags: U8Array,
    totals: ElementArray,
    starts: I64Array,
    rows: int,
    wires: U32Array,
    ids: U32Array,
    coefficients: ElementArray,
) -> None:
    for row in range(rows):
        for term in range(starts[row], starts[row + 1]):
            if not flags[wires[term]]:
                totals[wires[term]] += coefficients[ids[term]]
        for term in range(starts[row], starts[row + 1]):
            if not flags[wires[term]] and not is_zero(totals[wires[term]]):
                flags[wires[term]] = 1


def densities_of(constraints: Constraints | Structure) -> Densities:
    """A wire counts if its terms in some row do not add up to zero. The appended rows put every input in A."""
    if isinstance(constraints, Structure):
        return constraints.densities()
    a, b = (np.zeros(constraints.wire_count, np.uint8) for _ in range(2))
    a[: constraints.public_count + 1] = 1
    for flags, matrix in ((a, constraints.a), (b, constraints.b)):
        totals = np.zeros((constraints.wire_count, SCALAR_LIMBS), np.uint64)
        terms = matrix.row_starts, constraints.constraint_count, matrix.wires, matrix.coefficient_ids
        run_on_host(_flag_wires[_field_of(constraints)], 1, flags, totals, *terms, constraints.coefficients)
    return Densities(a.view(np.bool_), b.view(np.bool_))


@kernel_over(SCALARS, threads=1)
def _evaluate_rows(
    block: int,
    out: ElementArray,
    starts: I64Array,
    rows: int,
    wires: U32Array,
    ids: U32Array,
    coefficients: ElementArray,
    witness: ElementArray,
) -> None:
    for row in range(block * _BLOCK_ROWS, min(rows, (block + 1) * _BLOCK_ROWS)):
        total = zero_like(witness[0])
        for term in range(starts[row], starts[row + 1]):
            total += term_value(witness[wires[term]], ids[term], coefficients)
        out[row] = total


def _product(constraints: Constraints, coefficients: Limbs, side: str, witness: Limbs, first: int, count: int) -> Limbs:
    matrix: SparseMatrix = getattr(constraints, side)
    assert len(witness) == constraints.wire_count
    starts = matrix.row_starts[first : first + count + 1]
    out = np.empty((len(starts) - 1, SCALAR_LIMBS), np.uint64)
    terms = starts, len(out), matrix.wires, matrix.coefficient_ids, coefficients
    run_on_host(_evaluate_rows[_field_of(constraints)], ceil_div(len(out), _BLOCK_ROWS), out, *terms, witness)
    return out


def product_of(constraints: Constraints, side: str, witness: Limbs) -> Limbs:
    """A.w, B.w or C.w."""
    return _product(constraints, montgomery_coefficients(constraints), side, witness, 0, constraints.constraint_count)


def first_faults(
    constraints: Constraints, witness: Limbs, sides: Mapping[str, Limbs]
) -> tuple[int | None, tuple[str, int] | None]:
    """The first constraint that fails. If none does, the first side and row at which `sides` is not what the witness
    gives. After the constraints, a has the inputs, and the rest is zero."""
    coefficients, count, wrong = montgomery_coefficients(constraints), constraints.constraint_count, None
    for first in range(0, count, _RUN_ROWS):
        products = [_product(constraints, coefficients, side, witness, first, _RUN_ROWS) for side in "abc"]
        for row in failing_rows(_field_of(constraints), *products):
            return first + row, None
        wrong = wrong or _first_difference(sides, products, first)
    if sides and not wrong:
        inputs = witness[: constraints.public_count + 1]
        appended = np.zeros((3, max(len(inputs), len(sides["a"]) - count), SCALAR_LIMBS), np.uint64)
        appended[0, : len(inputs)] = inputs
        wrong = _first_difference(sides, list(appended), count)
    return None, wrong


def _first_difference(sides: Mapping[str, Limbs], products: list[Limbs], first: int) -> tuple[str, int] | None:
    for (side, rows), expected in zip(sides.items(), products, strict=False):
        given = rows[first : first + len(expected)]
        wrong = np.asarray(expected.any(axis=1))  # rows that are left out count as zero
        wrong[: len(given)] = (given != expected[: len(given)]).any(axis=1)
        if wrong.any():
            return side, first + int(wrong.argmax())
    return None
