"""Adds a sorted list of points into XYZZ buckets.

Each thread takes a *segment* of equal length, wherever buckets begin and end, so no distribution of scalars is slow.
A bucket belongs to the segment in which it begins. What a segment holds of an earlier one's bucket becomes its
*spill*. The spills are again a sorted list, several times shorter, and are added in the same way until none is left.
"""

from field.curve import Affine, AffineArray, Point, PointArray, add, add_affine, from_affine, infinity_like
from field.device.kernel import kernel_over
from field.device.kinds import I64Array, U32Array
from field.device.language import barrier, device_function, lanes
from field.element import is_zero
from field.fields import COORDINATES, ElementArray
from field.integers import ceil_div
from msm.entries import NO_ENTRY, slice_length
from msm.pairs import gathered_point, summed_point

THREADS = 128
RESIDENT_BLOCKS = {4: 4, 6: 3, 8: 2, 12: 2}
SPILL_SEGMENT = 4
"""Short, since the later levels have too few threads to hide an addition's latency."""


@device_function
def _point_at(
    points: AffineArray, entries: I64Array, sums: ElementArray, y_offset: int, halvings: int, i: int
) -> Affine:
    if halvings:
        return summed_point(points, entries, sums, y_offset, i)
    return gathered_point(points, entries, sums, y_offset, i)


@device_function
def _put(buckets: PointArray, bucket: int, spills: PointArray, segment: int, spilling: bool, total: Point) -> None:
    destination, i = (spills, segment) if spilling else (buckets, bucket)
    destination[i] = total


@kernel_over(COORDINATES, THREADS, RESIDENT_BLOCKS)
def accumulate(
    block: int,
    buckets: PointArray,
    spills: PointArray,
    spill_buckets: I64Array,
    points: AffineArray,
    entries: I64Array,
    sums: ElementArray,
    y_offset: int,
    total: U32Array,
    skipped: int,
    limit: int,
    halvings: int,
    segments: int,
) -> None:
    """The list is the entries' points, or `sums` after some rounds of pairing. It is cut into `segments`."""
    count = slice_length(total, skipped, limit) >> halvings
    length = (count + segments - 1) // segments
    for lane in lanes(min(THREADS, segments - block * THREADS)):
        segment = block * THREADS + lane
        i, end = segment * length, min(count, (segment + 1) * length)
        spill_buckets[segment] = NO_ENTRY
        if i >= end:
            continue
        bucket = entries[i << halvings] >> 32
        spilling = i > 0 and entries[i - 1 << halvings] >> 32 == bucket
        partial = buckets[bucket] if not spilling else infinity_like(points[0].x)
        if spilling:
            spill_buckets[segment] = bucket
        while i < end:
            if entries[i << halvings] >> 32 != bucket:
                _put(buckets, bucket, spills, segment, spilling, partial)
                bucket, spilling = entries[i << halvings] >> 32, False
                partial = buckets[bucket]
            # A bucket's first point is only copied. Taking the second at once keeps the lane busy beside its warp.
            if is_zero(partial.zz) and i + 1 < end and entries[i + 1 << halvings] >> 32 == bucket:
                partial = from_affine(_point_at(points, entries, sums, y_offset, halvings, i))
                i += 1
            partial = add_affine(partial, _point_at(points, entries, sums, y_offset, halvings, i))
            i += 1
        _put(buckets, bucket, spills, segment, spilling, partial)


@kernel_over(COORDINATES, THREADS, dict.fromkeys(RESIDENT_BLOCKS, 2))
def accumulate_spills(
    block: int, buckets: PointArray, spills: PointArray, spill_buckets: I64Array, source: int, target: int, count: int
) -> None:
    """The same over `count` spills from `source`, of which some are marked NO_ENTRY. Their own go to `target`.

    A block that has a whole level to itself goes on through the later ones.
    """
    while count > 1:  # the first segment never spills
        segments = ceil_div(count, SPILL_SEGMENT)
        for lane in lanes(min(THREADS, segments - block * THREADS)):
            segment = block * THREADS + lane
            first, spill = source + segment * SPILL_SEGMENT, target + segment
            bucket = spill_buckets[first]
            spilling = bucket != NO_ENTRY and segment > 0 and spill_buckets[first - 1] == bucket
            spill_buckets[spill] = bucket if spilling else NO_ENTRY
            if spilling:
                spills[spill] = spills[first]
            for i in range(first + spilling, min(source + count, first + SPILL_SEGMENT)):
                spilling = spilling and spill_buckets[i] == bucket
                if spill_buckets[i] != NO_ENTRY:
                    destination, at = (spills, spill) if spilling else (buckets, spill_buckets[i])
                    destination[at] = add(destination[at], spills[i])
        if segments > THREADS:
            break
        barrier()
        source, target, count = target, source, segments
