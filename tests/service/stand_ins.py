"""Circuits of one row with the public inputs of Filecoin's, whose real keys take minutes to make on a CPU.

Under them, vanilla proofs are read and checked as ever, and `filecoin.verify` judges the SNARKs against the statement.
"""

import functools

from prover import filecoin, setup
from prover.circuit import ConstraintSystem
from prover.filecoin.keys import key_path


@functools.cache
def circuit_with(public_count):
    system = ConstraintSystem()
    system.enforce(sum(system.public_input("public", (public_count,))), 1, system.private_input("sum"), "sum")
    return system.compile()


def inputs_of(job, partition):
    public = job.public_inputs(partition)
    return {"public": public, "sum": sum(public) % filecoin.parameters.CURVE.r}


def write_key(shape, folder):
    statement, _ = filecoin.fabricate(shape)
    setup(circuit_with(len(filecoin.public_inputs(statement)[0])), key_path(shape, folder), device="cpu")
