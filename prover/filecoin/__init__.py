"""Filecoin's proofs: from vanilla proofs to the SNARKs that its verifier takes."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names

if TYPE_CHECKING:
    from prover.filecoin.aggregation import aggregate, setup_srs
    from prover.filecoin.challenges import public_inputs
    from prover.filecoin.errors import FaultError
    from prover.filecoin.facts import digest
    from prover.filecoin.job import Job, read_job
    from prover.filecoin.keys import find_key, key_origin
    from prover.filecoin.parameters import SHAPES, Shape
    from prover.filecoin.proving import derive, open_prover, prove, setup
    from prover.filecoin.statement import Statement, load_statements
    from prover.filecoin.vanilla.fabricate import fabricate
    from prover.filecoin.verifying import verify

# Imported on first use: a verifier, and the daemon's front end, need no Numba.
__getattr__, __dir__, __all__ = lazy_names(__name__)
