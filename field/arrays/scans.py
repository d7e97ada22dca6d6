"""Sums, products and Horner's rule along an array, in about two steps a value at any length.

A thread folds a short run. The runs' totals are a shorter problem of the same kind, whose running values then carry
into a second pass over the runs.
"""

from field.arrays.storage import empty_like
from field.device.base import DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.language import lanes
from field.element import one_like, power, zero_like
from field.fields import EVERY_FIELD, ElementArray
from field.integers import ceil_div

SUM, PRODUCT, DOT, HORNER = range(4)
"""DOT sums products with a second array. HORNER goes from the last value down, and that array holds its point."""

_THREADS = 128
_RUN = 32


@kernel_over(EVERY_FIELD, _THREADS)
def fold_runs(
    block: int,
    out: ElementArray,
    totals: ElementArray,
    values: ElementArray,
    step: int,
    other: ElementArray,
    count: int,
    how: int,
    running: int,
) -> None:
    """Writes each run's total, and for HORNER the totals' point to out[0]. Or, if `running`, starts each run from the
    running total of those before it, and writes every step."""
    runs = ceil_div(count, _RUN)
    for lane in lanes(min(_THREADS, runs - block * _THREADS)):
        run = block * _THREADS + lane
        first = run * _RUN
        length = min(_RUN, count - run * _RUN)
        before = run + 1 if how == HORNER else run - 1
        total = one_like(values[0]) if how == PRODUCT else zero_like(values[0])
        if running and 0 <= before < runs:
            total = totals[before]
        for turn in range(length):
            i = first + (length - 1 - turn if how == HORNER else turn)
            value = values[i * step]
            if how == SUM:
                total += value
            else:
                product = (total if how == HORNER else value) * (total if how == PRODUCT else other[i * (how == DOT)])
                total = product if how == PRODUCT else product + (total if how == DOT else value)
            if running:
                out[i] = total
        if not running:
            totals[run] = total
            if how == HORNER and run == 0:
                out[0] = power(other[0], _RUN)


def _totals(
    stream: Stream, how: int, values: DeviceArray, other: DeviceArray, count: int
) -> tuple[DeviceArray, DeviceArray]:
    """Of the runs, and the second array for folding them."""
    runs = ceil_div(count, _RUN)
    memory = empty_like(values, runs + 1)
    totals, point = memory[:runs], memory[runs:]
    stream.launch_over(fold_runs[values.kind], runs, point, totals, values, len(values) > 1, other, count, how, False)
    return totals, point


def fold(stream: Stream, how: int, values: DeviceArray, other: DeviceArray) -> DeviceArray:
    """The total of one value or more, as an array of one."""
    totals, point = _totals(stream, how, values, other, len(values))
    if len(totals) > 1:
        return fold(stream, SUM if how == DOT else how, totals, point)
    stream.synchronize()  # before the shorter arrays are freed
    return totals


def scan(stream: Stream, how: int, out: DeviceArray, values: DeviceArray, other: DeviceArray) -> None:
    """The running totals, other than of DOT. `out` may be `values`, and a single value stands for all."""
    totals = out
    if len(out) > _RUN:
        totals, point = _totals(stream, how, values, other, len(out))
        scan(stream, how, totals, totals, point)
    arguments = out, totals, values, len(values) > 1, other, len(out), how, True
    stream.launch_over(fold_runs[out.kind], ceil_div(len(out), _RUN), *arguments)
    stream.synchronize()
