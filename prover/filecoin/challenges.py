"""Which nodes a statement challenges, and so each partition's public inputs, as Filecoin's verifier derives them."""

import hashlib
from collections.abc import Sequence

import numpy as np

from prover.errors import InputError
from prover.filecoin.graph import parents_of
from prover.filecoin.statement import Statement
from prover.filecoin.vanilla.records import Indices
from prover.protocol.entropy import chacha

_SYNTHETIC_CHALLENGES = 1 << 18
_NON_INTERACTIVE_TAG = b"filecoin.io|PoRep|1|NonInteractive|1"
_SYNTHETIC_NONCE = b"synth-porep\0"


def sha254(data: bytes) -> bytes:
    """SHA-256 less its last two bits, so that it reads as a little-endian scalar."""
    digest = hashlib.sha256(data).digest()
    return digest[:31] + bytes([digest[31] & 0x3F])


def _integer(data: bytes) -> int:
    return int.from_bytes(data, "little")


def replica_id(statement: Statement) -> bytes:
    sector = statement.prover_id + statement.needs("sector").to_bytes(8, "big")
    return sha254(sector + statement.needs("ticket") + statement.needs("comm_d") + statement.registered.porep_id)


def seal_challenges(statement: Statement) -> Indices:
    """For each challenge of all partitions, a row of its node and that node's 14 parents."""
    shape = statement.shape
    replica = replica_id(statement)
    source = statement.challenge_source
    count = statement.partition_count * shape.challenges
    if statement.registered.synthetic:
        # The seed picks among challenges that comm_r fixed earlier.
        picks = _synthetic_stream(b"Selection", replica + source, range(count), 4)
        among = [_integer(pick) % min(shape.nodes, _SYNTHETIC_CHALLENGES) for pick in picks]
        draws = _synthetic_stream(b"Generation", replica + statement.needs("comm_r"), among, 32)
    else:
        tag = _NON_INTERACTIVE_TAG if statement.registered.non_interactive else b""
        draws = [hashlib.sha256(tag + replica + source + i.to_bytes(4, "little")).digest() for i in range(count)]
    nodes = [1 + _integer(draw) % (shape.nodes - 1) for draw in draws]
    return np.column_stack([nodes, parents_of(statement.registered, nodes)])


def _synthetic_stream(purpose: bytes, seed: bytes, items: Sequence[int], size: int) -> list[bytes]:
    key = hashlib.blake2b(seed, digest_size=32, key=b"filecoin.io|PoRep|1|Synthetic|1|" + purpose).digest()
    places = [divmod(item * size, 64) for item in items]
    blocks = chacha([key] * len(places), [block for block, _ in places], _SYNTHETIC_NONCE, rounds=20)
    return [block.tobytes()[start : start + size] for block, (_, start) in zip(blocks, places, strict=True)]


def post_challenges(statement: Statement, sectors: Sequence[int]) -> Indices:
    """A row of leaves for each sector. The sectors are in rising order."""
    shape = statement.shape
    randomness = statement.needs("randomness")
    # Before version 1.2, a sector's challenges depended on its place among all of them.
    step = 0 if statement.api_version == "1.2.0" else shape.paths
    digests = b"".join(
        hashlib.sha256(prefix + index.to_bytes(8, "little")).digest()[:8]
        for place, sector in enumerate(sectors, (statement.partition or 0) * shape.sectors)
        for prefix in [randomness + sector.to_bytes(8, "little")]
        for index in range(place * step, place * step + shape.paths)
    )
    return (np.frombuffer(digests, "<i8") % shape.nodes).reshape(len(sectors), shape.paths)


def post_rows(statement: Statement, partition: int) -> Indices:
    """Which of the statement's sectors fills each of the circuit's. A short partition repeats its last."""
    places = partition * statement.shape.sectors + np.arange(statement.shape.sectors)
    return np.minimum(places, len(statement.needs("sectors")) - 1)


def public_inputs(statement: Statement, challenges: Indices | None = None) -> list[list[int]]:
    """A list for each partition, without the constant 1. `challenges` spares deriving those again."""
    shape = statement.shape
    partitions = range(statement.partition_count)
    if statement.kind == "snap":
        roots = [_integer(statement.needs(name)) for name in ("comm_r_old", "comm_d_new", "comm_r_new")]
        h_select = 1 << shape.h_choices.index(shape.h)
        return [[k | h_select << shape.partition_bits, *roots] for k in partitions]
    if statement.kind == "porep":
        head = [_integer(value) for value in (replica_id(statement), *map(statement.needs, ("comm_d", "comm_r")))]
        nodes = seal_challenges(statement) if challenges is None else challenges
        # A node is named for the data tree, then after its parents for its labels, the replica and its column.
        rows = np.column_stack([nodes, nodes[:, [0, 0, 0]]]).reshape(len(partitions), -1)
        return [head + row for row in rows.tolist()]
    numbers, commitments = zip(*statement.needs("sectors"), strict=True)
    if statement.kind == "winning" and len(numbers) != 1:
        raise InputError(f"a WinningPoSt is of one sector, not {len(numbers):,}: give the one that was challenged")
    leaves = (post_challenges(statement, numbers) if challenges is None else challenges).tolist()
    if statement.kind == "winning":
        return [[value for leaf in leaves[0] for value in (_integer(commitments[0]), leaf)]]
    sectors = [[_integer(comm_r), *row] for comm_r, row in zip(commitments, leaves, strict=True)]
    return [[value for row in post_rows(statement, k).tolist() for value in sectors[row]] for k in partitions]
