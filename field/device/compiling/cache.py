"""Compiled code on disk.

Numba's own cache misses a change in a callee from another file, so an entry is named here by a hash of every source
that its kernel can reach, the target and the compilers' versions. It starts with a digest of the rest, so one that is
damaged or half written is simply compiled again. Entries are machine code, so no other user may be able to write them.

Only this project's kernels are stored. Anyone else's may come from a notebook cell, or call code that no hash of ours
follows, so they are compiled once in each process.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

from field.device.compiling.sources import PACKAGES, source_digest

MOST_BYTES = 4 * 2**30
"""Beyond this, the entries that were used longest ago are removed."""
_DIGEST_BYTES = 32
_ENTRY_PATTERN = f"*-{'[0-9a-f]' * 32}.bin"
_MOST_WAIT_SECONDS = 120
"""For another process's compilation. That process may have been suspended."""

Observer = Callable[[str], AbstractContextManager[object]]
_observers: list[Observer] = []


class CacheWarning(UserWarning):
    """The cache cannot be used, so code is compiled again."""


@contextlib.contextmanager
def observe_compiles(observer: Observer) -> Iterator[None]:
    """Wraps every compilation in `observer(name)`, for a progress display. Loads from the cache are not reported."""
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


def _candidate_folders() -> Iterator[Path]:
    if chosen := os.environ.get("GROTH16_CACHE_DIR"):
        yield Path(chosen)
        return
    with contextlib.suppress(RuntimeError):  # there may be no home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "numba-groth16"
    with contextlib.suppress(OSError):  # or no temporary folder
        yield Path(tempfile.gettempdir()) / f"numba-groth16-{os.geteuid()}"


def cache_folders() -> Iterator[Path]:
    """Where entries are looked for, in the order in which writing is tried."""
    for folder in _candidate_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if folder.lstat().st_uid in (0, os.geteuid()) and _is_private(folder.stat()):
                yield folder
            else:
                _warn(f"the cache {folder} is not used, since another user can write to it: make it yours alone")


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user and root can write to it."""
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


@functools.cache  # once for each message
def _warn(message: str) -> None:
    warnings.warn(f"{message}, or set GROTH16_CACHE_DIR to another folder", CacheWarning, stacklevel=1)


def is_stored(module: str) -> bool:
    return module.partition(".")[0] in PACKAGES


def identity_of(module: str, compiler: str, settings: str) -> str:
    """Of code from `module`, as the module `compiler` builds it."""
    return f"{source_digest(module, compiler)} {settings}"


def compiled(name: str, module: str, compiler: str, settings: str, compile_entry: Callable[[], bytes]) -> bytes:
    """It goes through the cache if the module is this project's."""
    if is_stored(module):
        return cached(name, identity_of(module, compiler, settings), compile_entry)
    with observed(name):
        return compile_entry()


@contextlib.contextmanager
def observed(name: str) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for observer in list(_observers):
            stack.enter_context(observer(name))
        yield


def _file_name(name: str, identity: str) -> str:
    return f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:32]}.bin"


def _digest(file_name: str, entry: bytes) -> bytes:
    digest = hashlib.sha256(file_name.encode())
    digest.update(entry)
    return digest.digest()


def lookup(name: str, identity: str) -> bytes | None:
    """The entry for `identity`, if there is a whole one."""
    file_name = _file_name(name, identity)
    for folder in cache_folders():
        with contextlib.suppress(OSError), open(folder / file_name, "rb") as file:
            digest, entry = file.read(_DIGEST_BYTES), file.read()
            if _is_private(os.fstat(file.fileno())) and digest == _digest(file_name, entry):
                with contextlib.suppress(OSError):  # the cache may be read-only
                    os.utime(file.fileno())
                return entry
    return None


def cached(name: str, identity: str, compile_entry: Callable[[], bytes]) -> bytes:
    """The entry for `identity`. If there is none, one caller compiles and stores it while any others wait."""
    if (entry := lookup(name, identity)) is not None:
        return entry
    file_name = _file_name(name, identity)
    with observed(name), _locked(file_name) as file:
        if (entry := lookup(name, identity)) is None:
            entry = compile_entry()
            if not (file and _store(file, _digest(file_name, entry), entry)):
                folder = next(_candidate_folders(), "")
                _warn(f"the cache {folder} cannot be written, so every run compiles: check its permissions and space")
    return entry


@contextlib.contextmanager
def _locked(file_name: str) -> Iterator[BinaryIO | None]:
    """The entry's file, in the first folder that can be written."""
    for folder in cache_folders():
        path = folder / file_name
        try:
            if path.exists() and not _is_private(path.stat()):
                path.unlink()
            file = open(path, "ab", buffering=0, opener=functools.partial(os.open, mode=0o600))  # noqa: SIM115
        except OSError:
            continue
        with file:
            deadline = time.monotonic() + _MOST_WAIT_SECONDS
            while _held_elsewhere(file) and time.monotonic() < deadline:
                time.sleep(0.02)
            try:
                yield file
            finally:
                with contextlib.suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_UN)  # closing would not do, if the process has forked meanwhile
        return
    yield None


def _held_elsewhere(file: BinaryIO) -> bool:
    """Takes the file's lock if it is free. Some file systems have no locks."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _store(file: BinaryIO, digest: bytes, entry: bytes) -> bool:
    try:
        file.truncate(0)
        with open(file.fileno(), "ab", closefd=False) as buffered:
            buffered.writelines([digest, entry])
    except OSError:
        return False
    _trim(Path(file.name).parent)
    return True


def _trim(folder: Path) -> None:
    room = MOST_BYTES
    with contextlib.suppress(OSError):  # another process is trimming it
        entries = {path: path.stat() for path in folder.glob(_ENTRY_PATTERN)}
        for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns, reverse=True):
            if entries[path].st_size <= room:
                room -= entries[path].st_size
            else:
                path.unlink()
