"""Circuits: written in Python, compiled to templates and a witness program, and evaluated."""

from prover.circuit.builder import ConstraintSystem
from prover.circuit.compiled import Circuit
from prover.circuit.debugging import Failure
from prover.circuit.linear import LinearCombination
from prover.circuit.tracing import template

__all__ = ["Circuit", "ConstraintSystem", "Failure", "LinearCombination", "template"]
