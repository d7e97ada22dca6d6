"""Writes a workload as files that `groth16 prove` and other provers can read."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from field import encoding
from field.device import Stream
from field.device.base import HostArray
from field.device.kinds import U8
from prover.formats.assignment import write_assignment
from prover.formats.data import Constraints
from prover.formats.output import open_outputs
from prover.formats.params import write_params
from prover.formats.r1cs import write_r1cs
from prover.formats.source import file_error
from prover.formats.wtns import write_witness
from prover.pipeline.pool import Assignment
from prover.protocol.groth16 import QUERY_GROUPS
from prover.protocol.key import KeySource

_PIECE = 2**19


def _encoded(stream: Stream, source: KeySource, query: str) -> Iterator[HostArray]:
    group, length = QUERY_GROUPS[query], source.shape.lengths[query]
    for first in range(0, length, _PIECE):
        points = stream.device.empty(group.affine, min(_PIECE, length - first))
        source.read(query, first, raw := np.zeros(len(points) * source.raw_size(query), np.uint8))
        source.decode(stream, query, first, points, on_device := stream.to_device(U8, raw))
        stream.launch_over(encoding.encode_big_endian[group.field], len(points), points, len(points))
        yield stream.to_host(points)
        del on_device


def save_key(folder: Path, stream: Stream, source: KeySource, circuit: Constraints | None) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise file_error(folder, f"the folder cannot be made ({error.strerror})", "choose another") from error
    sections = {query: (length, _encoded(stream, source, query)) for query, length in source.shape.lengths.items()}
    with open_outputs([folder / "circuit.params"]) as (file,):
        write_params(file, source.shape.header, sections)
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
