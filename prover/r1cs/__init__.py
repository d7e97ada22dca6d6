"""Constraints as the prover uses them: sparse products, densities and the failing row."""
