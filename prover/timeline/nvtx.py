"""Spans as NVTX ranges, while Nsight runs the program."""

import os
import warnings
from typing import Any

DOMAIN = "groth16"


def _domain() -> Any:
    """None unless a profiler listens. It names its library in this variable, which is where NVTX itself looks."""
    if not os.environ.get("NVTX_INJECTION64_PATH"):
        return None
    try:
        import nvtx
    except ImportError:
        warnings.warn("the profiler gets no ranges from numba-groth16: pip install nvtx", stacklevel=1)
        return None
    return nvtx.get_domain(DOMAIN)


profiler = _domain()


def start_range(name: str) -> Any:
    return profiler.start_range(profiler.get_event_attributes(name))


def end_range(started: Any) -> None:
    profiler.end_range(started)
