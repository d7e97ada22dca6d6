"""What the host offers this process: cores and memory, container limits included, and another Python."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path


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


def core_count(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups("cpu", root):
        with contextlib.suppress(OSError, ValueError):  # "max" is no limit
            quota, period = map(int, (group / "cpu.max").read_text().split())
            cores = min(cores, math.ceil(quota / period))
    return cores


def host_memory(root: Path = Path("/")) -> tuple[int, int]:
    """Available and total bytes. The page cache counts as available."""
    try:
        kibibytes = _fields(root / "proc/meminfo")
        available, total = 1024 * kibibytes["MemAvailable"], 1024 * kibibytes["MemTotal"]
    except (OSError, KeyError):
        available = total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _control_groups("memory", root):
        for limit_file, usage_file, prefix in (
            ("memory.max", "memory.current", ""),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ):
            with contextlib.suppress(OSError, ValueError, KeyError):
                limit, usage = int((group / limit_file).read_text()), int((group / usage_file).read_text())
                statistics = _fields(group / "memory.stat")
                cache = statistics[f"{prefix}inactive_file"] + statistics[f"{prefix}active_file"]
                available, total = min(available, limit - usage + cache), min(total, limit)
    return available, total


def python_command(*arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command and environment of a Python that finds the same modules as this one."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path)}
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask sets it, and every large temporary then costs a system call
    return [sys.executable, "-P", *arguments], environment
