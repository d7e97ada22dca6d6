"""Paths in Filecoin's Merkle trees of arity 2, 4 and 8, with Poseidon or SHA-256 at the nodes."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from prover.circuit.builder import ConstraintSystem, system_of
from prover.circuit.gadgets.bits import from_bits
from prover.circuit.gadgets.boolean import Boolean, require_booleans
from prover.circuit.linear import LinearCombination, Operand, operands
from prover.circuit.tracing import template
from prover.errors import InputError
from prover.filecoin.circuits.bellman import low_bits, pack, pick, unpack
from prover.filecoin.circuits.bellman_sha256 import sha256
from prover.filecoin.circuits.neptune import poseidon
from prover.filecoin.vanilla.records import Scalars

Hash = Callable[[Sequence[Operand]], LinearCombination]


@template
def sha256_node(children: Sequence[Operand]) -> LinearCombination:
    """A node of the data tree: SHA-256 of its children's bytes, cut to 254 bits."""
    if (system := system_of(*children)) is None:
        raise InputError("a node's hash needs a variable among its children")
    return pack(system, sha256([bit for child in operands(*children) for bit in unpack(system, child)]))


@template
def tree_root(
    leaf: Operand, siblings: Sequence[Sequence[Operand]], index: Sequence[Boolean], node_hash: Hash = poseidon
) -> Operand:
    """The root above a leaf. Each level has 1, 3 or 7 siblings, and takes 1, 2 or 3 bits of the index, lowest first."""
    require_booleans(index)
    if any(len(level) not in (1, 3, 7) for level in siblings):
        raise InputError("each level of a path must have 1, 3 or 7 siblings")
    if (needed := sum(len(level).bit_length() for level in siblings)) != len(index):
        raise InputError(f"this path needs {needed} bits of index, not {len(index)}")
    operands(*index, leaf, *itertools.chain(*siblings))
    node = leaf
    for level in siblings:
        position, index = index[: len(level).bit_length()], index[len(level).bit_length() :]
        node = node_hash(_inserted(node, position, level))
    return node


@template
def path(
    system: ConstraintSystem, leaf: Operand, index: Operand, root: Operand, arities: Sequence[int], node_hash: Hash
) -> None:
    """Shows that a leaf lies under a root, at a public index. The siblings are its private inputs."""
    node = leaf
    bits = list[Boolean]()
    for arity in arities:
        position = low_bits(system, index, arity.bit_length() - 1, len(bits))
        node = node_hash(_inserted(node, position, siblings(system, arity)))
        bits += position
    system.enforce_equal(from_bits(bits), index, "index")
    system.enforce_equal(node, root, "root")


@template
def siblings(system: ConstraintSystem, arity: int) -> list[LinearCombination]:
    return system.private_input(f"of {arity}", arity - 1)


def sibling_inputs(prefix: str, values: Scalars, arities: Sequence[int]) -> Iterator[tuple[str, Any]]:
    """The inputs of the calls of `siblings` under a prefix, from all levels' siblings along the last axis but one."""
    first = 0
    for arity in dict.fromkeys(arities):  # levels of one arity lie together
        count = arities.count(arity) * (arity - 1)
        yield f"{prefix}/siblings/of {arity}", values[..., first : first + count, :]
        first += count


def _inserted(node: Operand, position: Sequence[Boolean], others: Sequence[Operand]) -> list[Operand]:
    """A node among its siblings, in 2, 8 or 22 constraints. Below, each place is chosen by the low bits first."""
    if len(position) == 1:
        return [pick(position[0], others[0], node), pick(position[0], node, others[0])]
    if len(position) == 2:
        (low, high), (b, c, d) = position, others
        return [
            pick(high, b, pick(low, b, node)),
            pick(high, c, pick(low, node, b)),
            pick(high, pick(low, d, node), c),
            pick(high, pick(low, node, d), d),
        ]
    (low, middle, high), (b, c, d, e, f, g, h) = position, others
    neither, both = ~low & ~middle, low & middle
    return [
        pick(high, b, pick(neither, node, b)),
        pick(high, c, pick(middle, c, pick(low, node, b))),
        pick(high, d, pick(middle, pick(low, d, node), c)),
        pick(high, e, pick(both, node, d)),
        pick(high, pick(neither, node, f), e),
        pick(high, pick(middle, g, pick(low, node, f)), f),
        pick(high, pick(middle, pick(low, h, node), g), g),
        pick(high, pick(both, node, h), h),
    ]
