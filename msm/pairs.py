"""Shrinks a sorted list of points by rounds of affine additions: 5M + 1S a sum, where XYZZ takes 8M + 2S.

The sort pads each bucket to whole *runs* of 2^rounds entries. A lane adds up a run as a binary tree, and takes many
runs, so that a block inverts all the denominators of one round together: see `msm.affine`.

Pairs are finished in the reverse of the order in which they were prepared, so each sweep over a lane's pairs turns
round. It finishes one round and prepares the next, from sums that are still in the cache. A point is gathered once,
or twice if it is a P of the first round, and all other memory is used in order.
"""

from numba import int32

from field.curve import Affine, AffineArray
from field.device.kernel import kernel_over
from field.device.kinds import Array, U32Array
from field.device.language import barrier, device_function, lanes, prefetch, shared_tile_like
from field.element import one_like, zero_like
from field.fields import COORDINATES, Element, ElementArray
from field.inversion import invert
from msm.affine import holds_sums, prepare_or_finish
from msm.entries import index_of, slice_length

LANE_BITS = 7
THREADS = 1 << LANE_BITS
RESIDENT_BLOCKS = {4: 5, 6: 4, 8: 3, 12: 2}
_WARP = 32
_AHEAD, _BEHIND = 16, 4
"""How many entries ahead a CPU fetches points, in the first two sweeps: about the time of a trip to memory."""

_INVERSE, _PRODUCT = 0, THREADS
_new_factors = shared_tile_like(2 * THREADS)


@device_function
def slot_of(run: int, rounds: int, lane_bits: int) -> int:
    """Of a run's first pair, where its sum ends up. Its other pairs follow, a block's lanes apart."""
    lane = run & (1 << lane_bits) - 1
    return (run - lane << rounds - 1) + lane


@device_function
def _first_entry(slot: int, rounds: int, lane_bits: int) -> int:
    """Of the pair in a slot."""
    row, lane = slot >> lane_bits, slot & (1 << lane_bits) - 1
    run = (row >> rounds - 1 << lane_bits) + lane
    return (run << rounds) + 2 * (row & (1 << rounds - 1) - 1)


@device_function
def _share_before(block: int, blocks: int, ramp: int, total: int) -> int:
    """Shares grow over the first `ramp` blocks, and shrink over the last.

    Blocks that run together then gather at different times, while others multiply, and they still end together.
    """
    rising, falling = min(block, ramp), max(0, block - (blocks - ramp))
    weight = rising * (rising + 1) // 2 + (block - rising) * ramp - falling * (falling - 1) // 2
    return total * weight // (ramp * (blocks - ramp + 1))


@device_function
def _invert_together(factors: Array[Element], count: int) -> None:
    """Inverts the products of `count` lanes. One warp does it, so a block takes one inversion's time."""
    barrier()
    for lane in lanes(min(_WARP, count)):
        i, product = lane, factors[_PRODUCT + lane] + zero_like(factors[0])
        while i + _WARP < count:
            i += _WARP
            factors[_INVERSE + i] = product
            product *= factors[_PRODUCT + i]
        inverse = invert(product)
        while i > lane:
            factors[_INVERSE + i] *= inverse
            inverse *= factors[_PRODUCT + i]
            i -= _WARP
        factors[_INVERSE + lane] = inverse
    barrier()


@kernel_over(COORDINATES, THREADS, RESIDENT_BLOCKS)
def add_runs(
    block: int,
    slots: AffineArray,
    like: ElementArray,
    points: AffineArray,
    entries: U32Array,
    total: U32Array,
    skipped: int,
    limit: int,
    rounds: int,
    lane_bits: int,
    blocks: int,
    ramp: int,
) -> None:
    """Leaves each run's sum in its `slot_of`. Indices are int32, for lack of registers. `like` is not read."""
    runs, width = slice_length(total, skipped, limit) >> rounds, 1 << lane_bits
    rows = runs + width - 1 >> lane_bits
    start = int32(_share_before(block, blocks, ramp, rows) << lane_bits)
    length = int32(min(runs, _share_before(block + 1, blocks, ramp, rows) << lane_bits) - start)
    factors, sweep = _new_factors(like), int32(0)
    zero = zero_like(factors[0])
    while length > 0:
        for lane in lanes(min(width, length)):
            factors[_PRODUCT + lane] = one_like(factors[0])
            level = max(sweep - 1, 0)
            remaining = int32((length - lane + width - 1 >> lane_bits) << rounds - 1 - level)
            slot, stride = int32(slot_of(start + lane, rounds, lane_bits)), int32(width << level)
            if sweep & 1:
                slot, stride = int32(slot + (remaining - 1) * stride), int32(-stride)
            preparing, q = sweep == 0, Affine(zero, zero)
            while remaining:
                # A slot's number serves as its entry. Of two sums, the one that the sweep meets first is P.
                p_entry = int32(slot - stride if preparing else slot + max(0, stride >> 1))
                q_entry = int32(slot if preparing | (sweep == 1) else slot + max(0, -stride >> 1))
                gathers_p = sweep + preparing <= 1
                if gathers_p:
                    entry = _first_entry(slot, rounds, lane_bits)
                    p_entry = int32(entries[entry])
                    if preparing:
                        q_entry = int32(entries[entry + 1])
                        ahead = min(entry + _AHEAD, (runs << rounds) - 2)
                        prefetch(points, index_of(entries[ahead]))
                        prefetch(points, index_of(entries[ahead + 1]))
                    else:
                        prefetch(points, index_of(entries[max(0, entry - _BEHIND)]))
                if not (holds_sums(zero) & preparing & (sweep > 0)):
                    q = (points if sweep == 0 else slots)[index_of(q_entry)]
                factor = lane + preparing * _PRODUCT
                q = prepare_or_finish(points if gathers_p else slots, p_entry, q, q_entry, preparing, factors, factor)
                preparing = (sweep == 0) | ((not preparing) & (sweep < rounds) & (remaining & 1 == 1))
                is_done = (sweep == 0) | (not preparing)
                if is_done | (not holds_sums(zero)):
                    slots[slot] = q
                if is_done:
                    slot, remaining = int32(slot + stride), int32(remaining - 1)
        if sweep == rounds:
            break
        _invert_together(factors, min(width, length))
        sweep = int32(sweep + 1)
