"""Workloads and measurements. Every benchmark checks the results that it times."""

import dataclasses
import pkgutil
import warnings

from field.device import get_device
from prover.bench.measurement import BenchOptions, Measurement
from prover.bench.proofs import workload_memory
from prover.errors import InputError
from prover.extras import require_extra
from prover.filecoin.parameters import KINDS
from prover.formats.bellman.assignment import AssignmentFile
from prover.memory.budget import chosen_card

__all__ = ["BENCHMARKS", "BenchOptions", "Measurement", "run_benchmark", "workload_memory"]


_BUDGETS = "host_memory", "gpu_memory"
_PROVING = *_BUDGETS, "transfer", "overlap"
_WORKLOAD = "start", "shape", "save"
_SIZED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("msm-g1", "msm-g2"), ("kernels:bench_msm", "scalars", "card")),
    **dict.fromkeys(("ntt", "ntt-coset", "ntt-natural"), ("kernels:bench_ntt",)),
    **dict.fromkeys(("ntt-g1", "multiples"), ("ceremony:bench_points",)),
    "ceremony": ("ceremony:bench_ceremony", "gpu_memory", "r1cs"),
    "partition": ("proofs:bench_workload", *_PROVING, "card", *_WORKLOAD, "busy_python"),
    "pipeline": ("proofs:bench_workload", *_PROVING, "card", *_WORKLOAD, "busy_python", "producers"),
    "serving": ("serving:bench_serving", *_BUDGETS, *_WORKLOAD),
}
"""Each one's function, which is imported only if it runs, and then the options that it uses."""
_FILECOIN = "filecoin:bench_filecoin", *_PROVING, "card", "sector_size", "save"
_ALL = _SIZED | {
    "sha256": ("sha256:bench_sha256", *_PROVING, "card", "blocks", "save"),
    "files": ("proofs:bench_files", *_PROVING, "card", "key", "witness", "r1cs"),
    "circom": ("circom:bench_circom", *_PROVING, "card", "key", "calculator", "inputs", "r1cs"),
    **{f"filecoin-{kind}": _FILECOIN for kind in (*KINDS, "ni-porep")},
    "filecoin-curio": ("curio:bench_curio", *_PROVING, "sector_size"),
    "filecoin-derive": ("ceremony:bench_derive", *_BUDGETS, "sector_size", "save"),
}
BENCHMARKS = tuple(_ALL)
_LARGEST_LOG_SIZE = 30
_ON_ANY_CURVE = {*_SIZED, "sha256"}
_FLAGS = {"start": "from", "overlap": "no-overlap"}


def _warn_of_unused(name: str, options: BenchOptions) -> None:
    used = {"device", "repeats", "progress", *_ALL[name][1:], *["curve"] * (name in _ON_ANY_CURVE)}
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
    if name == "filecoin-curio":
        require_extra("serve")
    function = pkgutil.resolve_name(f"{__name__}.{_ALL[name][0]}")
    if name not in _SIZED:
        measurement: Measurement = function(name, get_device(options.device), options)
    elif log_size is None or not 0 <= log_size <= _LARGEST_LOG_SIZE:
        raise InputError(f"{name} needs a log size from 0 to {_LARGEST_LOG_SIZE}")
    elif log_size > (curve := options.chosen_curve).two_adicity and not name.startswith("msm"):
        raise InputError(f"a domain on {curve} has at most 2^{curve.two_adicity} points")
    else:
        measurement = function(name, log_size, get_device(options.device), options)
    if name in _ON_ANY_CURVE:
        measurement.details["curve"] = options.chosen_curve.name
    return measurement
