"""Where kernels run. Kernel modules import `kernel`, `kinds` and `language` directly, so that a change to a device
does not make them compile again."""

from field.device.base import Device, DeviceError, OutOfMemoryError
from field.device.selection import UnusableGpuWarning, get_device

__all__ = ["Device", "DeviceError", "OutOfMemoryError", "UnusableGpuWarning", "get_device"]
