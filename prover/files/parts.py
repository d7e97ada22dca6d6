"""One pass over a long array, shared among threads. One thread alone reads too slowly to feed a GPU."""

import itertools
from collections.abc import Callable
from typing import TypeVar

from field.workers import map_in_threads

T = TypeVar("T")

_THREADS = 4
_LEAST_PART_BYTES = 2**24


def in_parts(task: Callable[[int, int], T], length: int, item_bytes: int = 1) -> list[T]:
    """The results of task(start, stop), in order, for parts that together cover `length` items."""
    count = min(_THREADS, length * item_bytes // _LEAST_PART_BYTES)
    if count < 2:
        return [task(0, length)]
    edges = [length * part // count for part in range(count + 1)]
    return map_in_threads(lambda part: task(*part), itertools.pairwise(edges), count)
