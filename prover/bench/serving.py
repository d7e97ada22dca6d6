"""Ten partitions from files: through `prove_many`, through a daemon, and through a cluster of one worker."""

import collections
import contextlib
import itertools
import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from field.device import Device
from field.parameters import SCALAR_LIMBS
from field.workers import map_in_threads
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.processes import Process
from prover.bench.proofs import PARTITIONS, workload_of
from prover.bench.saving import save_assignment, save_key
from prover.bench.workload import Workload
from prover.extras import require_extra
from prover.formats.keys import open_key
from prover.memory.pool import Assignment
from prover.pipeline.prover import Prover
from prover.protocol.keygen.setup import SeededSetup
from prover.protocol.verification.verifier import Verifier
from prover.service.cluster.prover import ClusterProver
from prover.service.provers import Settings

_WITNESSES = 2
_REPEATS = 3
_SMALL_LOG_SIZE = 12
_CLIENTS = 32
_ROUNDS = 32
"""For a small key, that many clients then send each file that often, as a job of its own."""
_START_SECONDS = 300
_URL = r"keys at (http\S+),"
_MEMORY_FOLDER = Path("/dev/shm")
_BYTES_A_ROW = 400 + 128 * (_WITNESSES + PARTITIONS + 1)
"""The key, the files, and the daemon's copies."""

_Run = Callable[[], tuple[float, list[Any]]]
"""Gives its seconds, and each partition's proof or error."""


def bench_serving(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    """Its own time is the daemon's. A ratio is a share of `prove_many`'s throughput."""

    def measure(way: str, run: _Run) -> None:
        for _ in range(options.repeats or _REPEATS):
            seconds, results = run()
            runs[way].append(seconds)
            proofs.extend(results)

    def run_job() -> tuple[float, list[Any]]:
        seconds, job = timed(lambda: client.submit(key.stem, witnesses))  # it starts once all of it is accepted
        runs["upload"].append(seconds)
        results = client.wait(job)
        return client.job(job)["timings"]["running_seconds"], results

    for extra in ("serve", "cluster"):
        require_extra(extra)
    from prover.service import Client

    runs: dict[str, list[float]] = collections.defaultdict(list)
    proofs: list[Any] = []
    details: dict[str, Any] = {"proofs": PARTITIONS, "shape": options.shape, "from": options.start}
    host, gpu = options.host_memory, options.gpu_memory
    with _temporary_folder(_BYTES_A_ROW << log_size) as temporary:
        folder = Path(temporary)
        key, r1cs, witnesses = _save(workload_of(log_size, device, options), options.save or folder, device, options)
        with Prover(key, r1cs=r1cs, device=device, host_memory=host, gpu_memory=gpu) as prover:
            for _ in range(2):  # the pool grows only as fast as it is pinned
                prover.prove_many(witnesses)
            measure("prove_many", lambda: timed(lambda: prover.prove_many(witnesses)))
        with ClusterProver(key, r1cs, None, Settings(device.name, host, gpu)) as cluster:
            list(cluster.prove_each(witnesses))
            measure("cluster", lambda: timed(lambda: list(cluster.prove_each(witnesses))))
        budgets = {"--host-memory": host, "--gpu-memory": gpu}
        flags = [f"{flag}={size}" for flag, size in budgets.items() if size is not None]
        serve = "serve", "--keys", key.parent, "--state", folder / "state", "--port", 0, "--device", device.name
        daemon = Process(folder / "daemon.log", "prover", *serve, *flags)
        with contextlib.closing(daemon), Client(daemon.expect(_URL, _START_SECONDS), patience=0) as client:
            client.load(key.stem)
            client.prove(key.stem, witnesses[0])
            measure("daemon", run_job)
            if log_size <= _SMALL_LOG_SIZE:
                http = psutil.Process(daemon.popen.pid)
                before = sum(http.cpu_times()[:2])
                proofs += map_in_threads(lambda path: client.prove(key.stem, path), witnesses * _ROUNDS, _CLIENTS)
                details["http_cpu_seconds_a_job"] = (sum(http.cpu_times()[:2]) - before) / (PARTITIONS * _ROUNDS)
        if error := next((each for each in proofs if isinstance(each, Exception)), None):
            raise error
        verifier = Verifier(open_key(key).header.verifying_key)
        verified = all(verifier.verify_all([proof.points for proof in proofs], [proof.public for proof in proofs]))
        job_bytes = sum(path.stat().st_size for path in witnesses)
    medians = {way: statistics.median(seconds) for way, seconds in runs.items()}
    details |= {f"{way}_seconds": medians[way] for way in ("prove_many", "cluster", "daemon")}
    details |= {f"{way}_ratio": medians["prove_many"] / medians[way] for way in ("cluster", "daemon")}
    details["http_upload_gb_per_second"] = job_bytes / medians["upload"] / 1e9
    details |= {"job_bytes": job_bytes, "folder": str(folder.parent)}
    return Measurement(name, log_size, runs["daemon"], verified, device, details)


def _temporary_folder(size: int) -> tempfile.TemporaryDirectory[str]:
    """In memory where there is room, so that the disk's speed is not what is measured."""
    fits = _MEMORY_FOLDER.is_dir() and shutil.disk_usage(_MEMORY_FOLDER).free > size + 2**28
    return tempfile.TemporaryDirectory(
        prefix="groth16-", dir=_MEMORY_FOLDER if fits else None, ignore_cleanup_errors=True
    )


def _save(workload: Workload, folder: Path, device: Device, options: BenchOptions) -> tuple[Path, Any, list[Path]]:
    """The key, its circuit if the files need one, and each partition's file."""
    constraints = workload.constraints()
    densities = workload.densities()
    evaluated = options.start == "assignment"

    def save_witness(seed: int) -> Path:
        lengths = [constraints.wire_count] + [workload.row_count] * 3 * evaluated
        witness, *sides = (np.empty((length, SCALAR_LIMBS), np.uint64) for length in lengths)
        a, b, c = sides or (None, None, None)
        workload.synthesize(assignment := Assignment(witness, a, b, c, densities), seed)
        save_assignment(folder, seed, assignment, constraints.public_count + 1, workload.curve)
        return folder / (f"assignment{seed}.npz" if evaluated else f"witness{seed}.wtns")

    setup = SeededSetup(device.stream(), constraints, densities)
    save_key(folder, device.stream(), setup, None if evaluated else constraints)
    witnesses = list(itertools.islice(itertools.cycle(map(save_witness, range(_WITNESSES))), PARTITIONS))
    return folder / "circuit.params", None if evaluated else folder / "circuit.r1cs", witnesses
