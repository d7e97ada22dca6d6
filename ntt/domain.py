"""Roots of unity in Fr."""

from field.parameters import TWO_ADICITY, R

BELLMAN_GENERATOR, SNARKJS_GENERATOR = 7, 5
"""The non-squares whose powers those programs take as roots. They agree up to order 4, and differ from order 8 on."""


def root_of_unity(log_size: int, generator: int = BELLMAN_GENERATOR) -> int:
    """generator^((r - 1) / 2^log_size), of order 2^log_size."""
    if not 0 <= log_size <= TWO_ADICITY:
        raise ValueError(f"Fr has roots of unity of order 2^0 to 2^{TWO_ADICITY}, not 2^{log_size}")
    root = pow(generator, (R - 1) >> log_size, R)
    check_root(root, log_size)
    return root


def check_root(root: int, log_size: int) -> None:
    if log_size < 0 or pow(root, 2**log_size // 2 or 1, R) != (R - 1 if log_size else 1):
        raise ValueError(f"{root:#x} is not a root of unity of order 2^{log_size}")
