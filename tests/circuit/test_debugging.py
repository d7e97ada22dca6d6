import runpy

import pytest

from field.parameters import BN254
from prover import InputError, UnsatisfiedError
from prover.circuit import ConstraintSystem, template
from prover.circuit.gadgets import is_zero, to_bits

SCRIPT = """\
from prover.circuit import ConstraintSystem
from prover.circuit.gadgets import to_bits
def small(value):
    to_bits(value, 16)
def declare():
    system = ConstraintSystem("bn254")
    return system, system.private_input("age"), system.private_input("pair", 2)
system, age, pair = declare()
small(age - 18)
small(pair[1])
small(age * pair[0])
circuit = system.compile()
"""


@pytest.fixture
def ranges(tmp_path):
    (script := tmp_path / "ranges.py").write_text(SCRIPT)
    return runpy.run_path(str(script))["circuit"]


@pytest.mark.parametrize(
    ("inputs", "checked", "values", "line"),
    [
        ({"age": 17, "pair": [1, 2]}, -1, "age = 17", "9: small(age - 18)"),
        ({"age": 18, "pair": [1, 70000]}, 70000, "pair[1] = 70000, pair[0] = 1", "10: small(pair[1])"),
        ({"age": 20, "pair": [4000, 2]}, 80000, "age = 20, pair[0] = 4000, pair[1] = 2", "11: small(age * pair[0])"),
    ],
)
def test_like_constraints_fail_with_their_own_line_and_values(ranges, inputs, checked, values, line):
    with pytest.raises(UnsatisfiedError) as caught:
        ranges.check(ranges.witness(inputs))
    first, *rest = str(caught.value).split("\n  ")
    assert "bits/fits in 16 bits" in first and first.endswith(f"c = {checked}")
    assert rest == [f"with {values}", "at ranges.py:4: to_bits(value, 16)", f"called from ranges.py:{line}"]
    assert ranges.explain(caught.value.constraint, inputs) == str(caught.value)
    assert ranges.first_failure(ranges.witness(inputs)).c == checked % BN254.r


def test_a_constraint_is_explained_without_values_unless_they_break_it(ranges):
    lines = "constraint 16 (bits/fits in 16 bits)", "at ranges.py:4: to_bits(value, 16)"
    assert ranges.explain(16) == "\n  ".join([*lines, "called from ranges.py:9: small(age - 18)"])
    assert ranges.explain(16, ranges.witness({"age": 18, "pair": [1, 2]})) == ranges.explain(16)


@template
def byte(value):
    to_bits(value, 8)


def test_a_templates_failure_names_the_call_that_placed_it():
    system = ConstraintSystem()
    first, second = system.private_input("first"), system.private_input("second")
    byte(first)
    byte(second)
    circuit = system.compile()
    failure = circuit.first_failure(circuit.witness({"first": 255, "second": 256}))
    assert (failure.name, failure.values) == ("byte[1]/bits/fits in 8 bits", {"second": 256})
    assert [line.split(": ")[1] for line in failure.explanation.splitlines()[2:]] == [
        "to_bits(value, 8)",
        "byte(second)",
    ]


def test_constraints_are_counted_by_part():
    system = ConstraintSystem()
    x = system.private_input("x")
    with system.namespace("checks"):
        byte(x), byte(x * x), is_zero(x)
    system.public_output("cube", x**3)
    circuit = system.compile()
    assert list(circuit.counts().items()) == [("checks", 22), ("product", 2), ("cube", 1)]
    assert circuit.counts(2) == {"checks/byte": 18, "checks/is zero": 3, "checks/product": 1, "product": 2, "cube": 1}
    assert circuit.repeat(3).counts(2) == {"copy/checks": 66, "copy/product": 6, "copy/cube": 3}


@template
def careless(system, value):
    return system.hint_inverse(value)


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda system, x: system.private_input("y", 2)[0] * x, r"input y\[1\]:"),
        (lambda system, x: system.public_input("y"), "input y:"),
        (lambda system, x: x * ((y := system.private_input("y")) - y), "input y:"),
        (lambda system, x: system.private_input("y", 100), r"input y\[0\], .* and 94 more"),
    ],
)
def test_an_input_that_no_constraint_binds_is_refused(mistake, named):
    system = ConstraintSystem()
    byte(x := system.private_input("x"))
    mistake(system, x)
    with pytest.raises(InputError, match=f"no constraint binds {named}"):
        system.compile()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda system, x: system.hint(abs, x),
        lambda system, x: system.public_output("y", system.hint(abs, x) + x),
        lambda system, x: careless(system, system.private_input("y")),
        lambda system, x: system.public_output("y", careless(system, x)),
    ],
)
def test_a_hint_that_no_constraint_binds_is_refused(mistake):
    system = ConstraintSystem()
    byte(x := system.private_input("x"))
    mistake(system, x)
    with pytest.raises(InputError, match=r"no constraint binds .*the hint at test_debugging.py:\d+:"):
        system.compile()


def test_a_sound_circuit_compiles():
    system = ConstraintSystem()
    x, y = system.private_input("x"), system.private_input("y")
    system.enforce(inverse := careless(system, x), x, 1)
    system.public_output("out", [inverse, y, is_zero(x)])
    system.enforce(system.public_input("message"), 0, 0)
    circuit = system.compile()
    assert circuit.first_failure(circuit.witness({"x": 1, "y": 2, "message": 3})) is None
