"""SnapDeals: each challenged node of the new replica is the old one plus the new data times a random factor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from field.integers import ceil_div
from prover.circuit.builder import ConstraintSystem
from prover.circuit.gadgets.bits import from_bits
from prover.circuit.gadgets.boolean import Boolean
from prover.circuit.linear import LinearCombination, Operand
from prover.circuit.tracing import template
from prover.filecoin.circuits.bellman import allocated, decomposed, pick
from prover.filecoin.circuits.neptune import poseidon
from prover.filecoin.circuits.trees import Hash, sha256_node, sibling_inputs, siblings, tree_root
from prover.filecoin.parameters import Shape
from prover.filecoin.poseidon_constants import PRF_TAG
from prover.filecoin.vanilla.records import UpdateVanilla


@dataclass(frozen=True)
class _Shared:
    """What every challenge of a partition uses."""

    h_select: Sequence[Boolean]
    """One bit for each of the shape's choices of h."""
    phi: Operand
    """The seed of the factors."""
    root_old: Operand
    root_new: Operand
    apex_leaves: Sequence[Operand]


def write_snap(system: ConstraintSystem, shape: Shape) -> None:
    _update(system, shape, system.public_input("statement", 4))


@template
def _update(system: ConstraintSystem, shape: Shape, public: Sequence[Operand]) -> None:
    selectors = allocated(system, public[0], "public partition and h")
    bits = decomposed(system, selectors, shape.partition_bits + len(shape.h_choices))
    partition_bits, h_select = bits[: shape.partition_bits], bits[shape.partition_bits :]
    partition = allocated(system, from_bits(partition_bits), "partition")
    comm_r_old, comm_d, comm_r_new = (allocated(system, value, "public commitment") for value in public[1:])
    phi = poseidon([comm_d, comm_r_old], PRF_TAG)

    comm_c, root_old, root_new = map(system.private_input, ("comm_c", "root_r_old", "root_r_new"))
    apex_leaves = row = system.private_input("apex leaves", shape.apex_leaves)
    above_apex = [siblings(system, 2) for _ in partition_bits]
    system.enforce_equal(poseidon([comm_c, root_old]), comm_r_old, "comm_r_old")
    system.enforce_equal(poseidon([comm_c, root_new]), comm_r_new, "comm_r_new")
    with system.namespace("apex"):
        while len(row) > 1:
            row = [sha256_node(row[i : i + 2]) for i in range(0, len(row), 2)]
        system.enforce_equal(tree_root(row[0], above_apex, partition_bits, sha256_node), comm_d, "comm_d")

    shared = _Shared(h_select, phi, root_old, root_new, apex_leaves)
    for index in _challenge_bits(system, shape, comm_r_new, partition):
        _challenge(system, shape, [*index, *partition_bits], shared)


def _challenge_bits(system: ConstraintSystem, shape: Shape, comm_r: Operand, partition: Operand) -> list[list[Boolean]]:
    """The low bits of each challenge, cut from hashes of the new comm_r and a counter."""
    length = shape.node_bits - shape.partition_bits
    field_bits = system.curve.r.bit_length()
    per_digest = (field_bits - 1) // length
    digests = ceil_div(shape.challenges, per_digest)
    challenges = []
    with system.namespace("challenge bits"):
        for i in range(digests):
            counter = allocated(system, partition * digests + i, "counter")
            bits = decomposed(system, poseidon([comm_r, counter], PRF_TAG), field_bits)
            challenges += [bits[k * length : (k + 1) * length] for k in range(per_digest)]
    return challenges[: shape.challenges]


@template
def _challenge(system: ConstraintSystem, shape: Shape, index: Sequence[Boolean], shared: _Shared) -> None:
    choices = [
        system.product(allocated(system, from_bits(index[-h:]), "top bits"), chosen, "choice of h")
        for h, chosen in zip(shape.h_choices, shared.h_select, strict=True)
    ]
    factor = poseidon([shared.phi, allocated(system, sum(choices), "chosen top bits")], PRF_TAG)
    old, data = system.private_input("old/leaf"), system.private_input("data/leaf")
    new = allocated(system, old + system.product(data, factor, "data times factor"), "encoding")
    for name, leaf, root in (("old", old, shared.root_old), ("new", new, shared.root_new)):
        with system.namespace(name):
            _include(system, leaf, index, root, shape.arities, poseidon)
    with system.namespace("data"):
        levels = _levels_below_apex(shape)
        row = shared.apex_leaves
        for bit in reversed(index[levels : shape.node_bits - shape.partition_bits]):
            row = [pick(bit, high, low) for low, high in zip(row, row[len(row) // 2 :], strict=False)]
        _include(system, data, index[:levels], row[0], shape.data_arities[:levels], sha256_node)


def _include(
    system: ConstraintSystem,
    leaf: LinearCombination,
    index: Sequence[Boolean],
    root: Operand,
    arities: Sequence[int],
    node_hash: Hash,
) -> None:
    levels = [siblings(system, arity) for arity in arities]
    system.enforce_equal(tree_root(leaf, levels, index, node_hash), root, "root")


def _levels_below_apex(shape: Shape) -> int:
    return shape.node_bits - shape.partition_bits - (shape.apex_leaves.bit_length() - 1)


def snap_inputs(shape: Shape, partition: UpdateVanilla) -> Iterator[tuple[str, Any]]:
    data = partition.data
    yield "statement", partition.public
    yield "update/comm_c", partition.comm_c
    yield "update/root_r_old", partition.old.root[0]
    yield "update/root_r_new", partition.new.root[0]
    yield "update/apex leaves", partition.apex_leaves
    above_apex = data.siblings[0, shape.node_bits - shape.partition_bits :]
    yield from sibling_inputs("update", above_apex, shape.data_arities[: shape.partition_bits])
    yield "update/challenge/old/leaf", partition.old.leaf
    yield "update/challenge/data/leaf", data.leaf
    yield from sibling_inputs("update/challenge/old", partition.old.siblings, shape.arities)
    yield from sibling_inputs("update/challenge/new", partition.new.siblings, shape.arities)
    yield from sibling_inputs("update/challenge/data", data.siblings, shape.data_arities[: _levels_below_apex(shape)])
