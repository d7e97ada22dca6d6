"""Which of this project's source files a module's code can depend on."""

import ast
import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from field.lazy import HOMES

PACKAGES = "field", "ntt", "msm", "prover"
PLUMBING = (
    *(f"field.device.{name}" for name in ("base", "cache", "cpu", "cuda", "driver", "host", "precompile", "selection")),
    *("field.device.kept", "field.lazy", "field.workers", "prover.display", "prover.errors", "prover.files"),
)
"""Modules and packages that only run or store code. No compiled function may use a name of theirs."""
_ROOT = Path(__file__).parents[2]


@functools.cache
def source_digest(*modules: str) -> str:
    """A hash of these modules and of all that they import from this project, directly or not, but for `PLUMBING`."""
    pending, digests = [Path(str(sys.modules[module].__file__)) for module in modules], {}
    while pending:
        if (path := pending.pop()) not in digests:
            digests[path], imported = _read_source(path)
            pending += imported
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()


@functools.cache
def _read_source(path: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the files of this project that it imports."""
    text = path.read_bytes()
    modules = set(_imported_modules(_through_last_import(text)))
    files = (_file_of(module) for module in modules if not is_plumbing(module))
    return hashlib.sha256(text).digest(), [file for file in files if file]


def is_plumbing(module: str) -> bool:
    return module in PLUMBING or module.rpartition(".")[0] in PLUMBING


def _through_last_import(text: bytes) -> ast.Module:
    """Parsing the rest of each file would take a tenth of a warm command's time."""
    end = text.find(b"\n\n\n", text.rfind(b"import") + 1)
    try:
        return ast.parse(text if end < 0 else text[:end])
    except SyntaxError:  # the cut fell within a string or a statement
        return ast.parse(text)


@functools.cache
def _file_of(module: str) -> Path | None:
    """Most questions are whether an imported name is a module, and one listing answers all of those for a folder."""
    if module.partition(".")[0] not in PACKAGES:
        return None
    stem = os.path.join(_ROOT, *module.split("."))
    folder, name = os.path.split(stem)
    if (module in PACKAGES or name in _names_in(folder)) and "__init__.py" in _names_in(stem):
        return Path(stem, "__init__.py")
    return Path(f"{stem}.py") if f"{name}.py" in _names_in(folder) else None


@functools.cache
def _names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _imported_modules(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        for alias in node.names:  # `import a.b` binds a, so every name of a is in reach as well
            parts = alias.name.split(".")
            for depth in range(len(parts)):
                yield from _with_lazy_homes(".".join(parts[: depth + 1]))
    elif isinstance(node, ast.ImportFrom):
        package = str(node.module)
        for alias in node.names:
            if _file_of(submodule := f"{package}.{alias.name}"):
                yield from _with_lazy_homes(submodule)
            else:
                yield HOMES.get(package, {}).get(alias.name, package)
    else:
        typing_only = isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"
        for block in ("orelse",) if typing_only else ("body", "orelse", "handlers", "finalbody", "cases"):
            for statement in getattr(node, block, ()):
                yield from _imported_modules(statement)


def _with_lazy_homes(module: str) -> list[str]:
    return [module, *HOMES.get(module, {}).values()]
