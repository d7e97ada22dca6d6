"""The gadgets' twins on plain integers, for making a circuit's inputs. Nothing here takes constant time."""

from prover.circuit.plain.eddsa import eddsa_public_key, eddsa_sign, eddsa_verify
from prover.circuit.plain.edwards import BABY_JUBJUB, JUBJUB
from prover.circuit.plain.merkle import MerkleTree, merkle_root
from prover.circuit.plain.poseidon_hash import poseidon

__all__ = [
    "BABY_JUBJUB",
    "JUBJUB",
    "MerkleTree",
    "eddsa_public_key",
    "eddsa_sign",
    "eddsa_verify",
    "merkle_root",
    "poseidon",
]
