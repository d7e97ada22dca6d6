"""The table of distinct coefficients, which lets a matrix store four bytes for each in place of 32."""

import secrets

import numpy as np
from numpy.typing import NDArray

from field.device.cpu import run_on_host
from field.device.kernel import kernel
from field.device.kinds import I64Array, U32Array
from field.device.language import device_function
from field.parameters import SCALAR_LIMBS, Curve
from prover.files.source import Source
from prover.formats.data import Limbs
from prover.formats.scalars import first_unreduced, limbs_from_ints

_MAX_COEFFICIENTS = 1 << 31


class CoefficientTable:
    """Numbers the coefficients of one file in order of appearance, after 1 and -1."""

    def __init__(self, source: Source, curve: Curve, one: int = 1) -> None:
        """`one` is how the file stores 1."""
        self._source = source
        self._curve = curve
        # With a random seed, no file can make the hash table's keys collide.
        self._seed = secrets.randbits(63)
        self._count = np.zeros(1, np.int64)
        self._values = np.empty((0, SCALAR_LIMBS), np.uint64)
        self._slots = np.zeros(0, np.uint32)
        self.ids_of(limbs_from_ints([one, curve.r - one]))

    def ids_of(self, values: Limbs) -> NDArray[np.uint32]:
        needed = int(self._count[0]) + len(values)
        if needed > len(self._values):
            self._grow(needed)
        return self._insert(np.ascontiguousarray(values))

    def distinct(self) -> Limbs:
        """The values by id, as the file stores them."""
        values = self._values[: self._count[0]].copy()
        if first_unreduced(values, self._curve) is not None:
            raise self._source.error("is damaged: a coefficient is not below the modulus r")
        return values

    def _grow(self, needed: int) -> None:
        if needed > _MAX_COEFFICIENTS:
            raise self._source.error("has more than 2^31 distinct coefficients", "split the circuit")
        known = self._values[: self._count[0]]
        capacity = 1 << (needed - 1).bit_length()
        self._values = np.empty((capacity, SCALAR_LIMBS), np.uint64)
        self._slots = np.zeros(2 * capacity, np.uint32)
        self._count[0] = 0
        self._insert(known)

    def _insert(self, values: Limbs) -> NDArray[np.uint32]:
        ids = np.empty(len(values), np.uint32)
        limbs = values.view(np.int64)
        table = self._values.view(np.int64)
        slots = self._slots
        run_on_host(_find_or_add, 1, ids, limbs, len(values), table, self._count, slots, len(slots), self._seed)
        return ids


@device_function
def _digest(values: I64Array, index: int, seed: int) -> int:
    digest = np.uint64(seed)
    for limb in range(SCALAR_LIMBS):
        digest ^= np.uint64(values[index * SCALAR_LIMBS + limb])
        for _ in range(2):
            digest *= np.uint64(0x9E3779B97F4A7C15)
            digest ^= digest >> np.uint64(32)
    return int(np.int64(digest))


@kernel(threads=1)
def _find_or_add(
    block: int,
    ids: U32Array,
    values: I64Array,
    value_count: int,
    table: I64Array,
    table_count: I64Array,
    slots: U32Array,
    slot_count: int,
    seed: int,
) -> None:
    """Open addressing; a slot holds an id plus one. The table has room for every value, and slots for twice that."""
    mask = slot_count - 1
    for index in range(value_count):
        slot = _digest(values, index, seed) & mask
        while True:
            if slots[slot] == 0:
                for limb in range(SCALAR_LIMBS):
                    table[table_count[0] * SCALAR_LIMBS + limb] = values[index * SCALAR_LIMBS + limb]
                table_count[0] += 1
                slots[slot] = table_count[0]
            candidate = slots[slot] - 1
            is_equal = True
            for limb in range(SCALAR_LIMBS):
                is_equal &= table[candidate * SCALAR_LIMBS + limb] == values[index * SCALAR_LIMBS + limb]
            if is_equal:
                break
            slot = (slot + 1) & mask
        ids[index] = candidate
