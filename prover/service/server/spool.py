"""The state folder: one daemon's alone, and private, since witnesses wait in it."""

import contextlib
import errno
import fcntl
import itertools
import logging
import os
import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import BinaryIO

from prover.files.source import AnyPath, file_error
from prover.service.errors import StorageError

_SPOOLED = re.compile(r"[0-9a-f]{32}\.[0-9]+")
_MARGIN = 64 * 2**20
"""Left free, so that the proofs of jobs already accepted can be stored."""
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG

log = logging.getLogger("groth16")


def storage_error(error: OSError) -> StorageError:
    return error if isinstance(error, StorageError) else StorageError(str(error.strerror), error.errno in _NO_ROOM)


class Spool:
    def __init__(self, state: AnyPath) -> None:
        root = Path(state).absolute()
        self.store_path = root / "jobs.sqlite"
        self._folder = root / "witnesses"
        try:
            root.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            self._refuse_orphans()
            self._folder.chmod(0o700)
            # Over NFS, only the lock of a regular file that is open for writing reaches other machines.
            self._lock = _open_private(root / "lock", "ab")
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                with contextlib.suppress(FileExistsError):
                    _open_private(self.store_path, "xb").close()  # SQLite gives its other files the same mode
                self._inodes = {path: path.stat().st_ino for path in (root / "lock", self.store_path)}
            except OSError:
                self.close()
                raise
        except BlockingIOError:
            raise file_error(state, "another daemon is using it", "stop that one, or choose another --state") from None
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise storage_error(error) from None
            raise file_error(state, f"cannot hold the state ({error.strerror})", "choose another --state") from None

    def _refuse_orphans(self) -> None:
        """Beside a new store, every file would look like an abandoned upload, and be deleted."""
        if self.store_path.exists() and self.store_path.stat().st_size:
            return
        names = os.listdir(self._folder)
        if any(map(_SPOOLED.fullmatch, names)):
            remedy = f"restore it, or empty {self._folder} to give up their jobs"
            raise file_error(self.store_path, "is missing or empty, but witnesses are waiting", remedy)
        if names:
            raise file_error(self._folder, "holds files that no daemon put there", "choose another --state")

    def require_intact(self) -> None:
        """Raises if the store or the lock was removed or replaced: what is written now would be lost."""
        for path, inode in self._inodes.items():
            with contextlib.suppress(FileNotFoundError):
                if path.stat().st_ino == inode:
                    continue
            raise file_error(path, "was removed or replaced while the daemon ran", "start the daemon again")

    def path(self, job_id: str, part: int) -> str:
        return f"{self._folder}/{job_id}.{part}"

    def require_room(self, size: int) -> None:
        try:
            free = shutil.disk_usage(self._folder).free
        except FileNotFoundError:  # a cleaner of empty folders has removed it
            self._folder.mkdir(0o700, exist_ok=True)
            return self.require_room(size)
        if free - _MARGIN < size:
            raise StorageError("it has no room for a job's files", is_full=True)

    def sync(self) -> None:
        """Makes the names of new files durable."""
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def delete(self, job_id: str, parts: int) -> None:
        for part in range(parts):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.path(job_id, part))

    def sweep(self, wanted: Collection[str]) -> None:
        """Deletes what a kill left behind: half an upload, or the witnesses of a job that had just ended."""
        left = [path for path in self._folder.iterdir() if _SPOOLED.fullmatch(path.name) and path.stem not in wanted]
        if left:
            log.warning("deleting %d files in %s that belong to no unfinished job", len(left), self._folder)
        for path in left:
            with contextlib.suppress(OSError):
                path.unlink()

    def close(self) -> None:
        self._lock.close()


class Upload:
    """Cuts a body into a job's files. Threads take turns to call it."""

    def __init__(self, spool: Spool, job_id: str, sizes: Sequence[int]) -> None:
        self._spool = spool
        self._job_id = job_id
        self._ends = list(itertools.accumulate(sizes))
        self._file: BinaryIO | None = None
        self._part = 0
        self.written = 0
        self.size = sum(sizes)

    def write(self, chunks: list[bytes]) -> None:
        """Empties the list, since a pool's thread keeps its task's arguments until it next runs."""
        for chunk in chunks:
            rest = memoryview(chunk)
            while rest:
                self._file = self._file or _open_private(self._spool.path(self._job_id, self._part), "xb")
                count = self._file.write(rest[: self._ends[self._part] - self.written])
                self.written += count
                rest = rest[count:]
                if self.written == self._ends[self._part]:
                    self._end_file()
        chunks.clear()

    def finish(self, chunks: list[bytes]) -> None:
        self.write(chunks)
        self._end_file()

    def abandon(self) -> None:
        if self._file:
            self._file.close()
        self._spool.delete(self._job_id, len(self._ends))

    def _end_file(self) -> None:
        if self._file:
            with self._file as file:
                os.fsync(file.fileno())
            self._file = None
            self._part += 1


def _open_private(path: AnyPath, mode: str) -> BinaryIO:
    return open(path, mode, 0, opener=lambda path, flags: os.open(path, flags, 0o600))  # type: ignore[return-value]
