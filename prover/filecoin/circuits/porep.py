"""PoRep: each challenged node of the replica is its data plus a label, which is a hash of its parents' labels."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from prover.circuit.builder import ConstraintSystem
from prover.circuit.gadgets.bits import bits_of_bytes
from prover.circuit.gadgets.boolean import FALSE, Boolean
from prover.circuit.linear import LinearCombination, Operand
from prover.circuit.tracing import template
from prover.filecoin.circuits.bellman import allocated, decomposed, pack, unpack
from prover.filecoin.circuits.bellman_sha256 import sha256
from prover.filecoin.circuits.neptune import poseidon
from prover.filecoin.circuits.trees import path, sha256_node, sibling_inputs
from prover.filecoin.parameters import DRG_PARENTS, LABEL_PARENTS, NODE_BYTES, PARENTS, Shape
from prover.filecoin.vanilla.records import Scalars, SealVanilla, limbs_of
from prover.formats.scalars import limbs_from_words

_LAYER_BYTES = 4
_NODE_INDEX_BITS = 64


def write_porep(system: ConstraintSystem, shape: Shape) -> None:
    commitments = system.public_input("commitments", 3)
    # The challenge for the data tree, its parents, then the challenge for the labels, the replica and the columns.
    indices = system.public_input("indices", (shape.challenges, 1 + PARENTS + 3))
    _seal(system, shape, commitments, indices)


@template
def _seal(
    system: ConstraintSystem, shape: Shape, public: Sequence[Operand], indices: Sequence[Sequence[Operand]]
) -> None:
    replica_id = unpack(system, allocated(system, public[0], "public replica id"))
    comm_d, comm_r = allocated(system, public[1], "public comm_d"), allocated(system, public[2], "public comm_r")
    comm_r_last, comm_c = system.private_input("comm_r_last"), system.private_input("comm_c")
    system.enforce_equal(comm_r, poseidon([comm_c, comm_r_last]), "comm_r")
    for challenge in indices:
        _challenge(system, shape, challenge, replica_id, comm_d, comm_c, comm_r_last)


@template
def _challenge(
    system: ConstraintSystem,
    shape: Shape,
    indices: Sequence[Operand],
    replica_id: Sequence[Boolean],
    comm_d: Operand,
    comm_c: Operand,
    comm_r_last: Operand,
) -> None:
    data_index, *parent_indices, node, replica_index, column_index = indices
    with system.namespace("data"):
        data = system.private_input("leaf")
        path(system, data, data_index, comm_d, shape.data_arities, sha256_node)
    parents = []
    with system.namespace("parents"):
        for index in parent_indices:
            parents.append(_column(system, shape.layers))
            path(system, poseidon(parents[-1]), index, comm_c, shape.arities, poseidon)
    with system.namespace("labels"):
        node_bits = decomposed(system, node, _NODE_INDEX_BITS)
        labels = []
        for layer in range(shape.layers):
            # DRG parents come from this layer, and expander parents from the one before.
            sources = [column[layer] for column in parents[:DRG_PARENTS]]
            sources += [column[layer - 1] for column in parents[DRG_PARENTS:] if layer]
            labels.append(_label(system, replica_id, layer + 1, node_bits, sources))
    with system.namespace("replica"):
        encoded = allocated(system, labels[-1] + data, "encoding")
        path(system, encoded, replica_index, comm_r_last, shape.arities, poseidon)
    with system.namespace("column"):
        path(system, poseidon(labels), column_index, comm_c, shape.arities, poseidon)


@template
def _column(system: ConstraintSystem, layers: int) -> list[LinearCombination]:
    return system.private_input("labels", layers)


def _label(
    system: ConstraintSystem,
    replica_id: Sequence[Boolean],
    layer: int,
    node: Sequence[Boolean],
    parents: Sequence[Operand],
) -> LinearCombination:
    position = [*bits_of_bytes(layer.to_bytes(_LAYER_BYTES, "big")), *reversed(node)]
    parts = [replica_id, position, [FALSE] * (8 * NODE_BYTES - len(position))]
    parts += itertools.islice(itertools.cycle([unpack(system, parent) for parent in parents]), LABEL_PARENTS)
    return pack(system, sha256([bit for part in parts for bit in part]))


def porep_inputs(shape: Shape, partition: SealVanilla) -> Iterator[tuple[str, Scalars]]:
    data, replica = partition.data, partition.replica
    column, parents = partition.columns[:, 0], partition.columns[:, 1:]
    indices = np.column_stack([data.index, parents.index, data.index, replica.index, column.index])
    yield "commitments", limbs_of(b"".join(partition.hashes[name] for name in ("replica_id", "comm_d", "comm_r")))
    yield "indices", limbs_from_words(indices)
    yield "seal/comm_r_last", replica.root[0]
    yield "seal/comm_c", column.root[0]
    yield "seal/challenge/data/leaf", data.leaf
    yield "seal/challenge/parents/column/labels", partition.labels[:, 1:]
    yield from sibling_inputs("seal/challenge/data/path", data.siblings, shape.data_arities)
    for name, paths in (("parents", parents), ("replica", replica), ("column", column)):
        yield from sibling_inputs(f"seal/challenge/{name}/path", paths.siblings, shape.arities)
