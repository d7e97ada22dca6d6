"""Adds a sorted list of points into XYZZ buckets.

Each thread takes a *segment* of equal length, wherever buckets begin and end, so no distribution of scalars is slow.
A bucket belongs to the segment in which it begins. What a segment holds of an earlier one's bucket becomes its
*spill*. Spills go up a binary tree: at level k, one at an odd multiple of 2^k joins the spill 2^k before it if they
have the same bucket, and otherwise the bucket itself. At each level, only the first of a bucket's spills can do that.
"""

from typing import NamedTuple

from field.curve import Affine, AffineArray, Point, PointArray, add_affine, from_affine, infinity_like
from field.device.kernel import kernel_over
from field.device.kinds import U32Array
from field.device.language import device_function, lanes
from field.element import is_zero
from field.fields import COORDINATES, ElementArray
from msm import teams
from msm.entries import NO_BUCKET, point_of, slice_length
from msm.pairs import slot_of

THREADS = 128
RESIDENT_BLOCKS = {4: 4, 6: 3, 8: 2, 12: 2}
SPILL_LEVELS = teams.TEAMS.bit_length()
"""The depth of the subtree whose lowest level gives an addition to each of a block's teams."""


class _Order(NamedTuple):
    bucket: int
    entry: int


@device_function
def _order(entries: U32Array, run_buckets: U32Array, i: int, rounds: int) -> _Order:
    """It is read one addition ahead, so that a gather waits for one trip to memory and not two."""
    return _Order(run_buckets[i], entries[0 if rounds else i])


@device_function
def _point_at(points: AffineArray, entry: int, i: int, rounds: int, lane_bits: int) -> Affine:
    return points[slot_of(i, rounds, lane_bits)] if rounds else point_of(points, entry)


@device_function
def _put(buckets: PointArray, bucket: int, spills: PointArray, segment: int, spilling: bool, total: Point) -> None:
    destination, i = (spills, segment) if spilling else (buckets, bucket)
    destination[i] = total


@kernel_over(COORDINATES, THREADS, RESIDENT_BLOCKS)
def accumulate(
    block: int,
    buckets: PointArray,
    spills: PointArray,
    spill_buckets: U32Array,
    points: AffineArray,
    entries: U32Array,
    run_buckets: U32Array,
    total: U32Array,
    skipped: int,
    limit: int,
    rounds: int,
    lane_bits: int,
    segments: int,
) -> None:
    """The list is the entries' points, or after rounds of pairing their runs' sums. It is cut into `segments`."""
    count = slice_length(total, skipped, limit) >> rounds
    length = (count + segments - 1) // segments
    for lane in lanes(min(THREADS, segments - block * THREADS)):
        segment = block * THREADS + lane
        i, end = segment * length, min(count, (segment + 1) * length)
        spill_buckets[segment] = NO_BUCKET
        if i >= end:
            continue
        bucket = run_buckets[i]
        spilling = i > 0 and run_buckets[i - 1] == bucket
        current = _order(entries, run_buckets, i, rounds)
        partial = buckets[bucket] if not spilling else infinity_like(points[0].x)
        if spilling:
            spill_buckets[segment] = bucket
        while i < end:
            following = _order(entries, run_buckets, min(i + 1, end - 1), rounds)
            if current.bucket != bucket:
                _put(buckets, bucket, spills, segment, spilling, partial)
                bucket, spilling = current.bucket, False
                partial = buckets[bucket]
            # A bucket's first point is only copied. Taking the second at once keeps the lane busy beside its warp.
            if is_zero(partial.zz) and i + 1 < end and following.bucket == bucket:
                partial = from_affine(_point_at(points, current.entry, i, rounds, lane_bits))
                i += 1
                current, following = following, _order(entries, run_buckets, min(i + 1, end - 1), rounds)
            partial = add_affine(partial, _point_at(points, current.entry, i, rounds, lane_bits))
            current = following
            i += 1
        _put(buckets, bucket, spills, segment, spilling, partial)


@kernel_over(COORDINATES, teams.THREADS, teams.RESIDENT_BLOCKS)
def accumulate_spills(
    block: int,
    buckets: ElementArray,
    spills: ElementArray,
    spill_buckets: U32Array,
    count: int,
    first: int,
    levels: int,
) -> None:
    """Takes at most SPILL_LEVELS of the tree, from level `first`. A spill with nothing in it is marked NO_BUCKET."""
    orders, tile = teams.new_orders(), teams.new_tile(buckets)
    for level in range(first, first + levels):
        for team in lanes(teams.TEAMS):
            spill = (2 * teams.TEAMS * block << first) + (2 * team + 1 << level)
            bucket = spill_buckets[spill] if team << level - first < teams.TEAMS and spill < count else NO_BUCKET
            parent = spill - (1 << level)
            joins = bucket != NO_BUCKET and spill_buckets[parent] == bucket
            teams.order(orders, team, bucket != NO_BUCKET, ~parent if joins else bucket, ~spill)
        teams.add_ordered(buckets, spills, orders, tile)
