"""A prover in a supervised process of its own."""
