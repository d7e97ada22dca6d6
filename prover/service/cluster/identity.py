"""Telling whether a worker sees the same file as its client."""

import functools
import hashlib
import os
import threading

from field.device.host import core_count
from field.workers import map_in_threads
from prover.files.source import Source

_PIECE_BYTES = 2**22
_SAMPLE_BYTES, _SAMPLES = 2**12, 16


def digest_of(source: Source) -> str:
    """Threads that ask for one file share one reading of it, which holds up no other file."""
    with _lock_of(source):
        return _digest_of(source)


@functools.lru_cache(maxsize=256)
def _lock_of(source: Source) -> threading.Lock:
    return threading.Lock()


@functools.lru_cache(maxsize=256)
def _digest_of(source: Source) -> str:
    """Of every byte. It is the SHA-256 of the pieces' SHA-256, so that all cores share a large key."""

    def piece_digest(offset: int) -> bytes:
        return hashlib.sha256(os.pread(descriptor, _PIECE_BYTES, offset)).digest()

    with source.descriptor() as descriptor:
        pieces = map_in_threads(piece_digest, range(0, source.size, _PIECE_BYTES), core_count())
    return hashlib.sha256(b"".join(pieces)).hexdigest()


def fingerprint_of(source: Source) -> str:
    """Of a witness, which is too large to read twice: its size, its time of change, and samples throughout."""
    digest = hashlib.sha256(f"{source.size} {source.modified_ns}".encode())
    with source.descriptor() as descriptor:
        for offset in range(0, source.size, max(_SAMPLE_BYTES, source.size // _SAMPLES)):
            digest.update(os.pread(descriptor, _SAMPLE_BYTES, offset))
    return digest.hexdigest()
