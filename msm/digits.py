"""From plain scalars to digits.

A scalar above r / 2 is replaced by its negative, with its point negated. That frees the top bit for the carry of
the signed digits, and it makes -1 as cheap as 1. It needs points of order r.
"""

from numba import int32

from field.device.kernel import kernel, kernel_over
from field.device.kinds import I64, U32, U32Array
from field.device.language import atomic_add, barrier, device_function, lanes, shared_tile
from field.element import constant, is_zero, plain_one_like, raw_below, raw_bits, raw_shift, zero_like
from field.fields import SCALARS, Element, ElementArray
from field.integers import ceil_div
from msm.entries import NEGATIVE, NO_BUCKET, NO_POINT

_half_like = constant(lambda field: (field.modulus // 2,))

NO_WIRE = 2**32 - 1
"""In a map from points to scalars, marks a point to leave out."""

ONES, OTHERS = 0, 1
"""The two classes of nonzero scalars, as indices into their counts."""

CLASSIFY_TILE = 2048
_new_members = shared_tile(U32, CLASSIFY_TILE)
_new_counts = shared_tile(U32, 2)
_new_starts = shared_tile(I64, 2)


def window_count(scalar_bits: int, bits: int) -> int:
    return ceil_div(scalar_bits, bits)


@device_function
def window_start(window: int, windows: int, bits: int, scalar_bits: int) -> int:
    """Where a window begins. The last ones are a bit narrower, so that the top one is not nearly empty and crowded."""
    wide_windows = max(0, windows - (windows * bits - scalar_bits))
    return min(int32(scalar_bits), int32(window * bits - max(int32(0), int32(window - wide_windows))))


@device_function
def window_width(window: int, windows: int, bits: int, scalar_bits: int) -> int:
    return window_start(window + 1, windows, bits, scalar_bits) - window_start(window, windows, bits, scalar_bits)


@device_function
def _magnitude(scalar: Element) -> tuple[Element, bool]:
    negative = raw_below(_half_like(scalar), scalar)
    return -scalar if negative else scalar, negative


@device_function
def _scalar_at(scalars: ElementArray, offset: int, wire: int) -> Element:
    return zero_like(scalars[0]) if wire == NO_WIRE else scalars[offset + wire]


@kernel_over(SCALARS, 256)
def classify(
    block: int, members: U32Array, counts: U32Array, scalars: ElementArray, wires: U32Array, mapped: int, length: int
) -> None:
    """Lists the points whose scalar is 1 or -1 from the front of `members`, with their signs, and those with any other
    nonzero scalar from the back. Point i's scalar is scalars[wires[i]] if `mapped`, else scalars[i]."""
    found, found_counts, starts = _new_members(), _new_counts(), _new_starts()
    for lane in lanes(2):
        found_counts[lane] = 0
    barrier()
    for lane in lanes(min(CLASSIFY_TILE, length - block * CLASSIFY_TILE)):
        i = block * CLASSIFY_TILE + lane
        magnitude, negative = _magnitude(_scalar_at(scalars, 0, wires[i] if mapped else i))
        if magnitude == plain_one_like(magnitude):
            found[atomic_add(found_counts, ONES, 1)] = i | (NEGATIVE if negative else 0)
        elif not is_zero(magnitude):
            found[CLASSIFY_TILE - 1 - atomic_add(found_counts, OTHERS, 1)] = i
    barrier()
    for lane in lanes(2):
        starts[lane] = atomic_add(counts, lane, found_counts[lane])
    barrier()
    for lane in lanes(found_counts[ONES]):
        members[starts[ONES] + lane] = found[lane]
    for lane in lanes(found_counts[OTHERS]):
        members[length - 1 - starts[OTHERS] - lane] = found[CLASSIFY_TILE - 1 - lane]


@kernel()
def list_ones(block: int, entries: U32Array, total: U32Array, members: U32Array, count: int, padded: int) -> None:
    """The entries of `count` members, padded to the length `padded`, which becomes the total."""
    for lane in lanes(256):
        i = 256 * block + lane
        if i < padded:
            entries[i] = members[i] if i < count else NO_POINT
        if i == 0:
            total[0] = padded


@kernel_over(SCALARS, 256)
def list_digits(
    block: int,
    digits: U32Array,
    scalars: ElementArray,
    vector_stride: int,
    wires: U32Array,
    mapped: int,
    members: U32Array,
    selected: int,
    count: int,
    bits: int,
    first_vector: int,
    first_window: int,
    rows: int,
    windows: int,
    part_bits: int,
    log_parts: int,
) -> None:
    """Writes `count` digits for each of `rows` rows. A row is one window of one vector of scalars, and has buckets of
    its own: digit d goes to its bucket |d| - 1. The points are `members` if `selected`, else 0 .. count - 1.

    A run of 2^log_parts points shares a scalar, of which each takes the next `part_bits`: see `msm.shifted`.
    """
    for lane in lanes(min(256, count - 256 * block)):
        i = 256 * block + lane
        point = members[i] if selected else i
        wire = wires[point >> log_parts] if mapped else point >> log_parts
        row, vector, window = int32(0), first_vector, int32(first_window)
        lowest = (point & (1 << log_parts) - 1) * part_bits
        while row < rows:
            magnitude, negative = _magnitude(_scalar_at(scalars, vector * vector_stride, wire))
            # Booth's recoding: the bit below a window is its carry, so a window needs nothing of the earlier ones.
            rest, start = magnitude + magnitude, int32(window_start(window, windows, bits, part_bits))
            for skipped in range(0, lowest + start, 31):
                rest = raw_shift(rest, min(31, lowest + start - skipped))
            end = int32(min(windows, window + rows - row))
            while window < end:
                following = int32(window_start(window + 1, windows, bits, part_bits))
                width = int32(following - start) & 31
                field = int32(raw_bits(rest, 0, 32) & (2 << width) - 1)
                digit = int32((field + 1 >> 1) - (field & 1 << width))
                sign = NEGATIVE if (digit < 0) != negative else 0
                digits[row * count + i] = sign | (row << bits - 1) + abs(digit) - 1 if digit else NO_BUCKET
                rest, start = raw_shift(rest, width), following
                row, window = int32(row + 1), int32(window + 1)
            vector, window = vector + 1, int32(0)
