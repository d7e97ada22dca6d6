"""Order, ranges, equality and selection."""

import itertools
import random

import pytest

from field.parameters import BN254
from prover import InputError
from prover.circuit import ConstraintSystem
from prover.circuit.gadgets import Boolean, Word, enforce_range, is_equal, less_than, select
from tests.circuit.gadgets.support import Gadget, every_curve


@every_curve
@pytest.mark.parametrize(("bits", "count"), [(1, 7), (64, 196), (252, 760)])
def test_less_than(curve, bits, count):
    gadget, middle = Gadget(curve, lambda a, b: less_than(a, b, bits), (), ()), random.Random(bits).getrandbits(bits)
    assert gadget.count == count
    for a, b in itertools.product({0, middle, middle ^ 1, 2**bits - 1}, repeat=2):
        assert gadget(a, b) == (a < b)
    for beyond in (2**bits, curve.r - 1):
        assert "left/fits" in gadget.failure(beyond, 0) and "right/fits" in gadget.failure(0, beyond)


@every_curve
def test_less_than_over_the_whole_field(curve):
    gadget = Gadget(curve, lambda a, b: [less_than(a, b), less_than(a, curve.r - 1)], (), ())
    for a, b in itertools.product([0, 2**128 - 1, 2**128, 2**128 + 1, curve.r - 1], repeat=2):
        assert gadget(a, b) == [a < b, a < curve.r - 1]
    assert Gadget(curve, less_than, (), ()).count == 4 * curve.r.bit_length() + 260


@every_curve
@pytest.mark.parametrize(("start", "stop", "count"), [(0, 16, 5), (18, 120, 16), (7, 8, 4), (-5, 4, 10)])
def test_a_range(curve, start, stop, count):
    gadget = Gadget(curve, lambda x: enforce_range(x, start, stop), ())
    assert gadget.count == count
    for value in (start, stop - 1, (start + stop) // 2):
        gadget(value % curve.r)
    draw = random.Random(stop)
    for value in (*range(start - 20, start), *range(stop, stop + 40), *(draw.randrange(curve.r) for _ in range(5))):
        assert gadget.failure(value % curve.r).startswith("range/")


@every_curve
def test_equality_and_selection(curve):
    equal = Gadget(curve, is_equal, (), ())
    assert [equal(*pair) for pair in [(0, 0), (5, 5), (5, 6), (0, curve.r - 1)]] == [1, 1, 0, 0] and equal.count == 3
    values = Gadget(curve, lambda c, a, b: select(Boolean(c), [a, b, 7], (b, 0, 8)), (), (), ())
    assert (values(1, 3, 4), values(0, 3, 4), values.count) == ([3, 4, 7], [4, 0, 8], 3) and values.failure(2, 3, 4)
    words = Gadget(curve, lambda c, a: select(~Boolean(c), Word(a), Word(9)).value, (), ())
    assert (words(0, 5), words(1, 5)) == (5, 9)


def test_a_hint_that_a_row_leaves_free_would_be_noticed():
    def careless_quotient(a, b):
        a.system.enforce(result := a.system.hint_quotient(a, b), b, a)
        return result

    gadget = Gadget(BN254, careless_quotient, (), ())
    assert gadget(6, 3) == 2
    with pytest.raises(AssertionError):
        gadget(0, 0)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda x: less_than(x, 1, 253), "252 bits wide at most"),
        (lambda x: less_than(x, 16, 4), "16 does not fit"),
        (lambda x: enforce_range(x, 0, 2**253), "252 bits wide at most"),
        (lambda x: enforce_range(x, 3, 3), "no value"),
        (lambda x: enforce_range(x, 0, x), "less_than"),
        (lambda x: select(x, 1, 2), "expected a Boolean"),
        (lambda x: select(Boolean(x), [1], [1, 2]), "one length"),
    ],
)
def test_misuse_is_explained(misuse, cause):
    with pytest.raises(InputError, match=cause):
        misuse(ConstraintSystem(BN254).private_input("x"))
