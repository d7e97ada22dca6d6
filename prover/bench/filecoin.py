"""Filecoin's real circuits, timed from vanilla proofs in host memory to verified SNARKs, with the key loaded."""

import dataclasses
import functools
import gc
import statistics
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from field.device import Device
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.proofs import details_of, median_run, open_prover, prediction_of, traced
from prover.bench.usage import MemoryWatch
from prover.errors import InputError
from prover.filecoin import Shape, Statement, fabricate, prove, public_inputs, read_job, setup_srs
from prover.filecoin.circuits import circuit_for
from prover.filecoin.keys import SRS_NAME, development_folder, key_path
from prover.filecoin.parameters import CURVE, SECTOR_SIZES, SIZE_NAMES, kind_named, sector_size_named
from prover.filecoin.vanilla.fabricate import fabricate_for_timing
from prover.files.output import open_outputs
from prover.files.source import file_error
from prover.formats.bellman.params import verifying_key_to_bytes
from prover.pipeline.prover import Prover
from prover.protocol.aggregate.public import aggregate
from prover.protocol.key import KeySource
from prover.protocol.keygen.setup import SeededSetup
from prover.r1cs.source import system_of
from prover.timeline.timeline import Timeline

_NON_INTERACTIVE = "filecoin-ni-porep"
_USUAL_REPEATS = 3
_REPEATS = {"filecoin-winning": 15, _NON_INTERACTIVE: 1}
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


def run_job(
    prover: Prover,
    statement: Statement,
    vanilla: list[bytes],
    most_partitions: int | None = None,
    keys: Path | None = None,
) -> _Run:
    """Of the whole proof, or of its first partitions."""
    results = []

    def read_and_prove() -> None:
        with prover.synthesis():
            seconds, job = timed(lambda: read_job(statement, vanilla, prover=prover))
        partitions = range(job.partition_count)[:most_partitions] if most_partitions else None
        results.append((seconds, job.statement, prove(job, prover, partitions, keys=keys)))

    return _Run(traced(prover, read_and_prove), *results[0])


def _prepare_aggregation(prover: Prover, warm_up: _Run, vk: bytes, count: int, keys: Path) -> float:
    """Writes the .vk and an SRS into `keys`. Returns the seconds that aggregating `count` proofs takes by itself."""
    key_path(warm_up.statement.shape, keys, ".vk").write_bytes(vk)
    srs = setup_srs(keys, count, device=prover.device)
    claims = public_inputs(warm_up.statement)[:1] * count, warm_up.proof[: CURVE.proof_bytes] * count
    seconds = [timed(lambda: aggregate(vk, *claims, srs, device=prover.device))[0] for _ in range(2)]
    return seconds[-1]


def as_given(statement: Statement, vanilla: list[bytes]) -> tuple[Statement, list[bytes]]:
    """Without what a prover learns only from the vanilla proofs."""
    return dataclasses.replace(statement, sectors=None, comm_r=None, comm_d=None, ticket=None, seed=None), vanilla


def _paths_to_save(folder: Path, shape: Shape, non_interactive: bool) -> list[Path]:
    if non_interactive and shape.sector_size != SECTOR_SIZES[0]:
        raise InputError("above 2KiB, a fabricated non-interactive PoRep verifies nowhere else: leave out --save")
    development_folder(folder)
    name = "ni-" * non_interactive + shape.key_name
    keys = [key_path(shape, folder, ".vk"), *[folder / SRS_NAME] * non_interactive]
    for path in keys:
        if path.exists() and not (folder / f"{name}.json").exists():
            raise file_error(path, "would be replaced, but is not this benchmark's", "give --save another folder")
    return [folder / f"{name}.json", folder / f"{name}.proof", *keys]


def bench_filecoin(name: str, device: Device, options: BenchOptions) -> Measurement:
    """Each run has an input of its own. `save` gets what verifies the last one."""
    non_interactive = name == _NON_INTERACTIVE
    shape = Shape(kind_named(name.rpartition("-")[2]), sector_size_named(options.sector_size))
    repeats = options.repeats or _REPEATS.get(name, _USUAL_REPEATS)
    saved = _paths_to_save(options.save, shape, non_interactive) if options.save else []
    if not device.is_gpu and shape.kind != "winning" and shape.sector_size >= _LEAST_SLOW_SIZE:
        warnings.warn(
            f"a {shape} needs tens of GiB, and is slow without a GPU; for a quick run, add --sector-size 2KiB",
            stacklevel=2,
        )
    makers: list[Any] = [fabricate, *[fabricate_for_timing if non_interactive else fabricate] * repeats]
    compared = {}
    with MemoryWatch(device) as watch, TemporaryDirectory() as folder:
        keys = Path(folder)
        fabricating, (warm_up, *inputs) = timed(
            lambda: [as_given(*make(shape, seed, device=device)) for seed, make in enumerate(makers)]
        )
        building, circuit = timed(lambda: circuit_for(shape.kind, shape.sector_size))
        seeding, key = timed(functools.partial(development_key, shape, device))
        gc.collect()  # compiling leaves cycles, which hold the setup's vectors on the device
        loading, prover = timed(functools.partial(open_prover, key, circuit, device, options))
        vk = verifying_key_to_bytes(key.shape.header)
        del key  # its scalars are as large as several witnesses
        gc.collect()
        with prover:
            first = run_job(prover, *warm_up, _WARM_UP_PARTITIONS)
            if non_interactive:
                count = inputs[0][0].partition_count
                compared["aggregate_seconds"] = _prepare_aggregation(prover, first, vk, count, keys)
                compared["interactive_seconds"] = run_job(prover, *warm_up).traced[0]
            setup_peak = watch.restart()  # a provider loads the key from a file, and never holds its scalars
            runs = [run_job(prover, *given, keys=keys) for given in inputs]
            streamed = prover.memory_plan.streamed_bytes
        srs = (keys / SRS_NAME).read_bytes() if non_interactive else b""
    with open_outputs(saved) as files:
        for file, content in zip(files, (runs[-1].statement.to_bytes(), runs[-1].proof, vk, srs), strict=False):
            file.write(content)
    timeline = median_run([run.traced for run in runs])
    details: dict[str, Any] = {
        "sector_size": SIZE_NAMES[shape.sector_size],
        "proofs": runs[-1].statement.partition_count,
        "constraints": circuit.structure.constraint_count,
        "read_seconds": statistics.median(run.read_seconds for run in runs),
        **compared,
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
    return Measurement(name, prover.domain_size.bit_length() - 1, seconds, True, device, details, timeline)
