"""The folder of keys. It is read at each request, so keys may come and go while the daemon runs."""

import collections
import functools
import os
from pathlib import Path
from typing import NamedTuple

from field.parameters import SCALAR_BYTES
from prover.errors import InputError
from prover.files.source import AnyPath, Source, file_error
from prover.formats.derived import derived_path
from prover.formats.keys import open_key
from prover.pipeline.keyring import KeyFiles
from prover.service.errors import UnavailableError
from prover.service.filecoin import KEY_SHAPES, SHORT_NAMES, development_warning

_SUFFIXES = ".zkey", ".params"
_HEADER_BYTES = 2**14
"""Ample for the headers of any kind of witness file."""
_JSON_BYTES_A_WIRE = 96
"""A scalar's 77 digits, with its quotes, comma and indentation."""
_INPUTS_BYTES = 16 * 2**20
"""Added for an input.json, which has names, and signals that circom's optimiser has left without a wire."""

_Paths = tuple[Path, Path | None, Path | None, Path | None]
"""Those of a `KeyFiles`."""


class UnknownKeyError(InputError):
    """No key has this name."""


class Survey(NamedTuple):
    flaws: dict[str, str | None]
    """For every key: why it cannot be used, as far as its headers show."""
    problems: list[str]
    warnings: list[str]


class KeyFolder:
    """A key's name is its file's, without the suffix. Filecoin's long file names give short ones, such as porep-32g."""

    def __init__(self, folder: AnyPath) -> None:
        self.folder = Path(folder).absolute()
        if not self.folder.is_dir():
            raise file_error(folder, "is not a directory", "name one that holds NAME.zkey or NAME.params files")

    def find(self, name: str) -> KeyFiles:
        """The name is compared with the listing and never joined to a path, so it cannot lead out of the folder."""
        name = SHORT_NAMES.get(name, name)
        if not (keys := self._listing().get(name)):
            shape = KEY_SHAPES.get(name)
            remedy = f"put {shape.parameter_id}.params in --keys" if shape else "GET /v1/status lists the keys"
            raise UnknownKeyError(f"there is no key named {name[:100]!r}; {remedy}")
        return _open(name, keys)

    def survey(self) -> Survey:
        try:
            listing = self._listing()
        except UnavailableError as error:
            return Survey({}, [str(error)], [])
        survey = Survey(dict.fromkeys(listing), [] if listing else ["--keys holds no .zkey or .params; add one"], [])
        for name, files in sorted(listing.items()):
            try:
                largest_witness(found := _open(name, files))
                survey.warnings.extend(filter(None, [development_warning(name, found.key)]))
            except InputError as error:
                survey.flaws[name] = flaw = self.without_paths(error)
                survey.problems.append(f"the key {name} cannot be used, because {flaw}")
        return survey

    def without_paths(self, message: object) -> str:
        """Clients know keys by name, and learn nothing of this machine's folders."""
        return str(message).replace(f"{self.folder}{os.sep}", "")

    def _listing(self) -> dict[str, list[_Paths]]:
        try:
            return _keys_among(self.folder, frozenset(os.listdir(self.folder)))
        except OSError as error:  # such as a share that is not mounted just now
            raise UnavailableError(f"the folder of keys cannot be read ({error.strerror}); check --keys") from None


@functools.lru_cache(maxsize=1)
def _keys_among(folder: Path, files: frozenset[str]) -> dict[str, list[_Paths]]:
    """The keys of each name, of which there should be one."""

    def first(*names: str) -> Path | None:
        return next((folder / name for name in names if name in files), None)

    listing = collections.defaultdict(list)
    for file in sorted(files):
        stem, suffix = os.path.splitext(file)
        if suffix in _SUFFIXES and file.isprintable():
            beside = first(f"{stem}.r1cs"), first(f"{stem}.wasm", f"{stem}.graph"), first(derived_path(file).name)
            listing[SHORT_NAMES.get(stem, stem)].append((folder / file, *beside))
    return listing


def _open(name: str, keys: list[_Paths]) -> KeyFiles:
    if len(keys) > 1:
        raise InputError(f"both {keys[0][0].name} and {keys[1][0].name} are the key {name!r}; rename one")
    path, *beside = keys[0]
    development_warning(name, key := Source.at(path))
    return KeyFiles(name, key, *(Source.at(each) if each and each.is_file() else None for each in beside))


@functools.lru_cache(maxsize=1024)
def largest_witness(files: KeyFiles) -> int:
    """The most bytes that a witness file for the key can need."""
    file = open_key(files.key.path)
    size = _JSON_BYTES_A_WIRE * file.wire_count
    if not file.header.convention.holds_matrices:  # an assignment has the witness, the densities, and a, b and c
        size = max(size, (SCALAR_BYTES + 2) * file.wire_count + 3 * SCALAR_BYTES * file.domain_size)
    size += _INPUTS_BYTES if files.calculator else 0
    return size + size // 1000 + _HEADER_BYTES  # deflate makes random values a little longer
