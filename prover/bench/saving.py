"""Writes a workload as files that `groth16 prove` and other provers can read."""

import contextlib
from pathlib import Path

from field.device.base import Stream
from field.parameters import Curve
from prover.errors import InputError
from prover.files.output import open_outputs, writing
from prover.files.source import file_error
from prover.formats.bellman.assignment import write_assignment
from prover.formats.data import Constraints
from prover.formats.iden3.r1cs import write_r1cs
from prover.formats.iden3.wtns import write_witness
from prover.formats.keys import open_key
from prover.memory.pool import Assignment
from prover.protocol.key import KeySource
from prover.protocol.key_pieces import write_key


def save_key(folder: Path, stream: Stream, source: KeySource, circuit: Constraints | None) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    _require_room(folder, source)
    with open_outputs([folder / "circuit.params"]) as (file,):
        write_key(file, stream, source)
    if circuit:
        write_r1cs(folder / "circuit.r1cs", circuit)


def _require_room(folder: Path, source: KeySource) -> None:
    """Only an earlier workload is replaced. Its key has the same alpha, since that follows from the seed."""
    with contextlib.suppress(InputError):
        earlier = open_key(folder / "circuit.params").header.verifying_key
        if earlier.alpha_g1 == source.shape.header.verifying_key.alpha_g1:
            return
    for pattern in ("circuit.params", "circuit.r1cs", "assignment[0-9].npz", "witness[0-9].wtns"):
        for path in folder.glob(pattern):
            raise file_error(path, "would be replaced, but is no benchmark's", "give --save another folder")


def save_assignment(folder: Path, number: int, assignment: Assignment, input_count: int, curve: Curve) -> None:
    if assignment.sides and assignment.densities:
        a, b, c = assignment.sides.values()
        write_assignment(
            folder / f"assignment{number}.npz", assignment.witness, a, b, c, input_count, assignment.densities
        )
    else:
        write_witness(folder / f"witness{number}.wtns", assignment.witness, curve)
