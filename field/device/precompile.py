"""Compiles kernels on several cores. Numba compiles one function at a time, so that takes processes.

Helpers only fill the cache. The caller goes through all of the kernels itself afterwards or meanwhile, so it loses
nothing but time if a helper fails.
"""

import contextlib
import gc
import importlib
import pickle
import subprocess
import sys
from collections.abc import Iterable, Sequence

from field.device.cache import is_stored, observe_compiles, observed
from field.device.cpu_compiler import load_kernel
from field.device.cuda_compiler import Capability, cubin_of, has_cubin
from field.device.host import core_count, python_command
from field.device.kernel import Kernel, find_kernel

_MOST_CPU_HELPERS = 3
"""Each compiles the functions that kernels share again, so more gain little."""
_MOST_CUDA_HELPERS = 15
_LEAST_FOR_CUDA_HELPERS = 4
"""Kernels. A helper takes about as long to start as two of them take to compile."""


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
                _start_helper(stack, shares.pop(), None)
            return contextlib.nullcontext()

        with observe_compiles(start_helpers):
            for kernel in ordered:
                load_kernel(kernel)


def fill_cubin_cache(kernels: Iterable[Kernel], capability: Capability) -> None:
    """Has helpers compile the CUDA kernels that the cache lacks, if that is quicker than compiling them here.

    Kernels of one thread, which run on the host beside those, are then compiled too.
    """
    stored = _in_order(kernel for kernel in kernels if is_stored(kernel.module))
    missing = [kernel for kernel in stored if kernel.threads > 1 and not has_cubin(kernel, capability)]
    helpers = min(len(missing), _helper_count(_MOST_CUDA_HELPERS))
    if len(missing) < _LEAST_FOR_CUDA_HELPERS or helpers < 2:
        return
    # The longest kernels come last. They are dealt out first, and back and forth, which evens the shares.
    missing = [*missing, *(kernel for kernel in stored if kernel.threads == 1)][::-1]
    shares = [missing[i :: 2 * helpers] + missing[2 * helpers - 1 - i :: 2 * helpers] for i in range(helpers)]
    with observed(f"{len(missing)} kernels"), contextlib.ExitStack() as stack:
        for helper in filter(None, [_start_helper(stack, share, capability) for share in shares]):
            helper.wait()


def _start_helper(
    stack: contextlib.ExitStack, kernels: Sequence[Kernel], capability: Capability | None
) -> subprocess.Popen[bytes] | None:
    order = pickle.dumps((capability, [(each.module, each.function.__name__, each.field) for each in kernels]))
    command, environment = python_command("-c", f"import {__name__} as own; own.help_compile()", order.hex())
    nowhere = subprocess.DEVNULL
    try:
        helper = subprocess.Popen(command, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere)
    except OSError:
        return None
    stack.callback(helper.wait)
    stack.callback(helper.kill)
    return helper


def help_compile() -> None:
    """What a helper runs. Its argument names the target and the kernels."""
    gc.set_threshold(50_000)  # Numba makes many objects, and few of them are garbage
    capability, kernels = pickle.loads(bytes.fromhex(sys.argv[1]))
    for module, name, field in kernels:
        importlib.import_module(module)
        kernel = find_kernel(module, name, field)
        if capability and kernel.threads > 1:
            cubin_of(kernel, capability)
        else:
            load_kernel(kernel)
