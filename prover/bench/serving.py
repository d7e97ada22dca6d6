"""Ten partitions from files: through `prove_many`, through a daemon, and through a cluster of one worker."""

import contextlib
import functools
import itertools
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from field import Fr
from field.device import Device
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.processes import DaemonProcess, SchedulerProcess
from prover.bench.proofs import PARTITIONS
from prover.bench.saving import save_assignment, save_key
from prover.bench.workload import Workload
from prover.errors import ProofError
from prover.formats.keys import open_key
from prover.pipeline.pool import Assignment
from prover.pipeline.prover import Prover
from prover.pipeline.workers import Workers
from prover.protocol.groth16 import Proof
from prover.protocol.setup import SeededSetup
from prover.protocol.verify import Verifier
from prover.service.cluster_prover import ClusterProver
from prover.service.errors import require_extra
from prover.service.provers import Settings

_WITNESSES, _REPEATS = 2, 3
_UPLOAD_SECONDS = 6.0
"""Each run of the daemon needs a whole upload first. Unless repeats are asked for, none starts after this long."""
_MEMORY_FOLDER = Path("/dev/shm")
_BYTES_A_ROW = 400 + 128 * (_WITNESSES + PARTITIONS + 1)
"""The key, the files, and the daemon's copies."""


@dataclass(frozen=True)
class _Files:
    key: Path
    r1cs: Path | None
    witnesses: list[Path]


Run = Callable[[], tuple[float, list[Proof]]]


class _Contest:
    """Each way starts its processes, then warms up and returns what times one run."""

    def __init__(self, stack: contextlib.ExitStack, folder: Path, device: Device, options: BenchOptions) -> None:
        self._stack, self._folder, self._device, self._options = stack, folder, device, options
        self.upload_seconds: list[float] = []

    def prove_many(self, files: "Future[_Files]", timeout: float) -> Run:
        saved, budgets = files.result(), self._options
        prover = Prover(
            saved.key,
            r1cs=saved.r1cs,
            device=self._device,
            host_memory=budgets.host_memory,
            gpu_memory=budgets.gpu_memory,
        )
        self._stack.enter_context(prover)
        for _ in range(2):  # the pool grows only as fast as it is pinned
            prover.prove_many(saved.witnesses)
        return lambda: timed(lambda: prover.prove_many(saved.witnesses))

    def cluster(self, files: "Future[_Files]", timeout: float) -> Run:
        require_extra("cluster")
        from prover.service.cluster import THREADS

        self._stack.callback((scheduler := SchedulerProcess(self._folder)).close)
        self._stack.callback(scheduler.start_worker("worker", THREADS).close)
        settings = Settings(self._device.name, self._options.host_memory, self._options.gpu_memory)
        address, saved = scheduler.address(timeout), files.result()
        prover = self._stack.enter_context(ClusterProver(saved.key, saved.r1cs, address, settings))
        _proofs(prover.prove_each(saved.witnesses))
        return lambda: timed(lambda: _proofs(prover.prove_each(saved.witnesses)))

    def daemon(self, files: "Future[_Files]", timeout: float) -> Run:
        from prover.service import Client

        budgets = {"--host-memory": self._options.host_memory, "--gpu-memory": self._options.gpu_memory}
        flags = [word for flag, size in budgets.items() if size is not None for word in (flag, size)]
        keys = self._options.save or self._folder
        self._stack.callback(
            (daemon := DaemonProcess(keys, self._folder / "state", "--device", self._device.name, *flags)).close
        )
        client, saved = self._stack.enter_context(Client(daemon.url(timeout), patience=0)), files.result()
        client.load(saved.key.stem)
        client.prove(saved.key.stem, saved.witnesses[0])

        def run() -> tuple[float, list[Proof]]:
            # A job starts only once all its partitions are accepted.
            seconds, job = timed(lambda: client.submit(saved.key.stem, saved.witnesses))
            self.upload_seconds.append(seconds)
            proofs = client.wait(job)
            return client.job(job)["timings"]["running_seconds"], proofs

        return run


def bench_serving(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    """Its own time is the daemon's. A ratio is a share of `prove_many`'s throughput. A way that fails says why."""
    workload = Workload(log_size, dense=options.shape == "dense")
    # Enough for a slow host; on the CPU, also for the first compilation.
    timeout = (60 if device.is_gpu else 300) * max(1, 2**log_size // 2 ** (22 if device.is_gpu else 14))
    details: dict[str, Any] = {"proofs": PARTITIONS, "shape": options.shape, "from": options.start}
    runs: dict[str, list[float]] = {}
    failures: dict[str, Exception] = {}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(_temporary_folder(_BYTES_A_ROW << log_size)))
        keys = options.save or folder
        keys.mkdir(parents=True, exist_ok=True)
        contest, threads, files = _Contest(stack, folder, device, options), Workers("bench", 8), Future[_Files]()
        ways = contest.prove_many, contest.cluster, contest.daemon
        warming = {way.__name__: threads.submit(functools.partial(way, files, timeout)) for way in ways}
        try:
            files.set_result(saved := _save(workload, keys, device, options))
        except BaseException as error:
            files.set_exception(error)
            raise
        verifier, deadline = Verifier(open_key(saved.key).header.verifying_key), time.monotonic() + timeout
        for way, warm in warming.items():  # nothing is timed while anything loads
            try:
                warm.result(max(0.0, deadline - time.monotonic()))
            except Exception as error:
                failures[way] = error

        def measure(way: str) -> None:
            for _ in range(options.repeats or _REPEATS):
                seconds, proofs = warming[way].result()()
                verdicts = verifier.verify_all([proof.points for proof in proofs], [proof.public for proof in proofs])
                if verdicts != [True] * PARTITIONS:
                    raise ProofError("a proof is missing or does not verify")
                runs.setdefault(way, []).append(seconds)
                if not options.repeats and sum(contest.upload_seconds) > _UPLOAD_SECONDS:
                    break

        for way in [way for way in warming if way not in failures]:
            try:
                threads.submit(functools.partial(measure, way)).result(timeout)
            except Exception as error:
                failures[way] = error
        job_bytes = sum(path.stat().st_size for path in saved.witnesses)
    if not runs:
        raise next(iter(failures.values()))
    medians = {way: statistics.median(seconds) for way, seconds in runs.items()}
    details |= {f"{way}_seconds": seconds for way, seconds in medians.items()}
    if baseline := medians.pop("prove_many", None):
        details |= {f"{way}_ratio": baseline / seconds for way, seconds in medians.items()}
    if contest.upload_seconds:
        details["http_upload_gb_per_second"] = job_bytes / statistics.median(contest.upload_seconds) / 1e9
    details |= {"job_bytes": job_bytes, "folder": str(folder.parent)}
    details |= {
        f"{way}_error": f"{type(error).__name__}: {str(error) or 'it timed out'}" for way, error in failures.items()
    }
    verified = not any(isinstance(error, ProofError) for error in failures.values())
    return Measurement(name, log_size, runs.get("daemon") or next(iter(runs.values())), verified, device, details)


def _temporary_folder(size: int) -> tempfile.TemporaryDirectory[str]:
    """In memory where there is room, so that the disk's speed is not what is measured."""
    fits = _MEMORY_FOLDER.is_dir() and shutil.disk_usage(_MEMORY_FOLDER).free > size + 2**28
    return tempfile.TemporaryDirectory(
        prefix="groth16-", dir=_MEMORY_FOLDER if fits else None, ignore_cleanup_errors=True
    )


def _save(workload: Workload, folder: Path, device: Device, options: BenchOptions) -> _Files:
    constraints, densities, evaluated = workload.constraints(), workload.densities(), options.start == "assignment"

    def save_witness(seed: int) -> Path:
        lengths = [constraints.wire_count] + [workload.row_count] * 3 * evaluated
        witness, *sides = (np.empty((length, Fr.limbs), np.uint64) for length in lengths)
        a, b, c = sides or (None, None, None)
        workload.synthesize(assignment := Assignment(witness, a, b, c, densities), seed)
        save_assignment(folder, seed, assignment, constraints.public_count + 1)
        return folder / (f"assignment{seed}.npz" if evaluated else f"witness{seed}.wtns")

    with contextlib.closing(Workers("save", _WITNESSES)) as threads:
        saving = [threads.submit(functools.partial(save_witness, seed)) for seed in range(_WITNESSES)]
        setup = SeededSetup(device.stream(), constraints, densities)
        save_key(folder, device.stream(), setup, None if evaluated else constraints)
    witnesses = list(itertools.islice(itertools.cycle(future.result() for future in saving), PARTITIONS))
    return _Files(folder / "circuit.params", None if evaluated else folder / "circuit.r1cs", witnesses)


def _proofs(results: Iterable[Proof | Exception]) -> list[Proof]:
    proofs = []
    for result in results:
        if isinstance(result, Exception):
            raise result
        proofs.append(result)
    return proofs
