"""Ten partitions from files: through `prove_many`, through a daemon, and through a cluster of one worker."""

import contextlib
import itertools
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from field.device import Device
from field.parameters import SCALAR_LIMBS
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.processes import DaemonProcess
from prover.bench.proofs import PARTITIONS, workload_of
from prover.bench.saving import save_assignment, save_key
from prover.bench.workload import Workload
from prover.extras import require_extra
from prover.formats.keys import open_key
from prover.memory.pool import Assignment
from prover.pipeline.prover import Prover
from prover.protocol.keygen.setup import SeededSetup
from prover.protocol.proof import Proof
from prover.protocol.verify import Verifier
from prover.service.cluster.prover import ClusterProver
from prover.service.provers import Settings

_WITNESSES = 2
_REPEATS = 3
_START_SECONDS = 300
_MEMORY_FOLDER = Path("/dev/shm")
_BYTES_A_ROW = 400 + 128 * (_WITNESSES + PARTITIONS + 1)
"""The key, the files, and the daemon's copies."""


@dataclass(frozen=True)
class _Files:
    key: Path
    r1cs: Path | None
    witnesses: list[Path]


_Run = Callable[[], tuple[float, list[Proof]]]


@dataclass
class _Contest:
    """Each way starts its processes, warms up, and yields what times one run."""

    files: _Files
    folder: Path
    device: Device
    options: BenchOptions
    upload_seconds: list[float]

    @contextlib.contextmanager
    def prove_many(self) -> Iterator[_Run]:
        files = self.files
        host = self.options.host_memory
        gpu = self.options.gpu_memory
        with Prover(files.key, r1cs=files.r1cs, device=self.device, host_memory=host, gpu_memory=gpu) as prover:
            for _ in range(2):  # the pool grows only as fast as it is pinned
                prover.prove_many(files.witnesses)
            yield lambda: timed(lambda: prover.prove_many(files.witnesses))

    @contextlib.contextmanager
    def cluster(self) -> Iterator[_Run]:
        files = self.files
        settings = Settings(self.device.name, self.options.host_memory, self.options.gpu_memory)
        with ClusterProver(files.key, files.r1cs, None, settings) as prover:
            _proofs(prover.prove_each(files.witnesses))
            yield lambda: timed(lambda: _proofs(prover.prove_each(files.witnesses)))

    @contextlib.contextmanager
    def daemon(self) -> Iterator[_Run]:
        from prover.service import Client

        budgets = {"--host-memory": self.options.host_memory, "--gpu-memory": self.options.gpu_memory}
        flags = [word for flag, size in budgets.items() if size is not None for word in (flag, size)]
        key, witnesses = self.files.key, self.files.witnesses
        daemon = DaemonProcess(key.parent, self.folder / "state", "--device", self.device.name, *flags)
        with contextlib.closing(daemon), Client(daemon.url(_START_SECONDS), patience=0) as client:
            client.load(key.stem)
            client.prove(key.stem, witnesses[0])

            def run() -> tuple[float, list[Proof]]:
                # A job starts only once all its partitions are accepted.
                seconds, job = timed(lambda: client.submit(key.stem, witnesses))
                self.upload_seconds.append(seconds)
                proofs = client.wait(job)
                return client.job(job)["timings"]["running_seconds"], proofs

            yield run


def bench_serving(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    """Its own time is the daemon's. A ratio is a share of `prove_many`'s throughput."""
    for extra in ("serve", "cluster"):
        require_extra(extra)
    workload = workload_of(log_size, device, options)
    verified = True
    runs: dict[str, list[float]] = {}
    with _temporary_folder(_BYTES_A_ROW << log_size) as temporary:
        folder = Path(temporary)
        files = _save(workload, options.save or folder, device, options)
        contest = _Contest(files, folder, device, options, [])
        verifier = Verifier(open_key(files.key).header.verifying_key)
        for way in (contest.prove_many, contest.cluster, contest.daemon):
            with way() as run:
                results = [run() for _ in range(options.repeats or _REPEATS)]
            runs[way.__name__] = [seconds for seconds, _ in results]
            for _, proofs in results:
                verdicts = verifier.verify_all([proof.points for proof in proofs], [proof.public for proof in proofs])
                verified &= verdicts == [True] * PARTITIONS
        job_bytes = sum(path.stat().st_size for path in files.witnesses)
    medians = {way: statistics.median(seconds) for way, seconds in runs.items()}
    details: dict[str, Any] = {"proofs": PARTITIONS, "shape": options.shape, "from": options.start}
    details |= {f"{way}_seconds": seconds for way, seconds in medians.items()}
    details |= {f"{way}_ratio": medians["prove_many"] / medians[way] for way in ("cluster", "daemon")}
    details["http_upload_gb_per_second"] = job_bytes / statistics.median(contest.upload_seconds) / 1e9
    details |= {"job_bytes": job_bytes, "folder": str(folder.parent)}
    return Measurement(name, log_size, runs["daemon"], verified, device, details)


def _temporary_folder(size: int) -> tempfile.TemporaryDirectory[str]:
    """In memory where there is room, so that the disk's speed is not what is measured."""
    fits = _MEMORY_FOLDER.is_dir() and shutil.disk_usage(_MEMORY_FOLDER).free > size + 2**28
    return tempfile.TemporaryDirectory(
        prefix="groth16-", dir=_MEMORY_FOLDER if fits else None, ignore_cleanup_errors=True
    )


def _save(workload: Workload, folder: Path, device: Device, options: BenchOptions) -> _Files:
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

    save_key(
        folder,
        device.stream(),
        SeededSetup(device.stream(), constraints, densities),
        None if evaluated else constraints,
    )
    witnesses = list(itertools.islice(itertools.cycle(map(save_witness, range(_WITNESSES))), PARTITIONS))
    return _Files(folder / "circuit.params", None if evaluated else folder / "circuit.r1cs", witnesses)


def _proofs(results: Iterable[Proof | Exception]) -> list[Proof]:
    proofs = []
    for result in results:
        if isinstance(result, Exception):
            raise result
        proofs.append(result)
    return proofs
