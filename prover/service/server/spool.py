"""The state folder: one daemon's alone, and private, since witnesses wait in it."""

import contextlib
import fcntl
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

from prover.files.source import AnyPath, file_error

_SPOOLED = re.compile(r"[0-9a-f]{32}\.[0-9]+")
_MARGIN = 64 * 2**20
"""Left free, so that the proofs of jobs already accepted can be stored."""


class Spool:
    def __init__(self, state: AnyPath) -> None:
        root = Path(state).absolute()
        self.store_path, self._folder = root / "jobs.sqlite", root / "witnesses"
        try:
            root.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            if not self.store_path.exists() and any(self._folder.iterdir()):
                raise file_error(self._folder, "holds files that no daemon put there", "choose another --state")
            self._folder.chmod(0o700)
            self._descriptor = os.open(self._folder, os.O_RDONLY)
        except OSError as error:
            raise file_error(state, f"cannot hold the state ({error.strerror})", "choose another --state") from None
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise file_error(state, "another daemon is using it", "stop that one, or choose another --state") from None

    def path(self, job_id: str, part: int) -> Path:
        return self._folder / f"{job_id}.{part}"

    def room(self) -> int:
        return shutil.disk_usage(self._folder).free - _MARGIN

    def create(self, job_id: str, part: int) -> BinaryIO:
        return open(self.path(job_id, part), "xb", opener=lambda path, flags: os.open(path, flags, 0o600))

    def sync(self) -> None:
        """Makes the names of new files durable."""
        os.fsync(self._descriptor)

    def delete(self, job_id: str, parts: int) -> None:
        for part in range(parts):
            self.path(job_id, part).unlink(missing_ok=True)

    def sweep(self, wanted: Collection[str]) -> None:
        """Deletes what a kill left behind: half an upload, or the witnesses of a job that had just ended."""
        for path in self._folder.iterdir():
            if _SPOOLED.fullmatch(path.name) and path.stem not in wanted:
                with contextlib.suppress(OSError):
                    path.unlink()

    def close(self) -> None:
        os.close(self._descriptor)
