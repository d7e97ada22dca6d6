"""Counts and digests of a partition, by which it can be compared with what Filecoin's own code synthesizes."""

import hashlib
from typing import Any

import numpy as np

from prover.filecoin.circuits.catalogue import circuit_for
from prover.filecoin.job import Job
from prover.files.source import bytes_of
from prover.r1cs.digests import matrix_digests

_COUNTED_WIRES = 1 << 20


def digest(job: Job, partition: int = 0) -> dict[str, Any]:
    """In bellman's terms: the inputs include the constant, and the other wires are aux. Only the witness is held."""
    inputs = job.inputs(partition)
    circuit = circuit_for(job.shape.kind, job.shape.sector_size)
    structure = circuit.structure
    first_aux = circuit.structure.public_count + 1
    densities = structure.densities()
    facts = {
        "parameter_id": job.shape.parameter_id,
        "partition": partition,
        "constraints": structure.constraint_count,
        "inputs_with_one": first_aux,
        "aux": structure.wire_count - first_aux,
        "terms_abc": list(structure.term_counts),
        "a_aux_density": int(np.count_nonzero(densities.a[first_aux:])),
        "b_aux_density": int(np.count_nonzero(densities.b[first_aux:])),
        "b_input_density": int(np.count_nonzero(densities.b[:first_aux])),
        "sha256_abc": matrix_digests(structure),
    }
    witness = circuit.witness(inputs)
    zeros = 0
    ones = 0
    for first in range(first_aux, len(witness), _COUNTED_WIRES):
        low, *high = witness[first : first + _COUNTED_WIRES].T
        small = low[np.bitwise_or.reduce(high) == 0]
        zeros += int(np.count_nonzero(small == 0))
        ones += int(np.count_nonzero(small == 1))
    return facts | {
        "aux_zero": zeros,
        "aux_one": ones,
        "sha256_assignment": hashlib.sha256(bytes_of(witness)).hexdigest(),
        "unsatisfied": sum(1 for _ in structure.failing_rows(witness)),
    }
