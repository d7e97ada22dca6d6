"""Groups entries by bucket: a radix sort from the top bits down, in shared-memory tiles.

Each level sorts by `bucket >> shift`, its *key*. The level before has made a tile's keys lie close together, so a tile
counts them in shared memory, reserves room with one global atomic a key, and writes each key's entries together. An
entry whose key is out of the tile's reach uses the global counters directly: slower, but right for any input.
"""

from numba import int32, int64, uint32

from field.device.kernel import kernel
from field.device.kinds import I64, U32, Array, U32Array
from field.device.language import atomic_add, barrier, device_function, lanes, shared_tile
from msm.entries import INDEX_MASK, NEGATIVE, NO_BUCKET, NO_POINT

_TILE_BITS = 12
TILE = 1 << _TILE_BITS
REACH_BITS = 10
_REACH = 1 << REACH_BITS
_QUARTER = TILE // 4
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
def _tile(block: int, buckets: U32Array, total: U32Array, row_length: int, shift: int) -> tuple[int, int, int]:
    """A tile's start, its length, and the least value that `bucket >> shift` has in it, being sorted by that.

    The first level reads rows of digits, and no tile spans two. Later ones have no rows, and total[0] entries.
    """
    if row_length:
        tiles = uint32(row_length + TILE - 1 >> _TILE_BITS)
        row = int32(uint32(block) // tiles)
        skipped = (block - row * tiles) * TILE
        return row * row_length + skipped, min(TILE, row_length - skipped), row
    length = min(TILE, total[0] - block * TILE)
    return block * TILE, length, buckets[block * TILE] >> shift if length > 0 else 0


@device_function
def _four(values: U32Array, first: int, length: int, lane: int) -> tuple[int, int, int, int]:
    """Those a quarter of a tile apart, and NO_BUCKET past its length. Their trips to memory overlap."""
    i, rest, none = first + lane, int32(length - lane), uint32(NO_BUCKET)
    return (
        values[i],
        values[i + _QUARTER] if rest > _QUARTER else none,
        values[i + 2 * _QUARTER] if rest > 2 * _QUARTER else none,
        values[i + 3 * _QUARTER] if rest > 3 * _QUARTER else none,
    )


@device_function
def _slot(digit: int, shift: int, base: int) -> int:
    """Its key's counter, if that is below _REACH. The sort is bound by its instructions, so this keeps to 32 bits."""
    return int64(uint32(((digit & INDEX_MASK) >> shift) - base))


@kernel(256, resident_blocks=8)
def count_keys(
    block: int, counts: U32Array, buckets: U32Array, total: U32Array, row_length: int, shift: int, sorted_shift: int
) -> None:
    """Adds to counts[key]."""
    first, length, group = _tile(block, buckets, total, row_length, sorted_shift)
    if length <= 0:
        return
    base, local = group << sorted_shift - shift, _new_counters()
    _clear(local)
    for lane in lanes(min(_QUARTER, length)):
        for bucket in _four(buckets, first, length, lane):
            slot = _slot(bucket, shift, base)
            if slot < _REACH:
                atomic_add(local, slot, 1)
            elif bucket != NO_BUCKET:
                atomic_add(counts, _slot(bucket, shift, 0), 1)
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
    block: int, counts: U32Array, tile_starts: U32Array, length: int, multiple: int, entries: U32Array
) -> None:
    """Turns each count into the place where its key starts, and writes the padding after that key's entries."""
    values = _new_scan_tile()
    _scan_counts(values, _new_lane_sums(), counts, block * SCAN_TILE, length, multiple)
    for lane in lanes(min(SCAN_TILE, length - block * SCAN_TILE)):
        key = block * SCAN_TILE + lane
        start, count = tile_starts[block] + values[lane], counts[key]
        for i in range(count, count + multiple - 1 & -multiple):
            entries[start + i] = NO_POINT
        counts[key] = start


@device_function
def _put(entries: U32Array, buckets: U32Array, place: int, entry: int, bucket: int, rounds: int) -> None:
    entries[place] = entry
    if uint32(place & (1 << rounds) - 1) == 0:
        buckets[place >> rounds] = bucket


@kernel(1024, resident_blocks=2)
def scatter_keys(
    block: int,
    sorted_entries: U32Array,
    sorted_buckets: U32Array,
    rounds: int,
    places: U32Array,
    entries: U32Array,
    listed: int,
    buckets: U32Array,
    total: U32Array,
    row_length: int,
    shift: int,
    sorted_shift: int,
) -> None:
    """Moves each entry to the next place of its key, and writes one bucket for each run of 2^rounds.

    On the first level, `entries` are the points of a row, which are 0, 1, ... unless they are `listed`.
    """
    first, length, group = _tile(block, buckets, total, row_length, sorted_shift)
    if length <= 0:
        return
    base, first_entry = group << sorted_shift - shift, first - group * row_length
    staged, local, offsets, sums = _new_staged(), _new_counters(), _new_counters(), _new_lane_sums()
    _clear(local)
    for lane in lanes(min(_QUARTER, length)):
        for bucket in _four(buckets, first, length, lane):
            slot = _slot(bucket, shift, base)
            if slot < _REACH:
                atomic_add(local, slot, 1)
    barrier()
    for lane in lanes(_REACH):
        if local[lane]:
            offsets[lane] = atomic_add(places, base + lane, local[lane]) + local[lane]
    barrier()
    staged_count = _scan(local, _REACH, sums)
    for lane in lanes(min(_QUARTER, length)):
        digits = _four(buckets, first, length, lane)
        points = _four(entries, first_entry, length, lane) if listed else digits
        for i in range(4):
            point = points[i] if listed else uint32(first_entry + lane + i * _QUARTER)
            entry, bucket = point | digits[i] & NEGATIVE, digits[i] & INDEX_MASK
            slot = _slot(bucket, shift, base)
            if slot < _REACH:
                staged[atomic_add(local, slot, 1)] = bucket << 32 | entry
            elif bucket != NO_BUCKET:
                _put(sorted_entries, sorted_buckets, atomic_add(places, bucket >> shift, 1), entry, bucket, rounds)
    barrier()
    for lane in lanes(staged_count):
        bucket = staged[lane] >> 32
        slot = _slot(bucket, shift, base)
        place = int64(uint32(offsets[slot] - local[slot] + lane))  # both now mark the end of this key's entries
        _put(sorted_entries, sorted_buckets, place, staged[lane], bucket, rounds)
