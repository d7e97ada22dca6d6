"""Secret random integers."""

import secrets


def secret_integers(count: int, bits: int) -> list[int]:
    """Of a whole number of bytes each. They are drawn together, since every draw hands the GIL over."""
    size = bits // 8
    drawn = secrets.token_bytes(count * size)
    return [int.from_bytes(drawn[first : first + size], "little") for first in range(0, len(drawn), size)]
