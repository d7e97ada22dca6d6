"""Turns kernels into cubins, with or without a GPU. The only module that imports numba-cuda."""

import contextlib
import functools
import importlib.metadata
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba.extending
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from field.device.base import DeviceError
from field.device.compiling.cache import compiled, identity_of, lookup
from field.device.kernel import Kernel
from field.device.kinds import LAYOUTS, register_layout
from field.device.language import LanesType, cuda_block_index, next_lane

Capability = tuple[int, int]

_COMPILER_PACKAGES = (
    *("numba", "numba-cuda"),
    *("nvidia-nvvm", "nvidia-nvjitlink", "nvidia-cuda-nvrtc"),
    *("nvidia-cuda-nvcc-cu12", "nvidia-nvjitlink-cu12", "nvidia-cuda-nvrtc-cu12"),
)
_registered: set[type] = set()
_unregistered_attributes: list[tuple[type, str, Callable[..., Any]]] = []


def overload_attribute(numba_type: type, name: str, choose: Callable[..., Any]) -> None:
    """Numba's, for the CPU now and for CUDA from the next call of `numba_cuda`."""
    numba.extending.overload_attribute(numba_type, name)(choose)
    _unregistered_attributes.append((numba_type, name, choose))


def numba_cuda() -> Any:
    """Imports `numba.cuda`, which takes most of a second, and teaches it this project's types."""
    if not hasattr(np, "row_stack"):  # numba-cuda 0.30 imports a name that NumPy 2.5 removed
        np.__dict__["row_stack"] = np.vstack
    from numba import cuda
    from numba.cuda import extending, models

    if not _registered:
        extending.lower_builtin("iternext", LanesType)(next_lane)
    for numba_type in LAYOUTS.keys() - _registered:
        register_layout(extending.register_model, models, numba_type)
        _registered.add(numba_type)
    while _unregistered_attributes:
        numba_type, name, choose = _unregistered_attributes.pop()
        extending.overload_attribute(numba_type, name)(choose)
    return cuda


def function_ptx(function: Callable[..., None], signature: Any, capability: Capability, **options: Any) -> str:
    """`cuda.compile_ptx`, for a machine that may have no GPU."""
    from unittest import mock  # it imports asyncio, which a run with a warm cache should not wait for

    with global_compiler_lock:
        cuda = numba_cuda()
        # numba-cuda asks for the current device whenever a kernel calls a device function.
        pretended = SimpleNamespace(compute_capability=capability)
        with mock.patch("numba.cuda.dispatcher.get_current_device", lambda: pretended):
            return str(cuda.compile_ptx(function, signature, cc=capability, **options)[0])


def warm_up(capability: Capability) -> None:
    """Does what the first compilation in a process does once, without touching the driver."""
    function_ptx(lambda: None, (), capability)
    importlib.import_module("cuda.core")


def compile_ptx(kernel: Kernel, capability: Capability) -> str:
    """The kernel's PTX, with the kernel's name as its entry."""
    body = kernel.body

    def entry(arguments: Any) -> None:
        body(cuda_block_index(), *arguments)

    bounds = kernel.threads, kernel.resident_blocks
    text = function_ptx(entry, types.void(kernel.argument_types), capability, launch_bounds=bounds)
    (mangled,) = re.findall(r"\.entry (\w+)\(", text)
    # A function that other modules could call would not be held to this kernel's share of registers.
    return text.replace(mangled, kernel.name).replace(".weak .func", ".func")


def assemble(ptx: str, capability: Capability, report: bool = True) -> tuple[bytes, str]:
    """A cubin, and the assembler's report of its registers and spills, which some versions print instead."""
    architecture = "sm_{}{}".format(*capability)
    try:
        return _link(ptx, architecture, report)
    except Exception as error:
        # PyTorch pins an assembler older than our compiler. It refuses the PTX's version number, not its instructions.
        known = re.search(r"Unsupported \.version .* current version is '([0-9.]+)'", str(error))
        if known and (older := re.sub(r"(?m)^\.version .*", f".version {known[1]}", ptx)) != ptx:
            return assemble(older, capability, report)
        reason = " ".join(str(error).replace("\0", "").split())
        raise DeviceError(f"the CUDA assembler fails for {architecture} ({reason})") from error


def _link(ptx: str, architecture: str, report: bool) -> tuple[bytes, str]:
    numba_cuda()
    from cuda.core import Linker, LinkerOptions, ObjectCode

    verbosity = {"ptxas_options": ["-v"], "verbose": True} if report else {}
    code = ObjectCode.from_ptx(ptx.encode())
    try:  # The linker's own cache would start the driver in every helper process.
        linker = Linker(code, options=LinkerOptions(arch=architecture, no_cache=True, **verbosity))
    except Exception as error:
        if "UNRECOGNIZED_OPTION" not in str(error):  # as up to CUDA 12.4
            raise
        linker = Linker(code, options=LinkerOptions(arch=architecture, **verbosity))
    return bytes(linker.link("cubin").code), linker.get_info_log()


@functools.cache
def compiler_versions() -> str:
    versions = []
    for name in _COMPILER_PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{name} {importlib.metadata.version(name)}")
    return ", ".join(versions)


def cubin_of(kernel: Kernel, capability: Capability) -> bytes:
    def build() -> bytes:
        return assemble(compile_ptx(kernel, capability), capability, report=False)[0]

    return compiled(_entry_name(kernel, capability), kernel.module, __name__, compiler_versions(), build)


def has_cubin(kernel: Kernel, capability: Capability) -> bool:
    identity = identity_of(kernel.module, __name__, compiler_versions())
    return lookup(_entry_name(kernel, capability), identity) is not None


def _entry_name(kernel: Kernel, capability: Capability) -> str:
    return "{}-sm_{}{}".format(kernel.name, *capability)
