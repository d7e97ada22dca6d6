"""Paths in a binary Merkle tree, over any hash."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from prover.circuit.builder import system_of
from prover.circuit.gadgets.bits import to_bits
from prover.circuit.gadgets.boolean import Boolean, namespace, require_booleans
from prover.circuit.gadgets.poseidon_hash import poseidon
from prover.circuit.gadgets.selection import select
from prover.circuit.gadgets.sha2 import DIGEST_WORDS, sha256
from prover.circuit.gadgets.word import Word, require_words
from prover.circuit.linear import LinearCombination, Operand, operands
from prover.errors import InputError


def merkle_root(
    leaf: Any,
    siblings: Sequence[Any],
    index: "Sequence[Boolean] | Operand",
    hash: Callable[[list[Any]], Any] | None = None,
) -> Any:
    """The root above a leaf. Siblings go upwards. The index is a value, or its bits from the least significant.

    `hash` takes [left, right]. By default it is Poseidon for nodes that are values, and SHA-256 for eight words.
    """
    bits = index if isinstance(index, Sequence) else to_bits(index, len(siblings), "index")
    if len(siblings) != len(bits):
        raise InputError(f"a path of {len(siblings)} siblings needs as many bits of index, not {len(bits)}")
    require_booleans(bits)
    node = list(leaf) if isinstance(leaf, Sequence) else leaf
    if hash is None and isinstance(node, list):
        for digest in (node, *siblings):
            require_words(digest, DIGEST_WORDS, "a node")
        hash = _sha256_of_digests
    for level, (sibling, is_right) in enumerate(zip(siblings, bits, strict=True)):
        parts = [*node, *sibling] if isinstance(node, list) else [node, sibling]
        with namespace(system_of(is_right, *parts), f"level {level}"):
            operands(is_right, *(int(part) for part in parts if isinstance(part, Integral)))  # `select` would take -1
            left = select(is_right, sibling, node)
            right = node + sibling - left if isinstance(left, LinearCombination) else select(is_right, node, sibling)
            node = (hash or poseidon)([left, right])
    return node


def _sha256_of_digests(children: list[list[Word]]) -> list[Word]:
    return sha256([bit for digest in children for word in digest for bit in reversed(word.bits)])
