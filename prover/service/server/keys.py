"""The folder of keys. It is read at each request, so keys may come and go while the daemon runs."""

import contextlib
import functools
import os
from pathlib import Path

from field.parameters import SCALAR_BYTES
from prover.errors import InputError
from prover.files.source import AnyPath, Source, file_error
from prover.formats.keys import open_key
from prover.pipeline.keyring import KeyFiles
from prover.service.errors import UnavailableError
from prover.service.jobs import FILECOIN_SHAPES

_SUFFIXES = ".zkey", ".params"
_HEADER_BYTES = 2**14
"""Ample for the headers of any kind of witness file."""
_JSON_BYTES_A_WIRE = 96
"""A scalar's 77 digits, with its quotes, comma and indentation."""
_SHORT_NAMES = {shape.parameter_id: name for name, shape in FILECOIN_SHAPES.items()}


class UnknownKeyError(InputError):
    """No key has this name."""


class KeyFolder:
    """A key's name is its file's, without the suffix. Filecoin's long file names give short ones, such as porep-32g."""

    def __init__(self, folder: AnyPath) -> None:
        self.folder = Path(folder).absolute()
        if not self.folder.is_dir():
            raise file_error(folder, "is not a directory", "name one that holds NAME.zkey or NAME.params files")

    def names(self) -> list[str]:
        return sorted({_name_of(path) for path in self._paths()})

    def find(self, name: str) -> KeyFiles:
        """The name is compared with the listing and never joined to a path, so it cannot lead out of the folder."""
        name = _SHORT_NAMES.get(name, name)
        paths = sorted(path for path in self._paths() if _name_of(path) == name)
        if not paths:
            shape = FILECOIN_SHAPES.get(name)
            remedy = f"put {shape.parameter_id}.params in --keys" if shape else "GET /v1/status lists the keys"
            raise UnknownKeyError(f"there is no key named {name[:100]!r}; {remedy}")
        if len(paths) > 1:
            raise InputError(f"both {paths[0].name} and {paths[1].name} are the key {name!r}; rename one")
        beside = (paths[0].with_suffix(suffix) for suffix in (".r1cs", ".wasm"))
        return KeyFiles(name, Source.at(paths[0]), *(Source.at(path) if path.exists() else None for path in beside))

    def flaw(self, name: str) -> str | None:
        """Why the key cannot be used, as far as its headers show."""
        try:
            largest_witness(self.find(name).key)
        except UnknownKeyError:
            return "its file has left the folder"
        except (InputError, UnavailableError) as error:
            return self.without_paths(error)
        return None

    def problems(self) -> list[str]:
        try:
            self._paths()
        except UnavailableError as error:
            return [str(error)]
        return []

    def readable_names(self) -> list[str]:
        """`names`, or none while `problems` gives the reason."""
        with contextlib.suppress(UnavailableError):
            return self.names()
        return []

    def without_paths(self, message: object) -> str:
        """Clients know keys by name, and learn nothing of this machine's folders."""
        return str(message).replace(f"{self.folder}{os.sep}", "")

    def _paths(self) -> list[Path]:
        try:
            return [path for path in self.folder.iterdir() if path.suffix in _SUFFIXES and path.name.isprintable()]
        except OSError as error:  # such as a share that is not mounted just now
            raise UnavailableError(f"the folder of keys cannot be read ({error.strerror}); check --keys") from None


def _name_of(path: Path) -> str:
    return _SHORT_NAMES.get(path.stem, path.stem)


@functools.lru_cache(maxsize=1024)
def largest_witness(key: Source) -> int:
    """The most bytes that a witness file for the key can need."""
    file = open_key(key.path)
    size = _JSON_BYTES_A_WIRE * file.wire_count
    if not file.header.convention.holds_matrices:  # an assignment has the witness, the densities, and a, b and c
        size = max(size, (SCALAR_BYTES + 2) * file.wire_count + 3 * SCALAR_BYTES * file.domain_size)
    return size + size // 1000 + _HEADER_BYTES  # deflate makes random values a little longer
