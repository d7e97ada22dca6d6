"""The group law, encodings and multiples in G1 and G2, against py_arkworks."""

import itertools
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from field import G1, G2, encoding
from field.curve import AffineArray, PointArray, add, add_affine, double, to_affine
from field.device.kernel import kernel_over
from field.device.language import lanes
from field.fields import COORDINATES
from field.multiples import FixedBase, sum_multiples
from field.values.codec import NOT_REDUCED
from field.values.point import OFF_CURVE
from tests.constants import P, R
from tests.field.values import multiply
from tests.oracle import LOGARITHMS, generator_times, upload_plain, upload_points

THREADS = 64
ADD, ADD_AFFINE, DOUBLE = range(3)
SPECIAL = [0, 1, -1, 2, -2, LOGARITHMS[0], -LOGARITHMS[0], LOGARITHMS[1]]

pytestmark = pytest.mark.parametrize("group", [G1, G2], ids=str)
every_law = pytest.mark.parametrize("how", [ADD, ADD_AFFINE, DOUBLE], ids=["add", "add_affine", "double"])


@kernel_over(COORDINATES, THREADS)
def apply_law(block: int, affine: AffineArray, left: PointArray, right: PointArray, count: int, how: int):
    for lane in lanes(min(THREADS, count - block * THREADS)):
        i = block * THREADS + lane
        if how == ADD:
            total = add(left[i], right[i])
        elif how == ADD_AFFINE:
            total = add_affine(left[i], affine[i])
        else:
            total = double(left[i])
        left[i], affine[i] = total, to_affine(total)


def components(group, logarithm):
    point = generator_times(group, logarithm)
    return point and [(value,) if group is G1 else value for value in point]


def upload_scaled(stream, group, terms):
    """Each (logarithm, z) as the point (x z^2, y z^3, z^2, z^3)."""
    field, values = group.field, []
    for logarithm, z in terms:
        z = (z, z - 1)[: field.degree]
        zz = multiply(field, z, z)
        zzz = multiply(field, zz, z)
        if point := components(group, logarithm):
            values += [*multiply(field, point[0], zz), *multiply(field, point[1], zzz), *zz, *zzz]
        else:
            values += [0] * 4 * field.degree
    return stream.to_device(group.point, field.pack(values))


def assert_points(stream, group, array, logarithms):
    assert stream.to_host(array).tolist() == group.pack([generator_times(group, each) for each in logarithms]).tolist()


def check_law(stream, group, how, pairs):
    """Applies it twice, so that a result also has to serve as an operand."""
    left, right = (upload_scaled(stream, group, side) for side in zip(*pairs, strict=True))
    totals, addends = ([logarithm for logarithm, _ in side] for side in zip(*pairs, strict=True))
    for _ in range(2):
        affine = upload_points(stream, group, addends)
        stream.launch_over(apply_law[group.field], len(pairs), affine, left, right, len(pairs), how)
        totals = [a + (a if how == DOUBLE else b) for a, b in zip(totals, addends, strict=True)]
        assert_points(stream, group, affine, totals)


@every_law
def test_infinite_equal_and_opposite_points(stream, group, how):
    terms = list(itertools.product(SPECIAL, [1, P - 1, 3**200]))
    check_law(stream, group, how, list(itertools.product(terms, repeat=2)))


TERMS = st.tuples(st.integers(-3, 3) | st.integers(0, R - 1), st.integers(1, P - 1))


@every_law
@settings(max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(left=TERMS, right=TERMS)
def test_any_points(stream, group, how, left, right):
    check_law(stream, group, how, [(left, right)])


def encoded(group, logarithm, big_endian):
    size = 96 * group.field.degree
    if not (point := components(group, logarithm)):
        return b"\x40" + bytes(size - 1) if big_endian else bytes(size)
    if big_endian:
        return b"".join(value.to_bytes(48, "big") for coordinate in point for value in coordinate[::-1])
    return b"".join(((value << 384) % P).to_bytes(48, "little") for coordinate in point for value in coordinate)


def decode(stream, group, encodings, big_endian):
    points = stream.to_device(group.affine, np.frombuffer(bytearray().join(encodings), np.uint8))
    decoder = encoding.Decoder(big_endian)
    decoder.decode(stream, points, first=1000)
    decoder.check(stream)
    return points


@pytest.mark.parametrize("big_endian", [False, True])
def test_encodings_round_trip(stream, group, big_endian):
    logarithms = SPECIAL * 17
    encodings = [encoded(group, each, big_endian) for each in logarithms]
    points = decode(stream, group, encodings, big_endian)
    assert [generator_times(group, each).to_bytes(montgomery=not big_endian) for each in logarithms] == encodings
    assert_points(stream, group, points, logarithms)
    stream.launch_over(encoding.encode_big_endian[group.field], len(points), points, len(points))
    assert stream.to_host(points).tobytes() == b"".join(encoded(group, each, True) for each in logarithms)


def faulty_encodings(group, big_endian):
    good, order = encoded(group, 5, big_endian), "big" if big_endian else "little"
    for at in range(0, len(good), 48):
        for excess, cause in ((P, NOT_REDUCED), (1, OFF_CURVE)):
            value = int.from_bytes(good[at : at + 48], order) + excess
            yield good[:at] + value.to_bytes(48, order) + good[at + 48 :], cause
    half = len(good) // 2
    yield good[:half] + bytes(half), OFF_CURVE
    yield P.to_bytes(48, order) + bytes(len(good) - 48), NOT_REDUCED
    if big_endian:
        for flag in (0x80, 0x40, 0x20):
            yield bytes([good[0] | flag]) + good[1:], NOT_REDUCED
        for flags in (0xC0, 0x60):
            yield bytes([flags]) + bytes(len(good) - 1), NOT_REDUCED
        yield b"\x40" + bytes(len(good) - 2) + b"\x01", NOT_REDUCED
        yield bytes(len(good)), OFF_CURVE


@pytest.mark.parametrize("big_endian", [False, True])
def test_faulty_encodings_are_reported(stream, group, big_endian):
    good = encoded(group, 1, big_endian)
    for faulty, cause in faulty_encodings(group, big_endian):
        with pytest.raises(ValueError, match=f"^point 1002 .*{cause}"):
            decode(stream, group, [good, good, faulty, good], big_endian)
        with pytest.raises(ValueError, match=cause):  # the host's codec agrees
            group.generator.decode(faulty, montgomery=not big_endian)


@pytest.mark.parametrize(("base", "count"), [(7, 1), (7, 2**6), (-1, 2**10), (0, 2**5)])
def test_fixed_base(stream, group, base, count):
    scalars = [0, 1, 2, R - 1, R - 2, 2**64 - 1, 2**64, 2**254 - 1, 2**254, *LOGARITHMS[:24]]
    multiples, on_device = stream.device.empty(group.affine, len(scalars)), upload_plain(stream, scalars)
    table = FixedBase(stream, group, generator_times(group, base), count)
    table.multiply(stream, multiples, on_device)
    assert_points(stream, group, multiples, [base * scalar for scalar in scalars])


def test_short_sums_of_multiples(group):
    generator, scalars = random.Random(0), [0, 1, R - 1, *LOGARITHMS[:2]]
    sums = [[(generator.choice(scalars), generator.choice(SPECIAL)) for _ in range(1 + i % 4)] for i in range(40)]
    alike = [[(k, each) for each in points] for k in (5, R - 2) for points in ((3, -3), (3, 3), (3, -3, 7), (0, 3, 0))]
    for terms in alike + sums:
        result = sum_multiples(group, [([k], group.pack([generator_times(group, each)])) for k, each in terms])
        assert group.unpack(result) == [generator_times(group, sum(k * each for k, each in terms))]
