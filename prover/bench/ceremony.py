"""Multiples of points and the NTT over them, a ceremony's whole commands, and deriving Filecoin's key."""

import gc
import hashlib
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import BinaryIO

from field.arrays.elements import vector_over
from field.device import Device
from field.device.host import python_command
from field.device.kinds import U8
from field.device.workspace import workspace
from field.groups import groups_of
from field.parameters import Curve
from ntt.one_call import ntt
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.usage import MemoryWatch
from prover.bench.workload import Workload
from prover.errors import InputError, ProofError
from prover.filecoin import Shape, derive, fabricate, open_prover, prove, read_job, setup
from prover.filecoin.parameters import SIZE_NAMES, sector_size_named
from prover.files.source import Source
from prover.formats.derived import derived_path
from prover.formats.iden3 import ptau
from prover.formats.iden3.container import section_header, whole_section
from prover.formats.iden3.contributions import HASH_BYTES, encode_label
from prover.formats.iden3.r1cs import open_r1cs, write_r1cs
from prover.memory.budget import parse_size
from prover.pipeline.prover import Prover
from prover.protocol.ceremony.sections import stored_chunks
from prover.protocol.keygen.piecewise import Piecewise

_REPEATS = 3


def bench_points(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    """`points * scalars` or `ntt(points)` in G1. The points' logarithms are known, and so the result's are."""
    group = groups_of(options.chosen_curve)[0]
    logarithms, scalars = (vector_over(group.scalars).random(2**log_size, seed, device=device) for seed in (1, 2))
    operation = ntt if name == "ntt-g1" else lambda vector: vector * scalars
    points = group.generator * logarithms
    expected = group.generator * operation(logarithms)
    runs = []
    verified = True
    for _ in range(1 + (options.repeats or _REPEATS)):
        seconds, result = timed(lambda: operation(points))
        runs.append(seconds)
        verified &= bool((result == expected).all())
    workspace.clear()
    return Measurement(name, log_size, runs[1:], verified, device)


def write_known_powers(file: BinaryIO, curve: Curve, power: int, device: Device) -> None:
    """A .ptau whose secrets are no secret. Its one contribution has no proof, which only snarkjs would miss."""
    g1, g2 = groups_of(curve)
    tau, alpha, beta = (int.from_bytes(hashlib.sha256(name).digest()) % curve.r for name in (b"tau", b"alpha", b"beta"))
    work = Piecewise(device)
    file.write(ptau.encode_start(curve, power, prepared=False))
    for (name, count), group, factor in zip(
        ptau.power_counts(power).items(), (g1, g2, g1, g1), (1, 1, alpha, beta), strict=True
    ):
        file.write(section_header(ptau.POWER_SECTIONS[name], count * group.generator.size))
        for piece in work.pieces(count):
            file.writelines(stored_chunks(work, group.generator * work.powers(group.scalars, tau, factor)(piece)))
    multiples = (g1, tau), (g2, tau), (g1, alpha), (g1, beta), (g2, beta)
    after = [(group.generator * factor).to_bytes(montgomery=True) for group, factor in multiples]
    record = b"".join(after) + bytes(ptau.proof_bytes(curve) + HASH_BYTES) + encode_label("for benchmarks only", None)
    file.write(whole_section(ptau.BETA_G2, after[-1]) + whole_section(ptau.RECORD, (1).to_bytes(4, "little") + record))


def bench_ceremony(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    """Each command is a process of its own, on files in TMPDIR. `gpu_memory` is enforced by taking the rest."""
    curve = options.chosen_curve
    if options.r1cs:
        circuit = open_r1cs(options.r1cs)
        if (circuit.curve, (circuit.constraint_count + circuit.public_count).bit_length()) != (curve, log_size):
            raise InputError("--curve and --log-size must be those of the --r1cs, which `groth16 info` shows")
    times: dict[str, list[float]] = defaultdict(list)
    spare = device.memory()[0] - parse_size(options.gpu_memory) if options.gpu_memory and device.is_gpu else 0
    taken = device.empty(U8, max(0, spare))
    verified = True
    with tempfile.TemporaryDirectory(prefix="groth16-bench-") as folder, MemoryWatch(device) as watch:
        r1cs = options.r1cs or Path(folder, "circuit.r1cs")
        if not options.r1cs:
            write_r1cs(r1cs, Workload(log_size, curve=curve).constraints())
        for _ in range(options.repeats or _REPEATS):
            verified &= _run_ceremony(Path(folder), r1cs, curve, log_size, device, times)
    details: dict[str, object] = {f"{step}_seconds": statistics.median(each) for step, each in times.items()}
    details["peak_device_bytes"] = max(0, watch.peak_device - len(taken))
    return Measurement(name, log_size, list(map(sum, zip(*times.values(), strict=True))), verified, device, details)


def _run_ceremony(
    folder: Path, r1cs: Path, curve: Curve, power: int, device: Device, times: dict[str, list[float]]
) -> bool:
    """Whether both setups agree. Each file goes as soon as it can, since they are large."""
    powers, prepared, first, last = (folder / name for name in ("powers.ptau", "prepared.ptau", "0.zkey", "1.zkey"))

    def run(step: str, *arguments: object) -> None:
        command, environment = python_command("-m", "prover", *map(str, arguments), "--device", device.name)
        seconds, ended = timed(lambda: subprocess.run(command, env=environment, capture_output=True, text=True))
        if ended.returncode:
            raise (ProofError if ended.returncode == 1 else OSError)(f"{step} failed: {ended.stderr[-600:]}")
        times[step].append(seconds)

    with powers.open("wb") as file:
        write_known_powers(file, curve, power, device)
    workspace.clear()
    run("setup_unprepared", "setup", r1cs, powers, first)
    digest = Source.at(first).blake2b()
    first.unlink()
    run("prepare", "prepare", powers, prepared)
    powers.unlink()
    run("setup", "setup", r1cs, prepared, first)
    agree = Source.at(first).blake2b() == digest
    run("contribute", "contribute", first, last)
    first.unlink()
    run("verify_key", "verify-key", r1cs, prepared, last)
    prepared.unlink()
    last.unlink()
    return agree


def bench_derive(name: str, device: Device, options: BenchOptions) -> Measurement:
    """PoRep's, from a development key's file in TMPDIR. A sector is proved before, and then with the result.

    That lies in the folder `save` meanwhile, if one is given, for a disk that cannot hold both.
    """
    shape = Shape("porep", sector_size_named(options.sector_size))
    budgets = {"gpu_memory": options.gpu_memory, "host_memory": options.host_memory}
    warm_up, given = (fabricate(shape, seed, device=device) for seed in range(2))

    def time_sector() -> tuple[float, Prover]:
        gc.collect()  # compiling leaves cycles, which hold earlier vectors on the device
        with open_prover(shape, keys, device=device, **budgets) as prover:
            prove(read_job(*warm_up, prover=prover), prover)
            return timed(lambda: prove(read_job(*given, prover=prover), prover))[0], prover

    with (
        tempfile.TemporaryDirectory(prefix="groth16-bench-") as keys,
        tempfile.TemporaryDirectory(prefix="groth16-bench-", dir=options.save) as beside,
    ):
        making, key = timed(lambda: setup(shape, keys, device=device, progress=options.progress))
        without, _ = time_sector()
        derived_path(key).symlink_to(Path(beside, "derived").absolute())
        seconds, _ = timed(lambda: derive(shape, keys, device=device, progress=options.progress))
        proving, prover = time_sector()
    details = {
        "sector_size": SIZE_NAMES[shape.sector_size],
        "setup_seconds": making,
        "sector_seconds_without": without,
        "sector_seconds": proving,
    }
    return Measurement(name, prover.domain_size.bit_length() - 1, [seconds], prover.set_aside is None, device, details)
