"""Makes the GPU's recordings that the notebooks plot: `python record.py FOLDER [msm] [pipeline] [sector]`."""

import contextlib
import functools
import json
import sys
from pathlib import Path
from unittest import mock

import prover
from field import FrVector, G1Vector, get_device
from msm import msm
from prover.bench import BenchOptions, filecoin
from prover.bench.proofs import PARTITIONS, Producer, median_run, open_prover, traced, workload_of
from prover.filecoin import Shape, fabricate
from prover.filecoin.circuits import circuit_for
from prover.protocol.keygen.setup import SeededSetup

DEVICE = get_device()
REPEATS = 3
# Without a GPU it only rehearses, at sizes that a CPU can do.
MSM_LOG_SIZE, PROOF_LOG_SIZE, SECTOR_BYTES = (20, 22, 32 << 30) if DEVICE.is_gpu else (10, 8, 2 << 10)
TRANSFERS = "pinned", "staged", "pageable", "register"
BUDGETS = "2560MiB", "3072MiB", "4096MiB", "8192MiB"


@contextlib.contextmanager
def slower_bus(times):
    """Sends every upload several times, so the same bytes hold the real bus that many times as long."""
    stream_type = type(DEVICE.stream())
    upload = stream_type.upload

    def repeated(*arguments, **options):
        for _ in range(times):
            upload(*arguments, **options)

    with mock.patch.object(stream_type, "upload", repeated):
        yield


def save(folder, name, runs):
    """Keeps the median of (seconds, timeline) pairs."""
    median_run(runs).save(folder / f"{name}.json")
    print(name, *(f"{seconds:.4f}" for seconds, _ in runs), flush=True)


def notebooks_pippenger():
    cells = json.loads(Path(__file__).with_name("6-replacing-a-stage.ipynb").read_text())["cells"]
    names = {"__name__": "notebook"}
    exec(next("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names)
    return names["pippenger"]


def record_msm(folder):
    points, scalars = G1Vector.random(2**MSM_LOG_SIZE, seed=1), FrVector.random(2**MSM_LOG_SIZE, seed=2)
    expected = points.group.generator * (FrVector.random(len(points), seed=1) @ scalars)
    for name, function in {"built-in": msm, "own": notebooks_pippenger()}.items():
        runs = []
        for _ in range(1 + 3 * REPEATS):
            with prover.record() as recording:
                result = function(points, scalars)
            assert result == expected
            runs.append((recording.timeline.bounds[1], recording.timeline))
        save(folder, f"msm-{name}", runs[1:])


def record_pipeline(folder):
    """As `groth16 bench pipeline` does, but with one setup for every design."""
    workload = workload_of(PROOF_LOG_SIZE, DEVICE, BenchOptions())
    densities = workload.densities()
    key = SeededSetup(DEVICE.stream(), workload.constraints(), densities)
    designs = {f"{transfer}-overlapped": BenchOptions(transfer=transfer) for transfer in TRANSFERS}
    designs |= {f"budget-{budget}": BenchOptions(gpu_memory=budget) for budget in BUDGETS}
    designs |= {f"{transfer}-serial": BenchOptions(transfer=transfer, overlap=False) for transfer in TRANSFERS}
    for name, options in designs.items():
        with open_prover(key, None, DEVICE, options) as opened:
            assignments = [Producer(opened, workload, densities, evaluated=True).make(seed) for seed in range(2)]
            opened.prove_many(assignments)
            run = functools.partial(opened.prove_many, assignments * (PARTITIONS // 2))
            save(folder, name, [traced(opened, run) for _ in range(REPEATS)])
            if name == f"budget-{BUDGETS[0]}":
                with slower_bus(4):
                    save(folder, f"{name}-slow-bus", [traced(opened, run) for _ in range(REPEATS)])


def record_sector(folder):
    """As `groth16 bench filecoin-porep` does, within the memory of an RTX 4090 and then of an H100."""
    shape = Shape("porep", SECTOR_BYTES)
    given = filecoin.as_given(*fabricate(shape, 0, device=DEVICE))
    circuit, key = circuit_for(shape.kind, shape.sector_size), filecoin.development_key(shape, DEVICE)
    for name, budget in {"sector-23GiB": "23GiB", "sector": "76GiB"}.items():
        with open_prover(key, circuit, DEVICE, BenchOptions(gpu_memory=budget if DEVICE.is_gpu else None)) as opened:
            filecoin.run_job(opened, *given, most_partitions=2)
            save(folder, name, [filecoin.run_job(opened, *given).traced])


if __name__ == "__main__":
    parts = {"msm": record_msm, "pipeline": record_pipeline, "sector": record_sector}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
