"""circom-witnesscalc's graphs, written here from its description of the format."""

import itertools
import random
import struct

import pytest

from field.parameters import BLS12_381, BN254
from prover import InputError
from prover.circom import WitnessCalculator, preparing
from prover.formats.scalars import ints_from_limbs
from tests.circom.support import big, edge_values, graph, node
from tests.formats.test_mutations import ROUNDS, damaged

R = BN254.r


def signed(value):
    return value - R if value > R // 2 else value


def shifted(a, left):
    return 0 if abs(left) > 253 else (a << left) % 2**254 if left > 0 else a >> -left


def expected(a, b):
    x, y = signed(a), signed(b)
    arithmetic = a * b, b and a * pow(b, -1, R), a + b, a - b, pow(a, b, R), b and a // b, b and a % b
    logic = a == b, a != b, x < y, x > y, x <= y, x >= y, bool(a and b), bool(a or b)
    bits = shifted(a, y), shifted(a, -y), a | b, a & b, a ^ b
    return [value % R for value in (1, *arithmetic, *logic, *bits, -a, a, not a, ~a % 2**254, b if a else R - 2)]


NODES = [node(1, 0), node(1, 1), node(1, 2), node(2, big(R - 2))]
NODES += [node(4, code, 1, 2) for code in range(20)] + [node(3, code, 1) for code in range(4)]
NODES += [node(5, 0, 1, 2, 3), node(3, 4, 2)]
EVERY_OPERATION = graph(NODES, [0, *range(4, len(NODES))], {"a": (1, 1), "theOtherInput": (2, 1)})


def calculator_of(content, folder, **options):
    (path := folder / "graph.bin").write_bytes(content)
    return WitnessCalculator(path, **options)


def test_every_operation(tmp_path):
    calculator, rng = calculator_of(EVERY_OPERATION, tmp_path), random.Random(1)
    assert (calculator.curve, calculator.wire_count) == (BN254, 27)
    pairs = list(itertools.product(edge_values(R), repeat=2))
    for a, b in [*rng.sample(pairs, 300), (0, 0), (5, 5)]:
        *witness, root = ints_from_limbs(calculator({"theOtherInput": b, "a": a}))
        assert witness == expected(a, b)
        assert root <= R // 2 and root * root % R == (b if pow(b, R // 2, R) == 1 else 0)
    with pytest.raises(InputError, match=r"lack 'theOtherInput'$"):
        calculator({"a": 1})


def words(*values):
    return b"".join(struct.pack("<I", v) if type(v) is int else words(len(v)) + v.encode() for v in values)


TABLE = (
    words(2, "k", 3, 1, 2)
    + b"\0"
    + words("ps", 5, 1, 2)
    + b"\1"
    + words("Pair", 1, "Pair", 2, "u")
    + b"\0"
    + words(0, 1, 0, "v")
    + b"\0"
    + words(1, 1, 1, 2)
)
"""signal input k[2]; Pair() input ps[2], where a Pair has u and v[2]."""
WITH_BUSES = graph([node(1, index) for index in range(9)], range(9), table=TABLE, prime=BLS12_381.r)


@pytest.mark.parametrize("buses", [[3, 4, 5, 6, 7, 8], [{"v": [4, 5], "u": 3}, {"u": 6, "v": [7, 8]}]])
def test_version_2_has_buses_and_a_prime(buses, tmp_path):
    calculator = calculator_of(WITH_BUSES, tmp_path)
    assert ints_from_limbs(calculator({"ps": buses, "k": [-1, 2]})) == [1, BLS12_381.r - 1, *range(2, 9)]


@pytest.mark.parametrize(
    "content, cause",
    [
        (graph([node(1, 0)], [0], prime=2**64 - 2**32 + 1), "another curve"),
        (EVERY_OPERATION.replace(b".001", b".003"), "version after 002"),
        (EVERY_OPERATION[:-20], "damaged or truncated graph"),
        (graph([node(1, 0), node(4, 0, 0, 1)], [0, 1]), "damaged"),
        (graph([node(2, big(2))], [0]), "damaged"),
        (graph([node(1, 0)], [0], {"a": (1, 2**31)}), "more than 4,194,304 inputs"),
        (graph([node(1, 0)], [0], table=TABLE.replace(words("ps", 5, 1, 2), words("ps", 5, 1, 2**31))), "more than"),
    ],
    ids=["prime", "version", "truncated", "later node", "wire 0", "inputs", "buses"],
)
def test_what_is_refused(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        calculator_of(content, tmp_path)({})


@pytest.mark.parametrize(
    "content, inputs",
    [(EVERY_OPERATION, {"a": 3, "theOtherInput": 5}), (WITH_BUSES, {"k": [1, 2], "ps": range(6)})],
    ids=["001", "002"],
)
def test_damaged_graphs(content, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "prepare", lambda code, order, *_: preparing.make_program(code, order, lambda _: 0))
    (original := tmp_path / "original.bin").write_bytes(content)
    refused = 0
    for seed in range(ROUNDS):
        try:
            calculator = calculator_of(damaged(original, seed), tmp_path)
            witness = ints_from_limbs(calculator(inputs))
            assert witness[0] == 1 and max(witness) < calculator.curve.r
        except InputError as error:
            assert 10 < len(str(error)) < 500 and "\n" not in str(error)
            refused += 1
    assert 0 < refused < ROUNDS
