"""A CPU device on which a missing wait, or a read of memory that was never written, gives a wrong result."""

import random
import time

import numpy as np

from field.device.cpu import CpuDevice, CpuStream

POISON = 0xA5


class PausingStream(CpuStream):
    def __init__(self, device, name):
        super().__init__(device, name)
        self._delays = random.Random(f"{device.seed} {name}")

    def _enqueue(self, task):
        def after_a_pause():
            if self._delays.random() < 0.1:
                time.sleep(self._delays.random() * 0.004)
            task()

        super()._enqueue(after_a_pause)


class ChaoticDevice(CpuDevice):
    """Its streams pause at random, and its new memory is poisoned."""

    def __init__(self, seed):
        super().__init__()
        self.seed = seed

    def pinned(self, kind, length):
        memory = super().pinned(kind, length)
        memory.view(np.uint8).fill(POISON)
        return memory

    def stream(self, name="main", urgent=False):
        return PausingStream(self, name)
