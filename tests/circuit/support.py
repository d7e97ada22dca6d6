"""Circuits for the tests, and checks in plain Python that share no code with the product's."""

import itertools

from field.parameters import DEFAULT_CURVE
from prover.circuit import ConstraintSystem
from prover.formats.scalars import ints_from_limbs

R = DEFAULT_CURVE.r


def cubic(curve=DEFAULT_CURVE):
    """x^3 + x + 5 = y"""
    system = ConstraintSystem(curve)
    x, y = system.private_input("x"), system.public_input("y")
    with system.namespace("cubic"):
        system.enforce(system.product(x, x, "square"), x, y - x - 5, "result")
    return system.compile()


def rows_of(constraints):
    """Each constraint as three lists of (wire, coefficient)."""
    table, sides = ints_from_limbs(constraints.coefficients), []
    for matrix in (constraints.a, constraints.b, constraints.c):
        terms = list(zip(matrix.wires.tolist(), [table[i] for i in matrix.coefficient_ids.tolist()], strict=True))
        sides.append([terms[first:end] for first, end in itertools.pairwise(matrix.row_starts.tolist())])
    return list(zip(*sides, strict=True))


def holds(row, values, modulus=R):
    a, b, c = (sum(values[wire] * coefficient for wire, coefficient in side) for side in row)
    return (a * b - c) % modulus == 0


def outputs_of(circuit, name="out", **inputs):
    witness = circuit.witness(inputs)
    circuit.check(witness)
    return circuit.read(witness, name)


def undetermined_wires(circuit):
    """The wires that cannot be shown to have only one satisfying value once the inputs are fixed.

    A constraint fixes a wire that is its only unknown and enters linearly. It also fixes several bits whose
    coefficients are distinct powers of two with a sum below r.
    """
    inputs = (signal for signal in circuit.signals.values() if signal.role != "public output")
    known, bits = {0, *(wire for signal in inputs for wire in signal.wires.ravel().tolist())}, set()
    for a, b, c in rows_of(circuit.constraints):
        if len(a) == 1 and a[0][1] == 1 and dict(b) == {0: 1, a[0][0]: R - 1} and not c:
            bits.add(a[0][0])
            continue
        in_a, in_b, in_c = ({wire: factor for wire, factor in side if wire not in known} for side in (a, b, c))
        if not in_a and not in_b and len(in_c) == 1:
            known.update(in_c)
        elif b == [(0, 1)] and not in_c and in_a.keys() <= bits:
            weights = list(in_a.values())
            if sum(weights) < R and sum(weights).bit_count() == sum(weight.bit_count() for weight in weights):
                known.update(in_a)
    return set(range(circuit.constraints.wire_count)) - known
