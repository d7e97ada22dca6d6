"""Vectors over the fields, against Python's integers."""

import copy
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from field import Fp2Vector, FpVector, Fr, FrVector
from tests.chaos import ChaoticDevice
from tests.constants import P, R
from tests.field.arrays.support import FIELD_VECTORS, need_gpu, over
from tests.field.values import OPERATIONS, edge_values

PRIME_VECTORS = FrVector, FpVector


def samples(vector, device):
    edges = edge_values(vector.field)
    edges = edges if vector.field.degree == 1 else list(zip(edges, [0, *edges[:0:-1]], strict=True))
    return edges + vector.random(300, seed=1, device=device).tolist()


def expected(name, vector, a, b):
    if vector is Fp2Vector:
        return OPERATIONS[name](vector.field, a, b)
    return OPERATIONS[name](vector.field, (a,), (b,))[0]


@over(FIELD_VECTORS)
@pytest.mark.parametrize("name", ["add", "sub", "mul"])
def test_arithmetic_and_broadcasting(device, vector, name):
    xs, operation = samples(vector, device), getattr(operator, name)
    ys, single = xs[::-1], xs[-1]
    a, b = vector(xs, device=device), vector(ys, device=device)
    pairwise = [expected(name, vector, x, y) for x, y in zip(xs, ys, strict=True)]
    assert operation(a, b).tolist() == operation(a, ys).tolist() == operation(xs, b).tolist() == pairwise
    for one in (single, a[-1:]):
        assert operation(a, one).tolist() == [expected(name, vector, x, single) for x in xs]
        assert operation(one, a).tolist() == [expected(name, vector, single, x) for x in xs]
        assert operation(a[:0], one).tolist() == operation(one, a[:0]).tolist() == []
    assert a.tolist() == xs
    getattr(operator, f"i{name}")(a[:], b)
    assert a.tolist() == pairwise


@over(FIELD_VECTORS)
def test_negation_inverse_and_division(device, vector):
    a = vector(samples(vector, device), device=device)
    assert (a + -a == 0).all() and (-a == a * -1).all()
    nonzero = a[a != 0]
    assert len(nonzero) == len(a) - 1
    assert (nonzero * nonzero.inverse() == 1).all() and (1 / nonzero == nonzero**-1).all()
    assert (a / 3 * 3 == a).all()
    with pytest.raises(ZeroDivisionError, match=f"value {len(a) - 1} is zero"):
        a / a[::-1]


@over(PRIME_VECTORS)
def test_powers(device, vector):
    xs, modulus = samples(vector, device)[:30], vector.field.modulus
    for exponent in (0, 1, np.int64(5), modulus - 1, modulus, 3**400):
        assert (vector(xs, device=device) ** exponent).tolist() == [pow(x, int(exponent), modulus) for x in xs]
    assert (vector(xs[1:], device=device) ** -7).tolist() == [pow(x, -7, modulus) for x in xs[1:]]


def test_the_power_p_conjugates_in_fp2(device):
    a = Fp2Vector.random(5, seed=2, device=device)
    assert (a**P).tolist() == [(c0, P - c1) for c0, c1 in a]


@pytest.mark.parametrize("length", [0, 1, 2, 7, 1000])
def test_sum(device, length):
    a = FpVector.random(length, seed=length, device=device)
    assert a.sum() == sum(a) % P


@pytest.mark.parametrize(
    "index",
    [*np.s_[:, 2:5, -3:, :-20, 5:2, 3:99, ::2, ::-1, 7:1:-3, 1:7:-1], [], [3, -1, 3], np.arange(10) % 3 == 0],
    ids=str,
)
def test_indexing_and_assignment_follow_numpy(device, index):
    array, a = np.arange(10), FpVector(range(10), device=device)
    assert a[index].tolist() == array[index].tolist()
    for values in (np.arange(len(array[index])) + 50, 77):
        a[index] = array[index] = values
        assert a.tolist() == array.tolist()


def test_a_pickle_of_version_1_opens_where_its_device_is_absent():
    limbs = Fr.pack([5, R - 1])
    stored = b"cfield.arrays.vector\n_restore_version_1\n(VFrVector\n%bVcuda:99\ntR." % pickle.dumps(limbs, 0)[:-1]
    assert pickle.loads(stored).tolist() == [5, R - 1]


def test_a_subclass_is_copied_as_itself(device):
    class Mine(FrVector):
        pass

    copied = copy.deepcopy(Mine([1, 2], device=device))
    assert (type(copied), copied.tolist()) == (Mine, [1, 2])


def test_single_values_views_and_copies(device):
    a = FrVector(range(6), device=device)
    assert (a[0], a[-1], a[np.int32(2)]) == (0, 5, 2)
    view, copies = a[1:4], [a.copy(), copy.copy(a), copy.deepcopy(a), pickle.loads(pickle.dumps(a))]
    view[0] = R - 1
    a[1:] = a[:-1]
    assert a.tolist() == [0, 0, R - 1, 2, 3, 4]
    assert [each.tolist() for each in copies] == [list(range(6))] * 4
    assert FrVector.concatenate([a[4:], FrVector.zeros(2, device=device)]).tolist() == [3, 4, 0, 0]
    for index in (6, -7, 2**70, [0, 6], [True], 1.0, (0, 1), True, None):
        with pytest.raises(IndexError):
            a[index]


def test_equality_sees_every_limb(device):
    values = [0, *(2**bit for bit in range(0, 381, 20))]
    raw = FpVector(values, device=device) / (2**384 % P)
    assert (raw == 0).tolist() == [True] + [False] * (len(values) - 1)
    assert (raw != raw[::-1]).tolist() == [x != y for x, y in zip(values, values[::-1], strict=True)]
    assert (raw == "text") is False
    with pytest.raises(ValueError, match="ambiguous"):
        bool(raw)


@over(PRIME_VECTORS)
def test_every_form_holds_plain_values(device, vector):
    xs, size = samples(vector, device), 8 * vector.field.limbs
    a, limbs = vector(xs, device=device), vector.field.pack(xs, montgomery=False)
    assert np.array_equal(a.to_limbs(), limbs) and np.asarray(a).tolist() == list(a) == xs
    assert vector.from_limbs(limbs[::-1], device=device).tolist() == xs[::-1]
    for order in ("little", "big"):
        data = b"".join(x.to_bytes(size, order) for x in xs)
        assert a.to_bytes(order) == data and vector.from_bytes(data, order, device=device).tolist() == xs
    assert vector.from_bytes(b"", device=device).to_bytes() == b""
    assert (np.arange(3) * a[1:2]).tolist() == (np.uint8(1) * vector(np.arange(3), device=device)).tolist() == [0, 1, 2]


def test_fp2_is_c0_then_c1(device):
    data = (1).to_bytes(48, "big") + (2).to_bytes(48, "big")
    a = Fp2Vector.from_bytes(data, "big", device=device)
    assert (a.tolist(), a.to_bytes("big"), (a + 5).tolist()) == ([(1, 2)], data, [(6, 2)])


@over(PRIME_VECTORS)
def test_unreduced_values_are_refused_or_reduced(device, vector):
    modulus, size = vector.field.modulus, 8 * vector.field.limbs
    for large in (modulus, modulus + 2**64, 2 ** (8 * size) - 1):
        values = [modulus - 1, large]
        data = b"".join(x.to_bytes(size, "little") for x in values)
        for make, given in ((vector, values), (vector.from_bytes, data)):
            with pytest.raises(ValueError, match=r"value 1 is .* modulus .*reduce=True"):
                make(given, device=device)
            assert make(given, device=device, reduce=True).tolist() == [modulus - 1, large % modulus]
    with pytest.raises(ValueError, match="value 0 is negative"):
        vector([-modulus], device=device)
    assert vector([-1, 1 - modulus], device=device).tolist() == [modulus - 1, 1]
    assert vector([-1, 7**999], device=device, reduce=True).tolist() == [modulus - 1, 7**999 % modulus]


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda a: a + a[:2], ValueError, "lengths differ: 3 and 2"),
        (lambda a: a == a[:2], ValueError, "lengths differ"),
        (lambda a: a.__setitem__(slice(2), a), ValueError, "3 values for 2 places"),
        (lambda a: a * FpVector(a.tolist(), device=a.device), TypeError, "FrVector, not of FpVector"),
        (lambda a: a == FpVector(a.tolist(), device=a.device), TypeError, "FrVector, not of FpVector"),
        (lambda a: a + R, ValueError, "out of range for Fr"),
        (lambda a: a * 0.5, TypeError, "float, is not an integer"),
        (lambda a: a**a, TypeError, "one integer"),
        (lambda a: FrVector(bytes(32)), TypeError, "from_bytes"),
        (lambda a: FrVector(3), TypeError, "zeros"),
        (lambda a: FrVector(a.to_limbs()), TypeError, "from_limbs"),
        (lambda a: FpVector.from_limbs(a.to_limbs()), ValueError, r"shape \(length, 6\)"),
        (lambda a: FrVector.from_limbs(a.to_limbs().astype(int)), ValueError, "uint64"),
        (lambda a: FrVector.from_bytes(bytes(33)), ValueError, "33 bytes"),
        (lambda a: FrVector.random(-1), ValueError, "length"),
        (lambda a: Fp2Vector([(1, 2, 3)]), TypeError, "a pair"),
    ],
)
def test_misuse_is_explained(device, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(FrVector([1, 2, 3], device=device))


def test_devices_do_not_mix():
    class OtherDevice(ChaoticDevice):
        name = "other"

    a = FrVector([1, 2], device="cpu")
    b = a.to(OtherDevice(seed=1))
    with pytest.raises(ValueError, match="devices differ: cpu and other"):
        a + b
    assert a.to("cpu") is a and (a + (b * b).to("cpu")).tolist() == [2, 6]


def test_a_round_trip_through_the_gpu(device):
    need_gpu(device)
    a = FrVector.random(1000, seed=3, device="cpu")
    assert a.to(device).device is device and ((a.to(device) ** 2).to("cpu") == a * a).all()
    with pytest.raises(ValueError, match="devices differ"):
        a + a.to(device)


@over(PRIME_VECTORS)
def test_a_seed_fixes_uniform_values(device, vector):
    values = vector.random(4000, seed=5, device=device).tolist()
    assert values[:10] == vector.random(10, seed=5, device="cpu").tolist() != vector.random(10, device=device).tolist()
    assert np.bincount([4 * value // vector.field.modulus for value in values]).min() > 900


def test_repr_is_short_and_plain():
    assert repr(FrVector([1, R - 1], device="cpu")) == "FrVector([1, 0x73ed..0000], length=2, device='cpu')"
    assert repr(FpVector(range(99), device="cpu")) == "FpVector([0, 1, 2, ..., 96, 97, 98], length=99, device='cpu')"


def test_threads_share_vectors(device):
    a = FrVector(range(500), device=device)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: (a * k).sum(), range(12))) == [k * sum(range(500)) for k in range(12)]
