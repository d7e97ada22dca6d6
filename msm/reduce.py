"""From buckets to the result, with 2 additions a bucket and every step parallel.

A row's value is the sum of (j + 1) * bucket[j]: its total, plus 2^k * S[k] for each bit k, where S[k] sums the buckets
whose index has that bit. A run of 2^level buckets keeps its total in slot 0 and each S[k] in slot 2^k. Two runs merge
by adding those slots, and the right one's total is already in place as the new S[level].
"""

from field.curve import AffineArray, PointArray, add, double, infinity_like, to_affine
from field.device.kernel import Kernel, kernel_over
from field.device.language import lanes
from field.element import is_zero
from field.fields import FieldType, Fp, Fp2
from msm.digits import window_start

THREADS = 128


def _declare_merge(field: FieldType, threads: int, resident_blocks: int) -> dict[FieldType, Kernel]:
    @kernel_over({field: resident_blocks}, threads)
    def merge_runs(block: int, buckets: PointArray, merges: int, level: int) -> None:
        for lane in lanes(min(threads, merges * (level + 1) - block * threads)):
            slot, merge = divmod(block * threads + lane, merges)
            left = (merge << level + 1) + (1 << slot >> 1)
            right = buckets[left + (1 << level)]
            if not is_zero(right.zz):
                buckets[left] = add(buckets[left], right)

    return merge_runs


# A G2 addition is longer than the instruction cache, so a multiprocessor's warps should start it together.
merge_runs = _declare_merge(Fp, 128, 3) | _declare_merge(Fp2, 256, 1)


@kernel_over({Fp: 1, Fp2: 1}, THREADS)
def collect_sums(block: int, sums: PointArray, buckets: PointArray, rows: int, bits: int) -> None:
    """sums[row] = (total, S[0], ..., S[bits - 2])."""
    for lane in lanes(min(THREADS, rows * bits - block * THREADS)):
        row, slot = divmod(block * THREADS + lane, bits)
        sums[row * bits + slot] = buckets[(row << bits - 1) + (1 << slot >> 1)]


@kernel_over({Fp: 1, Fp2: 1}, threads=1)
def combine_sums(
    block: int, results: AffineArray, vectors: int, ones: PointArray, sums: PointArray, windows: int, bits: int
) -> None:
    """Horner's rule over each vector's sums. It is a chain of 255 doublings, which a CPU does ten times as fast."""
    for vector in range(vectors):
        result = infinity_like(ones[0].x)
        for window in range(windows - 1, -1, -1):
            row = (vector * windows + window) * bits
            for k in range(window_start(window + 1, windows, bits) - window_start(window, windows, bits) - 1, -1, -1):
                if not is_zero(result.zz):
                    result = double(result)
                if k < bits - 1:
                    result = add(result, sums[row + 1 + k])
            result = add(result, sums[row])
        results[vector] = to_affine(add(result, ones[vector]))
