"""A `Curve` refuses what the code cannot serve."""

from dataclasses import replace

import pytest

from field.parameters import BLS12_381, BN254


@pytest.mark.parametrize(
    ("curve", "change", "assumption"),
    [
        (BLS12_381, {"name": "BLS12-377", "seed": 0x8508C00000000001, "b": 1}, "p = 3 mod 4"),
        (BLS12_381, {"name": "BLS12-461", "seed": -(2**77) + 2**50 + 2**33}, "an r of at most 255 bits"),
        (BN254, {"name": "Nogami's BN254", "seed": -(2**62 + 2**55 + 1)}, "a negative seed for BLS12"),
        (BN254, {"seed": 2**40 + 1}, "a p of 32 or 48 bytes"),
        (BN254, {"xi": (7, 1)}, r"xi = 2\^k"),
        (BN254, {"xi": (1, 1)}, "a xi that is neither a square nor a cube"),
        (BN254, {"root_generator": 4}, "a root_generator that is no square"),
        (BN254, {"b": 4}, "generators that are on the curve"),
        (BN254, {"twist": "M"}, "generators that are on the curve and on its twist"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_assumption_is_named(curve, change, assumption):
    with pytest.raises(ValueError, match=f"{change.get('name', curve)} is not supported: the code needs {assumption}"):
        replace(curve, **change)
