"""Filecoin's jobs and keys."""

import functools
import itertools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from field.device import Device
from prover import filecoin
from prover.errors import InputError, ProofError
from prover.filecoin.circuits.catalogue import circuit_for
from prover.filecoin.keys import vet_key
from prover.filecoin.parameters import SHAPES, Shape
from prover.filecoin.statement import Statement
from prover.filecoin.vanilla.bincode import layout_of
from prover.files.source import Source, file_error
from prover.pipeline.keyring import KeyFiles, OpenedKey, open_files
from prover.pipeline.prover import Prover
from prover.protocol.key import KeySource
from prover.service.jobs import Priority
from prover.service.kinds import Given, JobKind, Work, as_sentence, open_with_calculator

KEY_SHAPES = {shape.key_name: shape for shape in SHAPES}
SHORT_NAMES = {shape.parameter_id: shape.key_name for shape in SHAPES}
MOST_VANILLA_BYTES = 256 * 2**20
_NEEDED = {
    "porep": ("miner",),
    "window": ("miner", "randomness"),
    "winning": ("miner", "randomness"),
    "snap": ("comm_r_old", "comm_r_new", "comm_d_new"),
}
"""What no vanilla proof holds."""
_KEPT_JOBS = 3
_read_jobs: dict[str, filecoin.Job] = {}


@dataclass(frozen=True)
class VanillaProofs(JobKind):
    """They share one file, since each partition may need them all."""

    statement: dict[str, Any] = field(default_factory=dict)
    subject: dict[str, Any] = field(default_factory=dict, compare=False)
    """The miner and the sectors' numbers, where they are known but the statement lacks them."""
    file_name: str = field(default="", compare=False)
    """In the spool. It tells a prover process which partitions belong together."""

    @classmethod
    def checked(cls, statement: Statement, sizes: tuple[int, ...], **subject: Any) -> "VanillaProofs":
        """Refuses what the statement and the count of vanilla proofs show to be wrong. A prover reads the rest."""
        _require_interactive(statement)
        shape = statement.shape
        count = len(sizes) or 1
        for name in _NEEDED[shape.kind]:
            statement.needs(name)
        if not all(sizes):
            raise InputError("a vanilla proof is missing or empty")
        if count != (expected := shape.partitions() if shape.kind == "snap" else 1) and shape.kind != "window":
            raise InputError(f"a {shape} takes {expected} vanilla proof{'s' * (expected > 1)}, not {count:,}")
        if statement.partition is not None and count > shape.sectors:
            raise InputError(f"one partition of a {shape} has at most {shape.sectors:,} sectors, not {count:,}")
        return cls(sizes, statement=statement.to_json(), subject={name: x for name, x in subject.items() if x})

    @property
    def shape(self) -> Shape:
        return Shape(self.statement["kind"], self.statement["sector_size"])

    @property
    def partitions(self) -> int:
        return self.shape.partitions(len(self.sizes) or 1)

    @property
    def spooled_sizes(self) -> tuple[int, ...]:
        return self.sizes and (sum(self.sizes),)

    def priority(self, asked: Priority | None) -> Priority:
        if is_resident(self.shape.key_name):
            return "critical"
        return asked or ("high" if self.shape.kind == "window" else "normal")

    def summary(self) -> dict[str, Any]:
        stated = self.statement
        sectors = [stated["sector_id"]] if "sector_id" in stated else []
        return {"kind": stated["kind"], "miner": stated.get("miner_id"), "sectors": sectors} | self.subject

    def received(self, path_of: Callable[[int], str]) -> "VanillaProofs":
        """Lotus's wrapper of a c1.json names its sector. A PoSt's vanilla proof starts with it, unless it is text."""
        source = Source.at(path_of(0))
        sectors = [int(number) for number in re.findall(rb'"SectorNum"\s*:\s*([0-9]{1,20})', source.head)]
        if self.shape.kind in ("window", "winning") and max(self.sizes) <= layout_of(self.shape).itemsize + 2:
            starts = [start for start, size in self._extents() if size >= 8]
            sectors = sorted(int.from_bytes(source.read(start, 8), "little") for start in starts)
        return replace(self, subject=self.subject | {"sectors": sectors}) if sectors else self

    def work(self, path_of: Callable[[int], str], partition: int) -> Work:
        return Work(path_of(0), "the vanilla proof", replace(self, file_name=os.path.basename(path_of(0))), partition)

    def read(self, work: Work, files: KeyFiles, device: Device) -> Given:
        """A job's vanilla proofs are read and checked once, for all its partitions."""
        if not (job := _read_jobs.get(self.file_name)):
            source = Source.at(work.path)
            proofs = list(itertools.starmap(source.read, self._extents()))
            job = filecoin.read_job(Statement.from_json(self.statement), proofs, device)
            _require_interactive(job.statement)  # a c1.json names its own registered proof
            if job.partition_count != self.partitions:
                raise InputError("a list of vanilla proofs spans several partitions: send each proof by itself")
            _read_jobs[self.file_name] = job
            if len(_read_jobs) > _KEPT_JOBS:
                del _read_jobs[next(iter(_read_jobs))]
        return Given(job.inputs(work.partition), functools.partial(job.snark, work.partition))

    def explain(self, error: InputError | ProofError, work: Work, files: KeyFiles) -> str:
        return as_sentence(str(error).replace(work.path, work.name))

    def _extents(self) -> list[tuple[int, int]]:
        return list(zip(itertools.accumulate(self.sizes, initial=0), self.sizes, strict=False))


def _require_interactive(statement: Statement) -> None:
    """Curio makes no other, and a large sector's would not fit a message."""
    if statement.registered.non_interactive:
        raise InputError("the daemon takes no non-interactive PoRep: prove it with `groth16 filecoin prove porep`")


def is_resident(key: str) -> bool:
    """A late WinningPoSt forfeits a block, so its key stays loaded, in a process of its own."""
    return key in KEY_SHAPES and KEY_SHAPES[key].kind == "winning"


def rehearse(key: str, prover: Prover) -> None:
    """So that a resident key's first real job waits for no kernel to be compiled."""
    made_up = filecoin.fabricate(KEY_SHAPES[key], device=prover.device)
    prover.prove(filecoin.read_job(*made_up, prover.device).inputs(0))


@functools.lru_cache(maxsize=1024)
def development_warning(name: str, key: Source) -> str | None:
    """For a key of Filecoin's that is not mainnet's. In Lotus's folder, it raises InputError instead."""
    return vet_key(KEY_SHAPES[name], key) if name in KEY_SHAPES else None


def open_served_key(files: KeyFiles, **limits: Any) -> OpenedKey:
    """With what computes its witnesses: Filecoin's circuit of that name, or the .wasm or graph beside it."""
    if files.name not in KEY_SHAPES or files.key.path.suffix != ".params":
        return open_with_calculator(files, **limits)
    development_warning(files.name, files.key)  # a worker's folder need not be the daemon's
    return with_circuit(open_files(files).source, KEY_SHAPES[files.name])


def with_circuit(source: KeySource, shape: Shape) -> OpenedKey:
    circuit = circuit_for(shape.kind, shape.sector_size)
    key = source.shape
    if (key.wire_count, key.public_count) != (circuit.structure.wire_count, circuit.structure.public_count):
        raise file_error(key.name, f"is not the key of a {shape}, despite its name", "fetch it again")
    return OpenedKey(source, circuit)
