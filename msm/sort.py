"""Groups entries by bucket: a radix sort from the top bits down, in shared-memory tiles.

Each level sorts by `bucket >> shift`, its *key*. The level before has made a tile's keys lie close together, so a tile
counts them in shared memory, reserves room with one global atomic a key, and writes runs. An entry whose key is out of
the tile's reach uses the global counters directly: slower, but right for any input.
"""

from field.device.kernel import kernel
from field.device.kinds import I64, U32, Array, I64Array, U32Array
from field.device.language import atomic_add, barrier, device_function, lanes, shared_tile
from msm.entries import NO_ENTRY, NO_POINT

TILE = 4096
REACH_BITS = 10
_REACH = 1 << REACH_BITS
_THREADS = 512
SCAN_TILE = 2048

_new_counters = shared_tile(U32, _REACH)
_new_staged = shared_tile(I64, TILE)
_new_scan_tile = shared_tile(U32, SCAN_TILE)
_new_lane_sums = shared_tile(U32, SCAN_TILE // 8 + SCAN_TILE // 64 + 1)


@device_function
def _scan_runs(values: Array[int], start: int, runs: int, length: int, sums: Array[int], sums_start: int) -> None:
    for lane in lanes(runs):
        total = 0
        for i in range(start + lane * length, start + (lane + 1) * length):
            values[i], total = total, total + values[i]
        sums[sums_start + lane] = total
    barrier()


@device_function
def _scan(values: Array[int], length: int, sums: Array[int]) -> int:
    """Replaces a tile's values by the sums of those before them, and returns the total. 64 divides the length."""
    eighths, sixty_fourths = length // 8, length // 64
    _scan_runs(values, 0, eighths, 8, sums, 0)
    _scan_runs(sums, 0, sixty_fourths, 8, sums, eighths)
    _scan_runs(sums, eighths, 1, sixty_fourths, sums, eighths + sixty_fourths)
    for lane in lanes(length):
        values[lane] += sums[lane >> 3] + sums[eighths + (lane >> 6)]
    barrier()
    return sums[eighths + sixty_fourths]


@device_function
def _scan_counts(values: Array[int], sums: Array[int], counts: U32Array, first: int, length: int, multiple: int) -> int:
    """Scans the tile of counts from `first`, each rounded up to a multiple of a power of two. Returns their total."""
    for lane in lanes(SCAN_TILE):
        values[lane] = counts[first + lane] + multiple - 1 & -multiple if first + lane < length else 0
    barrier()
    return _scan(values, SCAN_TILE, sums)


@device_function
def _clear(counters: Array[int]) -> None:
    for lane in lanes(_REACH):
        counters[lane] = 0
    barrier()


@device_function
def _tile_length(first: int, total: U32Array, row_length: int, rows: int) -> int:
    """There are rows * row_length entries before the first level, and total[0] after it."""
    return min(TILE, (rows * row_length if row_length else total[0]) - first)


@device_function
def _first_key(entries: I64Array, first: int, row_length: int, shift: int, sorted_shift: int) -> int:
    """The least key that a tile can hold. Before the first level, entries are only in rows of `row_length`."""
    group = first // row_length if row_length else entries[first] >> 32 + sorted_shift
    return group << sorted_shift - shift


@kernel(_THREADS, resident_blocks=4)
def count_keys(
    block: int,
    counts: U32Array,
    entries: I64Array,
    total: U32Array,
    row_length: int,
    rows: int,
    shift: int,
    sorted_shift: int,
) -> None:
    """Adds to counts[key]."""
    first, local = block * TILE, _new_counters()
    length = _tile_length(first, total, row_length, rows)
    if length <= 0:
        return
    base = _first_key(entries, first, row_length, shift, sorted_shift)
    _clear(local)
    for lane in lanes(length):
        key = entries[first + lane] >> 32 + shift
        if 0 <= key - base < _REACH:
            atomic_add(local, key - base, 1)
        elif key != NO_ENTRY:
            atomic_add(counts, key, 1)
    barrier()
    for lane in lanes(_REACH):
        if local[lane]:
            atomic_add(counts, base + lane, local[lane])


@kernel()
def sum_counts(block: int, tile_sums: U32Array, counts: U32Array, length: int, multiple: int) -> None:
    """The room that each tile of counts needs."""
    total = _scan_counts(_new_scan_tile(), _new_lane_sums(), counts, block * SCAN_TILE, length, multiple)
    for _ in lanes(1):
        tile_sums[block] = total


@kernel()
def scan_tile_sums(block: int, tile_sums: U32Array, length: int, total: U32Array) -> None:
    """For one block: turns each tile's sum into its start."""
    values, sums, carried = _new_scan_tile(), _new_lane_sums(), 0
    for first in range(0, length, SCAN_TILE):
        for lane in lanes(SCAN_TILE):
            values[lane] = tile_sums[first + lane] if first + lane < length else 0
        barrier()
        added = _scan(values, SCAN_TILE, sums)
        for lane in lanes(min(SCAN_TILE, length - first)):
            tile_sums[first + lane] = carried + values[lane]
        carried += added
        barrier()
    for _ in lanes(1):
        total[0] = carried


@kernel()
def place_keys(
    block: int, counts: U32Array, tile_starts: U32Array, length: int, multiple: int, output: I64Array
) -> None:
    """Turns each count into the place where its key starts, and writes the padding after that key's entries."""
    values = _new_scan_tile()
    _scan_counts(values, _new_lane_sums(), counts, block * SCAN_TILE, length, multiple)
    for lane in lanes(min(SCAN_TILE, length - block * SCAN_TILE)):
        key = block * SCAN_TILE + lane
        start, count = tile_starts[block] + values[lane], counts[key]
        for i in range(count, count + multiple - 1 & -multiple):
            output[start + i] = key << 32 | NO_POINT
        counts[key] = start


@kernel(_THREADS, resident_blocks=4)
def scatter_keys(
    block: int,
    output: I64Array,
    places: U32Array,
    entries: I64Array,
    total: U32Array,
    row_length: int,
    rows: int,
    shift: int,
    sorted_shift: int,
) -> None:
    """Moves each entry to the next place of its key."""
    first = block * TILE
    staged, local, offsets, sums = _new_staged(), _new_counters(), _new_counters(), _new_lane_sums()
    length = _tile_length(first, total, row_length, rows)
    if length <= 0:
        return
    base = _first_key(entries, first, row_length, shift, sorted_shift)
    _clear(local)
    for lane in lanes(length):
        entry = entries[first + lane]
        key = entry >> 32 + shift
        if 0 <= key - base < _REACH:
            atomic_add(local, key - base, 1)
        elif key != NO_ENTRY:
            output[atomic_add(places, key, 1)] = entry
    barrier()
    for lane in lanes(_REACH):
        if local[lane]:
            offsets[lane] = atomic_add(places, base + lane, local[lane]) + local[lane]
    barrier()
    staged_count = _scan(local, _REACH, sums)
    for lane in lanes(length):
        entry = entries[first + lane]
        key = entry >> 32 + shift
        if 0 <= key - base < _REACH:
            staged[atomic_add(local, key - base, 1)] = entry
    barrier()
    for lane in lanes(staged_count):
        entry = staged[lane]
        slot = (entry >> 32 + shift) - base
        output[offsets[slot] - local[slot] + lane] = entry  # both now mark the end of this key's run
