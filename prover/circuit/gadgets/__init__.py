"""Ready-made pieces of circuits. They add their constraints to the system that their operands belong to."""

from prover.circuit.gadgets.bits import bits_of_bytes, from_bits, to_bits
from prover.circuit.gadgets.boolean import Boolean, is_zero, majority, select
from prover.circuit.gadgets.merkle import merkle_root
from prover.circuit.gadgets.sha2 import sha256, sha256_compress
from prover.circuit.gadgets.word import Word

__all__ = [
    "Boolean",
    "Word",
    "bits_of_bytes",
    "from_bits",
    "is_zero",
    "majority",
    "merkle_root",
    "select",
    "sha256",
    "sha256_compress",
    "to_bits",
]
