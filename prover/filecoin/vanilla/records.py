"""Vanilla proofs as arrays. A partition is some rows of its job's record.

A scalar or hash is a row of four uint64 limbs: Filecoin's 32 little-endian bytes, not in Montgomery form.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from field.parameters import SCALAR_LIMBS
from prover.filecoin.parameters import NODE_BYTES, RegisteredProof

Scalars = NDArray[np.uint64]
Indices = NDArray[np.int64]
MAKE_AGAIN = "generate the vanilla proof again"


def limbs_of(hashes: bytes) -> Scalars:
    """Of one hash, or of several that follow each other."""
    limbs = np.frombuffer(hashes, np.uint64)
    return limbs if len(hashes) == NODE_BYTES else limbs.reshape(-1, SCALAR_LIMBS)


def strides_of(arities: Sequence[int]) -> Indices:
    """How many leaves lie under a node of each level, the leaves' own first."""
    return np.cumprod([1, *arities[:-1]])


def index_of(positions: NDArray[np.integer], arities: Sequence[int]) -> Indices:
    """The leaf that a position in each level leads to, or -1 if one is out of range."""
    valid = ((positions >= 0) & (positions < np.array(arities, positions.dtype))).all(axis=-1)
    return np.where(valid, positions.astype(np.int64) @ strides_of(arities), -1)


def positions_of(index: Indices, arities: Sequence[int]) -> Indices:
    return index[..., None] // strides_of(arities) % np.array(arities)


def levels_of(siblings: Scalars, arities: Sequence[int]) -> list[Scalars]:
    ends = itertools.accumulate(arity - 1 for arity in arities)
    return [siblings[..., end + 1 - arity : end, :] for end, arity in zip(ends, arities, strict=True)]


@dataclass(frozen=True)
class _Rows:
    """Indexing it indexes each of its arrays."""

    def __getitem__(self, which: Any) -> Self:
        rows = {name: value[which] for name, value in vars(self).items() if isinstance(value, np.ndarray | _Rows)}
        return replace(self, **rows)


@dataclass(frozen=True)
class Paths(_Rows):
    """Merkle paths in trees of one shape. All arrays have the same leading axes."""

    index: Indices
    """(...) The leaf's number. Its digits, lowest first, are the positions at each level."""
    leaf: Scalars
    """(..., 4)"""
    siblings: Scalars
    """(..., sum of arity - 1 over the levels, 4), from the leaves up, and left to right within a level."""


@dataclass(frozen=True)
class MerkleProofs(Paths):
    root: Scalars
    """What each path claims to lead to."""


@dataclass(frozen=True)
class PostVanilla(_Rows):
    """A row for each sector."""

    numbers: NDArray[np.uint64]
    comm_r: Scalars
    comm_c: Scalars
    comm_r_last: Scalars
    paths: MerkleProofs
    ancestors: Scalars | None = None
    """In WinningPoSt's partition, the nodes above each leaf."""


@dataclass(frozen=True)
class SealVanilla(_Rows):
    """A row for each challenge of all partitions."""

    registered: RegisteredProof
    hashes: dict[str, bytes]
    """comm_r, comm_d, replica_id, seed and ticket."""
    data: MerkleProofs
    """In the binary SHA-256 tree under comm_d. Their indices are the challenges."""
    replica: MerkleProofs
    columns: MerkleProofs
    """(challenges, 15): the challenged node's, then its six DRG parents' and eight expander parents'."""
    labels: Scalars
    """(challenges, 15, layers, 4)"""
    preimages: Scalars
    """(challenges, layers + 1, 37, 4): the parents' labels again, as each layer and then the encoding hash them."""
    preimage_places: Indices
    """(challenges, layers + 1, 2): the layer and the node that go with each."""


@dataclass(frozen=True)
class UpdateVanilla(_Rows):
    """A row for each partition."""

    comm_c: Scalars
    apex_leaves: Scalars
    old: MerkleProofs
    data: MerkleProofs
    new: MerkleProofs
    public: Scalars | None = field(default=None, kw_only=True)
    """In a job, the public inputs: the commitments are not in the vanilla proofs."""


Vanilla = PostVanilla | SealVanilla | UpdateVanilla
