"""`ntt` and `msm` on vectors, and witnesses in every form."""

import subprocess
import sys

import numpy as np
import pytest

from field import FpVector, FrVector, G1Vector
from field.parameters import BLS12_381
from msm import msm, one_call
from ntt import ntt, root_of_unity
from prover import InputError, Prover
from prover.formats.iden3.wtns import open_witness
from prover.formats.scalars import ints_from_limbs
from tests.cases import EXAMPLES, FIXED_R, FIXED_S, ROOT
from tests.constants import R
from tests.field.arrays.support import POINT_VECTORS, over
from tests.formats.support import shown_values
from tests.oracle import generator_times

WTNS = EXAMPLES / "mixed/witness.wtns"


@pytest.mark.parametrize("log_size", [0, 1, 3, 11])
@pytest.mark.parametrize(("coset", "generator"), [(1, None), (7, None), (R - 2, 5)])
def test_ntt_evaluates_in_natural_order(device, log_size, coset, generator):
    size, a = 2**log_size, FrVector.random(2**log_size, seed=1, device=device)
    coefficients, root = a.tolist(), pow(generator or 7, (R - 1) // size, R)
    options = {"coset": coset, "root": generator and root_of_unity(log_size, generator)}
    values = ntt(a, **options)
    for j in {*range(min(size, 8)), size // 3, size - 1}:
        x, total = coset * pow(root, j, R), 0
        for coefficient in reversed(coefficients):
            total = (total * x + coefficient) % R
        assert values[j] == total
    assert ntt(values, inverse=True, **options).tolist() == a.tolist() == coefficients


@over(POINT_VECTORS)
@pytest.mark.parametrize(("length", "window_bits"), [(0, None), (1, None), (200, None), (200, 3)])
def test_msm(device, vector, length, window_bits):
    logarithms, points = FrVector.random(length, seed=1, device=device), vector.random(length, seed=1, device=device)
    scalars = FrVector.random(length, seed=2, device=device)
    scalars[1::4], scalars[2::4], scalars[3::8] = 0, 1, -1
    total = generator_times(vector.group, sum(x * y for x, y in zip(logarithms, scalars, strict=True)))
    assert msm(points, scalars, window_bits) == msm(points, scalars.tolist(), window_bits=window_bits) == total
    zero = msm(points, scalars * 0)
    assert 3 * zero == -zero == zero + zero == points.group.from_bytes(zero.to_bytes(compressed=True))
    assert zero == points.group.infinity


def test_msm_sorts_only_the_scalars_that_are_not_bits(device, monkeypatch):
    plans, enqueue = [], one_call.enqueue_msm
    monkeypatch.setattr(one_call, "enqueue_msm", lambda *a, **k: plans.append(enqueue(*a, **k)) or plans[-1])
    msm(G1Vector.random(300, seed=1, device=device), [0, 1, R - 1] * 99 + [2, 3, 4], window_bits=5)
    assert [(plan.piece, plan.window_bits) for plan in plans] == [(3, 5)]


def test_misuse_is_explained(device):
    a, points = FrVector(range(4), device=device), G1Vector.zeros(4, device=device)
    for misuse, error, message in [
        (lambda: ntt(a[:3]), ValueError, "power of two of values, not 3"),
        (lambda: ntt(a[:0]), ValueError, "power of two"),
        (lambda: ntt(FpVector(range(4), device=device)), TypeError, "FrVector, not FpVector"),
        (lambda: ntt(a, root=R - 1), ValueError, r"order 2\^2"),
        (lambda: ntt(a, coset=0), ValueError, "nonzero"),
        (lambda: ntt(a, coset=True), ValueError, "nonzero"),
        (lambda: msm(a, points), TypeError, "first, not FrVector"),
        (lambda: msm(points, FpVector(range(4), device=device)), TypeError, "not FpVector"),
        (lambda: msm(points, a[:1]), ValueError, "4 points and 1 scalars"),
        (lambda: msm(points, a, 0), ValueError, "a window has"),
    ]:
        with pytest.raises(error, match=message):
            misuse()


@pytest.fixture(scope="module")
def prover(device):
    with Prover(EXAMPLES / "mixed/circuit.zkey", device=device) as prover:
        yield prover


@pytest.fixture(scope="module")
def wires():
    file = open_witness(WTNS, BLS12_381)
    file.read_into(limbs := np.empty((file.wire_count, 4), np.uint64))
    return ints_from_limbs(limbs)


def as_bytes(values, byteorder="little"):
    return b"".join(value.to_bytes(32, byteorder) for value in values)


def test_every_form_of_a_witness_gives_the_same_proof(prover, wires):
    content, vector = WTNS.read_bytes(), FrVector(wires, device=prover.device)
    forms = [WTNS, vector, wires, np.array(wires, object), content, bytearray(as_bytes(wires))]
    first, *others = prover.prove_many(forms, insecure_blinding=(FIXED_R, FIXED_S))
    assert others == [first] * 5


def test_a_bad_witness_is_explained_without_its_values(prover, wires):
    secret, content = R + 123456789, WTNS.read_bytes()
    for witness, message in [
        ([*wires[:-1], secret], f"value {len(wires) - 1} is negative or not below"),
        ([*wires[:-1], -secret], "negative"),
        ([*wires[:-1], str(secret)], "of type str"),
        (tuple(wires[:-1]), f"it has {len(wires) - 1} wires"),
        ([], "it has 0 wires"),
        ([123456789, *wires[1:]], "wire 0 is not 1"),
        (as_bytes([*wires[:-1], secret]), f"wire {len(wires) - 1} is not below"),
        (content[:-32] + as_bytes([secret]), f"wire {len(wires) - 1} is not below"),
        (content[:-32], "truncated"),
        (as_bytes(wires)[:-1], "whole scalars"),
        (as_bytes(wires, "big"), "little-endian"),
        (b"", "its 0 bytes"),
        (FpVector(wires, device=prover.device), "not FpVector"),
        ({secret}, "not set"),
    ]:
        with pytest.raises(InputError, match=message) as refusal:
            prover.prove(witness)
        assert not shown_values(str(refusal.value), [secret, *wires])
        assert "123456789" not in str(refusal.value).replace(",", "")


def test_a_prover_imports_no_vectors():
    script = "import sys; from prover import Prover; import msm, ntt; sys.exit('field.arrays' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
