"""Paths in a Merkle tree whose nodes are SHA-256 digests of their two children's 64 bytes."""

from collections.abc import Sequence
from functools import partial

from prover.circuit.builder import system_of
from prover.circuit.gadgets.boolean import Boolean, namespace, require_booleans, select
from prover.circuit.gadgets.sha2 import DIGEST_WORDS, sha256
from prover.circuit.gadgets.word import Word, require_words
from prover.errors import InputError


def merkle_root(leaf: Sequence[Word], siblings: Sequence[Sequence[Word]], index: Sequence[Boolean]) -> list[Word]:
    """The root above a leaf. Siblings go upwards, and the bits of the leaf's index least significant first."""
    if len(siblings) != len(index):
        raise InputError(f"a path of {len(siblings)} siblings needs as many bits of index, not {len(index)}")
    require_booleans(index)
    for digest in (leaf, *siblings):
        require_words(digest, DIGEST_WORDS, "a node")
    node = list(leaf)
    for level, (sibling, is_right) in enumerate(zip(siblings, index, strict=True)):
        with namespace(system_of(is_right, *node, *sibling), f"level {level}"):
            pairs = zip([*sibling, *node], [*node, *sibling], strict=True)
            children = [Word.bitwise(partial(select, is_right), swapped, kept) for swapped, kept in pairs]
            node = sha256([bit for word in children for bit in reversed(word.bits)])
    return node
