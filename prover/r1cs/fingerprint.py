"""A quick digest of a circuit's matrices, which is the same however their terms are ordered or stored."""

import dataclasses
import hashlib

import numpy as np

from field.integers import ceil_div
from field.parameters import SCALAR_BYTES, SCALAR_LIMBS
from prover.formats.data import Constraints, SparseMatrix
from prover.formats.matrices import row_starts_from
from prover.r1cs.analysis import product_of
from prover.r1cs.source import System

_RUN_ROWS, _MOST_RUNS = 4096, 256
_VALUES = 65521


def run_of(system: System, side: str, first: int, end: int) -> SparseMatrix:
    """Rows first .. end - 1 of one matrix, flat."""
    if not isinstance(system, Constraints):
        return system.side_rows(side, first, end)
    matrix = getattr(system, side)
    starts = matrix.row_starts[first : end + 1]
    terms = slice(starts[0], starts[-1])
    return SparseMatrix(starts - starts[0], matrix.wires[terms], matrix.coefficient_ids[terms])


def fingerprint(system: System, sides: str = "abc") -> bytes:
    """A SHA-256 of the rows' values for a fixed vector. Past 2^20 rows it takes that many, in evenly spaced runs."""
    count, digest = system.constraint_count, hashlib.sha256()
    digest.update(f"{count} {system.wire_count} {system.public_count}".encode())
    noise = np.frombuffer(hashlib.shake_256().digest(_VALUES * SCALAR_BYTES), np.uint64)
    values = noise.reshape(-1, SCALAR_LIMBS) >> np.uint64(4)  # below r on either curve
    firsts = range(0, count, max(_RUN_ROWS, ceil_div(count, _MOST_RUNS)))
    for side in sides:
        runs = [run_of(system, side, first, min(count, first + _RUN_ROWS)) for first in firsts]
        if runs:
            sample = _joined(runs)
            rows = dataclasses.replace(sample, wires=sample.wires % np.uint32(_VALUES))
            flat = Constraints(_VALUES, 0, system.coefficients, rows, rows, None, system.curve)
            digest.update(product_of(flat, "a", values).data)
    return digest.digest()


def _joined(runs: list[SparseMatrix]) -> SparseMatrix:
    starts = row_starts_from(np.concatenate([np.diff(run.row_starts) for run in runs]))
    return SparseMatrix(
        starts, np.concatenate([run.wires for run in runs]), np.concatenate([run.coefficient_ids for run in runs])
    )
