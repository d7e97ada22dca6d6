"""Integer helpers for the host."""


def ceil_div(dividend: int, divisor: int) -> int:
    """Exact at any size, which `math.ceil` of a float is not."""
    return (dividend + divisor - 1) // divisor


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple
