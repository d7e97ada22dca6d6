"""Public names that a package imports only when they are first used."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

HOMES: dict[str, dict[str, str]] = {}
"""For each package, the module that defines each of its lazy names. The kernel cache follows these as imports."""
NOT_ON_WINDOWS = "numba-groth16 does not run on Windows itself; install and run it in WSL 2"


def lazy_names(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """The package's `__getattr__`, from each name's module within it."""
    homes = HOMES[package] = {name: f"{package}.{module}" for name, module in modules.items()}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if sys.platform == "win32":
            raise ImportError(NOT_ON_WINDOWS)
        try:
            return getattr(importlib.import_module(homes[name]), name)
        except AttributeError as error:  # Python would report only "cannot import name", and drop the cause
            raise ImportError(f"{homes[name]} does not load: {error}") from error

    return find
