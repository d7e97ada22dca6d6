"""Where kernels run. Kernel modules import `kernel`, `kinds` and `language` directly, so that a change to a device
does not make them compile again."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names

if TYPE_CHECKING:
    from field.device.base import Device, DeviceError, OutOfMemoryError
    from field.device.selection import UnusableGpuWarning, get_device

# Imported on first use: `compiling.cache` needs no Numba.
__getattr__, __dir__, __all__ = lazy_names(__name__)
