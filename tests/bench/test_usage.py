import numpy as np

from field import get_device
from prover.bench.usage import MemoryWatch


def test_a_restarted_watch_forgets_what_was_freed_before():
    with MemoryWatch(get_device("cpu")) as watch:
        freed = np.ones(256 << 20, np.uint8).nbytes
        earlier = watch.restart()
        kept = np.ones(64 << 20, np.uint8)
    assert kept.nbytes < watch.peak_host < earlier - freed // 2
