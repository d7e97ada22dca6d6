"""Soundness checks in plain Python, which share no code with the product's."""

import json
import random

import pytest

from field.parameters import CURVES
from prover.circuit import ConstraintSystem
from prover.formats.scalars import ints_from_limbs
from tests.cases import ROOT
from tests.circuit.support import holds, rows_of

CIRCOMLIB = json.loads((ROOT / "tests/data/circom/circomlib.json").read_text())
every_curve = pytest.mark.parametrize("curve", CURVES, ids=str)


class Gadget:
    """A function of private inputs of these shapes, as a circuit whose output is its result."""

    def __init__(self, curve, function, *shapes):
        system = ConstraintSystem(curve)
        result = function(*(system.private_input(f"x{i}", shape) for i, shape in enumerate(shapes)))
        self.count, self._has_result = len(system.compile().names), result is not None
        if self._has_result:
            system.public_output("out", result)
        self.circuit, self._r = system.compile(), curve.r
        self._rows = rows_of(self.circuit.constraints)

    def _witness(self, inputs):
        return self.circuit.witness({f"x{i}": value for i, value in enumerate(inputs)})

    def failure(self, *inputs):
        failure = self.circuit.first_failure(self._witness(inputs))
        return failure and failure.name

    def __call__(self, *inputs):
        """The result, once it is shown that no other values of the wires satisfy the circuit for these inputs."""
        self.circuit.check(witness := self._witness(inputs))
        values, signals = ints_from_limbs(witness), self.circuit.signals
        given = {0, *(wire for name in signals if name != "out" for wire in signals[name].wires.ravel().tolist())}
        computed, draw = sorted(set(range(len(values))) - given), random.Random(len(values))
        assert not undetermined(self._rows, values, given, self._r)
        for wire in draw.sample(computed, min(3, len(computed))):
            altered = values.copy()
            altered[wire] = (1 - values[wire]) % self._r
            assert not all(holds(row, altered, self._r) for row in self._rows)
        return self.circuit.read(witness, "out") if self._has_result else None


def undetermined(rows, values, given, r):
    """The wires that a dishonest prover might alter, even together.

    A row fixes its one unknown wire if that enters linearly, by a factor that is not 0. It also fixes bits that have
    distinct powers of two as weights; `test_the_bits_of_a_value_plus_r_are_refused` covers those that can pass r.
    """
    known = set(given)
    bits = {a[0][0] for a, b, c in rows if len(a) == 1 and not c and dict(b) == {0: 1, a[0][0]: r - 1}}
    while True:
        left = []
        for row in rows:
            a, b, c = ({wire: factor for wire, factor in side if wire not in known} for side in row)
            unknown = None
            if not (a and b):
                scale = sum(values[wire] * factor for wire, factor in row[1 if a else 0])
                terms = {wire: (scale * (a or b).get(wire, 0) - c.get(wire, 0)) % r for wire in {*a, *b, *c}}
                unknown = {wire: factor for wire, factor in terms.items() if factor}
            if unknown and (len(unknown) == 1 or (unknown.keys() <= bits and _distinct_powers(unknown.values()))):
                known.update(unknown)
            elif a or b or c:
                left.append(row)
        if len(left) == len(rows):
            return set(range(len(values))) - known
        rows = left


def _distinct_powers(weights):
    return all(weight.bit_count() == 1 for weight in weights) and len(set(weights)) == len(weights)
