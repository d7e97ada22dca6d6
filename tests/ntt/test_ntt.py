import random

import numpy as np
import pytest

from field import Fr
from field.element import lowering
from ntt.domain import root_of_unity
from ntt.kernels import LOWERED_ROOTS
from ntt.transform import Transform, _stage_counts, bit_reverse
from tests.constants import R
from tests.oracle import download_plain, upload_plain


def reverse(i, bits):
    return int(f"{i:0{bits}b}"[::-1], 2)


def evaluate(coefficients, x):
    total = 0
    for coefficient in reversed(coefficients):
        total = (total * x + coefficient) % R
    return total


def random_values(seed, count):
    rng = random.Random(seed)
    return [rng.choice([0, 1, R - 1, rng.randrange(R), rng.randrange(R)]) for _ in range(count)]


def places(log_size):
    size = 2**log_size
    return range(size) if size <= 64 else [0, 1, size // 2, size - 1, *random.Random(size).sample(range(size), 12)]


def test_roots_are_those_of_snarkjs_and_bellman():
    assert root_of_unity(32, 5) == 0x0212D79E5B416B6F0FD56DC8D168D6C0C4024FF270B3E0941B788F500B912F1F
    assert root_of_unity(32, 7) == 0x16A2A19EDFE81F20D09B681922C813B4B63683508C2280B93829971F439F0D2B


@pytest.mark.parametrize("generator", [5, 7])
@pytest.mark.parametrize("log_size", range(14))
def test_forward_evaluates_the_polynomial(stream, log_size, generator, either_lane_order):
    coefficients, root = random_values(log_size, 2**log_size), root_of_unity(log_size, generator)
    values = upload_plain(stream, coefficients)
    Transform(stream, Fr, log_size, root).to_reversed(stream, values)
    result = download_plain(stream, values)
    assert all(result[reverse(j, log_size)] == evaluate(coefficients, pow(root, j, R)) for j in places(log_size))
    Transform.inverse(stream, Fr, log_size, root).to_natural(stream, values)
    assert download_plain(stream, values) == coefficients


@pytest.mark.parametrize("whole_twist_bits", [0, 20])
@pytest.mark.parametrize("log_size", range(14))
def test_coset_evaluates_and_interpolates(stream, log_size, whole_twist_bits, either_lane_order):
    coefficients, root, shift = random_values(log_size, 2**log_size), root_of_unity(log_size), 7
    values = upload_plain(stream, coefficients)
    bit_reverse(stream, values, log_size)
    Transform(stream, Fr, log_size, root, shift, whole_twist_bits=whole_twist_bits).to_natural(stream, values)
    result = download_plain(stream, values)
    assert all(result[j] == evaluate(coefficients, shift * pow(root, j, R)) for j in places(log_size))
    Transform.inverse(stream, Fr, log_size, root, shift).to_reversed(stream, values)
    bit_reverse(stream, values, log_size)
    assert download_plain(stream, values) == coefficients


@pytest.mark.parametrize("log_size", range(14, 22))
def test_large_transforms_of_a_sparse_polynomial(stream, log_size):
    rng, root = random.Random(log_size), root_of_unity(log_size)
    terms = {rng.randrange(2**log_size): rng.randrange(R) for _ in range(50)}
    start = np.zeros((2**log_size, 4), np.uint64)
    start[[reverse(k, log_size) for k in terms]] = Fr.pack(terms.values(), montgomery=False)
    values = stream.to_device(Fr, start)
    Transform(stream, Fr, log_size, root, 7).to_natural(stream, values)
    expected = [sum(c * pow(7 * pow(root, j, R), k, R) for k, c in terms.items()) % R for j in places(log_size)]
    assert Fr.unpack(stream.to_host(values)[places(log_size)], montgomery=False) == expected
    Transform.inverse(stream, Fr, log_size, root, 7).to_reversed(stream, values)
    assert np.array_equal(stream.to_host(values), start)


@pytest.mark.parametrize(("log_size", "count"), [(0, 5), (3, 3), (7, 11), (11, 3)])
def test_vectors_end_to_end_are_transformed_separately(stream, log_size, count):
    size, transform = 2**log_size, Transform(stream, Fr, log_size, root_of_unity(log_size), 5, 3)
    together, apart = (upload_plain(stream, random_values(1, count * size)) for _ in range(2))
    for part in [together, *(apart[i * size : (i + 1) * size] for i in range(count))]:
        transform.to_reversed(stream, part)
        bit_reverse(stream, part, log_size)
    assert download_plain(stream, together) == download_plain(stream, apart) != random_values(1, count * size)


@pytest.mark.parametrize("log_size", [3, 12])
def test_lowered_roots_match_the_roots(stream, log_size):
    """Only a GPU's products read them."""
    table, count = Transform(stream, Fr, log_size, root_of_unity(log_size))._roots, min(2**log_size // 2, LOWERED_ROOTS)
    roots, lowered = (download_plain(stream, table[first : first + count]) for first in (0, LOWERED_ROOTS))
    assert lowered == [root * lowering(Fr) % R for root in roots] and len(set(roots)) == count


def test_passes_cover_every_size():
    for log_size in range(33):
        *strided, last = _stage_counts(log_size)
        assert sum(strided) + last == log_size and last <= 10 and all(stages <= 9 for stages in strided)


def test_a_wrong_root_or_length_is_refused(stream):
    with pytest.raises(ValueError, match="not a root of unity of order 2\\^4"):
        Transform(stream, Fr, 4, root_of_unity(3))
    with pytest.raises(ValueError, match="not 2\\^33"):
        root_of_unity(33)
    with pytest.raises(ValueError, match="not whole vectors"):
        Transform(stream, Fr, 2, root_of_unity(2)).to_reversed(stream, upload_plain(stream, [1] * 6))
