"""A statement with its vanilla proofs, read and checked, and cut into partitions."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

import numpy as np

from field.device import Device, get_device
from prover.errors import InputError, ProofError
from prover.filecoin.challenges import post_challenges, post_rows, public_inputs, replica_id, seal_challenges
from prover.filecoin.circuits.catalogue import inputs_of
from prover.filecoin.errors import FaultError
from prover.filecoin.parameters import TITLES
from prover.filecoin.poseidon import Poseidon, ancestors, poseidon_on
from prover.filecoin.statement import Statement
from prover.filecoin.text import unpacked
from prover.filecoin.vanilla.bincode import read_post, read_update
from prover.filecoin.vanilla.c1 import C1
from prover.filecoin.vanilla.checks import check_post, check_seal, check_update
from prover.filecoin.vanilla.hashing import is_scalar
from prover.filecoin.vanilla.records import Indices, PostVanilla, Scalars, SealVanilla, Vanilla
from prover.files.source import AnyPath, Source, printable
from prover.formats.scalars import limbs_from_ints
from prover.pipeline.prover import Prover
from prover.protocol.proof import Proof


class Job:
    """What `read_job` returns. Its statement is whole, as a verifier needs it. Threads may share one."""

    def __init__(self, statement: Statement, challenges: Indices | None, cut: Callable[[int], Vanilla]) -> None:
        self.statement = statement
        self.shape = statement.shape
        self.partition_count = statement.partition_count
        self.started: dict[Prover, list[Future[Proof]]] = {}
        """The first partitions, if a prover began them while the job was read."""
        self._challenges = challenges
        self._cut = cut

    def partition(self, number: int) -> Vanilla:
        return self._cut(self._checked(number))

    def inputs(self, number: int) -> dict[str, Scalars]:
        """What a `Prover` of this shape, or its circuit, computes the partition's witness from."""
        return inputs_of(self.shape, self.partition(number))

    def snark(self, number: int, proof: Proof) -> bytes:
        """The bytes of the partition's proof, provided that it proves what the statement says."""
        if list(proof.public) != self.public_inputs(number):
            raise ProofError(f"the proof is not that of partition {number} of this {self.shape}: its inputs differ")
        return proof.to_bytes()

    def public_inputs(self, number: int) -> list[int]:
        """What the verifier derives from the statement for this partition, without the constant 1."""
        return self._public_inputs[self._checked(number)]

    @functools.cached_property
    def _public_inputs(self) -> list[list[int]]:
        return public_inputs(self.statement, self._challenges)

    def _checked(self, number: int) -> int:
        if not 0 <= number < self.partition_count:
            raise InputError(f"this {self.shape} has no partition {number}: give 0 to {self.partition_count - 1}")
        return number

    def __repr__(self) -> str:
        return f"<{self.shape} job, {self.partition_count} partition{'s' * (self.partition_count > 1)}>"


def read_job(
    statement: Statement,
    vanilla: Iterable[bytes | AnyPath] | bytes | AnyPath,
    device: str | Device | None = None,
    *,
    prover: Prover | None = None,
) -> Job:
    """Reads vanilla proofs, as bytes or files in any order, and checks every path, label, challenge and commitment.

    Raises `InputError` for a malformed one and `FaultError` for a false one. `device` hashes; by default, the
    `prover`'s or the CPU. A `prover` starts on a PoRep's first partitions while the rest are read, for `prove` to use.
    """
    several = [vanilla] if isinstance(vanilla, bytes | bytearray | memoryview | str | os.PathLike) else vanilla
    sources = (Source.of_content(given, f"vanilla proof {number}") for number, given in enumerate(several))
    payloads = [each for source in sources for each in unpacked(source)]
    if not payloads:
        raise InputError(f"a {TITLES[statement.kind]} needs its vanilla proofs: give at least one")
    if len(payloads) > 1 and statement.kind in ("porep", "winning"):
        cause = f"a {TITLES[statement.kind]} takes one vanilla proof, not {len(payloads):,}"
        then = ", and then aggregate" if statement.kind == "porep" else ""
        raise InputError(f"{cause}: prove each sector by itself{then}")
    poseidon = poseidon_on(get_device(device or (prover.device if prover else "cpu")))
    if statement.kind == "porep":
        return _seal_job(statement, payloads[0], poseidon, prover)
    return (_update_job if statement.kind == "snap" else _post_job)(statement, payloads, poseidon)


def _post_job(statement: Statement, payloads: list[Source], poseidon: Poseidon) -> Job:
    shape = statement.shape
    vanilla = read_post(payloads, shape)
    numbers = vanilla.numbers.tolist()
    # Where a comm_r is no scalar, a zero stands in, and the check names the sector.
    usable = np.where(is_scalar(vanilla.comm_r)[:, None], vanilla.comm_r, 0)
    if twice := [number for number, following in itertools.pairwise(numbers) if number == following]:
        raise InputError(f"sector {twice[0]} has two vanilla proofs: give each sector's once")
    if statement.sectors is None:
        sectors = zip(numbers, map(np.ndarray.tobytes, usable), strict=True)
        statement = dataclasses.replace(statement, sectors=tuple(sectors))
    elif odd := set(numbers) ^ {number for number, _ in statement.sectors}:
        lacks = "is not in the statement" if min(odd) in numbers else "has no vanilla proof"
        raise InputError(f"sector {min(odd)} {lacks}: give one vanilla proof for each sector of the statement")
    challenges = post_challenges(statement, numbers)
    nodes = ancestors(vanilla.paths, shape.arities) if shape.kind == "winning" else None
    reached = poseidon.roots(vanilla.paths, shape.arities) if nodes is None else nodes[..., -1, :]

    def cut(number: int) -> PostVanilla:
        rows = post_rows(statement, number)
        if nodes is not None:  # The circuit takes each path as a sector of its own.
            sectors = vanilla.numbers[rows], vanilla.comm_r[rows], vanilla.comm_c[rows], vanilla.comm_r_last[rows]
            return PostVanilla(*sectors, vanilla.paths[0, :, None], nodes[0, :, None])
        is_full = rows[-1] > rows[-2]  # and so needs no copy
        return vanilla[slice(rows[0], rows[-1] + 1) if is_full else rows]

    job = Job(statement, challenges, cut)
    check_post(statement, vanilla, challenges, reached, poseidon)
    return job


def _seal_job(statement: Statement, payload: Source, poseidon: Poseidon, prover: Prover | None) -> Job:
    statement.needs("miner")
    c1 = C1(payload)
    runs = c1.runs()
    first = next(runs)
    found = _seal_statement(statement, c1, first)
    challenges = seal_challenges(found)
    size = found.shape.challenges
    partitions: list[Vanilla] = []
    job = Job(found, challenges, partitions.__getitem__)
    started: list[Future[Proof]] = []
    try:
        for run in itertools.chain([first], runs):
            check_seal(found, run, len(partitions), challenges, poseidon)
            partitions += [run[at : at + size] for at in range(0, len(run.labels), size)]
            if prover and len(partitions) < job.partition_count:
                room = prover.window - sum(not future.done() for future in started)
                ready = min(room, len(partitions) - len(started))
                if prover.memory_plan.streams_witness_queries:
                    ready -= ready % prover.memory_plan.shared_pass  # or the key would pass once more
                for number in range(len(started), len(started) + ready):
                    started.append(prover.submit(job.inputs(number)))
    except BaseException:
        for future in started:
            future.cancel()
        raise
    job.started = {prover: started} if prover else {}
    return job


def _seal_statement(statement: Statement, c1: C1, vanilla: SealVanilla) -> Statement:
    """The whole of it, once what was given agrees with what the file holds."""
    payload, wrapper = c1.payload, c1.wrapper
    hashes = vanilla.hashes
    held: dict[str, Any] = {name: hashes[name] for name in ("comm_r", "comm_d", "ticket", "seed")}
    try:
        found = type(statement)(
            "porep",
            wrapper.get("SectorSize"),
            registered_proof=vanilla.registered.number,
            api_version=statement.api_version,
            miner=statement.miner,
            sector=statement.sector if wrapper.get("SectorNum") is None else wrapper["SectorNum"],
            **held,
        )
    except InputError as error:
        raise InputError(f"{printable(payload.path)}: {error}") from None
    sector = found.needs("sector")
    for name, stated in vars(statement).items():
        if stated in (None, own := getattr(found, name)) or name == "api_version":  # which `found` has judged
            continue
        if name in held:
            raise FaultError(
                f"sector {sector}: the vanilla proof's {name} is not the statement's; check both", [sector]
            )
        raise payload.error(f"its {name.replace('_', ' ')} is {own}, not {stated}", "check the statement")
    if replica_id(found) != hashes["replica_id"]:
        cause = f"the replica id is not that of miner f0{found.miner}'s sector {sector} with this ticket and comm_d"
        raise FaultError(f"sector {sector}: {cause}; check the miner and the sector's number", [sector])
    return found


def _update_job(statement: Statement, payloads: list[Source], poseidon: Poseidon) -> Job:
    public = np.stack([limbs_from_ints(values) for values in public_inputs(statement)])
    vanilla = dataclasses.replace(read_update(payloads, statement.shape), public=public)
    check_update(statement, vanilla, poseidon)
    return Job(statement, None, lambda k: vanilla[k])
