"""Random integers: secret ones, and those that other programs draw from a seed."""

import secrets
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def secret_integers(count: int, bits: int) -> list[int]:
    """Of a whole number of bytes each. They are drawn together, since every draw hands the GIL over."""
    size = bits // 8
    drawn = secrets.token_bytes(count * size)
    return [int.from_bytes(drawn[first : first + size], "little") for first in range(0, len(drawn), size)]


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
