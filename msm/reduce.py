"""From buckets to the result, with 2 additions a bucket and every step parallel.

A row's value is the sum of (j + 1) * bucket[j]: its total, plus 2^k * S[k] for each bit k, where S[k] sums the buckets
whose index has that bit. A run of 2^level buckets keeps its total in slot 0 and each S[k] in slot 2^k. Two runs merge
by adding those slots, and the right one's total is already in place as the new S[level].
"""

from field.curve import AffineArray, PointArray, add, double, infinity_like, to_affine
from field.device.kernel import Kernel, KernelFamily, kernel_over
from field.device.language import lanes
from field.element import is_zero, scalar_bits
from field.fields import COORDINATES, FieldType
from msm.digits import window_start

THREADS = 128
SUM_BITS = 4
"""The device takes this many steps of Horner's rule side by side, which spares the host most of its additions."""


def _declare_merge(role: str, threads: int, resident_blocks: dict[int, int]) -> KernelFamily:
    def merge(block: int, buckets: PointArray, merges: int, level: int) -> None:
        for lane in lanes(min(threads, merges * (level + 1) - block * threads)):
            slot, run = divmod(block * threads + lane, merges)
            left = (run << level + 1) + (1 << slot >> 1)
            right = buckets[left + (1 << level)]
            if not is_zero(right.zz):
                buckets[left] = add(buckets[left], right)

    merge.__name__ = f"merge_runs_over_{role.lower()}"
    return kernel_over([role], threads, resident_blocks)(merge)


# A G2 addition is longer than the instruction cache, so a multiprocessor's warps should start it together.
_MERGES = _declare_merge("Fp", 128, {4: 4, 6: 3}), _declare_merge("Fp2", 256, {})


def merge_runs(field: FieldType) -> Kernel:
    return _MERGES[field.degree - 1][field]


@kernel_over(COORDINATES, THREADS)
def collect_sums(block: int, sums: PointArray, buckets: PointArray, rows: int, bits: int, row_sums: int) -> None:
    """Folds each SUM_BITS of a row's S[k] into one sum, and its total into the first."""
    for lane in lanes(min(THREADS, rows * row_sums - block * THREADS)):
        row, part = divmod(block * THREADS + lane, row_sums)
        first, result = row << bits - 1, infinity_like(buckets[0].x)
        for k in range(min(bits - 1, (part + 1) * SUM_BITS) - 1, part * SUM_BITS - 1 - (part == 0), -1):
            if k >= 0 and not is_zero(result.zz):
                result = double(result)
            result = add(result, buckets[first + (1 << k + 1 >> 1)])  # k = -1 stands for the total
        sums[row * row_sums + part] = result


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
) -> None:
    """Horner's rule over each vector's sums. It is one long chain of doublings, which a CPU does ten times as fast."""
    for vector in range(vectors):
        result, length = infinity_like(ones[0].x), scalar_bits(ones[0].x)
        for window in range(windows - 1, -1, -1):
            width = window_start(window + 1, windows, bits, length) - window_start(window, windows, bits, length)
            for k in range(width - 1, -1, -1):
                if not is_zero(result.zz):
                    result = double(result)
                if k % SUM_BITS == 0 and k < row_sums * SUM_BITS:
                    result = add(result, sums[(vector * windows + window) * row_sums + k // SUM_BITS])
        results[vector] = to_affine(add(result, ones[vector]))
