"""The text forms in which Lotus and Curio print vanilla proofs and SNARKs."""

import base64
import re

from prover.files.source import Source, file_error, printable
from prover.formats.json_values import load_json
from prover.formats.text import ascii_of, hex_digits, read_ascii

_TEXT = re.compile(rb"[\s!-~]+")
_LABEL = re.compile(rb"^\s*(proof|p):")
"""lotus-bench prints one before a SNARK."""
_TESTED_BYTES = 256
_MOST_SNARK_BYTES = 8 << 20
_MOST_LISTED = 1 << 17


def unpacked(source: Source) -> list[Source]:
    """The bytes that base64 or hexadecimal text spells, or those of each string in a JSON list. Or else the file."""
    start = ascii_of(source.head[:_TESTED_BYTES]).lstrip()
    if not _TEXT.fullmatch(start) or start.startswith(b"{"):
        return [source]
    if not start.startswith(b"["):
        return [_decoded(printable(source.path), _LABEL.sub(b"", read_ascii(source)))]
    listed = load_json(source, _MOST_LISTED, remedy="give the list that Lotus or Curio wrote")
    if not listed or not all(isinstance(text, str) for text in listed):
        raise source.error("is not a JSON list of strings, one for each proof", "check the path")
    name = printable(source.path)
    return [_decoded(f"{name}, item {index}", text.encode(errors="replace")) for index, text in enumerate(listed)]


def snarks_in(source: Source) -> Source:
    """The bytes of a file of SNARKs or of an aggregate, in any of those forms and with no newline after them."""
    if source.size > _MOST_SNARK_BYTES:
        raise source.error(f"is larger than any proof ({_MOST_SNARK_BYTES >> 20} MiB)", "check the path")
    content = b"".join(part.read(0, part.size) for part in unpacked(source))
    # The length of a SNARK is a multiple of 4, and so is that of an aggregate.
    return without_newline(Source.in_memory(source.path, content), len(content) // 4 * 4)


def without_newline(source: Source, size: int) -> Source:
    """Curio prints a proof's bytes as a line. A proof may end in such a byte itself, so its `size` decides."""
    if source.size - size in (1, 2) and source.read(size, source.size - size) in (b"\n", b"\r\n"):
        return Source.in_memory(source.path, source.read(0, size))
    return source


def _decoded(name: str, text: bytes) -> Source:
    try:
        if digits := hex_digits(text):
            return Source.in_memory(name, bytes.fromhex(digits.decode()))
        return Source.in_memory(name, base64.b64decode(text.translate(None, b' \t\r\n"'), validate=True))
    except ValueError:
        raise file_error(name, "is truncated, or is text that is neither base64 nor hexadecimal") from None
