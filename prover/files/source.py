"""Reading ranges of an input file, with every failure turned into an InputError."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from prover.display import bytes_bar
from prover.errors import InputError
from prover.files.parts import in_parts

AnyPath = str | os.PathLike[str]

FETCH_AGAIN = "copy or generate the file again"
HEAD_BYTES = 4096
_HASHED_BYTES = 1 << 24


def printable(path: AnyPath) -> str:
    """The path as it can stand in a one-line message."""
    name = os.fspath(path)
    return name if name and name.isprintable() else repr(name)


def file_error(path: AnyPath, cause: str, remedy: str = FETCH_AGAIN) -> InputError:
    return InputError(f"{printable(path)}: {cause}; {remedy}")


def identity(path: AnyPath) -> object:
    """Equal for two names of one file or folder, whether or not it exists yet."""
    real = os.path.realpath(path)
    try:
        status = os.stat(path if os.path.exists(path) else real)
    except OSError:
        return real
    return status.st_dev, status.st_ino


def bytes_of(array: np.ndarray) -> memoryview:
    """The memory of a contiguous array, whatever its type and shape."""
    if not array.flags.c_contiguous:
        raise ValueError("the array must be contiguous")
    return np.asarray(array).reshape(-1).view(np.uint8).data


@dataclass(frozen=True)
class Source:
    """A regular file, or bytes in memory. It holds no descriptor, so it needs no closing, and threads can share it."""

    path: Path
    size: int
    modified_ns: int
    head: bytes = field(default=b"", repr=False)
    """The first bytes, kept because headers are read in many small steps."""

    @classmethod
    def at(cls, path: AnyPath) -> "Source":
        with _opened(path) as (descriptor, status):
            if stat.S_ISDIR(status.st_mode):
                raise file_error(path, "is a directory", "name a file in it")
            if not stat.S_ISREG(status.st_mode):
                raise file_error(path, "is a pipe or a device", "save its content to a file, and name that")
            head = os.pread(descriptor, HEAD_BYTES, 0)
        return cls(Path(path), status.st_size, status.st_mtime_ns, head[: status.st_size])

    @classmethod
    def in_memory(cls, name: AnyPath, content: bytes) -> "Source":
        """`name` stands for the content in messages."""
        return cls(Path(name), len(content), 0, content)

    @classmethod
    def of(cls, given: "Readable") -> "Source":
        return given if isinstance(given, Source) else cls.at(given)

    @classmethod
    def of_content(cls, given: object, name: str) -> "Source":
        """For a caller's path or bytes. `name` stands for them in messages."""
        if isinstance(given, bytes | bytearray | memoryview):
            return cls.in_memory(name, bytes(given))
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"{name} cannot be of type {type(given).__name__}; give a path or bytes")
        return cls.at(given)

    def error(self, cause: str, remedy: str = FETCH_AGAIN) -> InputError:
        return file_error(self.path, cause, remedy)

    def require(self, end: int, what: str) -> None:
        """Fail unless the file reaches byte `end`."""
        if end > self.size:
            raise self.error(f"is truncated or damaged: {what} would end at byte {end:,} of {self.size:,}")

    def read(self, offset: int, length: int, what: str = "its content") -> bytes:
        self.require(offset + length, what)
        if offset + length <= len(self.head):
            return self.head[offset : offset + length]
        out = np.empty(length, np.uint8)
        self.read_into(offset, out)
        return out.tobytes()

    def read_into(self, offset: int, out: np.ndarray) -> None:
        """Fill a contiguous array. Past the head, there is no copy in between, and the GIL is not held."""
        memory = bytes_of(out)
        if offset + len(memory) <= len(self.head):
            memory[:] = memoryview(self.head)[offset : offset + len(memory)]
            return

        def read_part(start: int, stop: int) -> None:
            with self.descriptor() as descriptor:
                while start < stop:  # One call moves at most 2 GiB.
                    count = os.preadv(descriptor, [memory[start:stop]], offset + start)
                    if count == 0:
                        raise self._changed()
                    start += count

        in_parts(read_part, len(memory))

    def blocks(self, size: int) -> Iterator[bytes]:
        return (self.read(offset, min(size, self.size - offset)) for offset in range(0, self.size, size))

    def blake2b(self, progress: bool = False) -> bytes:
        digest = hashlib.blake2b()
        with bytes_bar("hashing the file", self.size, progress) as bar:
            for data in self.blocks(_HASHED_BYTES):
                digest.update(data)
                bar.update(len(data))
        return digest.digest()

    @contextmanager
    def descriptor(self) -> Iterator[int]:
        with _opened(self.path) as (descriptor, status):
            if (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns):
                raise self._changed()
            yield descriptor

    def _changed(self) -> InputError:
        return self.error("changed while it was being read", "try again once it is completely written")


Readable = AnyPath | Source


@contextmanager
def _opened(path: AnyPath) -> Iterator[tuple[int, os.stat_result]]:
    """The status is that of the open file: a path's may be another file's by now or, on NFS, a cached one."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A named pipe would wait for a writer.
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    try:
        yield descriptor, os.fstat(descriptor)
    except OSError as error:
        raise _unreadable(path, error) from None
    finally:
        os.close(descriptor)


def _unreadable(path: AnyPath, error: Exception) -> InputError:
    if isinstance(error, FileNotFoundError):
        return file_error(path, "no such file", "check the path")
    reason = getattr(error, "strerror", None) or "not a valid path"
    return file_error(path, f"cannot be read ({reason})", "check the path and its permissions")
