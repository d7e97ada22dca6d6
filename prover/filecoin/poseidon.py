"""Filecoin's Poseidon on either device: a device function, and a kernel that hashes many preimages."""

import functools
import threading

import numpy as np

from field.device.base import Device
from field.device.kernel import kernel
from field.device.language import device_function, lanes, shared_tile
from field.element import plain_one_like, radix_like, square
from field.fields import Element, Fr, FrArray
from field.integers import ceil_div
from prover.filecoin.partitions import Scalars
from prover.filecoin.poseidon_constants import FULL_ROUNDS, PARTIAL_ROUNDS, poseidon_constants

_THREADS = 32
_HALF = FULL_ROUNDS // 2
_states = shared_tile(Fr, 2 * (max(PARTIAL_ROUNDS) + 1) * _THREADS)


@functools.cache
def poseidon_table(arity: int, tag: int | None = None) -> Scalars:
    """For `permute`: the first keys with the tag added, both dense matrices, then each round's own constants."""
    constants = poseidon_constants(arity)
    first, *others = constants.first_keys
    rows = [(first + (constants.tree_tag if tag is None else tag), *others), *constants.mds, *constants.pre_sparse]
    rows += constants.full_keys[:_HALF]
    rows += [(key, *row, *column) for key, (row, column) in zip(constants.partial_keys, constants.sparse, strict=True)]
    return Fr.pack(value for row in (*rows, *constants.full_keys[_HALF:]) for value in row)


@device_function
def permute(table: FrArray, width: int, partial_rounds: int, state: FrArray, first: int, step: int) -> Element:
    """The hash of a state with its first keys added, whose element i is at first + i * step. Needs 2 * width such."""
    spare, at = first + width * step, width + 2 * width * width
    for turn in range(FULL_ROUNDS + partial_rounds):
        if _HALF <= turn < _HALF + partial_rounds:
            head = square(square(state[first])) * state[first] + table[at]
            total = head * table[at + 1]
            for i in range(1, width):
                value = state[first + i * step]
                total += value * table[at + 1 + i]
                state[first + i * step] = value + head * table[at + width + i]
            state[first] = total
            at += 2 * width
        else:
            for i in range(width):
                value = state[first + i * step]
                state[spare + i * step] = square(square(value)) * value + table[at + i]
            matrix = width + width * width if turn == _HALF - 1 else width
            for i in range(2 if turn == FULL_ROUNDS + partial_rounds - 1 else width):
                total = state[spare] * table[matrix + i * width]
                for j in range(1, width):
                    total += state[spare + j * step] * table[matrix + i * width + j]
                state[first + i * step] = total
            at += width
    return state[first + step]


@kernel(threads=_THREADS)
def poseidon_hashes(
    block: int, hashes: FrArray, preimages: FrArray, table: FrArray, arity: int, partial: int, count: int, share: int
) -> None:
    """Each block hashes `share` preimages. They and their hashes are plain, not in Montgomery form."""
    states = _states()
    for lane in lanes(min(share, count - share * block)):
        item = share * block + lane
        states[lane] = table[0]
        for i in range(arity):
            value = preimages[item * arity + i]
            states[lane + (i + 1) * share] = value * radix_like(value) + table[i + 1]
        result = permute(table, arity + 1, partial, states, lane, share)
        hashes[item] = result * plain_one_like(result)


class Poseidon:
    """Hashes batches on one device, through buffers that it keeps: freeing one would wait for all of a GPU's work."""

    BATCH = 1 << 15

    def __init__(self, device: Device) -> None:
        self._device, self._stream, self._lock = device, device.stream("hashes", urgent=True), threading.Lock()
        self._preimages, self._hashes = device.empty(Fr, self.BATCH * max(PARTIAL_ROUNDS)), device.empty(Fr, self.BATCH)
        self._table = functools.cache(lambda arity, tag: self._stream.to_device(Fr, poseidon_table(arity, tag)))

    def __call__(self, preimages: Scalars, tag: int | None = None) -> Scalars:
        """From (..., arity, 4) limbs of scalars below r to (..., 4). The tag is a tree's unless given."""
        *leading, arity, limbs = preimages.shape
        rows = np.ascontiguousarray(preimages).reshape(-1, arity, limbs)
        hashes = np.empty((len(rows), limbs), np.uint64)
        with self._lock:
            for start in range(0, len(rows), self.BATCH):
                batch = rows[start : start + self.BATCH]
                count = len(batch)
                share = _THREADS if self._device.is_gpu else min(_THREADS, ceil_div(count, self._device.processors))
                self._stream.upload(self._preimages[: count * arity], batch)
                arguments = self._hashes, self._preimages, self._table(arity, tag), arity, PARTIAL_ROUNDS[arity]
                self._stream.launch(poseidon_hashes, ceil_div(count, share), *arguments, count, share)
                self._stream.download(hashes[start : start + count], self._hashes[:count])
            self._stream.synchronize()
        return hashes.reshape(*leading, limbs)
