import itertools
import operator
import random

import pytest

from prover import InputError
from prover.circuit import ConstraintSystem
from prover.circuit.gadgets import (
    Boolean,
    Word,
    bits_of_bytes,
    from_bits,
    is_zero,
    majority,
    merkle_root,
    select,
    sha256,
    to_bits,
)
from prover.formats.scalars import ints_from_limbs
from tests.circuit.support import R, holds, outputs_of, rows_of, undetermined_wires

GATES = {
    "and": (2, operator.and_, operator.and_),
    "or": (2, operator.or_, operator.or_),
    "xor": (2, operator.xor, operator.xor),
    "select": (3, select, lambda condition, x, y: x if condition else y),
    "majority": (3, majority, lambda *bits: sum(bits) // 2),
}
OPERANDS = [
    lambda own, shared: own,
    lambda own, shared: ~own,
    lambda own, shared: shared,
    lambda own, shared: ~shared,
    lambda own, shared: Boolean(0),
    lambda own, shared: Boolean(1),
]


@pytest.mark.parametrize("name", GATES)
def test_gates_on_variables_negations_repeats_and_constants(name):
    (arity, gate, oracle), system = GATES[name], ConstraintSystem()
    shared, *own = map(Boolean, system.private_input("bits", arity + 1))
    cases = [
        [kind(bit, shared) for kind, bit in zip(kinds, own, strict=True)]
        for kinds in itertools.product(OPERANDS, repeat=arity)
    ]
    system.public_output("out", [[bit.value for bit in (gate(*operands), *operands)] for operands in cases])
    circuit = system.compile()
    assert not undetermined_wires(circuit)
    for bits in itertools.product((0, 1), repeat=arity + 1):
        for result, *operands in outputs_of(circuit, bits=bits):
            assert result == oracle(*operands)


@pytest.mark.parametrize(("value", "is_bit"), [(1, True), (2, True), (0, False), (3, False), (R - 1, False)])
def test_a_boolean_is_0_or_1(value, is_bit):
    system = ConstraintSystem()
    Boolean(system.private_input("x") - 1)
    circuit = system.compile()
    assert (circuit.first_failure(circuit.witness({"x": value})) is None) == is_bit


@pytest.mark.parametrize("value", [0, 1, 2, R - 1])
def test_is_zero_has_one_solution(value):
    system = ConstraintSystem()
    system.public_output("out", is_zero(system.private_input("x")).value)
    circuit = system.compile()
    honest, rows = ints_from_limbs(circuit.witness({"x": value})), rows_of(circuit.constraints)
    tries = ([1, out, value, *rest] for out, *rest in itertools.product({0, 1, 2, R - 1, pow(2, -1, R)}, repeat=3))
    assert [values for values in tries if all(holds(row, values) for row in rows)] == [honest]
    assert honest[1] == (value == 0)


@pytest.mark.parametrize("count", [1, 8, 64, 65, 254, 255])
def test_bits_of_a_value(count):
    system = ConstraintSystem()
    bits = to_bits(system.private_input("x"), count)
    system.public_output("out", [from_bits(bits), *(bit.value for bit in bits)])
    circuit, bound = system.compile(), min(R, 2**count)
    for x in (0, bound - 1, random.Random(count).randrange(bound)):
        assert outputs_of(circuit, x=x) == [x, *(x >> i & 1 for i in range(count))]
    if bound < R:
        assert circuit.first_failure(circuit.witness({"x": bound})).name == f"bits/fits in {count} bits"
        assert not undetermined_wires(circuit)


def test_from_bits_takes_an_iterator():
    system = ConstraintSystem()
    system.public_output("y", from_bits(reversed(bits_of_bytes([system.private_input("x")]))))
    circuit = system.compile()
    assert circuit.read(circuit.witness({"x": 77}), "y") == 77


def test_the_bits_of_a_value_plus_r_are_refused(monkeypatch):
    system = ConstraintSystem()
    claimed = system.private_input("bits", 255)
    monkeypatch.setattr(system, "hint_bits", lambda value, count: claimed)
    to_bits(system.private_input("x"))
    circuit = system.compile()
    for number in [0, R - 1, R, R + 1, 2**255 - 1, *((R - 1) ^ 1 << i for i in range(255))]:
        witness = circuit.witness({"x": number % R, "bits": [number >> i & 1 for i in range(255)]})
        failure = circuit.first_failure(witness)
        assert (failure and failure.name) == (None if number < R else "bits/below r")


def test_a_missing_constraint_would_be_noticed():
    system = ConstraintSystem()
    x = system.private_input("x")
    system.enforce_equal(sum(2**i * bit for i, bit in enumerate(system.hint_bits(x, 2))), x)
    assert undetermined_wires(system.compile()) == {2, 3}


WORD_OPERATIONS = [
    *(operator.add, operator.and_, operator.or_, operator.xor),
    *(lambda x, y: ~x, lambda x, y: x >> 5, lambda x, y: x << 5, lambda x, y: x >> 40, lambda x, y: x << 0),
    *(lambda x, y: x + ~x, lambda x, y: (x >> 30) + (y >> 31)),
]


def test_words_agree_with_integers():
    system, generator = ConstraintSystem(), random.Random(2)
    x, y = map(Word, system.private_input("pair", 2))
    words = [operation(x, y) for operation in WORD_OPERATIONS]
    words += [x.rotate_right(7), x.rotate_right(-1), Word.sum(x, y, x, y, Word(2**32 - 1))]
    system.public_output("out", [word.value for word in words])
    circuit = system.compile()
    for a, b in [
        (0, 0),
        (2**32 - 1, 2**32 - 1),
        *((generator.getrandbits(32), generator.getrandbits(32)) for _ in "abc"),
    ]:
        expected = [operation(a, b) for operation in WORD_OPERATIONS]
        expected += [a >> 7 | a << 25, a << 1 | a >> 31, 2 * (a + b) - 1]
        assert outputs_of(circuit, pair=[a, b]) == [value % 2**32 for value in expected]
    assert circuit.first_failure(circuit.witness({"pair": [0, 2**32]})).name == "word/fits in 32 bits"
    assert not undetermined_wires(circuit)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda x: Boolean(2), "0 or 1"),
        (lambda x: Boolean(x) & x, "expected a Boolean"),
        (lambda x: Boolean(x) ^ Boolean(ConstraintSystem().private_input("y")), "two constraint systems"),
        (lambda x: to_bits(x, 256), "at most 255"),
        (lambda x: Word(2**32), "does not fit"),
        (lambda x: Word.from_bits([Boolean(x)]), "32 bits, not 1"),
        (lambda x: Word(x) + 1, "expected a Word"),
        (lambda x: Word(x) >> -1, "0 or more"),
        (lambda x: sha256([x]), "expected a Boolean"),
        (lambda x: merkle_root([Word(x)], [], []), "8 words"),
        (lambda x: merkle_root([Word(x)] * 8, [], [Boolean(x)]), "as many bits"),
    ],
)
def test_misuse_is_explained(misuse, cause):
    with pytest.raises(InputError, match=cause):
        misuse(ConstraintSystem().private_input("x"))
