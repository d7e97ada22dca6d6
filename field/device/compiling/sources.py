"""Which of this project's source files a module's code can depend on."""

import functools
import hashlib
import itertools
import os
import sys
from pathlib import Path

from field.lazy import imports_in

PACKAGES = "field", "ntt", "msm", "prover"
PLUMBING = (
    *(f"field.device.{name}" for name in ("base", "cpu", "cuda", "driver", "host", "selection")),
    *("field.device.compiling.cache", "field.device.compiling.precompile"),
    *("field.device.card", "field.device.workspace", "field.device.order", "field.lazy", "field.workers"),
    *("prover.display", "prover.errors", "prover.files"),
)
"""Modules and packages that only run or store code. No compiled function may use a name of theirs."""
_ROOT = Path(__file__).parents[3]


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
    modules: set[str] = set()
    for package, name in imports_in(text.decode()):
        if package:
            modules.add(f"{package}.{name}" if _file_of(f"{package}.{name}") else package)
        else:  # `import a.b` binds a, so every name of a is in reach as well
            modules.update(itertools.accumulate(name.split("."), "{}.{}".format))
    files = (_file_of(module) for module in modules if not is_plumbing(module))
    return hashlib.sha256(text).digest(), [file for file in files if file]


def is_plumbing(module: str) -> bool:
    return module in PLUMBING or module.rpartition(".")[0] in PLUMBING


@functools.cache
def _file_of(module: str) -> Path | None:
    stem = os.path.join(_ROOT, *module.split("."))
    files = (f"{stem}.py", f"{stem}/__init__.py") if module.partition(".")[0] in PACKAGES else ()
    return next(map(Path, filter(os.path.isfile, files)), None)
