"""WindowPoSt and WinningPoSt: the prover still holds the challenged leaves of each sector's replica."""

from collections.abc import Iterator, Sequence

import numpy as np

from prover.circuit.builder import ConstraintSystem
from prover.circuit.linear import Operand
from prover.circuit.tracing import template
from prover.filecoin.circuits.bellman import allocated
from prover.filecoin.circuits.neptune import known_poseidon, poseidon
from prover.filecoin.circuits.trees import path, sibling_inputs
from prover.filecoin.parameters import Shape
from prover.filecoin.vanilla.records import PostVanilla, Scalars
from prover.formats.scalars import limbs_from_words


def write_post(system: ConstraintSystem, shape: Shape) -> None:
    for comm_r, *challenges in system.public_input("statement", (shape.sectors, 1 + shape.challenges)):
        _sector(system, shape, comm_r, challenges)


@template
def _sector(system: ConstraintSystem, shape: Shape, public_comm_r: Operand, challenges: Sequence[Operand]) -> None:
    comm_r_last, comm_c = system.private_input("comm_r_last"), system.private_input("comm_c")
    comm_r = allocated(system, public_comm_r, "public comm_r")
    system.enforce_equal(comm_r, poseidon([comm_c, comm_r_last]), "comm_r")
    for challenge in challenges:
        _challenge(system, shape, challenge, comm_r_last)


@template
def _challenge(system: ConstraintSystem, shape: Shape, index: Operand, root: Operand) -> None:
    # WinningPoSt has too few paths to fill a GPU. With the nodes that its check found, all levels are hashed at once.
    node_hash = known_poseidon if shape.kind == "winning" else poseidon
    path(system, system.private_input("leaf"), index, root, shape.arities, node_hash)


def post_inputs(shape: Shape, partition: PostVanilla) -> Iterator[tuple[str, Scalars]]:
    paths = partition.paths
    yield "statement", np.concatenate([partition.comm_r[:, None], limbs_from_words(paths.index)], axis=1)
    yield "sector/comm_r_last", partition.comm_r_last
    yield "sector/comm_c", partition.comm_c
    yield "sector/challenge/leaf", paths.leaf
    yield from sibling_inputs("sector/challenge/path", paths.siblings, shape.arities)
    if partition.ancestors is not None:
        yield "sector/challenge/path/known hash/value", partition.ancestors
