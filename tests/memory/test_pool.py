"""The pool where the system pins less than the budget allows, as WSL does."""

import pytest

from field.device.base import PinningError
from field.device.cpu import CpuDevice
from field.fields import Fr
from prover.memory.budget import Budget
from prover.memory.pool import Pool


class PinsTwice(CpuDevice):
    left = 2

    def pinned(self, kind, length):
        self.left -= 1
        if self.left < 0:
            raise PinningError("no room")
        return super().pinned(kind, length)


def test_a_borrower_waits_for_buffers_that_cannot_be_pinned_anew():
    pool = Pool(Budget(PinsTwice(), "1MiB", None), Fr, 4, pinned=True)
    first = pool.lend(2)
    with pytest.raises(TimeoutError):
        pool.lend(1, timeout=0)
    with pytest.raises(PinningError):
        pool.lend(3, timeout=0)
    first.release()
    assert len(pool.lend(2, timeout=0).buffers) == 2
