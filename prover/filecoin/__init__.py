"""Filecoin's proofs: from vanilla proofs to the SNARKs that its verifier takes."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names
from prover.filecoin.errors import FaultError
from prover.filecoin.parameters import SHAPES, Shape
from prover.filecoin.statement import Statement

if TYPE_CHECKING:
    from prover.filecoin.challenges import public_inputs
    from prover.filecoin.facts import digest
    from prover.filecoin.job import Job, read_job
    from prover.filecoin.keys import find_key, key_origin
    from prover.filecoin.proving import derive, open_prover, prove, setup
    from prover.filecoin.vanilla.fabricate import fabricate
    from prover.filecoin.verifying import verify

__all__ = [
    "SHAPES",
    "FaultError",
    "Job",
    "Shape",
    "Statement",
    "derive",
    "digest",
    "fabricate",
    "find_key",
    "key_origin",
    "open_prover",
    "prove",
    "public_inputs",
    "read_job",
    "setup",
    "verify",
]

# Imported on first use: a verifier, and the daemon's front end, need no Numba.
_MODULES = {
    "public_inputs": "challenges",
    **dict.fromkeys(("Job", "read_job"), "job"),
    **dict.fromkeys(("find_key", "key_origin"), "keys"),
    **dict.fromkeys(("derive", "open_prover", "prove", "setup"), "proving"),
    "digest": "facts",
    "fabricate": "vanilla.fabricate",
    "verify": "verifying",
}
__getattr__ = lazy_names(__name__, _MODULES)
