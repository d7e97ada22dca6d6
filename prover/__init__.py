"""Groth16 proofs for BLS12-381 and BN254, on a GPU or on the CPU."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names
from prover.errors import (
    BatchError,
    ClosedError,
    DerivedKeyWarning,
    ForgeableKeyWarning,
    InputError,
    ProofError,
    UnsatisfiedError,
)

if TYPE_CHECKING:
    from prover.description import describe
    from prover.formats.data import Densities, ProofPoints, VerifyingKey
    from prover.memory.pool import Assignment
    from prover.pipeline.prover import Prover
    from prover.protocol.derived.derive import derive
    from prover.protocol.keygen.setup import setup
    from prover.protocol.pairing import Gt, pairing, pairing_check
    from prover.protocol.proof import Proof
    from prover.protocol.proving_key import ProvingKey
    from prover.protocol.verify_given import load_proof, load_verifying_key, verify, verify_many
    from prover.timeline.timeline import Timeline, plot_stacked

__all__ = [
    "Assignment",
    "BatchError",
    "ClosedError",
    "Densities",
    "DerivedKeyWarning",
    "ForgeableKeyWarning",
    "Gt",
    "InputError",
    "Proof",
    "ProofError",
    "ProofPoints",
    "Prover",
    "ProvingKey",
    "Timeline",
    "UnsatisfiedError",
    "VerifyingKey",
    "derive",
    "describe",
    "load_proof",
    "load_verifying_key",
    "pairing",
    "pairing_check",
    "plot_stacked",
    "setup",
    "verify",
    "verify_many",
]

# Imported on first use, so that `groth16 --help` need not wait for Numba.
_MODULES = {
    "Assignment": "memory.pool",
    "Densities": "formats.data",
    "Gt": "protocol.pairing",
    "Proof": "protocol.proof",
    "ProvingKey": "protocol.proving_key",
    "ProofPoints": "formats.data",
    "Prover": "pipeline.prover",
    "Timeline": "timeline.timeline",
    "VerifyingKey": "formats.data",
    "derive": "protocol.derived.derive",
    "describe": "description",
    "load_proof": "protocol.verify_given",
    "load_verifying_key": "protocol.verify_given",
    "pairing": "protocol.pairing",
    "pairing_check": "protocol.pairing",
    "plot_stacked": "timeline.timeline",
    "setup": "protocol.keygen.setup",
    "verify": "protocol.verify_given",
    "verify_many": "protocol.verify_given",
}
__getattr__ = lazy_names(__name__, _MODULES)
