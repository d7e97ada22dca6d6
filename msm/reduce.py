"""From buckets to the result, with 2 additions a bucket and every step parallel.

A row's value is the sum of (j + 1) * bucket[j]: its total, plus 2^k * S[k] for each bit k, where S[k] sums the buckets
whose index has that bit. A run of 2^level buckets keeps its total in slot 0 and each S[k] in slot 2^k. Two runs merge
by adding those slots, and the right one's total is already in place as the new S[level].
"""

from field.curve import AffineArray, PointArray, add, double, infinity_like, to_affine
from field.device.kernel import kernel_over
from field.device.language import lanes
from field.element import is_zero
from field.fields import COORDINATES, ElementArray
from msm import teams
from msm.digits import window_width

SUM_BITS = 4
"""The device takes this many steps of Horner's rule side by side, which spares the host most of its additions."""


@kernel_over(COORDINATES, teams.THREADS, teams.RESIDENT_BLOCKS)
def merge_runs(block: int, buckets: ElementArray, merges: int, level: int) -> None:
    orders = teams.new_orders()
    for team in lanes(teams.TEAMS):
        slot, run = divmod(block * teams.TEAMS + team, merges)
        left = (run << level + 1) + (1 << slot >> 1)
        teams.order(orders, team, slot <= level, left, left + (1 << level))
    teams.add_ordered(buckets, buckets, orders, teams.new_tile(buckets))


@kernel_over(COORDINATES, teams.THREADS, teams.RESIDENT_BLOCKS)
def collect_sums(block: int, sums: ElementArray, buckets: ElementArray, rows: int, bits: int, row_sums: int) -> None:
    """Folds each SUM_BITS of a row's S[k] into one sum, which starts as infinity, and its total into the first."""
    orders, tile = teams.new_orders(), teams.new_tile(buckets)
    for step in range(2 * SUM_BITS):  # add, double, add, ..., add, and then the total
        for team in lanes(teams.TEAMS):
            place = block * teams.TEAMS + team
            row, part = divmod(place, row_sums)
            k, first = (part + 1) * SUM_BITS - 1 - step // 2, row << bits - 1
            if step == 2 * SUM_BITS - 1:
                teams.order(orders, team, row < rows and part == 0, ~place, first)
            else:
                teams.order(orders, team, row < rows and k < bits - 1, ~place, ~place if step & 1 else first + (1 << k))
        teams.add_ordered(buckets, sums, orders, tile)


@kernel_over(COORDINATES, threads=1)
def combine_sums(
    block: int,
    results: AffineArray,
    vectors: int,
    ones: PointArray,
    sums: PointArray,
    windows: int,
    bits: int,
    row_sums: int,
    part_bits: int,
) -> None:
    """Horner's rule over each vector's sums. It is one long chain of doublings, which a CPU does ten times as fast."""
    for vector in range(vectors):
        result = infinity_like(ones[0].x)
        for window in range(windows - 1, -1, -1):
            for k in range(window_width(window, windows, bits, part_bits) - 1, -1, -1):
                if not is_zero(result.zz):
                    result = double(result)
                if k % SUM_BITS == 0 and k < row_sums * SUM_BITS:
                    result = add(result, sums[(vector * windows + window) * row_sums + k // SUM_BITS])
        results[vector] = to_affine(add(result, ones[vector]))
