"""Field arithmetic in kernels, against Python integers."""

import math
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from py_arkworks_bls12381 import G1Point, G2Point, Scalar

from field import Fp2, Fr, vectors
from field.device.kernel import kernel_over
from field.device.language import lanes
from field.element import cross, power, square
from field.fields import EVERY_FIELD, FIELDS, ElementArray
from field.inversion import INVERSION_BATCH, invert, invert_batch
from field.parameters import BLS12_381
from tests.constants import SEED, P, R
from tests.field.values import OPERATIONS, add, edge_values, grouped, limbs_of, multiply, operand_rows, subtract
from tests.oracle import coordinates

THREADS = 64
NAMES = "add", "sub", "mul", "square", "cross", "negate", "power", "invert"
ADD, SUB, MUL, SQUARE, CROSS, NEGATE, POWER, INVERT = range(len(NAMES))

every_field = pytest.mark.parametrize("field", FIELDS, ids=str)


@kernel_over(EVERY_FIELD, THREADS)
def operate(block: int, out: ElementArray, operands: ElementArray, count: int, how: int, exponent: int):
    for lane in lanes(min(THREADS, count - block * THREADS)):
        i = block * THREADS + lane
        a, b = operands[4 * i], operands[4 * i + 1]
        if how == ADD:
            out[i] = a + b
        elif how == SUB:
            out[i] = a - b
        elif how == MUL:
            out[i] = a * b
        elif how == SQUARE:
            out[i] = square(a)
        elif how == CROSS:
            out[i] = cross(a, b, operands[4 * i + 2], operands[4 * i + 3])
        elif how == NEGATE:
            out[i] = -a
        elif how == POWER:
            out[i] = power(a, exponent)
        else:
            out[i] = invert(a)


def upload(stream, field, elements):
    return stream.to_device(field, field.pack([value for element in elements for value in element]))


def assert_holds(stream, array, elements):
    """Limb for limb, since a result that is not reduced would unpack to the right value."""
    field = array.kind
    expected = [limbs_of(field, [value * field.radix % field.modulus for value in element]) for element in elements]
    assert stream.to_host(array).tolist() == expected


def inverse_of(field, a):
    norm = sum(value * value for value in a) % field.modulus
    scale = norm and pow(norm, -1, field.modulus)
    return tuple(sign * value * scale % field.modulus for sign, value in zip((1, -1), a, strict=False))


def power_of(field, a, exponent):
    result = (1, 0)[: field.degree]
    for bit in f"{exponent:b}":
        result = multiply(field, result, result)
        result = multiply(field, result, a) if bit == "1" else result
    return result


def check(stream, field, name, raw_rows, exponent=0):
    """Each row is four operands as the limbs hold them, so that edge values reach the carry chains."""
    scale = pow(field.radix, -1, field.modulus)
    rows = [grouped([value * scale % field.modulus for value in row], field.degree) for row in raw_rows]
    out, operands = stream.device.empty(field, len(rows)), upload(stream, field, [a for row in rows for a in row])
    stream.launch_over(operate[field], len(rows), out, operands, len(rows), NAMES.index(name), exponent)
    operation = {
        **OPERATIONS,
        "negate": lambda field, a: tuple(-value for value in a),
        "power": lambda field, a: power_of(field, a, exponent),
        "invert": inverse_of,
    }[name]
    arity = {"add": 2, "sub": 2, "mul": 2, "cross": 4}.get(name, 1)
    assert_holds(stream, out, [operation(field, *row[:arity]) for row in rows])


@every_field
@pytest.mark.parametrize("name", NAMES)
def test_edge_and_random_values(stream, field, name):
    check(stream, field, name, operand_rows(field, 4 * field.degree), exponent=0b1011001)


@every_field
@pytest.mark.parametrize("exponent", [0, 1, 2, 2**32, 2**63 - 1])
def test_edge_exponents(stream, field, exponent):
    check(stream, field, "power", [(value,) * 4 * field.degree for value in edge_values(field)], exponent)


@every_field
def test_inverses_of_powers_of_two(stream, field):
    """Long runs of zeros and of ones are the extremes of the division steps."""
    values = [value for bit in range(field.modulus.bit_length()) for value in (2**bit, 2**bit - 1, -(2**bit))]
    check(stream, field, "invert", [(value,) * 4 * field.degree for value in values])


@every_field
@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(data=st.data(), name=st.sampled_from(NAMES), exponent=st.integers(0, 2**63 - 1))
def test_any_operands(stream, field, data, name, exponent):
    values = st.integers(0, field.modulus - 1) | st.sampled_from(edge_values(field))
    check(stream, field, name, [data.draw(st.tuples(*[values] * 4 * field.degree))], exponent)


def random_elements(field, count, seed):
    generator = random.Random(seed)
    return grouped([generator.randrange(field.modulus) for _ in range(count * field.degree)], field.degree)


@every_field
@pytest.mark.parametrize("length", [0, 1, 31, 33, 237, "a block - 1", "a block + 1"])
def test_vector_inversion_keeps_zeros(stream, field, length):
    if isinstance(length, str):
        length = invert_batch[field].threads * INVERSION_BATCH + (1 if "+" in length else -1)
    elements = random_elements(field, length, seed=length)
    for i in (*range(2, length, 7), *range(5, length, invert_batch[field].threads)):  # and all of one thread's
        elements[i] = (0,) * field.degree
    out = stream.device.empty(field, length)
    vectors.invert(stream, out, upload(stream, field, elements))
    assert_holds(stream, out, [inverse_of(field, a) for a in elements])


@every_field
@pytest.mark.parametrize(("length", "other_length"), [(0, 0), (1, 1), (257, 257), (33, 1)])
def test_vector_arithmetic_in_place(stream, field, length, other_length):
    left, right = random_elements(field, length, 1), random_elements(field, other_length, 2)
    for on_device, on_host in ((vectors.add, add), (vectors.subtract, subtract), (vectors.multiply, multiply)):
        array, other = upload(stream, field, left), upload(stream, field, right)
        on_device(stream, array, array, other)
        assert_holds(stream, array, [on_host(field, a, right[i % other_length]) for i, a in enumerate(left)])


def test_vectors_refuse_what_would_go_wrong(stream):
    array = stream.device.empty(Fr, 3)
    with pytest.raises(ValueError, match="lengths differ"):
        vectors.add(stream, array, array, array[:2])
    with pytest.raises(ValueError, match="another array"):
        vectors.invert(stream, array, array)


def test_a_table_of_powers(stream):
    out = stream.device.empty(Fr, 300)
    vectors.fill_powers(stream, out, R - 5, scale=7)
    assert_holds(stream, out, [(7 * pow(-5, i, R),) for i in range(300)])


@every_field
def test_packing(field):
    values = edge_values(field)
    assert field.pack(values, montgomery=False).ravel().tolist() == limbs_of(field, values)
    assert field.unpack(field.pack(values)) == values
    assert field.pack(values).dtype == np.uint64


def test_the_moduli_are_the_primes_of_the_curve():
    assert int.from_bytes(bytes((-Scalar(1)).to_le_bytes()), "little") == R - 1
    assert coordinates(G1Point())[1] + coordinates(-G1Point())[1] == P
    assert all(pow(base, modulus - 1, modulus) == 1 for modulus in (P, R) for base in (2, 3, 5, 7))
    assert math.gcd(P + 1 - (SEED + 1), R) == R, "the trace is SEED + 1"
    assert pow(-1, (P - 1) // 2, P) == P - 1, "u^2 + 1 has no root"
    assert (R - 1) % 2 ** (BLS12_381.two_adicity + 1) == 2**BLS12_381.two_adicity == 2**32


def test_the_generators_are_the_standard_ones_and_fix_the_curves():
    assert coordinates(G1Point()) == BLS12_381.g1_generator
    assert coordinates(G2Point()) == BLS12_381.g2_generator
    x, y = BLS12_381.g1_generator
    assert (y * y - x**3) % P == BLS12_381.b
    x, y = BLS12_381.g2_generator
    assert subtract(Fp2, power_of(Fp2, y, 2), power_of(Fp2, x, 3)) == BLS12_381.g2_b
