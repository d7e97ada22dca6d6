"""Workloads and measurements. Every benchmark checks the results that it times."""

from collections.abc import Iterator

from field.device import get_device
from prover.bench.kernels import bench_msm, bench_ntt
from prover.bench.measurement import BenchOptions, Measurement
from prover.bench.proofs import bench_files, bench_workload
from prover.bench.sha256 import bench_sha256
from prover.errors import InputError

__all__ = ["BENCHMARKS", "BenchOptions", "Measurement", "run_benchmark"]

_SIZED = {
    "msm-g1": bench_msm,
    "msm-g2": bench_msm,
    "ntt": bench_ntt,
    "ntt-coset": bench_ntt,
    "partition": bench_workload,
    "pipeline": bench_workload,
}
BENCHMARKS = (*_SIZED, "sha256", "files")
_LARGEST_LOG_SIZE = 30


def run_benchmark(name: str, log_size: int | None, options: BenchOptions) -> Iterator[Measurement]:
    if name not in BENCHMARKS:
        raise InputError(f"unknown benchmark {name!r}: choose {', '.join(BENCHMARKS)}")
    if name == "files":
        yield bench_files(get_device(options.device), options)
    elif name == "sha256":
        yield bench_sha256(get_device(options.device), options)
    elif log_size is None or not 0 <= log_size <= _LARGEST_LOG_SIZE:
        raise InputError(f"{name} needs a log size from 0 to {_LARGEST_LOG_SIZE}")
    else:
        yield _SIZED[name](name, log_size, get_device(options.device), options)
