"""Finds the device that a name stands for, and explains a GPU that cannot be used."""

import ctypes
import functools
import importlib.util
import re
import warnings
from pathlib import Path

from field.device.base import Device, DeviceError
from field.device.cpu import CpuDevice
from field.device.cuda import CudaDevice
from field.device.cuda_compiler import numba_cuda
from field.device.driver import driver, output_of

_OLDEST_CAPABILITY = (7, 5)
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


class UnusableGpuWarning(UserWarning):
    """There is an NVIDIA GPU, but the CPU is used instead."""


class _NoGpuError(DeviceError):
    """Nothing suggests that this machine has an NVIDIA GPU to offer."""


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
        if not _has_nvidia_card():
            raise _NoGpuError("no NVIDIA GPU was found") from error
        if isinstance(error, OSError):
            raise DeviceError(
                "there is an NVIDIA GPU but no CUDA driver: install NVIDIA's driver, version 525 or later "
                "(in a container, start it with --gpus all)"
            ) from error
        raise DeviceError(
            f"the CUDA driver does not start ({error}): check nvidia-smi and CUDA_VISIBLE_DEVICES"
        ) from error


def _check_compiler() -> None:
    version = output_of(driver().blocking.cuDriverGetVersion, kind=ctypes.c_int) // 1000
    if version < 12:
        raise DeviceError(f"the NVIDIA driver supports only CUDA {version}: install version 525 or later")
    remedy = f"run pip install '.[cuda{min(version, 13)}]' in a checkout of numba-groth16"
    if importlib.util.find_spec("numba_cuda") is None:
        raise DeviceError(f"there is an NVIDIA GPU but numba-cuda is not installed: {remedy}")
    try:
        cuda = numba_cuda()
        cuda.cudadrv.nvvm.NVVM()
        toolkit = cuda.cudadrv.runtime.get_version()[0]
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise DeviceError(f"the CUDA compiler does not load ({reason}): {remedy}") from error
    if toolkit > version:
        raise DeviceError(f"the CUDA {toolkit} compiler is installed but the driver runs only CUDA {version}: {remedy}")


@functools.cache
def _gpu(index: int) -> Device:
    count = gpu_count()
    if index >= count:
        raise DeviceError(f"there is no cuda:{index}: the driver shows {count} GPU{'s' * (count != 1)}, from cuda:0")
    _check_compiler()
    device = CudaDevice(index)
    if device.capability < _OLDEST_CAPABILITY:
        raise DeviceError(f"{device.description} is too old: compute capability 7.5 (Turing) or later is needed")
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
    except _NoGpuError:
        return _cpu()
    except DeviceError as error:
        warnings.warn(f"using the CPU, because {error}", UnusableGpuWarning, stacklevel=2)
        return _cpu()
