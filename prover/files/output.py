"""Writing several output files so that all of them appear, or none."""

import io
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fcntl import F_GETFL, fcntl
from functools import cached_property
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from prover.files.source import AnyPath, file_error, printable

_ANOTHER_PATH = "choose another output path"
_MAX_LINKS = 40


@contextmanager
def open_outputs(paths: Sequence[AnyPath], inputs: Iterable[AnyPath] = ()) -> Iterator[list[BinaryIO]]:
    """Check the paths at once, and yield a write-only file for each.

    What is written reaches the paths only if the block succeeds. A symbolic link is written through. Devices and
    pipes, such as /dev/stdout, are written last, and may be named more than once.
    """
    outputs = [_StreamOutput(path) if _is_stream(path) else _FileOutput(path) for path in paths]
    _require_distinct(outputs, inputs)
    for output in outputs:
        with _reporting(output.path):
            output.probe()
    with ExitStack() as cleanup:
        for output in outputs:
            cleanup.callback(output.clean_up)
        yield cast(list[BinaryIO], outputs)
        with ExitStack() as undo:
            for output in sorted(outputs, key=lambda output: isinstance(output, _StreamOutput)):
                with _reporting(output.path):
                    output.publish(undo)
            undo.pop_all()


class _Output(io.BufferedIOBase):
    """Stages its bytes on the first write, so that a run killed while it computes leaves nothing behind."""

    def __init__(self, path: AnyPath) -> None:
        self.path = path

    @cached_property
    def staged(self) -> IO[bytes]:
        return self.create_staged()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with _reporting(self.path):
            return self.staged.write(data)

    def clean_up(self) -> None:
        if "staged" in vars(self):
            with suppress(OSError):
                self.staged.close()

    def create_staged(self) -> IO[bytes]:
        raise NotImplementedError

    def probe(self) -> None:
        """Raise now what publishing would raise later."""
        raise NotImplementedError

    def publish(self, undo: ExitStack) -> None:
        raise NotImplementedError


class _FileOutput(_Output):
    def __init__(self, path: AnyPath) -> None:
        super().__init__(path)
        self.target = Path(os.path.realpath(path))
        token = secrets.token_hex(8)
        self.new, self.old = (self.target.parent / f".groth16-{token}.{suffix}" for suffix in ("new", "old"))
        # Where the system allows it, the staged file has no name until it is whole, so a killed run leaves nothing.
        self.is_nameless = hasattr(os, "O_TMPFILE")

    def create_staged(self) -> IO[bytes]:
        if self.is_nameless:
            return open(os.open(self.target.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
        return self.new.open("xb")

    def _name_and_close(self, staged: IO[bytes]) -> None:
        with staged:
            if self.is_nameless:  # Python follows the link only if it is given a descriptor, which is then ignored.
                os.link(f"/proc/self/fd/{staged.fileno()}", self.new, src_dir_fd=staged.fileno())

    def probe(self) -> None:
        if self.target.is_dir() or os.fspath(self.path).endswith(os.sep):
            raise file_error(self.path, "is a directory", "name a file in it as the output")
        if not self.target.parent.is_dir():
            raise file_error(self.path, "cannot be written: its directory does not exist", "create the directory")
        if self.target.exists() and not os.access(self.target, os.W_OK):
            raise file_error(self.path, "cannot be written: it is read-only", _ANOTHER_PATH)
        try:
            self._name_and_close(self.create_staged())
        except OSError:
            self.is_nameless = False
            self.create_staged().close()
        self.new.unlink()

    def publish(self, undo: ExitStack) -> None:
        self._name_and_close(self.staged)
        if self.target.is_file():
            with suppress(OSError):
                shutil.copymode(self.target, self.new)
            undo.callback(self._restore)
            try:
                os.link(self.target, self.old)
            except OSError:  # Not every file system has hard links.
                os.replace(self.target, self.old)
        else:
            undo.callback(_remove, self.target)
        os.replace(self.new, self.target)

    def _restore(self) -> None:
        with suppress(FileNotFoundError):
            os.replace(self.old, self.target)

    def clean_up(self) -> None:
        super().clean_up()
        _remove(self.new)
        _remove(self.old)


class _StreamOutput(_Output):
    def create_staged(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(max_size=1 << 24)

    def probe(self) -> None:
        descriptor = _descriptor_named_by(self.path)
        if descriptor is None:
            writable = os.access(self.path, os.W_OK)
        else:
            writable = fcntl(descriptor, F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        if not writable:
            raise file_error(self.path, "cannot be written: it is read-only", _ANOTHER_PATH)

    def publish(self, undo: ExitStack) -> None:
        # Opening /dev/stdout anew would truncate a file that it is redirected to.
        descriptor = _descriptor_named_by(self.path)
        with open(self.path if descriptor is None else os.dup(descriptor), "wb") as stream:
            self.staged.seek(0)
            shutil.copyfileobj(self.staged, stream)


def _descriptor_named_by(path: AnyPath) -> int | None:
    """The number of the open descriptor that a path such as /dev/stdout leads to."""
    link = Path(path)
    for _ in range(_MAX_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def _is_stream(path: AnyPath) -> bool:
    with _reporting(path):
        if _descriptor_named_by(path) is not None:
            return True
        try:
            mode = os.stat(path).st_mode
        except FileNotFoundError:
            return False
        except ValueError:
            raise file_error(path, "is not a valid path", _ANOTHER_PATH) from None
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def _identity(path: AnyPath) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _require_distinct(outputs: Sequence[_Output], inputs: Iterable[AnyPath]) -> None:
    read = {_identity(path): path for path in inputs if os.path.isfile(path)}
    written: dict[object, _Output] = {}
    for output in outputs:
        identity = _identity(output.path)
        if identity in read:
            raise file_error(output.path, f"would overwrite the input {printable(read[identity])}", _ANOTHER_PATH)
        other = written.setdefault(identity, output)
        if other is not output and not (isinstance(output, _StreamOutput) and isinstance(other, _StreamOutput)):
            raise file_error(output.path, f"is the same file as the output {printable(other.path)}", _ANOTHER_PATH)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def _reporting(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = f"check its permissions and the free space, or {_ANOTHER_PATH}"
        raise file_error(path, f"cannot be written ({error.strerror})", remedy) from None
