"""Where kernels run. Kernel modules import `kernel`, `kinds` and `language` directly, so that a change to a device
does not make them compile again."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names

if TYPE_CHECKING:
    from field.device.base import Device, DeviceError, OutOfMemoryError
    from field.device.selection import UnusableGpuWarning, get_device

__all__ = ["Device", "DeviceError", "OutOfMemoryError", "UnusableGpuWarning", "get_device"]

# Imported on first use: `cache` needs no Numba.
_MODULES = {
    **dict.fromkeys(("Device", "DeviceError", "OutOfMemoryError"), "base"),
    **dict.fromkeys(("UnusableGpuWarning", "get_device"), "selection"),
}
__getattr__ = lazy_names(__name__, _MODULES)
