"""Bounding the memory that a piece of a test allocates."""

import contextlib
import tracemalloc


@contextlib.contextmanager
def traced_peak():
    """Yields a function that gives the most bytes held so far. Warm up first, since compiling counts too."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
