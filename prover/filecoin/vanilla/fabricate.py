"""Valid vanilla proofs of any sector size, made in moments, for tests and benchmarks.

No sector exists. The challenges are taken first, and trees are built around them, which the chain never allows.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from field.device import Device, get_device
from field.parameters import SCALAR_LIMBS
from prover.errors import InputError
from prover.filecoin.challenges import post_challenges, replica_id, seal_challenges
from prover.filecoin.graph import parents_of
from prover.filecoin.parameters import REGISTERED_PROOFS, SECTOR_SIZES, RegisteredProof, Shape, registered_proof_for
from prover.filecoin.poseidon import poseidon_on
from prover.filecoin.statement import Statement
from prover.filecoin.vanilla import hashing
from prover.filecoin.vanilla.bincode import write_post, write_update
from prover.filecoin.vanilla.c1 import write_c1
from prover.filecoin.vanilla.hashing import Hasher, pairs_of, sha_pairs
from prover.filecoin.vanilla.records import Indices, MerkleProofs, PostVanilla, Scalars, SealVanilla, UpdateVanilla

_MINER = 1000
_RUNS = 1 << 10
"""Of leaves in a whole tree: enough that challenges seldom meet the same data, as in a sector that holds deals."""


def fabricate(
    proof: Shape | RegisteredProof, seed: int = 0, *, sectors: int | None = None, device: str | Device = "cpu"
) -> tuple[Statement, list[bytes]]:
    """A whole statement and its vanilla proofs. A WindowPoSt fills one partition, unless `sectors` says how many."""
    entry = registered_proof_for(proof) if isinstance(proof, Shape) else proof
    shape = entry.shape
    fabricator = _Fabricator(seed, poseidon_on(get_device(device)))
    statement = Statement(shape.kind, registered_proof=entry.number, miner=None if shape.kind == "snap" else _MINER)
    if shape.kind == "porep":
        return fabricator.seal(statement)
    if shape.kind == "snap":
        return fabricator.update(statement)
    return fabricator.post(statement, (sectors or shape.sectors) if shape.kind == "window" else 1)


class _SeededStatement(Statement):
    """Of a non-interactive PoRep whose challenges follow from its seed. No verifier of Filecoin's derives those."""

    @property
    def challenge_source(self) -> bytes:
        seed: bytes = self.needs("seed")
        return seed


def fabricate_for_timing(shape: Shape, seed: int, *, device: Device) -> tuple[Statement, list[bytes]]:
    """A non-interactive PoRep of any size, which is as much work to check and to prove as a true one.

    Only sealing gives a sector that answers the challenges of its own comm_r. So above 2 KiB a seed takes comm_r's
    place in them, and the statement holds in this process alone.
    """
    (entry,) = (entry for entry in REGISTERED_PROOFS if entry.shape == shape and entry.non_interactive)
    kind = Statement if shape.sector_size == SECTOR_SIZES[0] else _SeededStatement
    return _Fabricator(seed, poseidon_on(device)).seal(kind("porep", registered_proof=entry.number, miner=_MINER))


def _siblings(children: Scalars, index: Indices) -> Scalars:
    """From (..., arity, 4), all but the child that `index` falls on."""
    *leading, arity, limbs = children.shape
    return children[np.arange(arity) != index[..., None] % arity].reshape(*leading, arity - 1, limbs)


class _WholeTree:
    """A tree of any size from few hashes. Its leaves come in long runs, each made of two values.

    The parity of an index's bits chooses between them, so that neighbours differ, yet a level has two nodes a run.
    """

    def __init__(self, runs: Scalars, arities: Sequence[int], hasher: Hasher) -> None:
        self.arities = arities
        self.levels = [runs]
        self.widths = [int(np.prod(arities))]
        for level, arity in enumerate(arities):
            width = self.widths[-1] // arity
            places = np.arange(arity)
            children = np.arange(0, width, max(1, width // len(runs)))[:, None, None] * arity + places
            self.levels.append(hasher(self.nodes(level, children, np.arange(2)[:, None] + np.bitwise_count(places))))
            self.widths.append(width)
        self.root = self.levels[-1][0, 0]

    def nodes(self, level: int, index: Indices, parity: Indices | None = None) -> Scalars:
        run = index * len(self.levels[level]) // self.widths[level]
        return self.levels[level][run, (np.bitwise_count(index) if parity is None else parity) % 2]

    def open(self, leaves: Indices) -> MerkleProofs:
        index = leaves
        siblings = []
        for level, arity in enumerate(self.arities):
            siblings.append(_siblings(self.nodes(level, (index - index % arity)[..., None] + np.arange(arity)), index))
            index = index // arity
        return MerkleProofs(leaves, self.nodes(0, leaves), np.concatenate(siblings, axis=-2), self.nodes(-1, index))


class _Fabricator:
    def __init__(self, seed: int, poseidon: Hasher) -> None:
        self.rng = np.random.default_rng(seed)
        self.poseidon = poseidon

    def random(self, *leading: int) -> Scalars:
        """Of 254 bits, as labels and data are."""
        limbs = self.rng.integers(2**64, size=(*leading, SCALAR_LIMBS), dtype=np.uint64)
        limbs[..., -1] >>= 2
        return limbs

    def runs(self, shape: Shape) -> Scalars:
        return self.random(min(_RUNS, shape.nodes), 2)

    def tree_around(self, shape: Shape, leaves: Indices, values: Scalars) -> MerkleProofs:
        """Hashes up from known leaves, inventing each missing sibling. Leaves past `shape.nodes` start more trees."""
        index = leaves
        node = values
        siblings = []
        for arity in shape.arities:
            parents, rows = np.unique(index // arity, return_inverse=True)
            children = self.random(len(parents), arity)
            children[rows, index % arity] = node
            siblings.append(_siblings(children[rows], index))
            index = index // arity
            node = self.poseidon(children)[rows]
        return MerkleProofs(leaves % shape.nodes, values, np.concatenate(siblings, axis=-2), node)

    def post(self, statement: Statement, count: int) -> tuple[Statement, list[bytes]]:
        shape = statement.shape
        numbers = np.arange(1, count + 1, dtype=np.uint64)
        statement = dataclasses.replace(statement, randomness=self.random().tobytes())
        leaves = post_challenges(statement, numbers.tolist()) + shape.nodes * np.arange(count)[:, None]
        distinct, rows = np.unique(leaves, return_inverse=True)
        paths = self.tree_around(shape, leaves, self.random(len(distinct))[rows])
        comm_c, comm_r_last = self.random(count), paths.root[:, 0]
        comm_r = self.poseidon(pairs_of(comm_c, comm_r_last))
        sectors = tuple(zip(numbers.tolist(), (row.tobytes() for row in comm_r), strict=True))
        payloads = write_post(PostVanilla(numbers, comm_r, comm_c, comm_r_last, paths), shape)
        return dataclasses.replace(statement, sectors=sectors), payloads

    def seal(self, statement: Statement) -> tuple[Statement, list[bytes]]:
        shape = statement.shape
        entry = statement.registered
        follows_comm_r = (entry.synthetic or entry.non_interactive) and not isinstance(statement, _SeededStatement)
        if follows_comm_r and shape.sector_size != SECTOR_SIZES[0]:
            kind = "synthetic" if entry.synthetic else "non-interactive"
            raise InputError(f"{kind} challenges follow from comm_r, so only a 2KiB sector's can be fabricated")
        data = _WholeTree(self.runs(shape), shape.data_arities, sha_pairs)
        ticket, seed = (value.tobytes() for value in self.random(2))
        statement = dataclasses.replace(statement, sector=1, comm_d=data.root.tobytes(), ticket=ticket, seed=seed)
        replica = replica_id(statement)

        # Only the nodes that can be challenged get true labels. Where comm_r decides, that is all but node 0.
        sealed = np.arange(1, shape.nodes) if follows_comm_r else np.unique(seal_challenges(statement)[:, 0])
        families = np.column_stack([sealed, parents_of(entry, sealed.tolist())])
        known, rows = np.unique(families, return_inverse=True)
        labels = self.random(len(known), shape.layers)
        for layer in range(shape.layers):
            for node, family in zip(sealed.tolist(), rows, strict=True):
                preimage = hashing.label_preimage(labels[family[1:]], layer)
                labels[family[0], layer] = hashing.label_of(replica, layer, node, preimage)
        columns = self.tree_around(shape, families, self.poseidon(labels)[rows])
        encoded = self.tree_around(shape, sealed, hashing.encoded(labels[rows[:, 0], -1], data.nodes(0, sealed)))
        comm_r = self.poseidon(pairs_of(columns.root[0, 0], encoded.root[0]))
        statement = dataclasses.replace(statement, comm_r=comm_r.tobytes())

        nodes = seal_challenges(statement)[:, 0]
        chosen = np.searchsorted(sealed, nodes)
        layers = np.array([*range(shape.layers), shape.layers - 1])
        labels = labels[rows[chosen]]
        vanilla = SealVanilla(
            entry,
            {name: statement.needs(name) for name in ("comm_r", "comm_d", "seed", "ticket")} | {"replica_id": replica},
            data.open(nodes),
            encoded[chosen],
            columns[chosen],
            labels=labels,
            preimages=np.stack([hashing.label_preimage(labels[:, 1:], layer) for layer in layers], axis=1),
            preimage_places=np.stack(np.broadcast_arrays(1 + layers, nodes[:, None]), axis=-1),
        )
        return statement, [write_c1(vanilla)]

    def update(self, statement: Statement) -> tuple[Statement, list[bytes]]:
        """The challenges follow from the new replica, so all three trees are whole."""
        shape = statement.shape
        comm_c = self.random()
        old = _WholeTree(self.runs(shape), shape.arities, self.poseidon)
        data = _WholeTree(self.runs(shape), shape.data_arities, sha_pairs)
        comm_r_old = self.poseidon(pairs_of(comm_c, old.root))
        regions = np.repeat(np.arange(1 << shape.h), 2 * len(old.levels[0]) >> shape.h)
        factors = hashing.update_factors(data.root, comm_r_old, regions)
        new = _WholeTree(hashing.encoded(old.levels[0], data.levels[0], factors), shape.arities, self.poseidon)
        comm_r_new = self.poseidon(pairs_of(comm_c, new.root))

        nodes = hashing.update_challenges(shape, comm_r_new)
        apex = np.arange(shape.partitions() * shape.apex_leaves)
        apex_leaves = data.nodes(data.widths.index(len(apex)), apex.reshape(-1, shape.apex_leaves))
        payloads = write_update(
            UpdateVanilla(comm_c, apex_leaves, *(tree.open(nodes) for tree in (old, data, new))), shape
        )
        old_hash, new_hash, data_hash = (value.tobytes() for value in (comm_r_old, comm_r_new, data.root))
        return dataclasses.replace(statement, comm_r_old=old_hash, comm_r_new=new_hash, comm_d_new=data_hash), payloads
