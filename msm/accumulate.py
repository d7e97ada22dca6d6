"""Adds a sorted list of points into XYZZ buckets.

Each thread takes a *segment* of equal length, wherever buckets begin and end, so no distribution of scalars is slow.
A bucket belongs to the segment in which it begins. What a segment holds of an earlier one's bucket becomes its
*spill*. The spills are again a sorted list, several times shorter, and are added in the same way until none is left.
"""

from field.curve import Affine, AffineArray, Point, PointArray, add, add_affine, from_affine, infinity_like
from field.device.kernel import kernel_over
from field.device.kinds import I64Array, U32Array
from field.device.language import device_function, lanes
from field.element import is_zero
from field.fields import ElementArray, Fp, Fp2
from msm.entries import NO_ENTRY, slice_length
from msm.pairs import gathered_point, summed_point

THREADS = 128
RESIDENT_BLOCKS = {Fp: 3, Fp2: 2}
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


@kernel_over(RESIDENT_BLOCKS, THREADS)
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


@kernel_over({Fp: 2, Fp2: 2}, THREADS)
def accumulate_spills(
    block: int,
    buckets: PointArray,
    spills: PointArray,
    spill_buckets: I64Array,
    summands: PointArray,
    summand_buckets: I64Array,
    count: int,
) -> None:
    """The same over the last level's spills, of which some are marked NO_ENTRY."""
    for lane in lanes(min(THREADS, -(-count // SPILL_SEGMENT) - block * THREADS)):
        segment = block * THREADS + lane
        first = segment * SPILL_SEGMENT
        bucket = summand_buckets[first]
        spilling = bucket != NO_ENTRY and first > 0 and summand_buckets[first - 1] == bucket
        spill_buckets[segment] = bucket if spilling else NO_ENTRY
        if spilling:
            spills[segment] = summands[first]
        for i in range(first + spilling, min(count, first + SPILL_SEGMENT)):
            spilling = spilling and summand_buckets[i] == bucket
            if summand_buckets[i] != NO_ENTRY:
                destination, at = (spills, segment) if spilling else (buckets, summand_buckets[i])
                destination[at] = add(destination[at], summands[i])
