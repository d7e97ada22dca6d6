"""Long sums: their terms, and the work that building them takes."""

import itertools
import random
import sys

import pytest

from field.parameters import BLS12_381, BN254
from prover.circuit import ConstraintSystem
from prover.circuit.gadgets import Boolean


def folded(step):
    def build(values):
        total = values[0]
        for value in values[1:]:
            total = step(total, value)
        return [total]

    return build


def two_chains(values):
    older, newer = values[:2]
    for value in values[2:]:
        older, newer = newer, older + newer + value
    return [newer]


def windows(values):
    partial_sums = list(itertools.accumulate(values))
    return [end - start for start, end in zip(partial_sums, partial_sums[3:], strict=False)]


SUMS = {
    "plain": lambda values: [sum(values)],
    "weighted": folded(lambda total, value: total + 5 * value + 1),
    "scaled": folded(lambda total, value: 2 * total + value),
    "subtracted": folded(lambda total, value: value - total),
    "used twice": folded(lambda total, value: -(total * 3 - value) + total),
    "two chains": two_chains,
    "windows": windows,
}


@pytest.mark.parametrize("curve", [BLS12_381, BN254], ids=str)
@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum_has_the_right_terms(name, curve):
    generator = random.Random(name)
    values = [1, *(generator.randrange(curve.r) for _ in range(300))]
    sums = SUMS[name](ConstraintSystem(curve).private_input("x", 300))
    found = [sum(values[wire] * factor for wire, factor in each.terms.items()) % curve.r for each in sums]
    assert found == [value % curve.r for value in SUMS[name](values[1:])]


def steps_to_build(name, count):
    """Lines of Python run, which unlike time do not depend on the machine."""
    values, steps = ConstraintSystem().private_input("x", count), itertools.count()

    def trace(*_):
        next(steps)
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        assert all(each.terms for each in SUMS[name](values))
    finally:
        sys.settrace(previous)
    return next(steps)


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_takes_work_in_proportion_to_its_length(name):
    """Ten times the terms would take a hundred times the work if each step copied the sum."""
    assert steps_to_build(name, 3000) < 14 * steps_to_build(name, 300)


def test_a_boolean_goes_wherever_a_signal_does():
    inner, system = ConstraintSystem(), ConstraintSystem()
    inner.public_output("out", inner.private_input("in") + 4)
    x, y = map(Boolean, system.private_input("bits", 2))
    system.enforce(x, ~x, Boolean(0))
    system.enforce_equal(doubled := system.hint(lambda bit: 2 * bit, ~y), ~y + ~y)
    (copy,) = system.repeat("part", inner.compile(), [{"in": ~y}])
    system.public_output(
        "out", [x, ~x, 3 * x - y, x * ~y, 6 / x, (x + x) ** 3, sum([x, y, x ^ y]), doubled, copy["out"]]
    )
    circuit = system.compile()
    circuit.check(witness := circuit.witness({"bits": [1, 0]}))
    assert circuit.read(witness, "out") == [1, 0, 3, 1, 6, 8, 2, 2, 5]
