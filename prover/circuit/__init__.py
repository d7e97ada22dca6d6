"""Circuits: written in Python, compiled to sparse matrices and a witness program, and evaluated."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names

if TYPE_CHECKING:
    from prover.circuit.builder import ConstraintSystem
    from prover.circuit.compiled import Circuit, Failure
    from prover.circuit.linear import LinearCombination

__all__ = ["Circuit", "ConstraintSystem", "Failure", "LinearCombination"]

# Imported on first use, since proving needs only the sparse products.
_MODULES = {"Circuit": "compiled", "ConstraintSystem": "builder", "Failure": "compiled", "LinearCombination": "linear"}
__getattr__ = lazy_names(__name__, _MODULES)
