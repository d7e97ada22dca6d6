"""The `Prover`, and the threads and streams that keep its device busy."""
