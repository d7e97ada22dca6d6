"""One pass over a long array, shared among threads. One thread alone reads too slowly to feed a GPU."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_THREADS, _LEAST_PART_BYTES = 4, 2**24


def in_parts(task: Callable[[int, int], T], length: int, item_bytes: int = 1) -> list[T]:
    """The results of task(start, stop), in order, for parts that together cover `length` items."""
    count = min(_THREADS, length * item_bytes // _LEAST_PART_BYTES)
    if count < 2:
        return [task(0, length)]
    edges = [length * part // count for part in range(count + 1)]
    with ThreadPoolExecutor(count, "groth16 read") as pool:
        try:
            results = pool.map(task, edges, edges[1:])
        except RuntimeError:  # Python is exiting, so the pool takes no tasks, but a prover may still be in use
            results = map(task, edges, edges[1:])
        return list(results)
