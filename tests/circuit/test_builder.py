import itertools
import random

import numpy as np
import pytest

from field import Fr, FrVector, bn254
from field.parameters import BN254
from prover import InputError, UnsatisfiedError
from prover.circuit import ConstraintSystem, Failure
from prover.circuit.gadgets import Boolean, Word
from prover.formats.scalars import ints_from_limbs
from tests.circuit.support import R, cubic, holds, outputs_of, rows_of


def test_operators_agree_with_integers():
    system, generator = ConstraintSystem(), random.Random(1)
    x, y = system.private_input("x"), system.private_input("y")
    values = [3 * x - y + 7, 5 - x, -x * y, x / y, 2 / y, x / 3, x**5, x**0, (x - x) * y, np.int64(4) * x]
    system.public_output("out", values)
    circuit = system.compile()
    for a, b in [(0, 1), (R - 1, R - 1), (generator.randrange(R), generator.randrange(R))]:
        inverse = pow(b, -1, R)
        expected = [3 * a - b + 7, 5 - a, -a * b, a * inverse, 2 * inverse, a * pow(3, -1, R), a**5, 1, 0, 4 * a]
        assert outputs_of(circuit, x=a, y=b) == [value % R for value in expected]
        assert all(
            holds(row, ints_from_limbs(circuit.witness({"x": a, "y": b}))) for row in rows_of(circuit.constraints)
        )
    assert circuit.first_failure(circuit.witness({"x": 0, "y": 0})).name == "inverse"


def test_scalars_serve_as_constants_and_inputs_in_their_own_field():
    system, third = ConstraintSystem("bn254"), 1 / bn254.Fr(3)
    x = system.private_input("x")
    system.enforce_equal(3 * (hinted := system.hint(lambda value: third * value, x)), x)
    system.public_output("out", [third * x, third - x, x / third, hinted])
    circuit = system.compile()
    assert outputs_of(circuit, x=bn254.Fr(-6)) == [
        bn254.Fr(-2),
        third + 6,
        bn254.Fr(-18),
        -2 % BN254.r,
    ]
    for misuse in (lambda: x + Fr(1), lambda: system.enforce(x, Fr(1), x), lambda: circuit.witness({"x": Fr(1)})):
        with pytest.raises(InputError, match="a value of Fr, but the circuit is over BN254"):
            misuse()


def test_only_products_cost_constraints():
    system = ConstraintSystem()
    x, y = system.private_input("pair", 2)
    total = (x + 2 * y - 3) * 5 / 7
    assert "0 constraints" in repr(system)
    system.enforce_equal(total**5, 1)
    assert system.compile().constraints.constraint_count == 4


def test_public_wires_come_first_in_the_order_declared():
    system = ConstraintSystem()
    secret = system.private_input("secret")
    system.public_output("square", secret * secret)
    system.enforce(sum(map(sum, system.public_input("grid", (2, 2)))), 0, 0)
    circuit = system.compile()
    witness = circuit.witness({"secret": 9, "grid": [[1, 2], [3, 4]]})
    assert circuit.constraints.public_count == 5 and ints_from_limbs(witness) == [1, 81, 1, 2, 3, 4, 9, 81]
    assert circuit.read(witness, "grid") == [[1, 2], [3, 4]]


def test_a_failure_has_a_name_and_three_values():
    circuit = cubic()
    assert circuit.first_failure(circuit.witness({"x": 3, "y": 35})) is None
    witness = circuit.witness({"x": 3, "y": 7})
    assert circuit.first_failure(witness) == Failure(1, "cubic/result", 9, 3, R - 1)
    with pytest.raises(UnsatisfiedError, match=r"1 \(cubic/result\).*a = 9, b = 3, c = -1") as caught:
        circuit.check(witness)
    assert caught.value.constraint == 1
    witness[-1, 0] += 1
    assert circuit.first_failure(witness).name == "cubic/square"


def test_a_vector_serves_as_a_witness(tmp_path):
    circuit = cubic()
    limbs = circuit.witness({"x": 3, "y": 7})
    vector = FrVector(ints_from_limbs(limbs), device="cpu")
    assert circuit.first_failure(vector) == circuit.first_failure(limbs) is not None
    assert circuit.read(vector, "y") == 7
    circuit.write_wtns(tmp_path / "vector.wtns", vector)
    circuit.write_wtns(tmp_path / "limbs.wtns", limbs)
    assert (tmp_path / "vector.wtns").read_bytes() == (tmp_path / "limbs.wtns").read_bytes()
    with pytest.raises(InputError, match="shape"):
        circuit.check(vector[1:])


def test_hints_run_in_order_between_compiled_steps():
    system = ConstraintSystem()
    x = system.private_input("x")
    quotient, remainder = system.hint(divmod, x * x + 1, 10, shape=2)
    negated = system.hint(lambda value, zero: zero - value, quotient * remainder, 0)
    system.enforce(negated, x, (last := system.hint_product(negated, x, 100)) - 100)
    system.public_output("out", [quotient, remainder, negated, last])
    assert outputs_of(system.compile(), x=6) == [3, 7, R - 21, R - 26]
    assert outputs_of(system.compile().repeat(2), x=[6, 4]) == [[3, 7, R - 21, R - 26], [1, 7, R - 7, 72]]


def test_a_table_hint_gives_the_bit_that_its_operands_select():
    system, table = ConstraintSystem(), 0b01001110  # no two operands can be swapped
    x, y, z = system.private_input("bits", 3)
    hints = [system.hint_table(table, *operands) for operands in [(x, y, z), (x,), (1 - x, 0, z)]]
    for hint in hints:
        system.enforce(hint, 1 - hint, 0)
    system.enforce(y, 1 - y, 0)
    system.enforce(z, 1 - z, 0)
    system.public_output("out", hints)
    circuit = system.compile()
    for a, b, c in itertools.product((0, 1), repeat=3):
        entries = a + 2 * b + 4 * c, a + 2 + 4, 1 - a + 4 * c
        assert outputs_of(circuit, bits=[a, b, c]) == [table >> entry & 1 for entry in entries]
    for unfit in -1, 256:
        with pytest.raises(InputError, match="a truth table is an integer"):
            ConstraintSystem().hint_table(unfit, 1)


@pytest.mark.parametrize(("result", "cause"), [([1], "must have shape"), ([1, 0.5], "must be integers")])
def test_a_hints_result_is_checked(result, cause):
    system = ConstraintSystem()
    system.enforce_equal(*system.hint(lambda: result, shape=2))
    with pytest.raises(InputError, match=cause):
        system.compile().witness({})


@pytest.mark.parametrize("values", [b"\1\2\3", [1, 2, 3], range(1, 4), np.arange(1, 4), np.array([1, 2, 3], object)])
def test_inputs_come_in_many_forms(values):
    system = ConstraintSystem()
    system.enforce(sum(system.private_input("x", 3)), 0, 0)
    assert outputs_of(system.compile(), "x", x=values) == [1, 2, 3]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"x": 1}, "'y' is missing"),
        ({"x": 1, "y": 1, "z": 1}, "no input 'z'"),
        ({"x": R, "y": 1}, "outside 0 .. r - 1"),
        ({"x": np.array(-1), "y": 1}, "outside 0 .. r - 1"),
        ({"x": 1.0, "y": 1}, "not float"),
        ({"x": [1], "y": 1}, "not list"),
        ([1, 1], "must be a dict"),
    ],
)
def test_bad_inputs_leave_the_buffer_alone(inputs, cause):
    out = np.full((4, 4), 7, np.uint64)
    with pytest.raises(InputError, match=cause):
        cubic().witness(inputs, out)
    assert (out == 7).all()


@pytest.mark.parametrize("out", [np.zeros((3, 4), np.uint64), np.zeros((4, 4)), np.zeros((8, 4), np.uint64)[::2], []])
def test_unusable_buffers_are_refused(out):
    with pytest.raises(InputError, match="out must be"):
        cubic().witness({"x": 3, "y": 35}, out)


def test_what_is_no_witness_is_refused(tmp_path):
    circuit = cubic()
    with pytest.raises(InputError, match="wire 0 is not 1"):
        circuit.check(np.zeros((4, 4), np.uint64))
    with pytest.raises(InputError, match="not below the modulus"):
        circuit.write_wtns(tmp_path / "w.wtns", np.full((4, 4), 2**64 - 1, np.uint64))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda system, x: bool(x), "cannot branch"),
        (lambda system, x: x == 0, "enforce_equal"),
        (lambda system, x: Boolean(x) != Boolean(1), "enforce_equal"),
        (lambda system, x: x + 0.5, "not float"),
        (lambda system, x: x / 0, "constant 0"),
        (lambda system, x: x**-1, "exponent"),
        (lambda system, x: x + ConstraintSystem().private_input("y"), "two constraint systems"),
        (lambda system, x: ConstraintSystem().enforce(x, 1, 1), "two constraint systems"),
        (lambda system, x: system.public_input("x"), "already the name"),
        (lambda system, x: system.public_input("y", 0), "positive integer"),
        (lambda system, x: system.public_input("y", (2**16, 2**16)), "the most is"),
        (lambda system, x: system.public_output("y", [[x], [x, x]]), "must have shape"),
        (lambda system, x: system.public_output("y", Word(x)), "use its .value"),
        (lambda system, x: system.hint(x), "function first"),
    ],
)
def test_misuse_is_explained(misuse, cause):
    system = ConstraintSystem()
    with pytest.raises(InputError, match=cause):
        misuse(system, system.private_input("x"))


def test_reprs():
    system = ConstraintSystem()
    x, y = system.private_input("pair", 2)
    assert repr(4 + 2 * x - 3 * y) == "LinearCombination(4 + 2*v1 - 3*v2)"
    assert (repr(~Boolean(x)), repr(Word(5))) == ("Boolean(~v1)", f"Word({5:032b})")
    assert repr(system) == "<ConstraintSystem: 1 constraints, 3 wires>"
    assert repr(cubic().repeat(2)) == (
        "<Circuit: 4 constraints, 7 wires, 2 public; public input y[2]; private input x[2]>"
    )
