import dataclasses
import random
from typing import NamedTuple

import numpy as np
import pytest

from field.device.kinds import I64
from field.parameters import BLS12_381, BN254
from prover import InputError
from prover.circuit import ConstraintSystem, compiled, template
from prover.circuit.gadgets import Boolean, Word, from_bits, is_zero, to_bits
from prover.formats.scalars import ints_from_limbs, limbs_from_ints
from prover.r1cs.loaded import LoadedStructure, device_bytes
from tests.circuit.support import holds, outputs_of, rows_of


class Pair(NamedTuple):
    left: object
    right: object


@dataclasses.dataclass
class Mixed:
    word: Word
    rest: dict


def tangle(decorate, curve=BLS12_381, python_hint=False):
    """Nested gadgets that take sums, bits, repeats and constants, with rows of every length."""

    @decorate
    def mix(pair, power):
        return Pair((pair.left + 3 * pair.right) ** power, pair.left - pair.right)

    @decorate
    def scramble(given):
        flag, value = given.rest["flag"], given.rest["value"]
        word = given.word + given.word.rotate_right(3)
        pair = mix(Pair(word.value, value), 2)
        if python_hint:
            value.system.enforce_equal(value.system.hint(lambda x: 2 * x, pair.left), 2 * pair.left)
        return Mixed(word, {"flag": flag ^ is_zero(pair.right), "value": mix(pair, 3).left * flag})

    system = ConstraintSystem(curve)
    x, y = system.private_input("x"), system.private_input("y")
    values = [*mix(Pair(x, x), 2), *mix(Pair(y, 5), 2), *mix(Pair(2, 5), 2), *mix(Pair(x + y, x - y), 2)]
    state = Mixed(Word(system.public_input("word")), {"flag": ~is_zero(x), "value": values[0]})
    for _ in range(3):
        state = scramble(state)
        values += [state.rest["flag"], state.rest["value"], mix(Pair(state.rest["value"], y), 2).left]
    weights = random.Random(0)
    values.append(sum(weights.randrange(curve.r) * bit for bit in [*to_bits(x), *to_bits(y, 100)]) * x)
    system.public_output("out", values)
    return system.compile()


INPUTS = {"x": 3**150, "y": 5**40, "word": 0xDEADBEEF}


@pytest.mark.parametrize("python_hint", [False, True])
def test_a_template_changes_no_row_and_no_wire(python_hint):
    placed, inlined = (tangle(decorate, python_hint=python_hint) for decorate in (template, lambda gadget: gadget))
    assert len(placed.structure.copies) > 5 and len(inlined.structure.copies) == 1
    assert rows_of(placed.constraints) == rows_of(inlined.constraints)
    witness = placed.witness(INPUTS)
    assert np.array_equal(witness, inlined.witness(INPUTS))
    assert all(holds(row, ints_from_limbs(witness)) for row in rows_of(placed.constraints))


def test_a_template_is_traced_once_for_each_pattern():
    traces = []

    @template
    def gate(x, y):
        traces.append(x)
        return x & y

    system = ConstraintSystem()
    a, b, c = map(Boolean, system.private_input("bits", 3))
    results = [gate(a, b), gate(c, a), gate(~a, b), gate(a, a), gate(gate(~c, a), b)]
    system.public_output("out", from_bits(results))
    assert len(traces) == 3 and outputs_of(system.compile(), bits=[1, 1, 0]) == 0b11001


def test_a_templates_private_inputs_stay_in_place_and_gain_an_axis():
    @template
    def step(system, value):
        return value * system.private_input("factor")

    @template
    def chain(system, value):
        return step(system, step(system, value))

    system = ConstraintSystem()
    system.public_output("out", chain(system, chain(system, system.private_input("x"))))
    circuit, inputs = system.compile(), {"x": 1, "chain/step/factor": [[2, 3], [5, 7]]}
    witness = circuit.witness(inputs)
    assert ints_from_limbs(witness) == [1, 210, 1, 2, 2, 3, 6, 5, 30, 7, 210]
    witness[7, 0] += 1
    failure = circuit.first_failure(witness)
    assert failure.name == "chain[1]/step[0]/product"
    assert failure.values == {"chain/step/factor[1][0]": 6, "out": 210, "x": 1}
    assert outputs_of(circuit.repeat(2), **{name: [value, value] for name, value in inputs.items()}) == [210, 210]
    with pytest.raises(InputError, match="call the template here"):
        ConstraintSystem().repeat("part", circuit, [inputs])


@pytest.mark.parametrize(
    ("gadget", "cause"),
    [
        (lambda outer: lambda system, x: x * outer, "its variables as arguments"),
        (lambda outer: lambda system, x: outer, "its variables as arguments"),
        (lambda outer: lambda system, x: system.public_input("y"), "outside it"),
        (lambda outer: lambda system, x: system.compile(), "return its result"),
        (lambda outer: lambda system, x: np.zeros(2), "use a list"),
        (lambda outer: lambda system, x: system.private_input("y", 1 + (x.wire is None)), "another shape"),
    ],
)
def test_misuse_is_explained(gadget, cause):
    system = ConstraintSystem()
    placed = template(gadget(x := system.private_input("x")))
    with pytest.raises(InputError, match=cause):
        placed(system, x), placed(system, 2 * x)


@pytest.mark.parametrize(("curve", "python_hint"), [(BLS12_381, False), (BLS12_381, True), (BN254, False)], ids=str)
def test_a_device_computes_what_integers_do(device, curve, python_hint, monkeypatch):
    monkeypatch.setattr(compiled, "_SHORT_DEPTH", 10**6)
    circuit = tangle(template, curve, python_hint).repeat(3)
    inputs = {name: [value, 0, value // 7] for name, value in INPUTS.items()}
    structure, stream, rows, allocated = circuit.structure, device.stream(), rows_of(circuit.constraints), []
    loaded = LoadedStructure(structure, stream, lambda *what: allocated.append(device.empty(*what)) or allocated[-1])
    assert bool(structure.program) != python_hint
    assert [each.nbytes for each in allocated] == [device_bytes(structure)]

    witness, out = device.empty(structure.field, structure.wire_count), device.empty(structure.field, len(rows) + 1)
    loaded.place(stream, stream.to_device(structure.field, circuit.pack(inputs)), witness)
    loaded.synthesize(stream, witness)
    on_host = stream.to_host(witness)
    assert np.array_equal(on_host, circuit.witness(inputs))
    values, densities = ints_from_limbs(on_host), structure.densities()
    for i, side in enumerate("abc"):
        expected = [sum(values[wire] * factor for wire, factor in row[i]) % curve.r for row in rows]
        stream.fill(out, 0xFF)
        loaded.evaluate(stream, side, witness, out)
        assert ints_from_limbs(stream.to_host(out)) == [*expected, 2**256 - 1]
    for i, (flags, inputs) in enumerate([(densities.a, range(structure.public_count + 1)), (densities.b, [])]):
        assert set(np.flatnonzero(flags)) == {*inputs, *(wire for row in rows for wire, _ in row[i])}

    monkeypatch.setattr("prover.r1cs.structure.RUN_ROWS", 200)
    assert not list(structure.failing_rows(on_host))
    on_host[-40, 0] ^= 1
    values = ints_from_limbs(on_host)
    failing = [i for i, row in enumerate(rows) if not holds(row, values, curve.r)]
    assert list(structure.failing_rows(on_host)) == failing and failing[0] > 1000


def test_only_a_short_or_wide_program_goes_to_the_device():
    def powers(count):
        system = ConstraintSystem()
        system.public_output("out", system.private_input("x") ** 2**count)
        return system.compile()

    short, narrow = powers(10), powers(1000)
    assert [len(each.pack({"x": 3})) for each in (short, narrow)] == [2, narrow.structure.wire_count]
    assert not narrow.structure.program and narrow.repeat(1000).structure.input_count == 1001


def test_spreading_rows_gives_the_transposed_product(device):
    structure, stream, generator = tangle(template).repeat(2).structure, device.stream(), random.Random(3)
    loaded, rows, r = LoadedStructure(structure, stream, device.empty), rows_of(structure.rows()), structure.curve.r
    weights = [generator.choice([0, 1, generator.randrange(r)]) for _ in rows]
    on_device, expected = stream.to_device(structure.field, limbs_from_ints(weights)), [0] * structure.wire_count
    stream.fill(columns := device.empty(I64, 8 * structure.wire_count))
    for i, side in enumerate("abc"):
        loaded.spread(stream, side, on_device[:700], columns)
        loaded.spread(stream, side, on_device[700:], columns, first_row=700)
        for weight, row in zip(weights, rows, strict=True):
            for wire, factor in row[i]:
                expected[wire] = (expected[wire] + weight * factor) % r
    words = stream.to_host(columns).reshape(-1, 8).tolist()
    assert [sum(word << 32 * i for i, word in enumerate(column)) % r for column in words] == expected
