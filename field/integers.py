"""Integer helpers for the host."""

import itertools
from collections.abc import Sequence


def ceil_div(dividend: int, divisor: int) -> int:
    """Exact at any size, which `math.ceil` of a float is not."""
    return (dividend + divisor - 1) // divisor


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def inverses_of(values: Sequence[int], modulus: int) -> list[int]:
    """Montgomery's trick: one inversion for all, and three products each."""
    *before, total = itertools.accumulate(values, lambda a, b: a * b % modulus, initial=1)
    inverse = pow(total, -1, modulus)
    inverses = []
    for value, earlier in zip(reversed(values), reversed(before), strict=True):
        inverses.append(inverse * earlier % modulus)
        inverse = inverse * value % modulus
    return inverses[::-1]
