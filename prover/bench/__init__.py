"""Workloads and measurements. Every benchmark checks the results that it times."""

import dataclasses
import functools
import warnings
from collections.abc import Callable

from field.device import Device, get_device
from prover.bench.ceremony import bench_ceremony, bench_derive, bench_points
from prover.bench.circom import bench_circom
from prover.bench.filecoin import NON_INTERACTIVE, bench_filecoin
from prover.bench.kernels import bench_msm, bench_ntt
from prover.bench.measurement import BenchOptions, Measurement
from prover.bench.proofs import bench_files, bench_workload, workload_memory
from prover.bench.sha256 import bench_sha256
from prover.errors import InputError
from prover.extras import require_extra
from prover.filecoin.parameters import KINDS
from prover.formats.bellman.assignment import AssignmentFile
from prover.memory.budget import chosen_card

__all__ = ["BENCHMARKS", "BenchOptions", "Measurement", "run_benchmark", "workload_memory"]


def _bench_serving(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    from prover.bench.serving import bench_serving  # no other benchmark needs the service

    return bench_serving(name, log_size, device, options)


def _bench_curio(device: Device, options: BenchOptions) -> Measurement:
    require_extra("serve")
    from prover.bench.curio import bench_curio

    return bench_curio(device, options)


_SIZED = {
    "msm-g1": bench_msm,
    "msm-g2": bench_msm,
    "ntt": bench_ntt,
    "ntt-coset": bench_ntt,
    "ntt-natural": bench_ntt,
    "ntt-g1": bench_points,
    "multiples": bench_points,
    "ceremony": bench_ceremony,
    "partition": bench_workload,
    "pipeline": bench_workload,
    "serving": _bench_serving,
}
_FILECOIN = {f"filecoin-{kind}": functools.partial(bench_filecoin, kind) for kind in (*KINDS, NON_INTERACTIVE)}
_UNSIZED: dict[str, Callable[[Device, BenchOptions], Measurement]] = {
    "sha256": bench_sha256,
    "files": bench_files,
    "circom": bench_circom,
    **_FILECOIN,
    "filecoin-curio": _bench_curio,
    "filecoin-derive": bench_derive,
}
BENCHMARKS = (*_SIZED, *_UNSIZED)
_LARGEST_LOG_SIZE = 30

_ALWAYS_USED = {"device", "repeats", "progress"}
_ON_ANY_CURVE = {*_SIZED, "sha256"}
_PROVING = {"host_memory", "gpu_memory", "card", "transfer", "overlap"}
_USED = {
    **dict.fromkeys(("msm-g1", "msm-g2"), frozenset({"scalars", "card"})),
    **dict.fromkeys(("partition", "pipeline"), _PROVING | {"producers", "busy_python", "start", "shape", "save"}),
    "serving": {"host_memory", "gpu_memory", "start", "shape", "save"},
    "sha256": _PROVING | {"blocks", "save"},
    **dict.fromkeys(_FILECOIN, _PROVING | {"sector_size", "save"}),
    "filecoin-curio": _PROVING - {"card"} | {"sector_size"},
    "filecoin-derive": {"host_memory", "gpu_memory", "sector_size", "save"},
    "ceremony": {"gpu_memory", "r1cs"},
    "files": _PROVING | {"key", "witness", "r1cs"},
    "circom": _PROVING | {"key", "calculator", "inputs", "r1cs"},
}
_FLAGS = {"start": "from", "overlap": "no-overlap"}


def _warn_of_unused(name: str, options: BenchOptions) -> None:
    used = _ALWAYS_USED.union(_USED.get(name, ()), ["curve"] * (name in _ON_ANY_CURVE))
    for option in dataclasses.fields(options):
        if option.name not in used and getattr(options, option.name) != option.default:
            flag = _FLAGS.get(option.name, option.name.replace("_", "-"))
            warnings.warn(f"{name} has no use for --{flag}", stacklevel=3)


def run_benchmark(name: str, log_size: int | None, options: BenchOptions) -> Measurement:
    if name not in BENCHMARKS:
        raise InputError(f"unknown benchmark {name!r}: choose {', '.join(BENCHMARKS)}")
    if options.producers < 0 or (options.producers and name != "pipeline"):
        raise InputError("--producers is a number of threads, and is for the pipeline benchmark")
    writes_assignments = options.start == "assignment" and (name == "serving" or options.save) and name in _SIZED
    if writes_assignments and options.chosen_curve != AssignmentFile.curve:
        raise InputError(f"an assignment .npz is on {AssignmentFile.curve}: add --from witness")
    options = dataclasses.replace(options, card=chosen_card(options.card))
    _warn_of_unused(name, options)
    if name in _UNSIZED:
        measurement = _UNSIZED[name](get_device(options.device), options)
    elif log_size is None or not 0 <= log_size <= _LARGEST_LOG_SIZE:
        raise InputError(f"{name} needs a log size from 0 to {_LARGEST_LOG_SIZE}")
    elif log_size > (curve := options.chosen_curve).two_adicity and not name.startswith("msm"):
        raise InputError(f"a domain on {curve} has at most 2^{curve.two_adicity} points")
    else:
        measurement = _SIZED[name](name, log_size, get_device(options.device), options)
    if name in _ON_ANY_CURVE:
        measurement.details["curve"] = options.chosen_curve.name
    return measurement
