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
    from prover.protocol.aggregate.public import aggregate, verify_aggregate
    from prover.protocol.aggregate.srs import setup_aggregation
    from prover.protocol.ceremony.phase2 import contribute
    from prover.protocol.ceremony.powers import check_powers, prepare
    from prover.protocol.ceremony.verify import verify_key
    from prover.protocol.derived.derive import derive
    from prover.protocol.keygen.setup import setup
    from prover.protocol.pairing import Gt, pairing, pairing_check, pairings
    from prover.protocol.proof import Proof
    from prover.protocol.proving_key import ProvingKey
    from prover.protocol.verification.given import load_proof, load_verifying_key, verify, verify_many
    from prover.timeline.recording import record, span
    from prover.timeline.timeline import Timeline, plot_stacked

# Imported on first use: `groth16 --help` need not wait for Numba.
__getattr__, __dir__, __all__ = lazy_names(__name__)
