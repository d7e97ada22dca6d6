"""BLAKE-512, the SHA-3 finalist, from which circomlib derives EdDSA's secrets. hashlib has only its successor."""

import math
import struct

_MASK = 2**64 - 1
_BLOCK_BYTES = 128
_ROUNDS = 16
_INITIAL = [math.isqrt(prime << 128) & _MASK for prime in (2, 3, 5, 7, 11, 13, 17, 19)]
_PERMUTATIONS = [
    [int(digit, 16) for digit in row]
    for row in (
        *("0123456789abcdef", "ea489fd61c02b753", "b8c052fdae367194", "7931dcbe265a40f8", "905724afe1bc683d"),
        *("2c6a0b834d75fe19", "c51fed4a0763928b", "db7ec13950f4862a", "6fe9b308c2d714a5", "a2847615fb9e3cd0"),
    )
]
_QUARTERS = [[row * 4 + (i + row * slant) % 4 for row in range(4)] for slant in (0, 1) for i in range(4)]
"""The state's columns, then its diagonals."""


def _fraction_of_pi() -> tuple[int, ...]:
    """Its first sixteen words, by Machin's formula."""
    one = 1 << 1024 + 64

    def arctan_of_inverse(x: int) -> int:
        return sum((-1) ** k * (one // x ** (2 * k + 1) // (2 * k + 1)) for k in range(250))

    return struct.unpack(">16Q", ((16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239)) % one >> 64).to_bytes(128))


_CONSTANTS = _fraction_of_pi()


def _rotated(word: int, bits: int) -> int:
    return (word >> bits | word << 64 - bits) & _MASK


def _compress(chain: list[int], block: bytes, counted_bits: int) -> list[int]:
    words = struct.unpack(">16Q", block)
    v = [*chain, *_CONSTANTS[:8]]
    v[12], v[13] = v[12] ^ counted_bits, v[13] ^ counted_bits
    for turn in range(_ROUNDS):
        order = _PERMUTATIONS[turn % len(_PERMUTATIONS)]
        for i, (a, b, c, d) in enumerate(_QUARTERS):
            for half, (first, second) in enumerate(((32, 25), (16, 11))):
                v[a] = v[a] + v[b] + (words[order[2 * i + half]] ^ _CONSTANTS[order[2 * i + 1 - half]]) & _MASK
                v[d] = _rotated(v[d] ^ v[a], first)
                v[c] = v[c] + v[d] & _MASK
                v[b] = _rotated(v[b] ^ v[c], second)
    return [word ^ v[i] ^ v[i + 8] for i, word in enumerate(chain)]


def blake512(message: bytes) -> bytes:
    padded = bytearray(message + b"\x80" + bytes((111 - len(message)) % _BLOCK_BYTES))
    padded[-1] |= 1
    padded += (8 * len(message)).to_bytes(16)
    chain = _INITIAL
    for start in range(0, len(padded), _BLOCK_BYTES):
        counted = min(len(message), start + _BLOCK_BYTES) if start < len(message) else 0
        chain = _compress(chain, bytes(padded[start : start + _BLOCK_BYTES]), 8 * counted)
    return struct.pack(">8Q", *chain)
