"""Filecoin's real circuits, timed from vanilla proofs in host memory to verified SNARKs, with the key loaded."""

import dataclasses
import functools
import gc
import statistics
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from field.device import Device
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.proofs import details_of, median_run, open_prover, prediction_of, traced
from prover.bench.usage import MemoryWatch
from prover.filecoin import Shape, Statement, fabricate, prove, read_job
from prover.filecoin.circuits import circuit_for
from prover.filecoin.keys import development_folder, key_path
from prover.filecoin.parameters import SIZE_NAMES, Kind, sector_size_named
from prover.files.output import open_outputs
from prover.files.source import file_error
from prover.formats.bellman.params import verifying_key_to_bytes
from prover.pipeline.prover import Prover
from prover.protocol.key import KeySource
from prover.protocol.keygen.setup import SeededSetup
from prover.r1cs.source import system_of
from prover.timeline.timeline import Timeline

_REPEATS, _WINNING_REPEATS = 3, 15
_WARM_UP_PARTITIONS = 2
_LEAST_SLOW_SIZE = 32 << 30


class _Run(NamedTuple):
    traced: tuple[float, Timeline]
    read_seconds: float
    statement: Statement
    proof: bytes


def development_key(shape: Shape, device: Device) -> KeySource:
    """Its secrets follow from a seed, and its points are computed as they load."""
    circuit = circuit_for(shape.kind, shape.sector_size)
    return SeededSetup(device.stream(), system_of(circuit), derived=True)


def run_job(prover: Prover, statement: Statement, vanilla: list[bytes], most_partitions: int | None = None) -> _Run:
    results = []

    def read_and_prove() -> None:
        with prover.synthesis():
            seconds, job = timed(lambda: read_job(statement, vanilla, prover=prover))
        results.append((seconds, job.statement, prove(job, prover, range(job.partition_count)[:most_partitions])))

    return _Run(traced(prover, read_and_prove), *results[0])


def as_given(statement: Statement, vanilla: list[bytes]) -> tuple[Statement, list[bytes]]:
    """Without what a prover learns only from the vanilla proofs."""
    return dataclasses.replace(statement, sectors=None, comm_r=None, comm_d=None, ticket=None, seed=None), vanilla


def _paths_to_save(folder: Path, shape: Shape) -> list[Path]:
    development_folder(folder)
    paths = [folder / f"{shape.key_name}.json", folder / f"{shape.key_name}.proof", key_path(shape, folder, ".vk")]
    if paths[-1].exists() and not paths[0].exists():
        raise file_error(paths[-1], "would be replaced, but is no benchmark's", "give --save another folder")
    return paths


def bench_filecoin(kind: Kind, device: Device, options: BenchOptions) -> Measurement:
    """Each run has an input of its own. `save` gets the last one's statement and proof, and the .vk."""
    shape = Shape(kind, sector_size_named(options.sector_size))
    repeats = options.repeats or (_WINNING_REPEATS if shape.kind == "winning" else _REPEATS)
    if not device.is_gpu and shape.kind != "winning" and shape.sector_size >= _LEAST_SLOW_SIZE:
        warnings.warn(
            f"a {shape} needs tens of GiB, and is slow without a GPU; for a quick run, add --sector-size 2KiB",
            stacklevel=2,
        )
    saved = _paths_to_save(options.save, shape) if options.save else []
    make = functools.partial(fabricate, shape, device=device)
    with MemoryWatch(device) as watch:
        fabricating, (warm_up, *inputs) = timed(lambda: [as_given(*make(seed)) for seed in range(1 + repeats)])
        building, circuit = timed(lambda: circuit_for(shape.kind, shape.sector_size))
        seeding, key = timed(functools.partial(development_key, shape, device))
        gc.collect()  # compiling leaves cycles, which hold the setup's vectors on the device
        loading, prover = timed(functools.partial(open_prover, key, circuit, device, options))
        vk = verifying_key_to_bytes(key.shape.header)
        del key  # its scalars are as large as several witnesses
        gc.collect()
        with prover:
            run_job(prover, *warm_up, _WARM_UP_PARTITIONS)
            setup_peak = watch.restart()  # a provider loads the key from a file, and never holds its scalars
            runs = [run_job(prover, *given) for given in inputs]
            streamed = prover.memory_plan.streamed_bytes
    with open_outputs(saved) as files:
        for file, content in zip(files, (runs[-1].statement.to_bytes(), runs[-1].proof, vk), strict=False):
            file.write(content)
    timeline = median_run([run.traced for run in runs])
    details: dict[str, Any] = {
        "sector_size": SIZE_NAMES[shape.sector_size],
        "proofs": runs[-1].statement.partition_count,
        "constraints": circuit.structure.constraint_count,
        "read_seconds": statistics.median(run.read_seconds for run in runs),
        **details_of(timeline, watch),
        **prediction_of(timeline),
        "streamed_bytes": streamed,
        "setup_peak_host_bytes": setup_peak,
        "fabricate_seconds": fabricating,
        "build_seconds": building,
        "setup_seconds": seeding + loading,
    }
    # `prove` raises unless each proof has verified, with the public inputs that follow from the statement.
    seconds = [run.traced[0] for run in runs]
    return Measurement(
        f"filecoin-{kind}", prover.domain_size.bit_length() - 1, seconds, True, device, details, timeline
    )
