"""Writing outputs whole: each is written beside its path, and renamed once all of them are complete."""

import io
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from prover.files.source import AnyPath, file_error, printable

_ANOTHER_PATH = "choose another output path"


@contextmanager
def open_outputs(paths: Sequence[AnyPath], inputs: Iterable[AnyPath] = ()) -> Iterator[list[BinaryIO]]:
    """Checks the paths, and yields a file for each. What is written reaches the paths only if the block succeeds.

    A symbolic link is written through. A pipe or a device, such as /dev/stdout, may be named more than once.
    """
    check_writable(paths, inputs)
    with ExitStack() as cleanup:
        drafts = [_Draft(path, cleanup) for path in paths]
        files: list[BinaryIO] = [io.BufferedWriter(draft) for draft in drafts]
        yield files
        for file in files:
            file.flush()
        for draft in drafts:  # A pipe may wait or fail, so no file is replaced until all are written.
            draft.finish()
        for draft in drafts:
            draft.rename()


def append_line(path: AnyPath, line: str) -> None:
    """A file gets all of the line, or stays as it was."""
    with writing(path), ExitStack() as undo:
        if os.path.isfile(path):
            undo.callback(os.truncate, path, os.path.getsize(path))
        elif not os.path.lexists(path):
            undo.callback(Path(path).unlink, missing_ok=True)
        with open(path, "a", encoding="utf-8") as file:
            file.write(f"{line}\n")
        undo.pop_all()


def check_writable(paths: Sequence[AnyPath], inputs: Iterable[AnyPath] = ()) -> None:
    """Fails unless the paths can be written, differ from each other, and spare the inputs."""
    read = {_identity(path): path for path in inputs if os.path.isfile(path)}
    written: dict[object, AnyPath] = {}
    for path in paths:
        with writing(path):
            _probe(path)
        identity = _identity(path)
        if identity in read:
            raise file_error(path, f"would overwrite the input {printable(read[identity])}", _ANOTHER_PATH)
        if identity in written and not _is_stream(path):
            raise file_error(path, f"is the same file as the output {printable(written[identity])}", _ANOTHER_PATH)
        written[identity] = path


@contextmanager
def writing(path: AnyPath) -> Iterator[None]:
    """Turns an OSError into a message that names the output."""
    try:
        yield
    except OSError as error:
        remedy = f"check its permissions and the free space, or {_ANOTHER_PATH}"
        raise file_error(path, f"cannot be written ({error.strerror})", remedy) from None


class _Draft(io.RawIOBase):
    """An output until it is complete: NAME.partial beside a file, or a temporary file for a pipe or a device."""

    def __init__(self, path: AnyPath, cleanup: ExitStack) -> None:
        self._path, self._target = path, Path(os.path.realpath(path))
        self._partial: Path | None = None
        with writing(path):
            if _is_stream(path):
                self._file: Any = cleanup.enter_context(tempfile.SpooledTemporaryFile(1 << 24))  # noqa: SIM115
            else:
                self._partial = self._target.with_name(f"{self._target.name[:50]}.{secrets.token_hex(4)}.partial")
                cleanup.callback(self._partial.unlink, missing_ok=True)
                self._file = cleanup.enter_context(self._partial.open("xb", buffering=0))
                with suppress(OSError):
                    shutil.copymode(self._target, self._partial)
        cleanup.callback(self.close)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with writing(self._path):
            return int(self._file.write(data))

    def finish(self) -> None:
        with writing(self._path), self._file:  # NFS reports a full disk only on closing.
            if self._partial is None:
                # Opening /dev/stdout anew would truncate a file that it is redirected to.
                descriptor = _descriptor_of(self._path)
                with open(self._path if descriptor is None else os.dup(descriptor), "wb") as stream:
                    self._file.seek(0)
                    shutil.copyfileobj(self._file, stream)

    def rename(self) -> None:
        if self._partial is not None:
            with writing(self._path):
                os.replace(self._partial, self._target)


def _probe(path: AnyPath) -> None:
    """Raises now what writing would raise later."""
    if "\0" in os.fspath(path):
        raise file_error(path, "is not a valid path", _ANOTHER_PATH)
    if os.path.isdir(path) or os.fspath(path).endswith(os.sep) or not os.fspath(path):
        raise file_error(path, "is a directory", "name a file in it as the output")
    if (descriptor := _descriptor_of(path)) is not None:
        os.write(descriptor, b"")
        return
    with suppress(FileNotFoundError):
        os.stat(path)
        if not os.access(path, os.W_OK):
            raise file_error(path, "cannot be written: it is read-only", _ANOTHER_PATH)
    if not _is_stream(path):
        if not os.path.isdir(folder := os.path.dirname(os.path.realpath(path))):
            raise file_error(path, "cannot be written: its directory does not exist", "create the directory")
        tempfile.TemporaryFile(dir=folder).close()


def _descriptor_of(path: AnyPath) -> int | None:
    """Of this process, for a path such as /dev/stdout or /dev/fd/3, or a link to one."""
    name = os.readlink(path) if os.path.islink(path) else ""
    for each in (os.fspath(path), name):
        if match := re.fullmatch(r"/dev/(stdout)|/dev/(stderr)|/(?:dev|proc/self)/fd/([0-9]{1,9})", each):
            return int(match[3]) if match[3] else match.lastindex
    return None


def _is_stream(path: AnyPath) -> bool:
    return _descriptor_of(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def _identity(path: AnyPath) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
