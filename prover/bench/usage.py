"""Peak memory by the system's own counts, not by the budget's."""

import resource
import sys
import threading
from typing import Self

import psutil

from field.device import Device

_INTERVAL = 0.05


class MemoryWatch:
    """The driver's count is of the whole GPU, sampled; the host's is this process's largest resident size so far."""

    def __init__(self, device: Device) -> None:
        self.peak_host = self.peak_device = 0
        self._device = device
        self._stop = threading.Event()
        self._is_restarted = False
        self._thread = threading.Thread(target=self._sample, name="memory watch", daemon=True)

    def _sample(self) -> None:
        while not self._stop.wait(_INTERVAL):
            self._sample_once()

    def _sample_once(self) -> None:
        if self._is_restarted:
            self.peak_host = max(self.peak_host, psutil.Process().memory_info().rss)
        if self._device.is_gpu:
            free, total = self._device.memory()
            self.peak_device = max(self.peak_device, total - free)

    def restart(self) -> int:
        """Forgets both peaks, and returns the host's. The system's own cannot be reset, so now it is sampled too."""
        self._is_restarted = True
        self.peak_device = 0
        self._sample_once()
        return _largest_resident_size()

    def __enter__(self) -> Self:
        self._sample_once()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        if self._is_restarted:
            self._sample_once()
        else:
            self.peak_host = _largest_resident_size()


def _largest_resident_size() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
