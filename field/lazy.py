"""Public names that a package imports only when they are first used."""

import importlib
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

NOT_ON_WINDOWS = "numba-groth16 does not run on Windows itself; install and run it in WSL 2"

_IMPORT = re.compile(r"^ *(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


def imports_in(source: str) -> Iterator[tuple[str, str]]:
    """The module and the name of each import, as ruff lays them out. A plain `import name` has no module.

    Parsing each file instead would take a tenth of a warm command's time.
    """
    for module, names in _IMPORT.findall(re.sub(r"#.*", "", source)):
        yield from ((module, name) for name in re.findall(r"([\w.]+)(?: as \w+)?", names))


def lazy_names(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Its `__getattr__`, `__dir__` and `__all__`: the names that it imports from within itself, if only for typing."""
    source = Path(str(sys.modules[package].__file__)).read_text()
    homes = {name: home for home, name in imports_in(source) if home.startswith(f"{package}.") and home != __name__}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if sys.platform == "win32":
            raise ImportError(NOT_ON_WINDOWS)
        try:
            return getattr(importlib.import_module(homes[name]), name)
        except AttributeError as error:  # Python would report only "cannot import name", and drop the cause
            raise ImportError(f"{homes[name]} does not load: {error}") from error

    return find, lambda: [*homes], sorted(homes)
