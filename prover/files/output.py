"""Users' output paths: the checks before any work, and writing to files, pipes and devices alike."""

import io
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

from prover.files.source import AnyPath, file_error, identity, printable

_ANOTHER_PATH = "choose another output path"
_MOST_SPOOLED_BYTES = 1 << 24
_enclosing: ContextVar[dict[Path, Path] | None] = ContextVar("enclosing", default=None)


@contextmanager
def open_outputs(
    paths: Sequence[AnyPath], inputs: Iterable[object] = (), *, private: bool = False
) -> Iterator[list[BinaryIO]]:
    """Checks the paths, and yields a file for each. What is written reaches the paths only if the block succeeds.

    A symbolic link is written through. A pipe or a device, such as /dev/stdout, may be named more than once.
    Only their owner can read `private` files. Others keep the mode of the file that they replace.
    """
    check_writable(paths, inputs)
    with all_or_none() as targets, ExitStack() as cleanup:
        outputs: list[Any] = [cleanup.enter_context(_Output(path, targets, private)) for path in paths]
        yield outputs
        for output in outputs:
            output.finish()


@contextmanager
def all_or_none() -> Iterator[dict[Path, Path]]:
    """The files of every `open_outputs` in the block are renamed together if it succeeds, or else deleted.

    Each is written as NAME.*.partial beside its path. The dict leads from that name to the path.
    """
    if (targets := _enclosing.get()) is not None:
        yield targets
        return
    token = _enclosing.set(targets := {})
    try:
        yield targets
        _rename(targets)
    finally:
        _enclosing.reset(token)
        for partial in filter(os.path.exists, targets):
            partial.unlink()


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


def check_writable(paths: Sequence[AnyPath], inputs: Iterable[object] = ()) -> None:
    """Fails unless the paths can be written, differ from each other, and spare the inputs."""
    read = {identity(path): path for path in inputs if isinstance(path, str | os.PathLike) and os.path.isfile(path)}
    written: dict[object, AnyPath] = {}
    for path in paths:
        with writing(path):
            _probe(path)
        file = identity(path)
        if file in read:
            raise file_error(path, f"would overwrite the input {printable(read[file])}", _ANOTHER_PATH)
        if file in written and not _is_stream(path):
            raise file_error(path, f"is the same file as the output {printable(written[file])}", _ANOTHER_PATH)
        written[file] = path


@contextmanager
def writing(path: AnyPath) -> Iterator[None]:
    """Turns an OSError into a message that names the output."""
    try:
        yield
    except BrokenPipeError:  # The reader has had enough, which is no fault of the path.
        raise
    except OSError as error:
        remedy = f"check its permissions and the free space, or {_ANOTHER_PATH}"
        raise file_error(path, f"cannot be written ({error.strerror})", remedy) from None


def _rename(targets: dict[Path, Path]) -> None:
    try:
        for partial, path in targets.items():
            with writing(path):
                partial.replace(path)
    except (KeyboardInterrupt, SystemExit):  # Stopping halfway would leave new files beside old ones.
        for partial in filter(Path.exists, targets):
            with writing(targets[partial]):
                partial.replace(targets[partial])
        raise


class _Output(io.RawIOBase):
    """A file whose errors name the user's path. What goes to a pipe or a device waits in a temporary file."""

    def __init__(self, path: AnyPath, targets: dict[Path, Path], private: bool) -> None:
        self._path = path
        self._is_stream = _is_stream(path)
        self._file: Any = tempfile.SpooledTemporaryFile(_MOST_SPOOLED_BYTES)  # noqa: SIM115
        if not self._is_stream:
            with writing(path):
                real = Path(os.path.realpath(path))
                partial = real.with_name(f"{real.name[:50]}.{secrets.token_hex(4)}.partial")
                targets[partial] = real
                mode = 0o600 if private else 0o666
                self._file = open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
            if not private:
                with suppress(OSError):
                    shutil.copymode(path, self._file.name)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with writing(self._path):
            return int(self._file.write(data))

    def finish(self) -> None:
        with writing(self._path), self._file:  # NFS reports a full disk only on closing.
            if self._is_stream:
                # Opening /dev/stdout anew would truncate a file that it is redirected to.
                descriptor = _descriptor_of(self._path)
                with open(self._path if descriptor is None else os.dup(descriptor), "wb") as stream:
                    self._file.seek(0)
                    shutil.copyfileobj(self._file, stream)

    def close(self) -> None:
        with suppress(OSError):  # Only an abandoned output is still open.
            self._file.close()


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
