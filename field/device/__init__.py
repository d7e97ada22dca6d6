"""Where kernels run. Kernel modules import `kernel`, `kinds` and `language` directly, so that a change to a device
does not make them compile again."""

from field.device.base import Device, DeviceArray, DeviceError, Event, OutOfMemoryError, Stream
from field.device.cpu import run_on_host
from field.device.selection import UnusableGpuWarning, get_device

__all__ = [
    "Device",
    "DeviceArray",
    "DeviceError",
    "Event",
    "OutOfMemoryError",
    "Stream",
    "UnusableGpuWarning",
    "get_device",
    "run_on_host",
]
