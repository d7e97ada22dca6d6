"""The `groth16` command: it parses, calls and prints.

Each command imports what it needs once it runs, so that `--help` waits for neither NumPy nor Numba.
"""

from prover.cli.app import main

__all__ = ["main"]
