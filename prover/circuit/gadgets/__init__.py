"""Ready-made pieces of circuits. They add their constraints to the system that their operands belong to."""

from prover.circuit.gadgets.bits import bits_of_bytes, from_bits, to_bits
from prover.circuit.gadgets.boolean import Boolean, is_zero, majority
from prover.circuit.gadgets.comparison import enforce_range, is_equal, less_than
from prover.circuit.gadgets.eddsa import eddsa_verify
from prover.circuit.gadgets.edwards import EdwardsPoint
from prover.circuit.gadgets.merkle import merkle_root
from prover.circuit.gadgets.poseidon_hash import poseidon
from prover.circuit.gadgets.selection import select
from prover.circuit.gadgets.sha2 import sha256, sha256_compress
from prover.circuit.gadgets.word import Word

__all__ = [
    "Boolean",
    "EdwardsPoint",
    "Word",
    "bits_of_bytes",
    "eddsa_verify",
    "enforce_range",
    "from_bits",
    "is_equal",
    "is_zero",
    "less_than",
    "majority",
    "merkle_root",
    "poseidon",
    "select",
    "sha256",
    "sha256_compress",
    "to_bits",
]
