import numpy as np
import pytest

from prover import InputError
from prover.circuit import ConstraintSystem
from prover.formats.scalars import ints_from_limbs
from tests.circuit.support import R, cubic, holds, outputs_of, rows_of, undetermined_wires


def mix(x, y):
    return (x + 2 * y + 3) ** 3 * y


def mixer():
    system = ConstraintSystem()
    system.public_output("out", mix(system.private_input("x"), system.public_input("y")))
    return system.compile()


def test_copies_are_independent():
    circuit, (x, y) = mixer().repeat(37).repeat(3), np.random.default_rng(0).integers(1000, size=(2, 3, 37))
    witness = circuit.witness({"x": x, "y": y})
    assert circuit.read(witness, "out") == mix(x, y).tolist() and circuit.constraints.public_count == 2 * 3 * 37
    assert all(holds(row, ints_from_limbs(witness)) for row in rows_of(circuit.constraints)) and not undetermined_wires(
        circuit
    )


def test_sub_circuits_take_any_linear_combination_and_can_be_chained():
    system, part = ConstraintSystem(), mixer()
    x = system.private_input("x")
    pairs = [(x, x), (x * x + 1, 1), (0, 7 * x)]
    first = [copy["out"] for copy in system.repeat("first", part, [{"x": a, "y": b} for a, b in pairs])]
    (second,) = system.repeat("second", part, [{"x": first[0] * first[1], "y": first[2]}])
    system.public_output("out", second["out"] * x)
    circuit = system.compile()

    def expected(x):
        return mix(mix(x, x) * mix(x * x + 1, 1), mix(0, 7 * x)) * x % R

    assert circuit.constraints.public_count == 1 and outputs_of(circuit, x=5) == expected(5)
    assert outputs_of(circuit.repeat(3), x=[4, 0, R - 2]) == [expected(4), 0, expected(R - 2)]
    assert all(len(dict(side)) == len(side) for row in rows_of(circuit.constraints) for side in row)
    for wire in range(1, circuit.constraints.wire_count):
        (witness := circuit.witness({"x": 5}))[wire, 0] ^= 1
        assert circuit.first_failure(witness)


def test_a_failure_names_its_copy():
    system = ConstraintSystem()
    ys = system.public_input("y", (2, 2))
    with system.namespace("outer"):
        system.repeat("pair", cubic().repeat(2), [{"x": [3, 3], "y": pair} for pair in ys])
    circuit = system.compile()
    failure = circuit.first_failure(circuit.witness({"y": [[35, 35], [36, 35]]}))
    assert (failure.name, failure.c) == ("outer/pair[1]/copy[0]/cubic/result", 28)
    assert circuit.names[-1] == "outer/pair[1]/copy[1]/cubic/result"
    assert len(list(circuit.names)) == circuit.constraints.constraint_count


def test_a_circuit_of_ports_alone_repeats():
    inner, outer = ConstraintSystem(), ConstraintSystem()
    inner.enforce_equal(inner.private_input("x"), 4)
    outer.repeat("four", inner.compile(), [{"x": x} for x in outer.private_input("x", 2)])
    circuit = outer.compile()
    assert circuit.first_failure(circuit.witness({"x": [4, 5]})).name == "four[1]/equal"


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda: cubic().repeat(0), "positive integer"),
        (lambda: cubic().repeat(2**31), "the most is"),
        (lambda: cubic().repeat(2).witness({"x": [1, 2, 3], "y": [1, 2]}), "has 3 in place of 2"),
        (lambda: ConstraintSystem().repeat("a", ConstraintSystem(), [{}]), "compiled Circuit"),
        (lambda: ConstraintSystem().repeat("a", cubic(), []), "at least one"),
        (lambda: ConstraintSystem().repeat("a", cubic(), [{"x": 1}]), "'y' is missing"),
    ],
)
def test_misuse_is_explained(misuse, cause):
    with pytest.raises(InputError, match=cause):
        misuse()
