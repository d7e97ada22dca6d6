"""Kernels over the rows of a template, in all its copies.

An *item* is one row of one copy: item i is row i % row_count of copy i // row_count. Rows name the template's own
wires, so one small matrix serves every copy, and stays in cache.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from field.device.kernel import kernel, kernel_over
from field.device.kinds import I64Array, U32Array
from field.device.language import atomic_add, barrier, device_function, lanes, shared_tile_like
from field.element import is_zero, plain_one_like, raw_bits, zero_like
from field.fields import SCALARS, Element, ElementArray, fields_of
from field.parameters import SCALAR_LIMBS, Curve
from prover.formats.data import MINUS_ONE_ID, PLUS_ONE_ID

THREADS = 256
SCALAR_WORDS = 2 * SCALAR_LIMBS

Place = tuple[U32Array, int, int, int]
"""All copies' ports, the index of this copy's first, their count in a copy, and this copy's base."""
Terms = tuple[U32Array, U32Array, ElementArray]
"""Each term's wire and coefficient id, and a `coefficient_table`."""

_partial_sums = shared_tile_like(THREADS)


def coefficient_table(coefficients: Sequence[int], curve: Curve) -> NDArray[np.uint64]:
    """Each coefficient twice: in Montgomery form, to multiply a plain value, then plain, for the value 1."""
    field = fields_of(curve).Fr
    return np.hstack([field.pack(coefficients), field.pack(coefficients, montgomery=False)]).reshape(-1, field.limbs)


@device_function
def place_of(ports: U32Array, port_count: int, bases: U32Array, copy: int) -> Place:
    return ports, copy * port_count, port_count, bases[copy]


@device_function
def locate(place: Place, wire: int) -> int:
    ports, first_port, port_count, base = place
    return ports[first_port + wire] if wire < port_count else base + wire - port_count


@device_function
def _scaled(value: Element, coefficient_id: int, coefficients: ElementArray) -> Element:
    """Coefficients of 1 and -1, and values that are bits, need no product."""
    if coefficient_id == PLUS_ONE_ID or is_zero(value):
        return value
    if coefficient_id == MINUS_ONE_ID:
        return -value
    if value == plain_one_like(value):
        return coefficients[2 * coefficient_id + 1]
    return value * coefficients[2 * coefficient_id]


@device_function
def sum_terms(
    witness: ElementArray, least_wire: int, place: Place, terms: Terms, term: int, end: int, step: int
) -> Element:
    wires, ids, coefficients = terms
    total = zero_like(coefficients[0])
    while term < end:
        wire = locate(place, wires[term])
        if wire >= least_wire:
            total += _scaled(witness[wire], ids[term], coefficients)
        term += step
    return total


@kernel_over(SCALARS, THREADS, {4: 4})
def multiply_copies(
    block: int,
    out: ElementArray,
    witness: ElementArray,
    least_wire: int,
    first_row: int,
    first_item: int,
    end_item: int,
    ports: U32Array,
    port_count: int,
    bases: U32Array,
    first_rows: I64Array,
    offsets: U32Array,
    row_count: int,
    starts: I64Array,
    wires: U32Array,
    ids: U32Array,
    coefficients: ElementArray,
    log_lanes: int,
) -> None:
    """Each item has 2^log_lanes neighbouring lanes, which take its terms in turn."""
    partial, width = _partial_sums(out), 1 << log_lanes
    first = first_item + block * (THREADS >> log_lanes)
    items = min(THREADS >> log_lanes, end_item - first)
    for lane in lanes(items << log_lanes):
        copy, row = divmod(first + (lane >> log_lanes), row_count)
        place, terms = place_of(ports, port_count, bases, copy), (wires, ids, coefficients)
        total = sum_terms(witness, least_wire, place, terms, starts[row] + (lane & width - 1), starts[row + 1], width)
        if log_lanes:
            partial[lane] = total
        else:
            out[first_rows[copy] + offsets[row] - first_row] = total
    if log_lanes:
        barrier()
        for item in lanes(items):
            total = partial[item * width]
            for lane in range(item * width + 1, (item + 1) * width):
                total += partial[lane]
            copy, row = divmod(first + item, row_count)
            out[first_rows[copy] + offsets[row] - first_row] = total


@kernel_over(SCALARS, THREADS)
def spread_copies(
    block: int,
    columns: I64Array,
    weights: ElementArray,
    first_row: int,
    first_item: int,
    end_item: int,
    ports: U32Array,
    port_count: int,
    bases: U32Array,
    first_rows: I64Array,
    offsets: U32Array,
    row_count: int,
    starts: I64Array,
    wires: U32Array,
    ids: U32Array,
    coefficients: ElementArray,
    log_lanes: int,
) -> None:
    """Adds weight * row into the columns. A column is a sum for each 32-bit word, so that adding needs no carry."""
    first, width = first_item + block * (THREADS >> log_lanes), 1 << log_lanes
    for lane in lanes(min(THREADS >> log_lanes, end_item - first) << log_lanes):
        copy, row = divmod(first + (lane >> log_lanes), row_count)
        place, weight = place_of(ports, port_count, bases, copy), weights[first_rows[copy] + offsets[row] - first_row]
        for term in range(starts[row] + (lane & width - 1), starts[row + 1], width):
            value, column = _scaled(weight, ids[term], coefficients), locate(place, wires[term])
            for word in range(SCALAR_WORDS):
                atomic_add(columns, SCALAR_WORDS * column + word, raw_bits(value, 32 * word, 32))


@kernel_over(SCALARS, THREADS)
def place_inputs(block: int, witness: ElementArray, packed: ElementArray, wires: U32Array, count: int) -> None:
    for lane in lanes(min(THREADS, count - block * THREADS)):
        witness[wires[block * THREADS + lane]] = packed[block * THREADS + lane]


@kernel(threads=1)
def flatten_copies(
    block: int,
    flat_starts: I64Array,
    flat_wires: U32Array,
    flat_ids: U32Array,
    only_lengths: int,
    first_row: int,
    first_item: int,
    end_item: int,
    ports: U32Array,
    port_count: int,
    bases: U32Array,
    first_rows: I64Array,
    offsets: U32Array,
    row_count: int,
    starts: I64Array,
    wires: U32Array,
    ids: U32Array,
    shared_ids: U32Array,
) -> None:
    """Writes each item's length after its start; or, once the starts are known, its terms by rising wire."""
    for item in range(first_item + block * THREADS, min(end_item, first_item + (block + 1) * THREADS)):
        copy, row = divmod(item, row_count)
        flat_row, length = first_rows[copy] + offsets[row] - first_row, starts[row + 1] - starts[row]
        if only_lengths:
            flat_starts[flat_row + 1] = length
            continue
        place, first = place_of(ports, port_count, bases, copy), flat_starts[flat_row]
        for i in range(length):
            flat_wires[first + i] = locate(place, wires[starts[row] + i])
            flat_ids[first + i] = shared_ids[ids[starts[row] + i]]
        _shell_sort(flat_wires, flat_ids, first, first + length)


@device_function
def _shell_sort(wires: U32Array, ids: U32Array, first: int, end: int) -> None:
    gap = end - first
    while gap > 1:
        gap = (gap + 1) // 3 | 1
        for term in range(first + gap, end):
            wire, coefficient_id, at = wires[term], ids[term], term
            while at - gap >= first and wires[at - gap] > wire:
                wires[at], ids[at] = wires[at - gap], ids[at - gap]
                at -= gap
            wires[at], ids[at] = wire, coefficient_id
