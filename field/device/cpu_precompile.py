"""Compiles the CPU's kernels on several cores. Numba compiles one function at a time, so that takes processes.

Helpers only fill the cache. The caller goes through all of the kernels itself, and finds most of them there, so it
never waits for a helper and loses nothing if one fails.
"""

import contextlib
import importlib
import subprocess
import sys
from collections.abc import Iterable, Sequence

from field.device.cache import is_stored, observe_compiles
from field.device.cpu_compiler import load_kernel
from field.device.host import core_count, python_command
from field.device.kernel import KERNELS, Kernel

_MOST_HELPERS = 3
"""Each compiles the functions that kernels share again, so more gain little."""


def load_kernels(kernels: Iterable[Kernel]) -> None:
    """Helpers start only once a kernel turns out to be missing from the cache."""
    # Kernels over one field share most of their functions, so they stay together.
    ordered = sorted(kernels, key=lambda kernel: (kernel.name.endswith("Fp2"), _name_of(kernel)))
    with contextlib.ExitStack() as stack:
        names = [_name_of(kernel) for kernel in ordered if is_stored(kernel.function.__module__)]
        is_python = sys.executable and not hasattr(sys, "frozen")
        shares = _shares(names, min(_MOST_HELPERS, core_count() - 1) if is_python else 0)

        def start_helpers(_: str) -> contextlib.nullcontext[None]:
            with contextlib.suppress(OSError, IndexError):  # the list runs out
                while True:
                    _start_helper(stack, shares.pop())
            return contextlib.nullcontext()

        with observe_compiles(start_helpers):
            for kernel in ordered:
                load_kernel(kernel)


def _name_of(kernel: Kernel) -> str:
    return f"{kernel.function.__module__}:{kernel.name}"


def _shares(names: list[str], helpers: int) -> list[list[str]]:
    """Each helper starts at a different place, and goes backwards to meet the caller."""
    return [names[: len(names) * (helper + 2) // (helpers + 1)][::-1] for helper in range(helpers)]


def _start_helper(stack: contextlib.ExitStack, names: Sequence[str]) -> None:
    command, environment = python_command("-c", f"import {__name__} as own; own.help_compile()", *names)
    nowhere = subprocess.DEVNULL
    helper = subprocess.Popen(command, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere)
    stack.callback(helper.wait)
    stack.callback(helper.kill)


def help_compile() -> None:
    """What a helper runs. Its arguments name the kernels."""
    for name in sys.argv[1:]:
        importlib.import_module(name.partition(":")[0])
        load_kernel(next(kernel for kernel in KERNELS if _name_of(kernel) == name))
