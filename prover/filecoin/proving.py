"""From a job to its SNARKs, and the development keys to try that with."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from field.device import Device, get_device
from prover.errors import InputError
from prover.filecoin.circuits.catalogue import circuit_for
from prover.filecoin.job import Job
from prover.filecoin.keys import development_folder, find_key, key_path
from prover.filecoin.parameters import Shape
from prover.files.output import open_outputs
from prover.files.source import AnyPath, file_error
from prover.formats.bellman.params import verifying_key_to_bytes
from prover.formats.convention import BELLMAN
from prover.formats.keys import open_key
from prover.pipeline.prover import Prover
from prover.protocol.key_pieces import write_key
from prover.protocol.keygen.setup import Setup
from prover.r1cs.analysis import densities_of
from prover.r1cs.source import system_of


def open_prover(shape: Shape, keys: AnyPath | None = None, **options: Any) -> Prover:
    """A `Prover` for jobs of this shape, which takes its `options`. `keys` is the key's folder, by default Lotus's."""
    key = open_key(path := find_key(shape, keys))
    circuit = circuit_for(shape.kind, shape.sector_size)
    if (key.wire_count, key.public_count) != (circuit.structure.wire_count, circuit.structure.public_count):
        raise file_error(path, f"is not the key of a {shape}, despite its name", "fetch it again")
    return Prover(path, r1cs=circuit, **options)


def prove(job: Job, prover: Prover, partitions: Iterable[int] | None = None) -> bytes:
    """The verified SNARKs of all partitions, or of those named, end to end as Filecoin's verifier takes them."""
    numbers = list(range(job.partition_count) if partitions is None else partitions)
    if prover.wire_count != circuit_for(job.shape.kind, job.shape.sector_size).structure.wire_count:
        raise InputError(f"this prover's key is not for a {job.shape}: use open_prover(job.shape)")
    first = job.started.pop(prover, None) if numbers[:1] == [0] else None
    later = numbers[1:] if first else numbers
    snarks = []
    for number, proof in zip(later, prover.prove_each(map(job.inputs, later)), strict=True):
        if isinstance(proof, Exception):
            raise proof
        snarks.append(job.snark(number, proof))
    if first:
        snarks.insert(0, job.snark(0, first.result()))
    return b"".join(snarks)


def setup(shape: Shape, keys: AnyPath, *, device: str | Device = "auto", progress: bool = False) -> Path:
    """Writes a .params and its .vk under Filecoin's names, and returns the first's path. It replaces no file.

    One party knew the key's secrets, so no network accepts its proofs, and Lotus's folder is refused.
    """
    folder = development_folder(keys)
    paths = [key_path(shape, folder, suffix) for suffix in (".params", ".vk")]
    _require_absent(paths)
    with open_outputs(paths) as (params, vk):
        system = system_of(circuit_for(shape.kind, shape.sector_size))
        stream = get_device(device).stream()
        key = Setup(stream, system, BELLMAN, densities_of(system), secrets.SystemRandom())
        write_key(params, stream, key, progress)
        vk.write(verifying_key_to_bytes(key.shape.header))
        _require_absent(paths)  # A large key takes minutes, in which another may have been put there.
    return paths[0]


def derive(shape: Shape, keys: AnyPath | None = None, *, device: str | Device = "auto", progress: bool = False) -> Path:
    """Writes the derived key beside the shape's key, with which its proofs take less work. Returns its path."""
    key = find_key(shape, keys)
    from prover import derive as derive_key  # only now, since proving needs no vectors

    return derive_key(key, circuit_for(shape.kind, shape.sector_size), device=device, progress=progress)


def _require_absent(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise file_error(path, "exists, and a key is never replaced", "choose another folder with --keys")
