"""What the host offers this process: cores and memory within a container's limits, another Python, and a GPU."""

import contextlib
import ctypes
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from field.integers import ceil_div

_MEMORY_LIMITS = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),  # above it the group is throttled, and pinned memory is never reclaimed
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
"""The files of a limit and of its usage, and the prefix of its lines in memory.stat."""


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, for cgroup v2 and v1."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / folder for folder in (group, *group.parents))


def _fields(path: Path) -> dict[str, int]:
    return {name.rstrip(":"): int(value) for name, value, *_ in map(str.split, path.read_text().splitlines())}


def _number(path: Path) -> int:
    return int(path.read_text())


def core_count(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups("cpu", root):
        for files in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with contextlib.suppress(OSError, ValueError):
                quota, period = (int(word) for file in files for word in (group / file).read_text().split())
                if quota > 0:  # "max" and -1 are no limit
                    cores = min(cores, ceil_div(quota, period))
    return cores


def host_memory(root: Path = Path("/")) -> tuple[int, int]:
    """Available and total bytes. The page cache counts as available."""
    try:
        kibibytes = _fields(root / "proc/meminfo")
        available, total = 1024 * kibibytes["MemAvailable"], 1024 * kibibytes["MemTotal"]
    except (OSError, KeyError):
        available = total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _control_groups("memory", root):
        for limit_file, usage_file, prefix in _MEMORY_LIMITS:
            with contextlib.suppress(OSError, ValueError):
                limit = _number(group / limit_file)
                available, total = min(available, limit), min(total, limit)
                available = min(available, limit - _number(group / usage_file) + _page_cache(group, prefix))
    return max(0, available), total


def _page_cache(group: Path, prefix: str) -> int:
    try:
        statistics = _fields(group / "memory.stat")
        return statistics[f"{prefix}inactive_file"] + statistics[f"{prefix}active_file"]
    except (OSError, KeyError):  # gVisor has limits, but no statistics
        return 0


def python_command(*arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command and environment of a Python that finds the same modules as this one."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path)}
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask sets it, and every large temporary then costs a system call
    return [sys.executable, "-P", *arguments], environment


def start_gpu_early(device: str) -> None:
    """Starts the driver and a context on a thread, which takes about as long as the caller's import of Numba.

    A failure is left for `get_device` to meet again and explain. A process must not fork after this.
    """
    if not (match := re.fullmatch(r"auto|cuda(?::([0-9]{1,4}))?", device)):
        return

    def start(library: ctypes.CDLL) -> None:
        handle, context = ctypes.c_int(), ctypes.c_void_p()
        if library.cuInit(0) == 0 and library.cuDeviceGet(ctypes.byref(handle), int(match[1] or 0)) == 0:
            library.cuDevicePrimaryCtxRetain(ctypes.byref(context), handle)

    with contextlib.suppress(OSError, RuntimeError):  # no driver, or no room for a thread
        # Not a daemon: the driver's exit handlers must not run while it is starting.
        threading.Thread(target=start, args=[ctypes.CDLL("libcuda.so.1")], name="groth16 CUDA start").start()
