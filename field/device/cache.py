"""Compiled kernels on disk.

Numba's own cache misses a change in a callee from another file, so an entry is named here by a hash of every source
that its kernel can reach, the target and the compilers' versions. A cache that is missing, read-only or damaged only
costs time.

Only this project's kernels are stored. Anyone else's may come from a notebook cell, or call code that no hash of ours
follows, so they are compiled once in each process.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from field.device.sources import PACKAGES, source_digest

_DIGEST_BYTES = 32

Observer = Callable[[str], AbstractContextManager[object]]
_observers: list[Observer] = []


@contextlib.contextmanager
def observe_compiles(observer: Observer) -> Iterator[None]:
    """Wraps every compilation in `observer(name)`, for a progress display. Loads from the cache are not reported."""
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


def cache_folders() -> Iterator[Path]:
    """Where entries are looked for, in the order in which writing is tried."""
    if chosen := os.environ.get("GROTH16_CACHE_DIR"):
        yield Path(chosen)
        return
    with contextlib.suppress(RuntimeError):  # there may be no home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "numba-groth16"
    if hasattr(os, "getuid"):
        # Entries are machine code, so a shared place is used only if this user alone can write to it.
        fallback = Path(tempfile.gettempdir()) / f"numba-groth16-{os.getuid()}"
        with contextlib.suppress(OSError):
            fallback.mkdir(mode=0o700, exist_ok=True)
            status = fallback.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o022:
                yield fallback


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


def has_entry(name: str, identity: str) -> bool:
    """Without reading it, so it may yet turn out to be damaged."""
    return any(os.path.isfile(folder / _file_name(name, identity)) for folder in cache_folders())


def lookup(name: str, identity: str) -> bytes | None:
    """The entry for `identity`, if there is a whole one."""
    file_name = _file_name(name, identity)
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            stored = (folder / file_name).read_bytes()
            if hashlib.sha256(file_name.encode() + stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
                return stored[_DIGEST_BYTES:]
    return None


def cached(name: str, identity: str, compile_entry: Callable[[], bytes]) -> bytes:
    """The entry for `identity`, compiled and stored if there is none."""
    if (entry := lookup(name, identity)) is not None:
        return entry
    with observed(name):
        entry = compile_entry()
    file_name = _file_name(name, identity)
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            _write_whole(folder / file_name, hashlib.sha256(file_name.encode() + entry).digest() + entry)
            break
    return entry


def _write_whole(path: Path, content: bytes) -> None:
    """Two processes may write one entry at once: each renames a complete file into place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".part")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.chmod(temporary, 0o644)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
