"""Single scalars and points, in plain Python with no Numba. `Fr(5)` and `G1.generator` give them."""
