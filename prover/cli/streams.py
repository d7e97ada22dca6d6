"""`-` as an argument: standard input, or standard output.

Readers need a file that they can open again and seek in, so the input is copied to a temporary file without a name.
"""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from prover.errors import InputError

_NAMES = "-", "/dev/stdin"
_PIECE_BYTES = 1 << 20
_copies: list[IO[bytes]] = []
"""At most one, kept until the command ends."""


def input_path(value: Any) -> Any:
    """The callback of an argument that names one input, several or none."""
    if isinstance(value, list | tuple):
        return [input_path(each) for each in value]
    if value not in _NAMES:
        return value
    if not _copies:
        try:
            _copies.append(tempfile.TemporaryFile())  # noqa: SIM115
            _copy_input(_copies[0])
        except OSError as error:
            raise InputError(
                f"standard input: cannot be copied to a temporary file ({error.strerror}); name a file, or set TMPDIR"
            ) from None
    return _path_of(_copies[0])


def output_path(value: str) -> str:
    """The callback of an argument that names an output."""
    return "/dev/stdout" if value == "-" else value


def is_standard_input(path: str) -> bool:
    return any(path == _path_of(copy) for copy in _copies)


def in_users_terms(text: str) -> str:
    """With "standard input" for the path of its copy."""
    for copy in _copies:
        text = re.sub(rf"{_path_of(copy)}\b", "standard input", text)
    return text


@contextmanager
def input_copy_removed() -> Iterator[None]:
    try:
        yield
    finally:
        while _copies:
            _copies.pop().close()


def _path_of(copy: IO[bytes]) -> str:
    return f"/dev/fd/{copy.fileno()}"


def _copy_input(copy: IO[bytes]) -> None:
    """Only keys, circuits and witnesses may be of any size, so that endless garbage does not fill the disk."""
    from prover.files.source import Source
    from prover.formats.detect import PROVING_KEYS, Kind, kind_of
    from prover.formats.json_values import MAX_JSON_BYTES

    if sys.stdin is None:
        raise InputError("standard input: is closed; pipe the data in, or name a file")
    piece = sys.stdin.buffer.read(_PIECE_BYTES)
    is_large = kind_of(Source.in_memory("-", piece)) in (
        *PROVING_KEYS,
        Kind.PTAU,
        Kind.R1CS,
        Kind.WITNESS,
        Kind.ASSIGNMENT,
    )
    while piece:
        copy.write(piece)
        if is_large:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        elif copy.tell() > MAX_JSON_BYTES:
            cause = f"has more than {MAX_JSON_BYTES >> 20} MiB, and is no key, circuit or witness"
            raise InputError(f"standard input: {cause}; check what is piped in, or name a file")
        piece = sys.stdin.buffer.read(_PIECE_BYTES)
    copy.flush()
