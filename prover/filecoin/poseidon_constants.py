"""The constants of Filecoin's Poseidon (Grassi and others, 2019), in the optimised form of the paper's appendix B."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from prover.filecoin.parameters import CURVE

FULL_ROUNDS = 8
PARTIAL_ROUNDS = {2: 55, 4: 56, 8: 57, 11: 57}
"""By arity."""
PRF_TAG = 2**40
"""The capacity element of SnapDeals' pseudorandom function. A tree's is 2^arity - 1."""

Vector = tuple[int, ...]
Matrix = tuple[Vector, ...]


@dataclass(frozen=True)
class PoseidonConstants:
    """The state starts as (tag, *preimage) + `first_keys`, and the hash is its element 1 after the last round.

    A round raises to the fifth power, adds its keys, and multiplies the state, as a column, by its matrix. A partial
    round powers and adds to element 0 alone. Four full rounds come before the partial ones, and four after.
    """

    arity: int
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

    @property
    def tree_tag(self) -> int:
        return (1 << self.arity) - 1


@functools.cache
def poseidon_constants(arity: int) -> PoseidonConstants:
    width, partial, half = arity + 1, PARTIAL_ROUNDS[arity], FULL_ROUNDS // 2
    stream = _grain_scalars(width, partial)
    keys = [tuple(next(stream) for _ in range(width)) for _ in range(FULL_ROUNDS + partial)]
    mds = tuple(tuple(pow(i + width + j, -1, CURVE.r) for j in range(width)) for i in range(width))
    inverse = _inverse(mds)

    # Each round's keys move back through the matrix before them. All but one also pass a partial round's S-box.
    carried, partial_keys = keys[half + partial], []
    for earlier in reversed(keys[half : half + partial]):
        first, *rest = _times(inverse, carried)
        partial_keys.append(first)
        carried = tuple((key + moved) % CURVE.r for key, moved in zip(earlier, (0, *rest), strict=True))
    moved_keys = (*keys[1:half], carried, *keys[half + partial + 1 :], (0,) * width)
    full_keys = tuple(_times(inverse, row) for row in moved_keys)
    return PoseidonConstants(arity, keys[0], full_keys, tuple(reversed(partial_keys)), mds, *_factored(mds, partial))


def _factored(mds: Matrix, rounds: int) -> tuple[Matrix, tuple[tuple[Vector, Vector], ...]]:
    """From the last partial round back, the part of its matrix that leaves element 0 alone joins the round before."""
    minor = tuple(row[1:] for row in mds[1:])
    inverse = _inverse(minor)  # symmetric, like the minor, so rows and columns multiply alike
    row, columns, sparse = mds[0][1:], [column[1:] for column in mds], []
    for _ in range(rounds):
        row = _times(inverse, row)
        sparse.append(((mds[0][0], *row), columns[0]))
        columns = [_times(minor, column) for column in columns]
    return (mds[0], *zip(*columns, strict=True)), tuple(reversed(sparse))


def _times(matrix: Matrix, vector: Sequence[int]) -> Vector:
    return tuple(sum(a * b for a, b in zip(row, vector, strict=True)) % CURVE.r for row in matrix)


def _inverse(matrix: Matrix) -> Matrix:
    """Gauss-Jordan. A Cauchy matrix has no zero minor, so no pivot is zero."""
    size = len(matrix)
    rows = [[*row, *(int(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for i in range(size):
        scale = pow(rows[i][i], -1, CURVE.r)
        pivot = [value * scale % CURVE.r for value in rows[i]]
        rows = [[(a - row[i] * b) % CURVE.r for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return tuple(tuple(row[size:]) for row in rows)


def _grain_scalars(width: int, partial_rounds: int) -> Iterator[int]:
    """Round keys from the Grain shift register, seeded with the hash's description."""
    bits = CURVE.r.bit_length()
    seed = f"{1:02b}{1:04b}{bits:012b}{width:012b}{FULL_ROUNDS:010b}{partial_rounds:010b}{'1' * 30}"
    words, digits = _grain_words(int(seed, 2)), b""
    for _ in range(10):
        next(words)
    while True:
        pairs = np.unpackbits(np.fromiter(words, ">u2", 1024).view(np.uint8)).reshape(-1, 2)
        digits += (pairs[pairs[:, 0] == 1, 1] + ord("0")).tobytes()  # a pair's first bit says whether to keep it
        while len(digits) >= bits:
            value, digits = int(digits[:bits], 2), digits[bits:]
            if value < CURVE.r:
                yield value


def _grain_words(state: int) -> Iterator[int]:
    """Sixteen steps at a time, which the nearest tap allows. The oldest of the 80 bits is the highest."""
    while True:
        word = (state >> 64 ^ state >> 51 ^ state >> 41 ^ state >> 26 ^ state >> 13 ^ state >> 2) & 0xFFFF
        state = (state << 16 | word) & (1 << 80) - 1
        yield word
