"""Multiples of every group's generator, from py_ecc."""

import functools

import pytest
from py_ecc import optimized_bls12_381, optimized_bn128

from field import G1, G2, bn254
from field.parameters import BLS12_381, BN254

LIBRARIES = {BLS12_381: optimized_bls12_381, BN254: optimized_bn128}
every_group = pytest.mark.parametrize(
    "group", [G1, G2, bn254.G1, bn254.G2], ids=lambda each: type(each.generator).__name__
)
every_curve = pytest.mark.parametrize("curve", LIBRARIES, ids=str)


def ecc_point(group, logarithm):
    library = LIBRARIES[group.curve]
    return library.multiply((library.G1, library.G2)[group.field.degree - 1], logarithm % library.curve_order)


@functools.cache
def ecc_multiple(group, logarithm):
    """As plain coordinates, or infinity."""
    library, point = LIBRARIES[group.curve], ecc_point(group, logarithm)
    if library.is_inf(point):
        return group.infinity
    return tuple(tuple(part.coeffs) if hasattr(part, "coeffs") else part.n for part in library.normalize(point))
