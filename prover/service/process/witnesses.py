"""From a partition's file to what a `Prover` takes."""

import copy
import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

from field.device import Device
from prover.errors import InputError, ProofError
from prover.filecoin.job import Job, read_job
from prover.filecoin.statement import Statement
from prover.files.source import Source
from prover.formats.detect import JSON_OBJECTS, kind_of
from prover.formats.keys import open_key
from prover.formats.scalars import ints_from_limbs
from prover.pipeline.keyring import KeyFiles
from prover.pipeline.witnesses import Witness
from prover.protocol.proof import Proof
from prover.service.provers import Vanilla, Work

_KEPT_JOBS = 3


class Given(NamedTuple):
    witness: Witness
    check: Callable[[Proof], object] = lambda _: None
    """Raises if the proof is not of what was asked."""


class Witnesses:
    """A job's vanilla proofs are read and checked once, for all its partitions."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._jobs: dict[str, Job | Exception] = {}

    def of(self, work: Work, files: KeyFiles) -> Given:
        if work.vanilla:
            job, number = self._job(work, work.vanilla), work.vanilla.partition
            return Given(job.inputs(number), functools.partial(job.snark, number))
        if files.wasm and kind_of(work.path) in JSON_OBJECTS:
            from prover.circom.inputs import field_elements, read_inputs, signals_of

            inputs = read_inputs(work.path)
            if work.reduce_inputs:  # here, since the key's calculator serves all jobs
                modulus = open_key(files.key.path).header.curve.r
                reduced = {name: field_elements({name: own}, modulus, True) for name, own in signals_of(inputs).items()}
                inputs = {name: ints_from_limbs(limbs) for name, limbs in reduced.items()}
            return Given(inputs)
        return Given(work.path)

    def _job(self, work: Work, vanilla: Vanilla) -> Job:
        if vanilla.job not in self._jobs:
            source, starts = Source.at(work.path), itertools.accumulate(vanilla.sizes, initial=0)
            proofs = [source.read(start, size) for start, size in zip(starts, vanilla.sizes, strict=False)]
            try:
                self._jobs[vanilla.job] = job = read_job(Statement.from_json(vanilla.statement), proofs, self._device)
                if job.partition_count != job.shape.partitions(len(proofs)):
                    raise InputError("a list of vanilla proofs spans several partitions: send each proof by itself")
            except (InputError, ProofError) as error:
                # A copy, without the frames that hold the proofs.
                self._jobs[vanilla.job] = (InputError if isinstance(error, InputError) else ProofError)(str(error))
            self._jobs = dict(list(self._jobs.items())[-_KEPT_JOBS:])
        if isinstance(found := self._jobs[vanilla.job], Exception):
            raise copy.copy(found)
        return found
