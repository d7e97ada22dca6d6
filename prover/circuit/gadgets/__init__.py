"""Ready-made pieces of circuits. They add their constraints to the system that their operands belong to."""

from field.lazy import lazy_names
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

__getattr__, __dir__, __all__ = lazy_names(__name__)
