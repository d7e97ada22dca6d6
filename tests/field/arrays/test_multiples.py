"""Multiples, compression and the NTT of points in every group."""

import numpy as np
import pytest

from field import G1, G2, FrVector, G1Vector, bn254
from field.arrays import glv
from field.arrays.elements import vector_over
from field.arrays.points import vector_of_points
from msm import msm
from ntt import ntt
from tests.field.arrays.support import curve_points
from tests.field.ecc import ecc_multiple

GROUPS = [G1, G2, bn254.G1, pytest.param(bn254.G2, marks=pytest.mark.slow)]
groups = pytest.mark.parametrize("group", GROUPS, ids=str)


@groups
def test_multiples_at_the_edges_of_the_lattice(device, group, monkeypatch):
    monkeypatch.setattr(glv, "MOST_AT_ONCE", 50)
    scalars, r = vector_over(group.scalars), group.curve.r
    eigenvalue, (a, b), (c, d) = glv._lattice(group.curve)
    corners = [(x * a + y * c) // 2 + (x * b + y * d) // 2 * eigenvalue for x in (-1, 0, 1) for y in (-1, 0, 1)]
    edges = [
        each + nudge for each in (*corners, eigenvalue, 8 * eigenvalue, r // 2, 2**127, 16) for nudge in (-1, 0, 1)
    ]
    edges += [a + b * eigenvalue for a in range(-4, 5) for b in range(-4, 4)]  # every digit, and every table's length
    factors = scalars.concatenate([scalars(edges, reduce=True, device=device), scalars.random(70, 1, device=device)])
    logarithms = scalars.random(len(factors), 2, device=device)
    logarithms[-1] = 0
    products = (group.generator * logarithms) * factors
    assert (products == group.generator * (logarithms * factors)).all()  # from a table, which shares no code with it
    assert products[-2] == ecc_multiple(group, int(logarithms[-2] * factors[-2]))


@groups
def test_compressed_vectors_are_their_compressed_points(device, group):
    vector = vector_of_points(group)
    points = vector.random(12, seed=1, device=device)
    points[3], points[4] = group.infinity, -points[5]
    data = points.to_bytes(compressed=True)
    assert data == b"".join(point.to_bytes(compressed=True) for point in points)
    assert vector.from_bytes(data, compressed=True, device=device).tolist() == points.tolist()
    assert vector.from_bytes(b"", compressed=True, device=device).to_bytes(compressed=True) == b""


def test_bad_compressed_points_are_named(device):
    good = G1.generator.to_bytes(compressed=True)
    for bad, fault in [
        (b"\x80" + bytes(46) + b"\x01", "is not on the curve"),
        (G1.generator.shaped(curve_points(G1, 2)[1]).to_bytes(compressed=True), "is on the curve, but outside"),
        (b"\x9f" + b"\xff" * 47, "has a coordinate that is not below"),
        (bytes([good[0] & 0x1F]) + good[1:], "does not have the flags"),
        (b"\xc0" + good[1:], "does not have the flags"),
        (b"\xe0" + bytes(47), "does not have the flags"),
    ]:
        with pytest.raises(ValueError, match=f"point 1 {fault}"):
            G1Vector.from_bytes(good + bad, compressed=True, device=device)


def test_results_are_points_that_behave(device):
    points = G1.generator * FrVector([1, 2, 0], device=device)
    assert msm(points, [1, 1, 1]) + msm(points, [2, 0, 5]) - points[1] == points.sum() == 3 * G1.generator
    assert points[2].is_infinity and (points[0] - points == [G1.infinity, -points[0], points[0]]).all()


@groups
@pytest.mark.parametrize("size", [1, 2, 32, 64])
def test_the_ntt_of_points_is_that_of_their_logarithms(device, group, size, monkeypatch):
    monkeypatch.setattr(glv, "MOST_AT_ONCE", 6)
    logarithms = vector_over(group.scalars).random(size, seed=size, device=device)
    if size > 2:  # equal, opposite and infinite points meet in the first stage
        logarithms[:4], logarithms[16:20] = [5, 5, 0, 0], [5, -5, 0, 7]
    points = group.generator * logarithms
    for options in [
        {},
        {"inverse": True},
        {"coset": 5, "bit_reversed": "input"},
        {"coset": 5, "inverse": True, "bit_reversed": "output"},
    ]:
        assert np.all(ntt(points, **options) == group.generator * ntt(logarithms, **options)), options
    assert ntt(points, out=points) is points and np.all(points == group.generator * ntt(logarithms))
