"""Poseidon (Grassi and others, 2019) in the optimised form of the paper's appendix B, for any keys and matrix."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

FULL_ROUNDS = 8
_HALF = FULL_ROUNDS // 2

Vector = tuple[int, ...]
Matrix = tuple[Vector, ...]


@dataclass(frozen=True)
class Rounds:
    """`first_keys` are added to the state, and then come four full rounds, the partial ones, and four full ones.

    A round raises to the fifth power, adds its keys, and multiplies the state, as a column, by its matrix. A partial
    round powers and adds to element 0 alone.
    """

    first_keys: Vector
    full_keys: Matrix
    """A row for each full round. The last is zero."""
    partial_keys: Vector
    mds: Matrix
    """Every round's matrix, unless the two below are used, which give each S-box the same input."""
    pre_sparse: Matrix
    """The fourth full round's matrix."""
    sparse: tuple[tuple[Vector, Vector], ...]
    """Each partial round's matrix: its first row, and its first column below that. The rest is the identity."""

    @classmethod
    def optimised(cls, keys: Sequence[Vector], mds: Matrix, modulus: int) -> Self:
        """From the plain form, in which each round first adds a whole row of keys."""
        partial = len(keys) - FULL_ROUNDS
        inverse = _inverse(mds, modulus)
        # Each round's keys move back through the matrix before them. All but one also pass a partial round's S-box.
        carried = keys[_HALF + partial]
        partial_keys = []
        for earlier in reversed(keys[_HALF : _HALF + partial]):
            first, *rest = _times(inverse, carried, modulus)
            partial_keys.append(first)
            carried = tuple((key + moved) % modulus for key, moved in zip(earlier, (0, *rest), strict=True))
        moved_keys = (*keys[1:_HALF], carried, *keys[_HALF + partial + 1 :], (0,) * len(mds))
        full_keys = tuple(_times(inverse, row, modulus) for row in moved_keys)
        return cls(keys[0], full_keys, tuple(reversed(partial_keys)), mds, *_factored(mds, partial, modulus))

    def permute(
        self,
        state: Sequence[Any],
        s_box: Callable[[Any, int], Any],
        dot: Callable[[Sequence[int], Sequence[Any]], Any],
        mixed: Callable[[Any], Any] = lambda value: value,
    ) -> list[Any]:
        """Of integers or of a circuit's values. `s_box` gives value^5 + key, and `dot` takes constants, then values.

        Each value goes through `mixed` on its way from a matrix to an S-box.
        """
        state = [value + key for value, key in zip(state, self.first_keys, strict=True)]
        for turn, keys in enumerate(self.full_keys):
            if turn == _HALF:
                for key, (row, column) in zip(self.partial_keys, self.sparse, strict=True):
                    head = s_box(mixed(state[0]), key)
                    rest = [dot((1, entry), (value, head)) for value, entry in zip(state[1:], column, strict=True)]
                    state = [dot(row, [head, *state[1:]]), *rest]
            state = [s_box(mixed(value) if turn else value, key) for value, key in zip(state, keys, strict=True)]
            state = [dot(row, state) for row in (self.pre_sparse if turn == _HALF - 1 else self.mds)]
        return list(state)


def _factored(mds: Matrix, rounds: int, modulus: int) -> tuple[Matrix, tuple[tuple[Vector, Vector], ...]]:
    """From the last partial round back, the part of its matrix that leaves element 0 alone joins the round before."""
    minor = tuple(row[1:] for row in mds[1:])
    transposed_inverse = tuple(zip(*_inverse(minor, modulus), strict=True))
    row = mds[0][1:]
    columns = list(zip(*mds[1:], strict=True))
    sparse = []
    for _ in range(rounds):
        row = _times(transposed_inverse, row, modulus)
        sparse.append(((mds[0][0], *row), columns[0]))
        columns = [_times(minor, column, modulus) for column in columns]
    return (mds[0], *zip(*columns, strict=True)), tuple(reversed(sparse))


def dot_product(left: Sequence[int], right: Sequence[int], modulus: int) -> int:
    return sum(a * b for a, b in zip(left, right, strict=True)) % modulus


def _times(matrix: Matrix, vector: Sequence[int], modulus: int) -> Vector:
    return tuple(dot_product(row, vector, modulus) for row in matrix)


def _inverse(matrix: Matrix, modulus: int) -> Matrix:
    """Gauss-Jordan. A Cauchy matrix has no zero minor, so no pivot is zero."""
    size = len(matrix)
    rows = [[*row, *(int(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for i in range(size):
        scale = pow(rows[i][i], -1, modulus)
        pivot = [value * scale % modulus for value in rows[i]]
        rows = [[(a - row[i] * b) % modulus for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return tuple(tuple(row[size:]) for row in rows)


def round_keys(numbers: Iterator[int], width: int, partial_rounds: int, modulus: int) -> list[Vector]:
    """A row for each round, from those of the next numbers that are below the modulus."""
    reduced = (number for number in numbers if number < modulus)
    return [tuple(next(reduced) for _ in range(width)) for _ in range(FULL_ROUNDS + partial_rounds)]


def grain_numbers(s_box: int, bits: int, width: int, partial_rounds: int) -> Iterator[int]:
    """From the Grain shift register, seeded with the hash's description. `s_box` is its code for the fifth power."""
    seed = f"{1:02b}{s_box:04b}{bits:012b}{width:012b}{FULL_ROUNDS:010b}{partial_rounds:010b}{'1' * 30}"
    words = _grain_words(int(seed, 2))
    digits = b""
    for _ in range(10):
        next(words)
    while True:
        pairs = np.unpackbits(np.fromiter(words, ">u2", 1024).view(np.uint8)).reshape(-1, 2)
        digits += (pairs[pairs[:, 0] == 1, 1] + ord("0")).tobytes()  # a pair's first bit says whether to keep it
        while len(digits) >= bits:
            yield int(digits[:bits], 2)
            digits = digits[bits:]


def _grain_words(state: int) -> Iterator[int]:
    """Sixteen steps at a time, which the nearest tap allows. The oldest of the 80 bits is the highest."""
    while True:
        word = (state >> 64 ^ state >> 51 ^ state >> 41 ^ state >> 26 ^ state >> 13 ^ state >> 2) & 0xFFFF
        state = (state << 16 | word) & (1 << 80) - 1
        yield word
