"""BLS12-381's numbers, under the short names that formulas in tests use."""

from field.parameters import BLS12_381

SEED, R, P = BLS12_381.seed, BLS12_381.r, BLS12_381.p
G1_B, G2_B = (BLS12_381.b,), BLS12_381.g2_b
