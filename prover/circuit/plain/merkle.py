"""Binary Merkle trees over any hash of a list of two nodes."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from field.parameters import DEFAULT_CURVE, Curve
from prover.circuit.plain.poseidon_hash import poseidon
from prover.errors import InputError

Hash = Callable[[list[Any]], Any]


def _checked_index(index: int, depth: int) -> int:
    if not 0 <= (index := operator.index(index)) < 1 << depth:
        raise InputError(f"a tree of depth {depth} has leaves 0 to {(1 << depth) - 1:,}, not {index:,}")
    return index


class MerkleTree:
    """The leaves that are not given hold `empty`, and cost nothing. The hash is by default Poseidon over `curve`."""

    def __init__(
        self,
        leaves: Iterable[Any],
        depth: int | None = None,
        *,
        hash: Hash | None = None,
        curve: Curve | str = DEFAULT_CURVE,
        empty: Any = 0,
    ) -> None:
        level = list(leaves)
        hash = hash or functools.partial(poseidon, curve=curve)
        least = max(0, len(level) - 1).bit_length()
        self.depth = least if depth is None else operator.index(depth)
        if self.depth < least:
            raise InputError(f"{len(level):,} leaves need a depth of at least {least}, not {depth}")
        self._levels = []
        """Each one's nodes, and then the node above empty leaves."""
        for _ in range(self.depth):
            self._levels.append(padded := [*level, empty])
            level = [hash(padded[i : i + 2]) for i in range(0, len(level), 2)]
            empty = hash([empty, empty])
        self.root = level[0] if level else empty

    def siblings(self, index: int) -> list[Any]:
        """Of the nodes on the way up from a leaf."""
        index = _checked_index(index, self.depth)
        return [level[min(index >> height ^ 1, len(level) - 1)] for height, level in enumerate(self._levels)]


def merkle_root(
    leaf: Any, siblings: Sequence[Any], index: int, hash: Hash | None = None, *, curve: Curve | str = DEFAULT_CURVE
) -> Any:
    """The root above leaf number `index`. The hash is by default Poseidon over `curve`."""
    node = leaf
    index = _checked_index(index, len(siblings))
    hash = hash or functools.partial(poseidon, curve=curve)
    for height, sibling in enumerate(siblings):
        node = hash([sibling, node] if index >> height & 1 else [node, sibling])
    return node
