"""The table of distinct coefficients, which lets a matrix store four bytes for each in place of 32."""

import secrets

import numpy as np
from numpy.typing import NDArray

from field.parameters import R
from prover.formats.compiled import kernel, run_on_host
from prover.formats.data import Limbs
from prover.formats.scalars import SCALAR_LIMBS, first_unreduced, limbs_from_ints
from prover.formats.source import Source

_MAX_COEFFICIENTS = 1 << 31
_WORDS, _WORD_BITS = 8, 32


class CoefficientTable:
    """Numbers the coefficients of one file in order of appearance, after 1 and -1."""

    def __init__(self, source: Source, one: int = 1) -> None:
        """`one` is how the file stores 1."""
        self._source = source
        # A secret seed keeps a file from aiming all its values at one slot.
        self._seed = np.array([secrets.randbits(64)], np.uint64)
        self._count = np.zeros(1, np.int64)
        self._values = np.empty((0, SCALAR_LIMBS), np.uint64)
        self._slots = np.zeros(0, np.uint32)
        self.ids_of(limbs_from_ints([one, R - one]))

    def ids_of(self, values: Limbs) -> NDArray[np.uint32]:
        needed = int(self._count[0]) + len(values)
        if needed > len(self._values):
            self._grow(needed)
        return self._insert(np.ascontiguousarray(values))

    def distinct(self) -> Limbs:
        """The values by id, as the file stores them."""
        values = self._values[: self._count[0]].copy()
        if first_unreduced(values) is not None:
            raise self._source.error("is damaged: a coefficient is not below the modulus r")
        return values

    def _grow(self, needed: int) -> None:
        if needed > _MAX_COEFFICIENTS:
            raise self._source.error("has more than 2^31 distinct coefficients", "split the circuit")
        known, capacity = self._values[: self._count[0]], 1 << (needed - 1).bit_length()
        self._values = np.empty((capacity, SCALAR_LIMBS), np.uint64)
        self._slots = np.zeros(2 * capacity, np.uint32)
        self._count[0] = 0
        self._insert(known)

    def _insert(self, values: Limbs) -> NDArray[np.uint32]:
        ids = np.empty(len(values), np.uint32)
        run_on_host(_find_or_add, 1, values, ids, self._values, self._count, self._slots, self._seed)
        return ids


@kernel
def _find_or_add(
    block: int,
    values: Limbs,
    ids: NDArray[np.uint32],
    table: Limbs,
    count: NDArray[np.int64],
    slots: NDArray[np.uint32],
    seed: NDArray[np.uint64],
) -> None:
    """Open addressing; a slot holds an id plus one. The table has room for every value, and slots for twice that."""
    mask = len(slots) - 1
    for index in range(len(values)):
        digest = seed[0]
        for limb in range(SCALAR_LIMBS):
            digest ^= values[index, limb]
            for _ in range(2):
                digest *= np.uint64(0x9E3779B97F4A7C15)
                digest ^= digest >> np.uint64(32)
        slot = np.int64(digest) & mask
        while True:
            if slots[slot] == 0:
                for limb in range(SCALAR_LIMBS):
                    table[count[0], limb] = values[index, limb]
                count[0] += 1
                slots[slot] = count[0]
            candidate = np.int64(slots[slot]) - 1
            is_equal = True
            for limb in range(SCALAR_LIMBS):
                is_equal &= table[candidate, limb] == values[index, limb]
            if is_equal:
                break
            slot = (slot + 1) & mask
        ids[index] = candidate


def scaled(values: Limbs, factor: int) -> Limbs:
    """Each value times the factor, modulo r."""
    constants = limbs_from_ints([(factor << _WORDS * _WORD_BITS) % R, R, -pow(R, -1, 1 << _WORD_BITS) % 2**_WORD_BITS])
    words = np.array(values, order="C").view(np.uint32)
    run_on_host(_multiply, 1, words, constants.view(np.uint32).astype(np.uint64), np.empty(_WORDS, np.uint64))
    return words.view(np.uint64)


@kernel
def _multiply(block: int, words: NDArray[np.uint32], constants: NDArray[np.uint64], total: NDArray[np.uint64]) -> None:
    """Montgomery products in place, on 32-bit words so that a product and two carries fit in 64 bits.

    The rows of `constants` are the factor, r, and -1/r modulo 2^32. The total stays below 2r, which is below 2^256.
    """
    mask, shift = np.uint64(2**_WORD_BITS - 1), np.uint64(_WORD_BITS)
    for index in range(len(words)):
        for word in range(_WORDS):
            total[word] = 0
        for step in range(_WORDS):
            digit = np.uint64(words[index, step])
            multiple = (total[0] + digit * constants[0, 0]) * constants[2, 0] & mask
            product = reduced = np.uint64(0)
            for word in range(_WORDS):
                product = total[word] + digit * constants[0, word] + (product >> shift)
                reduced = (product & mask) + multiple * constants[1, word] + (reduced >> shift)
                if word > 0:
                    total[word - 1] = reduced & mask
            total[_WORDS - 1] = (product >> shift) + (reduced >> shift)
        borrow = np.uint64(0)
        for word in range(_WORDS):
            difference = total[word] - constants[1, word] - borrow
            words[index, word] = difference & mask
            borrow = difference >> np.uint64(63)
        if borrow:
            for word in range(_WORDS):
                words[index, word] = total[word]
