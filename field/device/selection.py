"""Finds the device that a name stands for, and explains a GPU that cannot be used."""

import ctypes
import functools
import importlib.util
import re
import sys
import warnings
from pathlib import Path

from field.device.base import Device, DeviceError
from field.device.compiling.cache import cached, identity_of
from field.device.compiling.cuda_compiler import Capability, assemble, compiler_versions, function_ptx, numba_cuda
from field.device.cpu import CpuDevice
from field.device.cuda import CudaDevice
from field.device.driver import NoGpuError, driver, output_of

_OLDEST_CAPABILITY = (7, 5)
_NEWEST_PYTHON = (3, 14)
"""That numba-cuda has wheels for, as setup.cfg says too."""
_CUDA_13_PACKAGES = "nvidia-cuda-nvrtc nvidia-nvvm nvidia-nvjitlink nvidia-cuda-runtime nvidia-cuda-cccl"
"""CUDA 12's have other names, so pip keeps both sets, and these are loaded first."""
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


class UnusableGpuWarning(UserWarning):
    """There is an NVIDIA GPU, but the CPU is used instead."""


def _has_nvidia_card() -> bool:
    try:
        return any(
            (slot / "vendor").read_text().strip() == _NVIDIA_VENDOR
            and (slot / "class").read_text().startswith(_DISPLAY_CLASS)
            for slot in Path("/sys/bus/pci/devices").iterdir()
        )
    except OSError:
        return False


def gpu_count() -> int:
    """How many GPUs the driver shows. Raises DeviceError, with the remedy, where it shows none."""
    try:
        return int(output_of(driver().blocking.cuDeviceGetCount, kind=ctypes.c_int))
    except (OSError, DeviceError) as error:
        # WSL shows no NVIDIA card on the bus, so a driver that fails for a reason of its own is evidence too.
        if isinstance(error, OSError | NoGpuError) and not _has_nvidia_card():
            raise NoGpuError("no NVIDIA GPU was found") from error
        if isinstance(error, OSError):
            raise DeviceError(
                "there is an NVIDIA GPU but no CUDA driver: install NVIDIA's driver, version 525 or later "
                "(in a container, start it with --gpus all)"
            ) from error
        raise DeviceError(
            f"the CUDA driver does not start ({error}): check nvidia-smi and CUDA_VISIBLE_DEVICES"
        ) from error


def _check_compiler(capability: Capability) -> None:
    version = output_of(driver().blocking.cuDriverGetVersion, kind=ctypes.c_int) // 1000
    if version < 12:
        raise DeviceError(f"the NVIDIA driver supports only CUDA {version}: install version 525 or later")
    if importlib.util.find_spec("numba_cuda") is None:
        if sys.version_info[:2] > _NEWEST_PYTHON:
            newest = "{}.{}".format(*_NEWEST_PYTHON)
            raise DeviceError(f"numba-cuda is not built for this Python: use Python 3.11 to {newest} for a GPU")
        raise DeviceError(f"there is an NVIDIA GPU but numba-cuda is not installed: run {_installation(version)}")
    # A success is cached like a kernel, so that a run with nothing to compile does not load the compiler.
    identity = identity_of(__name__, __name__, f"{compiler_versions()} {capability} {version}")
    cached("trial", identity, lambda: _try_compiler(capability, version))


def _installation(version: int) -> str:
    return f"pip install '.[cuda{min(version, 13)}]' in a checkout of numba-groth16"


def _try_compiler(capability: Capability, version: int) -> bytes:
    """The cubin of an empty kernel. `version` is the newest CUDA that the driver runs."""
    try:
        toolkit = numba_cuda().cudadrv.runtime.get_version()[0]
        ptx = function_ptx(lambda: None, (), capability)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise DeviceError(f"the CUDA compiler does not work ({reason}): run {_installation(version)}") from error
    if toolkit > version:
        raise DeviceError(
            f"the CUDA {toolkit} compiler is installed but the driver runs only CUDA {version}: "
            f"run pip uninstall -y {_CUDA_13_PACKAGES}, and then {_installation(version)}"
        )
    try:
        return assemble(ptx, capability, report=False)[0]
    except DeviceError as error:
        upgrade = f"pip install --upgrade nvidia-nvjitlink{'-cu12' * (toolkit == 12)}"
        raise DeviceError(f"{error}: run {_installation(version) if toolkit < min(version, 13) else upgrade}") from None


@functools.cache
def _gpu(index: int) -> Device:
    count = gpu_count()
    if index >= count:
        raise DeviceError(f"there is no cuda:{index}: the driver shows {count} GPU{'s' * (count != 1)}, from cuda:0")
    device = CudaDevice(index)
    if device.capability < _OLDEST_CAPABILITY:
        raise DeviceError(f"{device.description} is too old: compute capability 7.5 (Turing) or later is needed")
    _check_compiler(device.capability)
    return device


_cpu = functools.cache(CpuDevice)


def get_device(name: str | Device = "auto") -> Device:
    """The device called "cpu", "cuda" or "cuda:N". "auto" is the first GPU, or the CPU where none can be used."""
    if isinstance(name, Device):
        return name
    if name == "cpu":
        return _cpu()
    if match := re.fullmatch(r"cuda(?::([0-9]+))?", name):
        return _gpu(int(match[1] or 0))
    if name != "auto":
        raise DeviceError(f"unknown device {name!r}: choose auto, cpu, cuda or cuda:N")
    try:
        return _gpu(0)
    except NoGpuError:
        return _cpu()
    except DeviceError as error:
        warnings.warn(f"using the CPU, because {error}", UnusableGpuWarning, stacklevel=2)
        return _cpu()
