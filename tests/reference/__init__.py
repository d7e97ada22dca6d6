"""A plain Groth16 on Python integers and arkworks, with its own file writers. It shares no code with the prover."""

from tests.reference.circuits import EDGE_CIRCUITS, Circuit
from tests.reference.files import CircuitFiles, write_files
from tests.reference.groth16 import Setup

__all__ = ["EDGE_CIRCUITS", "Circuit", "CircuitFiles", "Setup", "write_files"]
