"""What one partition's witness is computed from.

A scalar or hash is a row of four uint64 limbs: Filecoin's 32 little-endian bytes, not in Montgomery form.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prover.filecoin.parameters import Shape

Scalars = NDArray[np.uint64]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Paths:
    """Merkle paths in trees of one shape. All three arrays have the same leading axes."""

    index: Indices
    """(...) The leaf's number. Its digits, lowest first, are the positions at each level."""
    leaf: Scalars
    """(..., 4)"""
    siblings: Scalars
    """(..., sum of arity - 1 over the levels, 4), from the leaves up, and left to right within a level."""

    def __getitem__(self, which: Any) -> "Paths":
        return Paths(self.index[which], self.leaf[which], self.siblings[which])


@dataclass(frozen=True)
class PostPartition:
    """The S = `shape.sectors` sectors of WindowPoSt or WinningPoSt, repeats included."""

    shape: Shape
    comm_r: Scalars
    comm_c: Scalars
    comm_r_last: Scalars
    """Each (S, 4)."""
    paths: Paths
    """(S, shape.challenges)"""
    ancestors: Scalars | None = None
    """(S, 1, levels, 4), for WinningPoSt alone: the nodes above each leaf."""


@dataclass(frozen=True)
class PorepPartition:
    """C = `shape.challenges` challenges of a seal."""

    shape: Shape
    replica_id: Scalars
    comm_d: Scalars
    comm_r: Scalars
    comm_c: Scalars
    comm_r_last: Scalars
    """Each (4,)."""
    data: Paths
    """(C,) in the binary SHA-256 tree under comm_d. Their indices are the challenges."""
    replica: Paths
    """(C,) under comm_r_last."""
    column: Paths
    """(C,) under comm_c."""
    labels: Scalars
    """(C, shape.layers, 4): the challenged nodes' columns, which the circuit computes again."""
    parents: Paths
    """(C, 14) under comm_c: six DRG parents, then eight expander parents."""
    parent_labels: Scalars
    """(C, 14, shape.layers, 4)"""


@dataclass(frozen=True)
class SnapPartition:
    """C = `shape.challenges` challenges of a sector update."""

    shape: Shape
    partition: int
    comm_r_old: Scalars
    comm_d_new: Scalars
    comm_r_new: Scalars
    comm_c: Scalars
    root_r_old: Scalars
    root_r_new: Scalars
    """Each (4,)."""
    apex_leaves: Scalars
    """(shape.apex_leaves, 4)"""
    old: Paths
    """(C,) under root_r_old."""
    data: Paths
    """(C,) in the binary SHA-256 tree, all the way up to comm_d_new."""
    new: Paths
    """(C,) under root_r_new."""


Partition = PostPartition | PorepPartition | SnapPartition
