"""Compiles kernels on several cores. Numba compiles one function at a time, so that takes processes.

Helpers only fill the cache. The caller goes through all of the kernels itself afterwards or meanwhile, so it loses
nothing but time if a helper fails.
"""

import contextlib
import gc
import importlib
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence

from field.device.cache import is_stored, observe_compiles, observed
from field.device.cpu_compiler import load_kernel
from field.device.cuda_compiler import Capability, cubin_of, has_cubin, warm_up
from field.device.host import core_count, python_command
from field.device.kernel import Kernel, find_kernel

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
    ordered, helpers = _in_order(kernels), _helper_count(_MOST_CPU_HELPERS)
    stored = [kernel for kernel in ordered if is_stored(kernel.module)]
    # Each helper starts at a different place, and goes backwards to meet the caller.
    shares = [stored[: len(stored) * (helper + 2) // (helpers + 1)][::-1] for helper in range(helpers)]
    with contextlib.ExitStack() as stack:

        def start_helpers(_: str) -> contextlib.nullcontext[None]:
            while shares:
                _start_helper(stack, [(kernel, None) for kernel in shares.pop()])
            return contextlib.nullcontext()

        with observe_compiles(start_helpers):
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
        helper = _start_helper(stack, longest_first, min(len(missing), core_count(), _MOST_CUDA_HELPERS))
        yield
        if helper:
            with observed(f"{len(missing)} kernels"):
                helper.wait()


def _start_helper(
    stack: contextlib.ExitStack, tasks: Sequence[_Task], processes: int = 1
) -> subprocess.Popen[bytes] | None:
    names = [((each.module, each.function.__name__, each.field), target) for each, target in tasks]
    order = pickle.dumps((processes, names))
    command, environment = python_command("-c", f"import {__name__} as own; own.help_compile()", order.hex())
    environment["OPENBLAS_NUM_THREADS"] = "1"  # a process that forks should have one thread
    nowhere = subprocess.DEVNULL
    try:
        helper = subprocess.Popen(command, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere)
    except OSError:
        return None
    stack.callback(helper.wait)
    stack.callback(helper.terminate if processes > 1 else helper.kill)
    return helper


def help_compile() -> None:
    """What a helper runs. Its argument gives the number of processes, and names the kernels with their targets."""
    gc.set_threshold(50_000)  # Numba makes many objects, and few of them are garbage
    processes, names = pickle.loads(bytes.fromhex(sys.argv[1]))
    for (module, _, _), _ in names:
        importlib.import_module(module)
    tasks = [(find_kernel(*name), target) for name, target in names]
    if processes > 1:
        warm_up(next(target for _, target in tasks if target))
        _in_forks(tasks, processes)
    else:
        for task in tasks:
            _compile(*task)


def _compile(kernel: Kernel, target: Capability | None) -> object:
    return cubin_of(kernel, target) if target else load_kernel(kernel)


def _in_forks(tasks: Sequence[_Task], processes: int) -> None:
    """Each kernel in a fork of this process, which has imported and started the compiler once for all of them."""
    import multiprocessing.connection

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # an orderly exit ends the forks too
    forking = multiprocessing.get_context("fork")

    def run(task: _Task) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _compile(*task)

    for task in tasks:
        while len(running := multiprocessing.active_children()) >= processes:
            multiprocessing.connection.wait([fork.sentinel for fork in running])
        forking.Process(target=run, args=(task,), daemon=True).start()
    for fork in multiprocessing.active_children():
        fork.join()
