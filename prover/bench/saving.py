"""Writes a workload as files that `groth16 prove` and other provers can read."""

from pathlib import Path

from field.device import Stream
from prover.formats.assignment import write_assignment
from prover.formats.data import Constraints
from prover.formats.output import open_outputs
from prover.formats.r1cs import write_r1cs
from prover.formats.source import file_error
from prover.formats.wtns import write_witness
from prover.pipeline.pool import Assignment
from prover.protocol.key import KeySource
from prover.protocol.key_pieces import write_key


def save_key(folder: Path, stream: Stream, source: KeySource, circuit: Constraints | None) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise file_error(folder, f"the folder cannot be made ({error.strerror})", "choose another") from error
    with open_outputs([folder / "circuit.params"]) as (file,):
        write_key(file, stream, source)
    if circuit:
        write_r1cs(folder / "circuit.r1cs", circuit)


def save_assignment(folder: Path, number: int, assignment: Assignment, input_count: int) -> None:
    if assignment.sides and assignment.densities:
        a, b, c = assignment.sides.values()
        write_assignment(
            folder / f"assignment{number}.npz", assignment.witness, a, b, c, input_count, assignment.densities
        )
    else:
        write_witness(folder / f"witness{number}.wtns", assignment.witness)
