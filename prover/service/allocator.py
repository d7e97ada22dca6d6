"""A hint to the C library, for processes that allocate and free buffers of a megabyte all day."""

_BLOCK_BYTES = 16 * 2**20


def keep_freed_memory() -> None:
    """Having freed a large block, glibc reuses smaller ones rather than mapping each anew and faulting its pages in."""
    bytes(_BLOCK_BYTES)
