"""PoReps as one SnarkPack proof: a batch of sectors, or the partitions of a non-interactive one."""

import collections
import hashlib
import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from field.device import Device
from prover.display import listed
from prover.errors import InputError
from prover.filecoin.challenges import public_inputs
from prover.filecoin.errors import FaultError
from prover.filecoin.keys import SRS_NAME, development_folder, find_srs, find_verifier
from prover.filecoin.parameters import CURVE, TITLES
from prover.filecoin.statement import Statement
from prover.filecoin.text import snarks_in
from prover.files.source import AnyPath, Source
from prover.protocol.aggregate.record import size_for
from prover.protocol.aggregate.scheme import FalseProofsError, Scheme
from prover.protocol.aggregate.srs import write_srs

Statements = Statement | Iterable[Statement]
Proofs = Iterable[bytes | AnyPath] | bytes | AnyPath

_INTERACTIVE_SECTORS = range(4, 820)
_NON_INTERACTIVE_SECTORS = range(1, 66)
"""How many the chain takes in one aggregate (FIP-0013 and FIP-0092)."""
MOST_PROOFS = 8192
"""In either, at the largest sector size."""


def aggregate(
    statements: Statements, proofs: Proofs, keys: AnyPath | None = None, *, device: str | Device = "auto"
) -> bytes:
    """The verified aggregate of some PoReps, in the order given, which must be that of the message to the chain.

    `proofs` are bytes or files, each with the plain SNARKs of one sector or of several. `keys` is the folder of the
    .vk and the SRS, by default Lotus's. Raises `FaultError`, which names the sectors, if any proof is false.
    """
    batch = _batch_of(statements)
    snarks = _snarks_of(batch, proofs)
    return Aggregator(batch, keys, device).aggregate(snarks)


class Aggregator:
    """Reads and tests the key and the SRS, so that a fault in them shows before any proving."""

    def __init__(self, batch: list[Statement], keys: AnyPath | None, device: str | Device) -> None:
        self._batch = batch
        self._scheme = _scheme_of(batch, keys, insecure_key=True)
        self._powers = self._scheme.srs.powers(device)

    def aggregate(self, snarks: bytes) -> bytes:
        """Of every partition of every sector, end to end."""
        try:
            result = self._scheme.aggregate(snarks, self._powers)
        except FalseProofsError as error:
            raise self._fault(error.indices) from None
        if len(self._batch) not in (taken := _sectors_taken(self._batch[0])):
            advice = f"the chain takes no aggregate of fewer than {taken[0]} interactive PoReps: send their own proofs"
            warnings.warn(advice, stacklevel=3)
        return result

    def _fault(self, indices: tuple[int, ...]) -> FaultError:
        partitions = self._batch[0].partition_count
        faulty = list(dict.fromkeys(self._batch[index // partitions].needs("sector") for index in indices))
        others = listed(faulty[1:])
        place = f"sector {faulty[0]}, partition {indices[0] % partitions}"
        remedy = "check that the proofs are in the statements' order and of this key, or leave those sectors out"
        cause = f"its proof does not verify{f' (also false: {others})' if others else ''}"
        return FaultError(f"{place}: {cause}; {remedy}", faulty, indices[0] % partitions)


def verify_aggregate(statements: Statements, proof: Source, keys: AnyPath | None, insecure_key: bool) -> bool:
    batch = _batch_of(statements)
    count = len(batch) * batch[0].partition_count
    if proof.size == count * CURVE.proof_bytes:
        remedy = "join them with `groth16 filecoin aggregate`, or give an interactive PoRep's statement by itself"
        raise proof.error("has the length of plain proofs, where an aggregate is expected", remedy)
    if proof.size != (size := size_for(count)):
        sectors = f"{len(batch):,} sector{'s' * (len(batch) > 1)} of {batch[0].registered.name}"
        cause = f"has {proof.size:,} bytes, but the aggregate of {sectors} has {size:,}"
        raise proof.error(cause, "give the whole file, and the statement of each of its sectors")
    return _scheme_of(batch, keys, insecure_key).verify(proof)


def setup_srs(keys: AnyPath, most_proofs: int | None = None, *, device: str | Device = "auto") -> Path:
    """Writes an SRS under Filecoin's name, and returns its path. By default it serves any batch.

    One party knew its secrets, so no network accepts its aggregates, and Lotus's folder is refused.
    """
    write_srs(path := development_folder(keys) / SRS_NAME, MOST_PROOFS if most_proofs is None else most_proofs, device)
    return path


def _sectors_taken(statement: Statement) -> range:
    return _NON_INTERACTIVE_SECTORS if statement.registered.non_interactive else _INTERACTIVE_SECTORS


def _batch_of(statements: Statements) -> list[Statement]:
    """Refuses what no message to the chain could hold."""
    batch = [statements] if isinstance(statements, Statement) else list(statements)
    if not batch or not all(isinstance(each, Statement) for each in batch):
        raise InputError("an aggregate takes a Statement for each of its sectors, and at least one")
    first = batch[0]
    for index, each in enumerate(batch):
        if each.kind != "porep":
            raise InputError(f"only PoReps are aggregated on chain, and one statement is a {TITLES[each.kind]}'s")
        for name in ("sector_size", "miner", "sector", "comm_r", "comm_d", "ticket", "seed"):
            if getattr(each, name) is None and not (name == "seed" and each.registered.non_interactive):
                raise InputError(f"statement {index} lacks its {name}: give it whole, as `--save-statement` writes it")
        for name, own, firsts in (
            ("miner", each.needs("miner"), first.miner),
            ("registered proof", each.registered.number, first.registered.number),
        ):
            if own != firsts:
                cause = (
                    f"sector {each.needs('sector')} has {name} {own}, but sector {first.needs('sector')} has {firsts}"
                )
                raise InputError(f"{cause}: an aggregate is of one {name}")
    if len(batch) > (most := _sectors_taken(first)[-1]):
        raise InputError(f"the chain takes at most {most} such sectors in an aggregate, not {len(batch):,}: split them")
    ((sector, times),) = collections.Counter(each.needs("sector") for each in batch).most_common(1)
    if times > 1:
        raise InputError(f"sector {sector} has {times} statements: give each sector once")
    return batch


def _snarks_of(batch: list[Statement], proofs: Proofs) -> bytes:
    several = [proofs] if isinstance(proofs, bytes | bytearray | memoryview | str | os.PathLike) else proofs
    partitions = batch[0].partition_count
    size = partitions * CURVE.proof_bytes
    contents = []
    for number, given in enumerate(several):
        source = snarks_in(Source.of_content(given, f"proof {number}"))
        if source.size == size_for(partitions):
            remedy = "give the plain proofs, which `prove --save-partitions` keeps"
            raise source.error("has the length of an aggregate, and aggregates cannot be joined", remedy)
        if not source.size or source.size % size:
            cause = f"has {source.size:,} bytes, but a sector of {batch[0].registered.name} has {size:,}"
            raise source.error(cause, "check the path and the statements")
        contents.append(source.read(0, source.size))
    if (found := sum(map(len, contents)) // size) != len(batch):
        cause = f"there are proofs of {found:,} sectors, but statements of {len(batch):,}"
        raise InputError(f"{cause}: give one statement for each, in the same order")
    return b"".join(contents)


def _scheme_of(batch: list[Statement], keys: AnyPath | None, insecure_key: bool) -> Scheme:
    srs = Source.at(find_srs(keys))
    publics = [public for each in batch for public in public_inputs(each)]
    verifier = find_verifier(batch[0].shape, keys, len(publics[0]), insecure_key)
    # Filecoin's context leaves out the rest of each statement, which the chain fixes before it takes a proof.
    names = ["comm_r"] if batch[0].registered.non_interactive else ["seed", "comm_r"]
    context = hashlib.sha256(b"".join(each.needs(name) for each in batch for name in names)).digest()
    return Scheme(verifier, srs, publics, context, insecure_key)
