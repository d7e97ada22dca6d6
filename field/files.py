"""Writing files whole, so that no reader sees half of one and a failure leaves the old one."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

Create = Callable[[Path, int], BinaryIO]
"""Takes a file's path and its mode, from which the umask is subtracted. The caller closes the file."""


@contextmanager
def whole_files() -> Iterator[Create]:
    """Each file is created as NAME.*.partial beside its path. All are renamed if the block succeeds, or else none."""
    targets: dict[Path, Path] = {}

    def create(path: Path, mode: int) -> BinaryIO:
        partial = path.with_name(f"{path.name[:50]}.{secrets.token_hex(4)}.partial")
        targets[partial] = path
        return open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode))

    try:
        yield create
        try:
            for partial, path in targets.items():
                partial.replace(path)
        except (KeyboardInterrupt, SystemExit):  # Stopping halfway would leave new files beside old ones.
            for partial in filter(Path.exists, targets):
                partial.replace(targets[partial])
            raise
    finally:
        for partial in filter(os.path.exists, targets):
            partial.unlink()


def write_whole(path: Path, content: bytes, mode: int) -> None:
    with whole_files() as create, create(path, mode) as file:
        file.write(content)
