"""The parents of a node in PoRep's stacked graph: six from DRSample in its layer, eight from an expander below."""

import functools
import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from field.integers import ceil_div
from prover.filecoin.parameters import DRG_PARENTS, EXPANDER_PARENTS, RegisteredProof
from prover.filecoin.vanilla.records import Indices

_SAMPLED = DRG_PARENTS - 1
_FEISTEL_ROUNDS = 3


def chacha(keys: Sequence[bytes], blocks: Sequence[int], nonce: bytes, rounds: int) -> NDArray[np.uint32]:
    """For each key and block number, the 16 words of that block of ChaCha's stream (RFC 8439, section 2.3)."""
    starts = (b"expand 32-byte k" + key + n.to_bytes(4, "little") + nonce for key, n in zip(keys, blocks, strict=True))
    start = np.frombuffer(b"".join(starts), "<u4").reshape(-1, 4, 4)
    a, b, c, d = start.swapaxes(0, 1).copy()
    for turn in range(rounds):
        for total, term, mixed, bits in ((a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)):
            total += term
            mixed ^= total
            mixed[:] = mixed << bits | mixed >> 32 - bits
        # Rounds work on columns and on diagonals by turns.
        b, c, d = (np.roll(row, i if turn % 2 else -i, axis=1) for i, row in enumerate((b, c, d), 1))
    return (np.stack([a, b, c, d], axis=1) + start).reshape(-1, 16)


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
