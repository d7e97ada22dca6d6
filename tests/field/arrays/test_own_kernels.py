"""A user's own functions, written with the public names alone."""

import importlib.util
import re

import numba
import pytest
from numba import njit

from field import G1, G2, Fp, Fp2, Fp2Vector, FpVector, Fr, FrVector, G1Vector, G2Vector, jit
from field.device.compiling import cuda_compiler
from field.jit import add_affine, array_of, double, from_affine, integer_like, kernel, lanes, load, store, to_affine
from tests.field.arrays.support import FIELD_VECTORS, need_gpu

LIMBS = numba.uint64[:, ::1]


def multiply_add(field):
    @njit
    def row(i, out, a, b, c):
        store(out, i, load(field, a, i) * load(field, b, i) + load(field, c, i))

    return row


@njit
def twice_plus(i, out, a, b, c):
    store(out, i, to_affine(add_affine(double(from_affine(load(G1, a, i))), load(G1, b, i))))


@njit
def negation(i, out, a, b, c):
    x, y = load(G2, a, i)
    store(out, i, jit.Affine(x, -y))


@njit
def conveniences(i, out, a, b, c):
    x = load(Fp, a, i)
    store(out, i, x ** (i - 2) / load(Fp, b, i) + integer_like(x, i - 2))


CASES = {
    **{each.__name__: (each, multiply_add(each.field), lambda a, b, c: a * b + c) for each in FIELD_VECTORS},
    "G1Vector": (G1Vector, twice_plus, lambda a, b, c: 2 * a + b),
    "G2Vector": (G2Vector, negation, lambda a, b, c: -a),  # its formulas are G1's, and slow to assemble
    "operators": (
        FpVector,
        conveniences,
        lambda a, b, c: FpVector.concatenate(a[i : i + 1] ** (i - 2) / b[i] + (i - 2) for i in range(len(a))),
    ),
}


def check(case, device, run):
    vector, _, formula = CASES[case]
    out, inputs = vector.zeros(5, device=device), [vector.random(5, seed, device=device) for seed in range(3)]
    run(*(each.montgomery_limbs() for each in (out, *inputs)))
    assert out.tolist() == formula(*inputs).tolist()


def cuda_function(row):
    cuda = jit.cuda

    def every_row(out, a, b, c):
        i = cuda.grid(1)
        if i < len(out):
            row(i, out, a, b, c)

    return every_row


@pytest.mark.parametrize("case", CASES)
def test_njit(case):
    row = CASES[case][1]
    check(case, "cpu", lambda *limbs: [row(i, *limbs) for i in range(5)])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.filterwarnings("ignore:.*Grid size")
def test_cuda_jit(device, case):
    need_gpu(device)
    check(case, device, jit.cuda.jit(cuda_function(CASES[case][1]))[1, 32])


@pytest.mark.skipif(importlib.util.find_spec("numba_cuda") is None, reason="numba-cuda is not installed")
@pytest.mark.parametrize("case", ["FrVector", "FpVector", "Fp2Vector", "G1Vector"])
@pytest.mark.extended
def test_cuda_jit_assembles_to_carry_chains_that_wide_fields_call(case):
    ptx = cuda_compiler.function_ptx(cuda_function(CASES[case][1]), numba.void(*[LIMBS] * 4), (9, 0))
    assert "madc.hi.cc.u32" in ptx and bool(re.search(r"\bcall\b", ptx)) == (case != "FrVector")
    cubin, report = cuda_compiler.assemble(ptx, (9, 0))
    assert cubin.startswith(b"\x7fELF") and set(re.findall(r"(\d+) bytes spill stores", report)) == {"0"}


@pytest.mark.skipif(importlib.util.find_spec("numba_cuda") is None, reason="numba-cuda is not installed")
def test_products_in_fp2_are_called_and_fit_a_large_block():
    @kernel(threads=512)
    def fourth_power(block: int, values: array_of(Fp2)):
        for lane in lanes(512):
            values[lane] *= values[lane] * jit.square(values[lane])

    ptx = cuda_compiler.compile_ptx(fourth_power, (9, 0))
    assert "madc.hi.cc.u32" in ptx and f"{Fp2.symbol}_mul" in ptx and f"{Fp2.symbol}_square" in ptx
    report = cuda_compiler.assemble(ptx, (9, 0))[1]
    assert max(map(int, re.findall(r"(\d+) registers", report))) <= 2**16 // 512


def test_limbs_of_another_field_and_stray_indices_are_refused():
    row = CASES["FpVector"][1]
    right, narrow = (each.zeros(2, device="cpu").montgomery_limbs() for each in (FpVector, FrVector))
    for limbs in ([narrow, right, right, right], [right, right, narrow, right]):
        with pytest.raises(ValueError, match="width"):
            row(0, *limbs)
    for index in (-1, 2):
        with pytest.raises(IndexError):
            row(index, *[right] * 4)
    with pytest.raises(numba.TypingError):
        row(0, right, right[::-1], right, right)


@kernel(threads=64)
def scale(block: int, values: array_of(Fr), factor: int, count: int):
    for lane in lanes(min(64, count - 64 * block)):
        i = 64 * block + lane
        values[i] *= integer_like(values[i], factor)


def test_a_kernel_runs_on_either_device(device):
    a = FrVector(range(100), device=device)
    jit.launch(scale, 99, a[1:], -3, 99)
    assert (a == FrVector(range(100), device=device) * -3).all()
    for arguments in ([a, 3], [3, a, 100], [Fp2Vector.zeros(1, device=device), 3, 1]):
        with pytest.raises(TypeError, match=r"scale takes "):
            jit.launch(scale, 1, *arguments)
    with pytest.raises(TypeError, match="annotate values"):
        kernel()(lambda block, values: None)
