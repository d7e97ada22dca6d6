"""From a job to its SNARKs, and the development keys to try that with."""

import os
import secrets
import weakref
from collections.abc import Iterable
from concurrent.futures import Future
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
from prover.protocol.proof import Proof
from prover.r1cs.analysis import densities_of
from prover.r1cs.source import system_of

_folders = weakref.WeakKeyDictionary[Prover, Path]()
"""Where each prover's key lies, and so its SRS."""


def open_prover(shape: Shape, keys: AnyPath | None = None, **options: Any) -> Prover:
    """A `Prover` for jobs of this shape, which takes its `options`. `keys` is the key's folder, by default Lotus's."""
    key = open_key(path := find_key(shape, keys))
    circuit = circuit_for(shape.kind, shape.sector_size)
    if (key.wire_count, key.public_count) != (circuit.structure.wire_count, circuit.structure.public_count):
        raise file_error(path, f"is not the key of a {shape}, despite its name", "fetch it again")
    prover = Prover(path, r1cs=circuit, **options)
    _folders[prover] = path.parent.absolute()
    return prover


def prove(job: Job, prover: Prover, partitions: Iterable[int] | None = None, *, keys: AnyPath | None = None) -> bytes:
    """The verified proof, as Filecoin's verifier takes it. With `partitions`, the plain SNARKs of those, end to end.

    A non-interactive PoRep's proof is an aggregate. Its .vk and SRS are in `keys`, by default `open_prover`'s folder.
    """
    if prover.wire_count != circuit_for(job.shape.kind, job.shape.sector_size).structure.wire_count:
        raise InputError(f"this prover's key is not for a {job.shape}: use open_prover(job.shape)")
    numbers = list(range(job.partition_count) if partitions is None else partitions)
    started = job.started.pop(prover, [])
    try:
        if partitions is not None or not job.statement.registered.non_interactive:
            return _snarks(job, prover, numbers, started)
        from prover.filecoin.aggregation import Aggregator  # only now, since other proofs need no vectors

        aggregator = Aggregator([job.statement], keys or _folders.get(prover), prover.device)
        return aggregator.aggregate(_snarks(job, prover, numbers, started))
    finally:
        for future in started:
            future.cancel()


def _snarks(job: Job, prover: Prover, numbers: list[int], started: list[Future[Proof]]) -> bytes:
    later = [number for number in numbers if number not in range(len(started))]
    snarks = {}
    for number, proof in zip(later, prover.prove_each(map(job.inputs, later)), strict=True):
        if isinstance(proof, Exception):
            raise proof
        snarks[number] = job.snark(number, proof)
    return b"".join(snarks.get(number) or job.snark(number, started[number].result()) for number in numbers)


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
