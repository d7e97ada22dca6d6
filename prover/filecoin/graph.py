"""The parents of a node in PoRep's stacked graph: six from DRSample in its layer, eight from an expander below."""

import functools
import hashlib
from collections.abc import Sequence

import numpy as np

from field.integers import ceil_div
from prover.filecoin.parameters import DRG_PARENTS, EXPANDER_PARENTS, RegisteredProof
from prover.filecoin.vanilla.records import Indices
from prover.protocol.entropy import chacha

_SAMPLED = DRG_PARENTS - 1
_FEISTEL_ROUNDS = 3


def parents_of(proof: RegisteredProof, nodes: Sequence[int]) -> Indices:
    """A row of 14 for each node."""
    drg_seed = hashlib.sha256(b"Filecoin_DRSample" + proof.porep_id).digest()[:28]
    keys = [drg_seed + node.to_bytes(4, "little") for node in nodes for _ in range(2)]
    draws = chacha(keys, [0, 1] * len(nodes), bytes(12), rounds=8).view("<u8").reshape(len(nodes), -1).tolist()
    legacy = proof.api_version == "1.0.0"
    in_layer = [_drg_parents(node, own_draws, legacy) for node, own_draws in zip(nodes, draws, strict=True)]
    return np.hstack([in_layer, _expander_parents(proof, np.array(nodes), legacy)])


def _drg_parents(node: int, draws: list[int], legacy: bool) -> list[int]:
    """The node before, and five at distances whose logarithms are uniform, in a graph five times as large."""
    if node < 2:
        return [0] * DRG_PARENTS
    position = node * _SAMPLED
    sampled = []
    for i in range(_SAMPLED):
        farthest = min(position, 2 << draws[2 * i] % (position - 1).bit_length())
        nearest = max(2, farthest // 2)
        distance = nearest + draws[2 * i + 1] % (farthest - nearest + 1)
        sampled.append((position - distance) // _SAMPLED)
    return [*sampled, node - 1] if legacy else [node - 1, *sampled]


def _expander_parents(proof: RegisteredProof, nodes: Indices, legacy: bool) -> Indices:
    """A Feistel network permutes the edges, and is applied again to those that land outside them."""
    network = _network_of(proof)
    edges = network(nodes[:, None] * EXPANDER_PARENTS + np.arange(EXPANDER_PARENTS))
    while (outside := edges >= network.edge_count).any():
        edges[outside] = network(edges[outside])
    return (edges % 2**32 if legacy else edges) // EXPANDER_PARENTS  # version 1.0 cut the edge to 32 bits


class _Feistel:
    """Keeps each round's masks. There are 2^17 at most, and a batch of sectors asks for each of them many times."""

    def __init__(self, proof: RegisteredProof) -> None:
        seed = hashlib.sha256(b"Filecoin_Feistel" + proof.porep_id).digest()
        self.edge_count = proof.shape.nodes * EXPANDER_PARENTS
        self._bits = ceil_div((self.edge_count - 1).bit_length(), 2)
        self._rounds = [(seed[8 * i : 8 * i + 8][::-1], np.full(1 << self._bits, -1)) for i in range(_FEISTEL_ROUNDS)]

    def __call__(self, values: Indices) -> Indices:
        left, right = np.divmod(values, 1 << self._bits)
        for key, masks in self._rounds:
            for new in right[masks[right] < 0].tolist():
                digest = hashlib.blake2b(new.to_bytes(8, "big") + key).digest()
                masks[new] = int.from_bytes(digest[:8], "big") % len(masks)
            left, right = right, left ^ masks[right]
        return np.asarray(left << self._bits | right)


_network_of = functools.lru_cache(maxsize=2)(_Feistel)
