"""Takes the hashes out of JSON before it is parsed.

serde writes a hash as a list of 32 numbers, and a sector's c1.json has ten million numbers. A host kernel moves
them into an array and leaves a reference in each list's place. What remains is a tenth of the text.
"""

import numpy as np
from numpy.typing import NDArray

from field.device.cpu import run_on_host
from field.device.kernel import kernel
from field.device.kinds import I64Array, U8Array
from field.device.language import device_function

_HASH_BYTES = 32
_SHORTEST_HASH = 2 * _HASH_BYTES + 1
_LONGEST_REFERENCE = 12
_OPEN, _CLOSE, _COMMA, _QUOTE, _BACKSLASH, _MINUS, _ZERO, _SPACE, _INVALID = b'[],"\\-0 ?'


@device_function
def _is_space(byte: int) -> bool:
    return byte == _SPACE or byte == 9 or byte == 10 or byte == 13


@device_function
def _read_hash(text: U8Array, at: int, end: int, hashes: U8Array, first: int) -> int:
    """Reads 32 bytes and a closing bracket, and returns where they end, or 0 if something else is there."""
    for i in range(_HASH_BYTES):
        while at < end and _is_space(text[at]):
            at += 1
        start, value = at, 0
        while at < end and value < 256 and 0 <= text[at] - _ZERO <= 9:
            value = 10 * value + text[at] - _ZERO
            at += 1
        if at == start or value > 255:
            return 0
        while at < end and _is_space(text[at]):
            at += 1
        if at == end or text[at] != (_CLOSE if i == _HASH_BYTES - 1 else _COMMA):
            return 0
        hashes[first + i] = value
        at += 1
    return at


@kernel(threads=1)
def lift_hashes(
    block: int, text: U8Array, end: int, rest: U8Array, room: int, hashes: U8Array, counts: I64Array
) -> None:
    """Hash k becomes the number -(k + 1), and any other minus sign an error. Stops early if `rest` fills up."""
    at = kept = found = 0
    quoted = False
    while at < end and kept + _LONGEST_REFERENCE < room:
        byte = text[at]
        at += 1
        after = _read_hash(text, at, end, hashes, found * _HASH_BYTES) if byte == _OPEN and not quoted else 0
        if after:
            at, found = after, found + 1
            rest[kept] = _MINUS
            digits, scale = 1, 10
            while scale <= found:
                digits, scale = digits + 1, scale * 10
            number = found
            for place in range(digits):
                rest[kept + digits - place] = _ZERO + number % 10
                number //= 10
            rest[kept + digits + 1] = _SPACE
            kept += digits + 2
            continue
        if quoted and byte == _BACKSLASH and at < end:
            rest[kept], byte = byte, text[at]
            at, kept = at + 1, kept + 1
        elif byte == _QUOTE:
            quoted = not quoted
        elif not quoted and byte == _MINUS:
            byte = _INVALID
        elif not quoted and _is_space(byte):
            while at < end and _is_space(text[at]):
                at += 1
        rest[kept] = byte
        kept += 1
    counts[0], counts[1], counts[2] = at, kept, found


def split_hashes(text: bytes, most_rest: int) -> tuple[bytes | None, NDArray[np.uint64]]:
    """The JSON that is left, or None if it passes `most_rest` bytes; and the limbs of hash -k in row -k."""
    rest, counts = np.empty(most_rest, np.uint8), np.zeros(3, np.int64)
    hashes = np.empty((len(text) // _SHORTEST_HASH + 1, _HASH_BYTES), np.uint8)
    run_on_host(lift_hashes, 1, np.frombuffer(text, np.uint8), len(text), rest, most_rest, hashes, counts)
    read, kept, found = counts.tolist()
    return rest[:kept].tobytes() if read == len(text) else None, hashes[:found].view(np.uint64)[::-1]
