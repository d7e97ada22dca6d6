"""The folder of keys. It is read at each request, so keys may come and go while the daemon runs."""

import functools
import os
from pathlib import Path

from prover.errors import InputError
from prover.files.source import AnyPath, Source, file_error
from prover.formats.keys import open_key
from prover.formats.scalars import SCALAR_BYTES
from prover.pipeline.keyring import KeyFiles

_SUFFIXES = ".zkey", ".params"
_HEADER_BYTES = 2**14
"""Ample for the headers of either kind of witness file."""


class UnknownKeyError(InputError):
    """No key has this name."""


class KeyFolder:
    def __init__(self, folder: AnyPath) -> None:
        self.folder = Path(folder).absolute()
        if not self.folder.is_dir():
            raise file_error(folder, "is not a directory", "name one that holds NAME.zkey or NAME.params files")

    def names(self) -> list[str]:
        return sorted({path.stem for path in self._paths()})

    def find(self, name: str) -> KeyFiles:
        """The name is compared with the listing and never joined to a path, so it cannot lead out of the folder."""
        paths = [path for path in self._paths() if path.stem == name]
        if not paths:
            raise UnknownKeyError(f"there is no key named {name[:100]!r}; GET /v1/status lists the keys")
        if len(paths) > 1:
            raise InputError(f"there is both a .zkey and a .params named {name!r}; rename one")
        circuit = paths[0].with_suffix(".r1cs")
        return KeyFiles(name, Source.at(paths[0]), Source.at(circuit) if circuit.exists() else None)

    def without_paths(self, message: object) -> str:
        """Clients know keys by name, and learn nothing of this machine's folders."""
        return str(message).replace(f"{self.folder}{os.sep}", "")

    def _paths(self) -> list[Path]:
        try:
            return [path for path in self.folder.iterdir() if path.suffix in _SUFFIXES and path.name.isprintable()]
        except OSError:  # such as a share that is not mounted just now
            return []


@functools.lru_cache(maxsize=256)
def largest_witness(key: Source) -> int:
    """The most bytes that a witness file for the key can need."""
    file = open_key(key.path)
    size = SCALAR_BYTES * file.wire_count
    if not file.header.convention.holds_matrices:  # an assignment adds a, b, c and the densities
        size += 3 * SCALAR_BYTES * file.domain_size + 2 * file.wire_count
    return size + size // 1000 + _HEADER_BYTES  # deflate makes random values a little longer
