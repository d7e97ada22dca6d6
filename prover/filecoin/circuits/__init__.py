"""Filecoin's four circuits, constraint for constraint, and the gadgets that they are made of."""

from prover.filecoin.circuits.bellman_sha256 import sha256
from prover.filecoin.circuits.catalogue import circuit_for, inputs_of
from prover.filecoin.circuits.neptune import poseidon
from prover.filecoin.circuits.trees import sha256_node, tree_root

__all__ = ["circuit_for", "inputs_of", "poseidon", "sha256", "sha256_node", "tree_root"]
