"""Bytes that were saved as hexadecimal text."""

import re

from prover.files.source import Source

MAX_TEXT_BYTES = 64 << 20
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xfe\xff"
_HEX_SEPARATORS = re.compile(rb'(?<![0-9a-fA-F])0[xX]|[\s"]+')
_HEX_DIGITS = re.compile(rb"[0-9a-fA-F]+")


def ascii_of(data: bytes) -> bytes:
    """Of ASCII text in any of Unicode's encodings, which add only zeros and a byte-order mark."""
    return data.replace(b"\0", b"").lstrip(_BYTE_ORDER_MARKS)


def read_ascii(source: Source) -> bytes:
    if source.size > MAX_TEXT_BYTES:
        raise source.error(f"is text of more than {MAX_TEXT_BYTES >> 20} MiB", "give the bytes themselves")
    return ascii_of(source.read(0, source.size))


def hex_digits(text: bytes) -> bytes:
    """Empty for any other content."""
    digits = _HEX_SEPARATORS.sub(b"", text)
    return digits if _HEX_DIGITS.fullmatch(digits) else b""


def without_hex(source: Source) -> Source:
    """The bytes that the file spells, if it is hexadecimal text. Otherwise, the file."""
    if not hex_digits(ascii_of(source.head[:1024])):
        return source
    digits = hex_digits(read_ascii(source))
    if not digits or len(digits) % 2:
        raise source.error("is truncated or damaged: its text is not whole pairs of hexadecimal digits")
    return Source.in_memory(source.path, bytes.fromhex(digits.decode()))
