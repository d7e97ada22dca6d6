"""Tests a witness file against a circuit's constraints, with no key."""

from pathlib import Path

import numpy as np

from field.parameters import SCALAR_LIMBS
from prover.errors import InputError, ProofError, UnsatisfiedError
from prover.files.source import AnyPath, Source, file_error, printable
from prover.formats.bellman.assignment import AssignmentFile
from prover.formats.data import Constraints, Limbs
from prover.formats.iden3.r1cs import open_r1cs, read_labels, read_r1cs
from prover.formats.iden3.symbols import find_names
from prover.r1cs.analysis import first_faults
from prover.r1cs.witness_values import open_witness_file

_LISTED_WIRES = 8


def check_witness(circuit: AnyPath, witness: AnyPath) -> int:
    """Raises UnsatisfiedError for the first constraint that fails. Returns how many there are."""
    file = open_witness_file(witness, open_r1cs(circuit).curve, circuit)
    constraints = read_r1cs(circuit)

    def allocate(things: str, count: int, expected: int) -> Limbs:
        if count != expected:
            cause = f"it has {count} {things}, but {printable(circuit)} has {expected}"
            raise file_error(witness, cause, "use files of one circuit, compiled with the same circom --O1 or --O2")
        return np.empty((count, SCALAR_LIMBS), np.uint64)

    values, sides = allocate("wires", file.wire_count, constraints.wire_count), []
    if isinstance(file, AssignmentFile):
        rows = constraints.constraint_count + constraints.public_count + 1
        sides = [allocate("rows", file.row_count, rows) for _ in "abc"]
    file.read_into(values, *sides)
    name = printable(witness)
    row, wrong = first_faults(constraints, values, dict(zip("abc", sides, strict=False)))
    if row is not None:
        raise UnsatisfiedError(
            f"{name} does not satisfy constraint {row} (counting from 0) of {printable(circuit)}, "
            f"on {_wires_of(circuit, constraints, row)}; check the circuit's inputs, and compute the witness again",
            row,
        )
    if wrong:
        raise wrong_side_error(name, *wrong)
    return constraints.constraint_count


def wrong_side_error(name: str, side: str, row: int) -> ProofError:
    return ProofError(
        f"{name}: its witness satisfies the circuit, but its {side} is not what that gives in row {row}; "
        "export the assignment again, as docs/formats.md describes"
    )


def _wires_of(circuit: AnyPath, constraints: Constraints, row: int) -> str:
    matrices = filter(None, (constraints.a, constraints.b, constraints.c))
    wires = np.unique(
        np.concatenate([each.wires[each.row_starts[row] : each.row_starts[row + 1]] for each in matrices])
    )
    listed = wires[:_LISTED_WIRES].tolist()
    names = _signal_names(circuit, [wire for wire in listed if wire])
    words = (f"{wire} ({names[wire]})" if wire in names else str(wire) for wire in listed)
    more = f" and {len(wires) - _LISTED_WIRES:,} more" * (len(wires) > _LISTED_WIRES)
    return f"wire{'s' * (len(wires) != 1)} {', '.join(words)}{more}"


def _signal_names(circuit: AnyPath, wires: list[int]) -> dict[int, str]:
    """From the .sym beside the circuit, if there is one. Wire 0 is no signal."""
    try:
        return find_names(Source.at(Path(circuit).with_suffix(".sym")), read_labels(open_r1cs(circuit), wires))
    except InputError:
        return {}
