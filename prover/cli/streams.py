"""`-` as an argument: standard input, or standard output.

Readers need a file that they can open again and seek in, so a temporary copy takes the place of standard input.
"""

import os
import shutil
import sys
import tempfile
from typing import IO, Any

from prover.errors import InputError

STANDARD_INPUT = "/dev/stdin"

_PIECE_BYTES = 1 << 20


def input_path(value: Any) -> Any:
    """The callback of an argument that names one input, several or none."""
    if isinstance(value, list | tuple):
        return [input_path(each) for each in value]
    if value not in ("-", STANDARD_INPUT):
        return value
    try:
        with tempfile.TemporaryFile() as copy:
            _copy_input(copy)
            copy.seek(0)
            os.dup2(copy.fileno(), 0)
    except OSError as error:
        cause = f"cannot be copied to a temporary file ({error.strerror})"
        raise InputError(f"standard input: {cause}; name a file, or set TMPDIR") from None
    return STANDARD_INPUT


def output_path(value: str) -> str:
    """The callback of an argument that names an output."""
    return "/dev/stdout" if value == "-" else value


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
