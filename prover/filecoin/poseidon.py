"""Filecoin's Poseidon on either device: a device function, and a kernel that hashes up many Merkle paths."""

import functools
import itertools
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from field.device.base import Device, DeviceArray, Stream
from field.device.cpu import run_on_host
from field.device.kernel import kernel
from field.device.kinds import I64, I64Array
from field.device.language import device_function, lanes, shared_tile
from field.element import plain_one_like, radix_like, square
from field.fields import Element, Fr, FrArray
from prover.circuit.plain.poseidon_rounds import FULL_ROUNDS
from prover.filecoin.poseidon_constants import PARTIAL_ROUNDS, poseidon_constants, tree_tag
from prover.filecoin.vanilla.records import Indices, Paths, Scalars

_THREADS = 32
_HALF = FULL_ROUNDS // 2
_states = shared_tile(Fr, 2 * (max(PARTIAL_ROUNDS) + 1) * _THREADS)


@functools.cache
def poseidon_table(arity: int, tag: int | None = None) -> Scalars:
    """For `permute`: the first keys with the tag added, both dense matrices, then each round's own constants."""
    constants = poseidon_constants(arity)
    first, *others = constants.first_keys
    rows = [(first + (tree_tag(arity) if tag is None else tag), *others), *constants.mds, *constants.pre_sparse]
    rows += constants.full_keys[:_HALF]
    rows += [(key, *row, *column) for key, (row, column) in zip(constants.partial_keys, constants.sparse, strict=True)]
    return Fr.pack(value for row in (*rows, *constants.full_keys[_HALF:]) for value in row)


@device_function
def permute(table: FrArray, width: int, partial_rounds: int, state: FrArray, first: int, step: int) -> Element:
    """The hash of a state with its first keys added, whose element i is at first + i * step. Needs 2 * width such."""
    spare = first + width * step
    at = width + 2 * width * width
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
def poseidon_paths(
    block: int,
    nodes: FrArray,
    indices: I64Array,
    siblings: FrArray,
    row_length: int,
    first_sibling: int,
    stride: int,
    levels: int,
    table: FrArray,
    arity: int,
    partial_rounds: int,
    count: int,
    share: int,
    step: int,
) -> None:
    """Hashes up `levels` from each node, which has `stride` leaves under it. A block takes `share` paths.

    Each level's nodes go `step` after the last level's, so 0 keeps only the top. Values are not in Montgomery form.
    """
    states = _states()
    for lane in lanes(min(share, count - share * block)):
        item = share * block + lane
        node = nodes[item]
        index = indices[item] // stride
        sibling = item * row_length + first_sibling
        for level in range(levels):
            index, position = divmod(index, arity)
            states[lane] = table[0]
            for i in range(arity):
                value = node
                if i != position:
                    value = siblings[sibling]
                    sibling += 1
                states[lane + (i + 1) * share] = value * radix_like(value) + table[i + 1]
            node = permute(table, arity + 1, partial_rounds, states, lane, share) * plain_one_like(node)
            nodes[item + (level + 1) * step] = node


class _Levels(NamedTuple):
    """Levels of one arity that follow each other."""

    arity: int
    levels: int
    first_sibling: int
    stride: int
    tag: int | None = None

    def arguments(self, row_length: int, table: Any) -> tuple[Any, ...]:
        return row_length, self.first_sibling, self.stride, self.levels, table, self.arity, PARTIAL_ROUNDS[self.arity]


def _levels_by_arity(arities: Sequence[int]) -> list[_Levels]:
    runs = []
    first_sibling = 0
    stride = 1
    for arity, group in itertools.groupby(arities):
        runs.append(_Levels(arity, levels := len(list(group)), first_sibling, stride))
        first_sibling += levels * (arity - 1)
        stride *= arity**levels
    return runs


def ancestors(paths: Paths, arities: Sequence[int]) -> Scalars:
    """(..., levels, 4): the nodes above each leaf, with the root last. It hashes on the host, so it suits few paths."""
    nodes = np.empty((1 + len(arities), *paths.leaf.shape), np.uint64)
    level = 0
    nodes[0] = paths.leaf
    indices = np.ascontiguousarray(paths.index)
    siblings = np.ascontiguousarray(paths.siblings)
    for run in _levels_by_arity(arities):
        arguments = run.arguments(siblings.shape[-2], poseidon_table(run.arity, run.tag))
        count = indices.size
        run_on_host(poseidon_paths, count, nodes[level:], indices, siblings, *arguments, count, 1, count)
        level += run.levels
    return np.moveaxis(nodes[1:], 0, -2)


class Poseidon:
    """Hashes scalars below r. A GPU takes only large batches: one hash is thousands of dependent products."""

    _FEWEST_FOR_DEVICE = 1 << 10
    _BATCH = 1 << 15
    _BATCH_SIBLINGS = 1 << 20

    def __init__(self, device: Device) -> None:
        self._device = device
        self._lock = threading.Lock()
        self._tables: dict[tuple[int, int | None], DeviceArray] = {}

    def __call__(self, preimages: Scalars, tag: int | None = None) -> Scalars:
        """From (..., arity, 4) limbs to (..., 4). The tag is a tree's unless given."""
        *leading, arity, _ = preimages.shape
        paths = Paths(np.zeros(leading, np.int64), preimages[..., 0, :], preimages)
        return self._hash_up(paths, [_Levels(arity, levels=1, first_sibling=1, stride=1, tag=tag)])

    def roots(self, paths: Paths, arities: Sequence[int]) -> Scalars:
        return self._hash_up(paths, _levels_by_arity(arities))

    def _hash_up(self, paths: Paths, runs: Sequence[_Levels]) -> Scalars:
        nodes = paths.leaf.copy().reshape(-1, Fr.limbs)
        indices = np.ascontiguousarray(paths.index).ravel()
        count = len(nodes)
        row_length = paths.siblings.shape[-2]
        siblings = np.ascontiguousarray(paths.siblings).reshape(count, row_length, Fr.limbs)
        if self._device.is_gpu and count >= self._FEWEST_FOR_DEVICE:
            self._hash_on_device(nodes, indices, siblings, runs)
        else:
            for run in runs:
                arguments = run.arguments(row_length, poseidon_table(run.arity, run.tag))
                run_on_host(poseidon_paths, count, nodes, indices, siblings, *arguments, count, 1, 0)
        return nodes.reshape(paths.leaf.shape)

    @functools.cached_property
    def _workspace(self) -> tuple[Stream, list[DeviceArray]]:
        """It is kept, since freeing a buffer would wait for all of a GPU's work."""
        sizes = (Fr, self._BATCH), (I64, self._BATCH), (Fr, self._BATCH_SIBLINGS)
        return self._device.stream("hashes", urgent=True), [self._device.empty(*size) for size in sizes]

    def _hash_on_device(self, nodes: Scalars, indices: Indices, siblings: Scalars, runs: Sequence[_Levels]) -> None:
        row_length = siblings.shape[1]
        step = min(self._BATCH, self._BATCH_SIBLINGS // row_length)
        with self._lock:
            stream, buffers = self._workspace
            for key in {(run.arity, run.tag) for run in runs} - self._tables.keys():
                self._tables[key] = stream.to_device(Fr, poseidon_table(*key))
            for rows in (slice(start, start + step) for start in range(0, len(nodes), step)):
                count = len(nodes[rows])
                parts = (nodes[rows], indices[rows], siblings[rows].reshape(-1, Fr.limbs))
                for buffer, part in zip(buffers, parts, strict=True):
                    stream.upload(buffer[: len(part)], part)
                for run in runs:
                    arguments = run.arguments(row_length, self._tables[run.arity, run.tag])
                    stream.launch_over(poseidon_paths, count, *buffers, *arguments, count, _THREADS, 0)
                stream.download(nodes[rows], buffers[0][:count])
            stream.synchronize()


poseidon_on = functools.cache(Poseidon)
