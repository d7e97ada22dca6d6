"""Sizes as users write them, and the limits that a container sets."""

import os

import pytest

from field.device.host import core_count, host_memory
from prover import InputError
from prover.memory.budget import format_size, parse_size

GIB = 2**30


@pytest.mark.parametrize(
    ("text", "size"),
    [(7, 7), ("512", 512), ("16GiB", 16 * GIB), ("16g", 16 * GIB), (" 1.5 GB ", 15 * 10**8), ("2Ti", 2**41)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "GiB", "0", 0, -1, "1e9", "16 gigs", "1,5G", "nan", True])
def test_what_is_not_a_size(text):
    with pytest.raises(InputError, match="is not a size of memory"):
        parse_size(text)


def test_a_printed_size_is_enough_and_little_more():
    for size in (2**bit + step for bit in range(1, 48) for step in (-1, 0, 1, 12345)):
        assert size <= parse_size(format_size(size)) <= size * 1.01


def machine(root, groups, files):
    meminfo = f"MemTotal: {64 * 2**20} kB\nMemAvailable: {40 * 2**20} kB\nHugePages_Total: 0\n"
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/meminfo": meminfo, "proc/self/cgroup": groups, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}".rstrip() + "\n")
    return root


def version_2(folder, limit):
    statistics = f"anon {GIB}\nactive_file {GIB}\ninactive_file {GIB}"
    return {f"{folder}/memory.max": limit, f"{folder}/memory.current": 3 * GIB, f"{folder}/memory.stat": statistics}


def version_1(limit):
    statistics = f"total_active_file 0\ntotal_inactive_file {GIB}"
    files = {"limit_in_bytes": limit, "usage_in_bytes": 3 * GIB, "stat": statistics}
    return {f"memory/memory.{name}": text for name, text in files.items()}


@pytest.mark.parametrize(
    ("groups", "files", "available", "total"),
    [
        ("0::/", {}, 40, 64),
        ("0::/", version_2(".", "max"), 40, 64),
        ("0::/", version_2(".", 8 * GIB), 7, 8),
        ("0::/pod/job", version_2("pod", 4 * GIB) | version_2("pod/job", 8 * GIB), 3, 4),
        ("0::/pod", version_2("other", 4 * GIB), 40, 64),
        ("4:memory:/docker/unmounted\n3:cpu,cpuacct:/", version_1(8 * GIB), 6, 8),
        ("4:memory:/", version_1(2**63 - 4096), 40, 64),
        ("0::/", version_2(".", "max") | {"memory.high": 16 * GIB}, 15, 16),
        ("0::/", version_2(".", 8 * GIB) | {"memory.high": 0}, 0, 0),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 16 * GIB, "memory/memory.usage_in_bytes": GIB}, 15, 16),
    ],
)
def test_memory_follows_the_tightest_limit(tmp_path, groups, files, available, total):
    assert host_memory(machine(tmp_path, groups, files)) == (available * GIB, total * GIB)


def test_memory_without_proc(tmp_path):
    assert host_memory(tmp_path) == (os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),) * 2


@pytest.mark.parametrize(("quota", "cores"), [("max", 16), (250_000, 3), (10_000, 1), (6_400_000, 16)])
def test_cores_follow_an_ancestors_quota(tmp_path, monkeypatch, quota, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    files = {"pod/cpu.max": f"{quota} 100000", "pod/job/cpu.max": "max 100000"}
    assert core_count(machine(tmp_path, "0::/pod/job", files)) == cores
    files = {"cpu,cpuacct/cpu.cfs_quota_us": -1 if quota == "max" else quota, "cpu,cpuacct/cpu.cfs_period_us": 100000}
    assert core_count(machine(tmp_path, "3:cpu,cpuacct:/docker/unmounted", files)) == cores
