"""Powers, inner products and running totals, against Python's integers."""

import itertools
import math

import pytest

from field import Fp, Fp2, Fp2Vector, Fr, FrVector, bn254
from tests.field.arrays.support import over


@over([FrVector, bn254.FrVector])
@pytest.mark.parametrize("length", [0, 1, 2, 32, 33, 1024, 1090])
def test_against_integers(device, either_lane_order, vector, length):
    a, b = (vector.random(length, seed, device=device) for seed in (1, 2))
    xs, ys, r = a.tolist(), b.tolist(), vector.field.modulus
    products = list(itertools.accumulate(xs, lambda x, y: x * y % r))
    assert (a.cumprod().tolist(), a.prod()) == (products, products[-1] if length else 1)
    assert (a.cumsum().tolist(), a.sum()) == ([each % r for each in itertools.accumulate(xs)], sum(xs) % r)
    assert a.dot(b) == a @ ys == xs @ b == sum(map(math.prod, zip(xs, ys, strict=True))) % r
    assert vector.powers(vector.field(-3), length, device=device).tolist() == [pow(-3, i, r) for i in range(length)]


def test_in_fp2(device):
    powers = Fp2Vector.powers((2, 3), 40, device=device)
    assert powers[39] == Fp2((2, 3)) ** 39 and powers[:0].prod() == (1, 0)
    assert powers.prod() == Fp2((2, 3)) ** sum(range(40))


def test_scalars_and_negative_integers_are_values(device):
    a = FrVector([Fr(2), -3], device=device)
    assert (Fr(2) * a + Fr(1) - [1, -1] == [4, -4]).all() and (Fr(6) / a == [3, -2]).all()
    with pytest.raises(TypeError, match="value 0 belongs to another field"):
        a + Fp(1)
    with pytest.raises(ValueError, match="lengths differ"):
        a.dot([1])
