"""Adds a sorted list of points into XYZZ buckets.

Each thread takes a *segment* of equal length, wherever buckets begin and end, so no distribution of scalars is slow.
A bucket belongs to the segment in which it begins. What a segment holds of an earlier one's bucket becomes its
*spill*. Spills go up a binary tree: at level k, one at an odd multiple of 2^k joins the spill 2^k before it if they
have the same bucket, and otherwise the bucket itself. At each level, only the first of a bucket's spills can do that.
"""

from field.curve import Affine, AffineArray, Point, PointArray, add_affine, from_affine, infinity_like
from field.device.kernel import kernel_over
from field.device.kinds import I64Array, U32Array
from field.device.language import device_function, lanes
from field.element import is_zero
from field.fields import COORDINATES, ElementArray
from msm import teams
from msm.entries import NO_ENTRY, point_of, slice_length

THREADS = 128
RESIDENT_BLOCKS = {4: 4, 6: 3, 8: 2, 12: 2}
SPILL_LEVELS = teams.TEAMS.bit_length()
"""The depth of the subtree whose lowest level gives an addition to each of a block's teams."""


@device_function
def _point_at(
    points: AffineArray, entries: I64Array, sums: ElementArray, y_offset: int, halvings: int, i: int
) -> Affine:
    return Affine(sums[i], sums[y_offset + i]) if halvings else point_of(points, entries[i])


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


@kernel_over(COORDINATES, teams.THREADS, teams.RESIDENT_BLOCKS)
def accumulate_spills(
    block: int,
    buckets: ElementArray,
    spills: ElementArray,
    spill_buckets: I64Array,
    count: int,
    first: int,
    levels: int,
) -> None:
    """Takes at most SPILL_LEVELS of the tree, from level `first`. A spill with nothing in it is marked NO_ENTRY."""
    orders, tile = teams.new_orders(), teams.new_tile(buckets)
    for level in range(first, first + levels):
        for team in lanes(teams.TEAMS):
            spill = (2 * teams.TEAMS * block << first) + (2 * team + 1 << level)
            bucket = spill_buckets[spill] if team << level - first < teams.TEAMS and spill < count else NO_ENTRY
            parent = spill - (1 << level)
            joins = bucket != NO_ENTRY and spill_buckets[parent] == bucket
            teams.order(orders, team, bucket != NO_ENTRY, ~parent if joins else bucket, ~spill)
        teams.add_ordered(buckets, spills, orders, tile)
