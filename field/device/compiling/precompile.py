"""Compiles kernels on several cores. Numba compiles one function at a time, so that takes processes.

Helpers only fill the cache. The caller goes through all of the kernels itself afterwards or meanwhile, so it loses
nothing but time if a helper fails.
"""

import contextlib
import gc
import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence

from field.device.compiling.cache import is_stored, observe_compiles, observed
from field.device.compiling.cpu_compiler import load_kernel
from field.device.compiling.cuda_compiler import Capability, cubin_of, has_cubin, warm_up
from field.device.host import core_count, python_command
from field.device.kernel import Kernel, find_kernel
from field.device.kinds import Kind

_MOST_CPU_HELPERS = 3
"""Each compiles the functions that kernels share again, so more gain little."""
_MOST_CUDA_HELPERS = 16
_LEAST_FOR_CUDA_HELPERS = 4
"""Kernels. A helper takes about as long to start as two of them take to compile."""

_Task = tuple[Kernel, Capability | None]
"""A kernel, and the GPU to compile it for or None for the CPU."""


def _helper_count(most: int) -> int:
    is_python = sys.executable and not hasattr(sys, "frozen")
    return min(most, core_count() - 1) if is_python else 0


def _in_order(kernels: Iterable[Kernel]) -> list[Kernel]:
    """Kernels over one field share most of their functions, so they stay together."""
    return sorted(kernels, key=lambda each: (each.field.limbs if each.field else 0, each.module, each.name))


def load_kernels(kernels: Iterable[Kernel]) -> None:
    """For the CPU. Helpers start only once a kernel turns out to be missing from the cache."""
    ordered = _in_order(kernels)
    tasks: list[_Task] = [(kernel, None) for kernel in reversed(ordered) if is_stored(kernel.module)]

    def start_helpers(_: str) -> contextlib.nullcontext[None]:
        if tasks and (helpers := _helper_count(_MOST_CPU_HELPERS)):  # they go backwards, to meet the caller
            _start_helpers(stack, tasks, helpers, run_length=max(1, len(tasks) // (helpers + 1)))
            tasks.clear()
        return contextlib.nullcontext()

    with contextlib.ExitStack() as stack, observe_compiles(start_helpers):
        for kernel in ordered:
            load_kernel(kernel)


@contextlib.contextmanager
def filling_cubin_cache(
    kernels: Iterable[Kernel], capability: Capability, on_host: Iterable[Kernel] = ()
) -> Iterator[None]:
    """Has helpers compile the CUDA kernels that the cache lacks while the block runs, and then waits for them.

    Kernels of one thread, and those `on_host`, are then compiled for the CPU too.
    """
    stored = _in_order(kernel for kernel in kernels if is_stored(kernel.module))
    missing = [kernel for kernel in stored if kernel.threads > 1 and not has_cubin(kernel, capability)]
    if len(missing) < _LEAST_FOR_CUDA_HELPERS or not _helper_count(1):
        yield
        return
    for_cpu = _in_order({*on_host, *(kernel for kernel in stored if kernel.threads == 1)})
    longest_first: list[_Task] = [(kernel, None) for kernel in reversed(for_cpu)]
    longest_first += [(kernel, capability) for kernel in reversed(missing)]
    with contextlib.ExitStack() as stack:
        helper = _start_helpers(stack, longest_first, min(len(missing), core_count(), _MOST_CUDA_HELPERS))
        yield
        if helper:
            with observed(f"{len(missing)} kernels"):
                helper.wait()


def _start_helpers(
    stack: contextlib.ExitStack, tasks: Sequence[_Task], count: int, run_length: int = 1
) -> subprocess.Popen[bytes] | None:
    """One process imports the compiler, and forks `count` helpers. Each takes `run_length` tasks at a time."""
    named = [(each.module, each.function.__name__, each.field, target) for each, target in tasks]
    command, environment = python_command("-c", f"import {__name__} as own; own.help_compile()")
    environment["OPENBLAS_NUM_THREADS"] = "1"  # a process that forks should have one thread
    quiet = subprocess.DEVNULL
    with contextlib.suppress(OSError), tempfile.TemporaryFile() as order:
        pickle.dump((named, count, run_length), order)
        order.seek(0)
        parent = subprocess.Popen(command, env=environment, stdin=order, stdout=quiet, stderr=quiet, process_group=0)
        stack.callback(_stop, parent)
        return parent
    return None


def _stop(parent: subprocess.Popen[bytes]) -> None:
    if parent.poll() is None:
        os.killpg(parent.pid, signal.SIGKILL)
        parent.wait()


def help_compile() -> None:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    gc.set_threshold(50_000)  # Numba makes many objects, and few of them are garbage
    tasks, count, run_length = pickle.load(sys.stdin.buffer)
    for module, *_ in tasks:
        importlib.import_module(module)
    if capability := tasks[-1][-1]:
        warm_up(capability)
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as helpers:
        helpers.map(_compile, *zip(*tasks, strict=True), chunksize=run_length)


def _compile(module: str, name: str, field: Kind | None, target: Capability | None) -> None:
    kernel = find_kernel(module, name, field)
    if target:
        cubin_of(kernel, target)
    else:
        load_kernel(kernel)
