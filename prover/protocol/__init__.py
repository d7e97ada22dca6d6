"""Groth16 itself: the prover's algorithm, keys, proofs and verification."""
