"""Raw Montgomery limbs, shared with NumPy, Numba and CuPy."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from field import Fr, FrVector
from field.arrays import storage
from tests.field.arrays.support import need_gpu


@pytest.fixture
def cupy(device):
    need_gpu(device)
    module = pytest.importorskip("cupy", reason="needs a GPU with CuPy")
    with module.cuda.Device(device.index):
        yield module


def test_numpy_sees_and_changes_a_vector():
    a = FrVector([1, 2, 3], device="cpu")
    raw = a[1:].montgomery_limbs()
    assert np.array_equal(raw, Fr.pack([2, 3]))
    raw[1] = Fr.pack([9])
    a *= 2
    assert (a.tolist(), Fr.unpack(raw)) == ([2, 4, 18], [4, 18])


def test_a_vector_sees_and_changes_a_numpy_array():
    raw = Fr.pack([1, 2, 3])
    a = FrVector.from_montgomery_limbs(raw[1:])
    raw[1], a[1] = Fr.pack([8]), 9
    assert (a.tolist(), Fr.unpack(raw), a.device.name) == ([8, 9], [1, 8, 9], "cpu")


def test_memory_lives_as_long_as_any_holder():
    raw = Fr.pack([1, 2, 3]).copy()
    memory, last = weakref.ref(raw), FrVector.from_montgomery_limbs(raw)[1:].montgomery_limbs()[1:]
    del raw
    gc.collect()
    assert memory() is not None and Fr.unpack(last) == [3]
    del last
    gc.collect()
    assert memory() is None


def test_others_are_waited_for_once_memory_is_shared(device, monkeypatch):
    waits = []
    gc.collect()
    monkeypatch.setattr(storage, "wait_for_others", waits.append)
    a, other = FrVector([1, 2], device=device), FrVector([3], device=device)
    view = a[:1]
    assert (a + other).sum() == 9 and not waits
    a.montgomery_limbs()
    for use in (view.tolist, a.copy, a.to_limbs, a.inverse, lambda: other * a, lambda: a[::-1], lambda: other - a):
        use()
        assert waits.pop() is device
        waits.clear()
    a = view = use = None
    gc.collect()
    assert waits == [device]


def gpu_array(**changes):
    interface = {"shape": (3, 4), "typestr": "<u8", "data": (1024, False), "strides": None, "version": 3}
    return SimpleNamespace(__cuda_array_interface__=interface | changes)


@pytest.mark.parametrize(
    ("limbs", "message"),
    [
        (np.zeros((6, 4), np.uint64)[::2], "strided"),
        (np.zeros((6, 4), np.uint64)[::-1], "strided"),
        (np.zeros((4, 4), np.uint64).T, "strided"),
        (np.zeros(68, np.uint8)[4:].view(np.uint64).reshape(2, 4), "aligned to 8"),
        (np.frombuffer(bytes(32), np.uint64).reshape(1, 4), "read-only"),
        (np.zeros((2, 4), ">u8"), "uint64"),
        (np.zeros(8, np.uint64), "shape"),
        (np.full((2, 4), 2**64 - 1, np.uint64), "value 0 are not below the modulus"),
        (gpu_array(strides=(64, 8)), "strided"),
        (gpu_array(data=(1032, False)), "aligned to 16"),
        (gpu_array(shape=(3, 6)), "shape"),
        (gpu_array(mask=object()), "masked"),
    ],
)
def test_unsuitable_arrays_are_refused(limbs, message):
    with pytest.raises(ValueError, match=message):
        FrVector.from_montgomery_limbs(limbs)


def test_numba_shares_gpu_memory_both_ways(device):
    need_gpu(device)
    from field.jit import cuda

    raw = FrVector([1, 2, 3], device=device).montgomery_limbs()
    gc.collect()
    assert Fr.unpack(raw.copy_to_host()) == [1, 2, 3]
    theirs = cuda.to_device(Fr.pack([4, 5]))
    a = FrVector.from_montgomery_limbs(theirs)
    a *= 2
    assert a.device.is_gpu and Fr.unpack(theirs.copy_to_host()) == [8, 10]


def test_cupy_shares_gpu_memory_both_ways(device, cupy):
    a = FrVector([1, 2, 3], device=device)
    raw = cupy.asarray(a.montgomery_limbs())
    raw[0] = raw[2]
    assert a.tolist() == [3, 2, 3]
    b = FrVector.from_montgomery_limbs(raw[1:])
    b += 1
    assert b.device is device and a.tolist() == Fr.unpack(raw.get()) == [3, 3, 4]
    kept = FrVector.from_montgomery_limbs(raw.copy())
    for _ in range(3):
        cupy.zeros_like(raw)  # would take the copy's memory, had it gone back to CuPy's pool
    assert kept.tolist() == [3, 3, 4]
    for unsuitable, message in ((raw[::2], "strided"), (raw.ravel()[1:5].reshape(1, 4), "aligned")):
        with pytest.raises(ValueError, match=message):
            FrVector.from_montgomery_limbs(unsuitable)


def test_work_queued_on_a_cupy_stream_comes_first(device, cupy):
    a, source = FrVector([1], device=device), cupy.asarray(Fr.pack([7]))
    raw, ballast = cupy.asarray(a.montgomery_limbs()), cupy.zeros(2**26, cupy.uint64)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(200):
            ballast += 1
        raw[...] = source
        assert a.tolist() == [7]
