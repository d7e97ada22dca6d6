"""The gadgets' twins on plain integers, for making a circuit's inputs. Nothing here takes constant time."""

from field.lazy import lazy_names
from prover.circuit.plain.eddsa import eddsa_public_key, eddsa_sign, eddsa_verify
from prover.circuit.plain.edwards import BABY_JUBJUB, JUBJUB
from prover.circuit.plain.merkle import MerkleTree, merkle_root
from prover.circuit.plain.poseidon_hash import poseidon

__getattr__, __dir__, __all__ = lazy_names(__name__)
