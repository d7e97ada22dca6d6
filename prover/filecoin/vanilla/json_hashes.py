"""Takes the hashes out of JSON before it is parsed, and puts them in after it is written.

serde writes a hash as a list of 32 numbers, and a sector's c1.json has ten million numbers. A host kernel moves
them into an array, and leaves a reference in the place of each hash or list of hashes. A twentieth of the text remains.
"""

import itertools
import json

import numpy as np
from numpy.typing import NDArray

from field.device.cpu import run_on_host
from field.device.kernel import kernel
from field.device.kinds import I64Array, U8Array
from field.device.language import device_function

RUN_LIMIT = 64
"""A reference is -1 - (first hash * RUN_LIMIT + length of the list), where a lone hash has length 0."""
_HASH_BYTES = 32
_SHORTEST_HASH = 2 * _HASH_BYTES + 1
_LONGEST_REFERENCE = 16
_OPEN, _CLOSE, _COMMA, _QUOTE, _BACKSLASH, _MINUS, _ZERO, _SPACE, _INVALID = b'[],"\\-0 ?'


@device_function
def _skip_space(text: U8Array, at: int, end: int) -> int:
    while at < end and text[at] <= _SPACE and (text[at] == _SPACE or text[at] == 9 or text[at] == 10 or text[at] == 13):
        at += 1
    return at


@device_function
def _read_hash(text: U8Array, at: int, end: int, hashes: U8Array, first: int) -> int:
    """Reads 32 bytes and a closing bracket, and returns where they end, or 0 if something else is there."""
    for i in range(_HASH_BYTES):
        at = _skip_space(text, at, end)
        start = at
        value = 0
        while at < end and value < 256 and 0 <= text[at] - _ZERO <= 9:
            value = 10 * value + text[at] - _ZERO
            at += 1
        if at == start or value > 255:
            return 0
        at = _skip_space(text, at, end)
        if at == end or text[at] != (_CLOSE if i == _HASH_BYTES - 1 else _COMMA):
            return 0
        hashes[first + i] = value
        at += 1
    return at


@device_function
def _read_run(text: U8Array, at: int, end: int, hashes: U8Array, found: int) -> tuple[int, int]:
    """Reads what follows an opening bracket, if it is a hash or a list of them. Returns its end or 0, and a length."""
    after = _read_hash(text, at, end, hashes, found * _HASH_BYTES)
    if after:
        return after, 0
    for length in range(1, RUN_LIMIT):
        at = _skip_space(text, at, end)
        if at == end or text[at] != _OPEN:
            break
        after = _read_hash(text, at + 1, end, hashes, (found + length - 1) * _HASH_BYTES)
        at = _skip_space(text, after, end) if after else end
        if at < end and text[at] == _CLOSE:
            return at + 1, length
        if at == end or text[at] != _COMMA:
            break
        at += 1
    return 0, 0


@kernel(threads=1)
def lift_hashes(
    block: int, text: U8Array, end: int, rest: U8Array, room: int, hashes: U8Array, counts: I64Array
) -> None:
    """Any minus sign but a reference's becomes an error. Stops early if `rest` fills up."""
    at = kept = found = 0
    quoted = False
    while at < end and kept + _LONGEST_REFERENCE < room:
        byte = text[at]
        at += 1
        after, length = _read_run(text, at, end, hashes, found) if byte == _OPEN and not quoted else (0, 0)
        if after:
            at = after
            number = 1 + found * RUN_LIMIT + length
            found += max(length, 1)
            rest[kept] = _MINUS
            digits = 1
            scale = 10
            while scale <= number:
                digits += 1
                scale *= 10
            for place in range(digits):
                rest[kept + digits - place] = _ZERO + number % 10
                number //= 10
            rest[kept + digits + 1] = _SPACE
            kept += digits + 2
            continue
        if quoted and byte == _BACKSLASH and at < end:
            rest[kept] = byte
            byte = text[at]
            at += 1
            kept += 1
        elif byte == _QUOTE:
            quoted = not quoted
        elif not quoted and byte == _MINUS:
            byte = _INVALID
        elif not quoted:
            at = max(at, _skip_space(text, at - 1, end))
        rest[kept] = byte
        kept += 1
    counts[0], counts[1], counts[2] = at, kept, found


def split_hashes(text: bytes, most_rest: int) -> tuple[bytes | None, NDArray[np.uint64]]:
    """The JSON that is left, or None if it passes `most_rest` bytes; and the hashes' limbs."""
    rest = np.empty(most_rest, np.uint8)
    counts = np.zeros(3, np.int64)
    hashes = np.empty((len(text) // _SHORTEST_HASH + 1, _HASH_BYTES), np.uint8)
    run_on_host(lift_hashes, 1, np.frombuffer(text, np.uint8), len(text), rest, most_rest, hashes, counts)
    read, kept, found = counts.tolist()
    return rest[:kept].tobytes() if read == len(text) else None, hashes[:found].view(np.uint64)


def dumps_with_hashes(document: object) -> bytes:
    """Compact JSON, in which an array of limbs is a hash, or a list of hashes if it has rows."""
    arrays: list[NDArray[np.uint64]] = []

    def mark(limbs: NDArray[np.uint64]) -> object:
        arrays.append(limbs)
        return "@" if limbs.ndim == 1 else ["@"]

    pieces = json.dumps(document, separators=(",", ":"), default=mark).encode().split(b'"@"')
    values = np.concatenate(arrays, axis=None).view(np.uint8).reshape(-1, _HASH_BYTES)
    # What follows a number: another, the next hash of its list, or the next piece.
    cells = np.array([[b"%d%b" % (value, after) for value in range(256)] for after in (b",", b"],[", b"]@[")])
    followers = np.zeros(values.shape, np.uint8)
    followers[:, -1] = 1
    followers[np.cumsum([limbs.nbytes for limbs in arrays]) // _HASH_BYTES - 1, -1] = 2
    *texts, _ = (b"[" + cells[followers, values].tobytes().translate(None, b"\0")).split(b"@")  # NumPy pads with zeros
    return b"".join([*itertools.chain.from_iterable(zip(pieces, texts, strict=False)), pieces[-1]])
