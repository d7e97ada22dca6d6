"""Timing for the notebooks."""

import math
import time

from field import get_device

# On the CPU, all cores' time together: other programs disturb it far less than they do the clock.
_clock, CLOCK = (time.perf_counter, "time") if get_device().is_gpu else (time.process_time, "processor time")


def best_seconds(calls, rounds=5):
    """The least time of each call in a dict. They take turns, so that a slow spell cannot fall on one alone."""
    best = dict.fromkeys(calls, math.inf)
    for call in calls.values():
        call()  # which compiles its kernels
    for _ in range(rounds):
        for name, call in calls.items():
            start = _clock()
            call()
            best[name] = min(best[name], _clock() - start)
    return best
