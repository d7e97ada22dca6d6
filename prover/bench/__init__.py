"""Workloads and measurements. Every benchmark checks the results that it times."""

from field.device import Device, get_device
from prover.bench.kernels import bench_msm, bench_ntt
from prover.bench.measurement import BenchOptions, Measurement
from prover.bench.proofs import bench_files, bench_workload
from prover.bench.sha256 import bench_sha256
from prover.errors import InputError

__all__ = ["BENCHMARKS", "BenchOptions", "Measurement", "run_benchmark"]


def _bench_serving(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    from prover.bench.serving import bench_serving  # no other benchmark needs the service

    return bench_serving(name, log_size, device, options)


_SIZED = {
    "msm-g1": bench_msm,
    "msm-g2": bench_msm,
    "ntt": bench_ntt,
    "ntt-coset": bench_ntt,
    "partition": bench_workload,
    "pipeline": bench_workload,
    "serving": _bench_serving,
}
_UNSIZED = {"sha256": bench_sha256, "files": bench_files}
BENCHMARKS = (*_SIZED, *_UNSIZED)
_LARGEST_LOG_SIZE = 30


def run_benchmark(name: str, log_size: int | None, options: BenchOptions) -> Measurement:
    if name not in BENCHMARKS:
        raise InputError(f"unknown benchmark {name!r}: choose {', '.join(BENCHMARKS)}")
    if name in _UNSIZED:
        return _UNSIZED[name](get_device(options.device), options)
    if log_size is None or not 0 <= log_size <= _LARGEST_LOG_SIZE:
        raise InputError(f"{name} needs a log size from 0 to {_LARGEST_LOG_SIZE}")
    return _SIZED[name](name, log_size, get_device(options.device), options)
