"""Circuits: written in Python, compiled to sparse matrices and a witness program, and evaluated."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prover.circuit.builder import ConstraintSystem
    from prover.circuit.compiled import Circuit, Failure
    from prover.circuit.linear import LinearCombination

__all__ = ["Circuit", "ConstraintSystem", "Failure", "LinearCombination"]

# Imported on first use, since proving needs only the sparse products.
_MODULES = {"Circuit": "compiled", "ConstraintSystem": "builder", "Failure": "compiled", "LinearCombination": "linear"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
