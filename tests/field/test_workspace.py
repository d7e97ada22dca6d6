"""What `msm` and `ntt` keep between calls."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from field import FrVector, G1Vector, workspace
from field.device.base import OutOfMemoryError
from msm import msm
from ntt import ntt


@pytest.fixture(autouse=True)
def _empty_workspace():
    workspace.clear()
    yield
    workspace.limit = None


@pytest.fixture(scope="module")
def inputs(device):
    return G1Vector.random(128, seed=1, device=device), FrVector.random(128, seed=2, device=device)


def test_later_calls_allocate_nothing(device, inputs, monkeypatch):
    (points, scalars), out = inputs, inputs[1].copy()
    first = msm(points, scalars), ntt(scalars, out=out).tolist()
    monkeypatch.setattr(device, "empty", None)
    assert (msm(points, scalars), ntt(scalars, out=out).tolist()) == first
    assert msm(points[1:], scalars[1:]) + scalars[0] * points[0] == first[0]
    assert repr(workspace).count("MSM scratch") == 1 and "NTT of 2^7" in repr(workspace)


def test_the_limit_drops_what_was_used_longest_ago(inputs):
    points, scalars = inputs
    expected = msm(points, scalars)
    for size in (2, 4, 8, 2):
        ntt(scalars[:size])
    workspace.limit = sum(each.nbytes for each in workspace.contents()[-2:])
    assert [each.what for each in workspace.contents()] == [f"tables of an NTT of 2^{k} values of Fr" for k in (3, 1)]
    workspace.limit = 0
    assert msm(points, scalars) == expected and workspace.nbytes == 0
    with pytest.raises(ValueError, match="number of bytes"):
        workspace.limit = -1


def test_it_gives_way_to_a_vector(device, inputs, monkeypatch):
    msm(*inputs)
    empty = device.empty

    def crowded(kind, length):
        if workspace.nbytes:
            raise OutOfMemoryError
        return empty(kind, length)

    monkeypatch.setattr(device, "empty", crowded)
    assert workspace.nbytes and FrVector.zeros(2, device=device).tolist() == [0, 0] and not workspace.nbytes


def test_threads_never_share_scratch_memory(inputs):
    points, scalars = inputs
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: msm(points, scalars * k), range(1, 13)))
    assert results == [k * results[0] for k in range(1, 13)]
