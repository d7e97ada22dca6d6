"""Compiles and runs the readers' few sequential loops."""

from collections.abc import Callable
from functools import cache

import numpy as np

Kernel = Callable[..., None]


def kernel(body: Kernel) -> Kernel:
    """Mark a function whose first parameter is the number of its block."""
    return body


def run_on_host(body: Kernel, blocks: int, *arguments: np.ndarray | int) -> None:
    compiled = _compile(body)
    for block in range(blocks):
        compiled(block, *arguments)


@cache
def _compile(body: Kernel) -> Kernel:
    from numba import njit  # Importing Numba is slow, and verifying does not need it.

    return njit(nogil=True)(body)
