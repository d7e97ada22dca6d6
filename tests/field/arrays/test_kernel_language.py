"""The words of `field.jit` that a sort and a sum of buckets need, and what a mistake is told."""

import importlib.util
import re

import numpy as np
import pytest
from numba import njit, uint64, void

from field import G1, G2, Fp2, Fp2Vector, Fr, FrVector, G1Vector, G2Vector, bn254
from field.device.compiling import cuda_compiler
from field.jit import (
    Affine,
    Buffer,
    Point,
    array_of,
    atomic_add,
    barrier,
    bits_of,
    device_function,
    from_affine,
    kernel,
    lanes,
    launch,
    load,
    shared_tile,
    store,
)

new_counts = shared_tile(np.uint32, 16)
new_points = shared_tile(G1.point, 32)


@kernel(threads=32)
def histogram(block: int, counts: array_of(np.uint32), scalars: array_of(Fr), start: int, n: int):
    tile = new_counts()
    for lane in lanes(16):
        tile[lane] = 0
    barrier()
    for lane in lanes(min(32, n - 32 * block)):
        atomic_add(tile, bits_of(scalars[32 * block + lane], start, 4), 1)
    barrier()
    for lane in lanes(16):
        atomic_add(counts, lane, tile[lane])


@kernel(threads=32)
def scale(block: int, a: array_of(Fr), x: Fr, n: int, y: Fp2, b: array_of(Fp2)):
    for i in lanes(n):
        a[i] *= x
        b[i] += y


@kernel(threads=32)
def negate(block: int, sums: array_of(Point), points: array_of(Affine), n: int):
    for i in lanes(n):
        sums[i] = -from_affine(points[i])
        points[i] = -points[i]


@kernel(threads=32)
def reverse(block: int, sums: array_of(G1.point)):
    tile = new_points()
    for lane in lanes(32):
        tile[lane] = sums[lane]
    barrier()
    for lane in lanes(32):
        sums[lane] = tile[31 - lane]


@pytest.mark.parametrize("start", [0, 62, 253])
def test_a_histogram_of_digits_into_a_buffer_or_a_numpy_array(device, start):
    scalars = FrVector.random(100, seed=1, device=device)
    expected = np.bincount([value >> start & 15 for value in scalars.tolist()], minlength=16)
    on_device, on_host = Buffer(np.arange(18, dtype=np.uint32), device=device), np.zeros(32, np.uint32)
    for counts in on_device[2:], on_host[::2]:
        launch(histogram, 100, counts, scalars, start, 100)
    assert np.asarray(on_device).tolist() == [0, 1, *(expected + np.arange(2, 18))]
    assert on_host[::2].tolist() == expected.tolist() and on_device[-1] == 17 + expected[-1]


def test_elements_are_passed_by_value(device):
    a, b = FrVector([1, 2], device=device), Fp2Vector([(1, 2), (3, 4)], device=device)
    launch(scale, 2, a, x := Fr.random(), 2, Fp2((-1, 5)), b)
    launch(scale, 1, a, -3, 1, 7, b)
    assert list(a) == [-3 * x, 2 * x] and b.tolist() == [(7, 7), (2, 9)]


@pytest.mark.parametrize("vector", [G1Vector, G2Vector, bn254.G1Vector], ids=lambda each: each.__name__)
def test_one_kernel_serves_every_group(device, vector):
    given = [vector.group.generator * 5, vector.group.infinity]
    points, sums = vector(given, device=device), Buffer.zeros(vector.group.point, 3, device=device)
    launch(negate, 2, sums, points, 2)
    assert sums.tolist() == [*points, vector.group.infinity] and points.tolist() == [-each for each in given]


def test_a_tile_holds_points(device):
    points, sums = G1Vector.random(32, seed=2, device=device), Buffer.zeros(G1.point, 32, device=device)
    launch(negate, 32, sums, points, 32)
    launch(reverse, 32, sums)
    assert sums.tolist() == points[::-1].tolist()


def copy_negated(out, sums, points):
    store(sums, 0, from_affine(load(G1, points, 0)))
    store(out, 0, -load(G1.point, sums, 0))


def test_load_reads_back_a_point():
    out, sums = np.zeros((2, 1, 24), np.uint64)
    points = G1Vector([G1.generator], device="cpu")
    njit(copy_negated)(out, sums, points.montgomery_limbs())
    assert (out[:, :12] == (-points).montgomery_limbs()).all() and (out[:, 12:] == sums[:, 12:]).all()


@pytest.mark.extended
@pytest.mark.skipif(importlib.util.find_spec("numba_cuda") is None, reason="numba-cuda is not installed")
def test_they_assemble_and_take_their_arguments_end_to_end():
    for each in histogram, reverse, scale:
        ptx = cuda_compiler.compile_ptx(each, (9, 0))
        assert cuda_compiler.assemble(ptx, (9, 0))[0].startswith(b"\x7fELF")
    cuda_compiler.function_ptx(copy_negated, void(*[uint64[:, ::1]] * 3), (9, 0))
    parameters = re.findall(r"\.param (?:\.align 8 \.b8 \w+\[(\d+)\]|\.u64)", ptx[ptx.index(".entry") :].split(")")[0])
    assert [int(size or 8) for size in parameters] == [8, 32, 8, 96, 8]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (lambda a, b: (a, 1, 2), "takes a, x, n, y, b, not 3"),
        (lambda a, b: (b, 1, 2, 3, b), "a vector of Fr as a, not a vector of Fp2"),
        (lambda a, b: (a, bn254.Fr(1), 2, 3, b), "one value of Fr as x"),
        (lambda a, b: (a, Fr.modulus, 2, 3, b), "one value of Fr as x, not an integer out of"),
        (lambda a, b: (a, 1, 2**63, 3, b), "fits an int64 as n"),
        (lambda a, b: (a, 1, Fr(2), 3, b), "fits an int64 as n"),
        (lambda a, b: (np.zeros(2, np.uint64), 1, 2, 3, b), "as a, not an array of uint64"),
    ],
)
def test_a_wrong_argument_is_named(device, arguments, words):
    with pytest.raises(TypeError, match=words):
        launch(scale, 1, *arguments(FrVector.zeros(2, device=device), Fp2Vector.zeros(2, device=device)))


def test_arrays_of_another_width_or_group_are_refused():
    with pytest.raises(TypeError, match="a Buffer of uint32 as counts, not an array of int64"):
        launch(histogram, 1, np.zeros(16, np.int64), FrVector([1]), 0, 1)
    with pytest.raises(TypeError, match=r"a vector of Affine over Fp2 as points, not a vector of Affine over Fp$"):
        launch(negate, 1, Buffer.zeros(G2.point, 1), G1Vector.zeros(1), 1)


@device_function
def shifted(value):
    return value >> 4


@device_function
def noisy(value):
    print(value)


def shifts(block, s: array_of(Fr), g: array_of(G1), u: array_of(np.int32)):
    u[0] = shifted(s[0])


def scales(block, s: array_of(Fr), g: array_of(G1), u: array_of(np.int32)):
    s[0] = s[0] * 2


def mixes_forms(block, s: array_of(Fr), g: array_of(G1), u: array_of(np.int32)):
    g[0] = from_affine(g[0])


def adds_elements(block, s: array_of(Fr), g: array_of(G1), u: array_of(np.int32)):
    atomic_add(s, 0, 1)


def waits_in_a_lane(block, s: array_of(Fr), g: array_of(G1), u: array_of(np.int32)):
    for _ in lanes(3):
        barrier()


def prints(block, s: array_of(Fr), g: array_of(G1), u: array_of(np.int32)):
    noisy(u[0])


@pytest.mark.parametrize(
    ("function", "advice", "line"),
    [
        (shifts, "bits_of", "return value >> 4"),
        (scales, "integer_like", "s[0] = s[0] * 2"),
        (mixes_forms, "to_affine", "g[0] = from_affine(g[0])"),
        (adds_elements, "32 or 64 bits", "atomic_add(s, 0, 1)"),
        (waits_in_a_lane, "between loops", "barrier()"),
        (prints, "cannot print", "print(value)"),
    ],
)
def test_a_mistake_gets_its_line_and_a_remedy(device, function, advice, line):
    arrays = FrVector.zeros(1, device=device), G1Vector.zeros(1, device=device), np.zeros(1, np.int32)
    with pytest.raises(TypeError) as caught:
        launch(kernel()(function), 1, *arrays)
    cause, place = str(caught.value).splitlines()
    assert advice in cause and __file__ in place and place.endswith(line)


@pytest.mark.extended
def test_a_mistake_gets_its_line_from_the_gpus_compiler_too(device, monkeypatch):
    arrays = FrVector.zeros(1, device=device), G1Vector.zeros(1, device=device), np.zeros(1, np.int32)
    monkeypatch.setattr(device, "is_gpu", True)
    monkeypatch.setattr("field.jit.launching.run", lambda chosen, *_: cuda_compiler.compile_ptx(chosen, (9, 0)))
    with pytest.raises(TypeError, match=r"bits_of.*\n.*return value >> 4"):
        launch(kernel()(shifts), 1, *arrays)


def test_declarations_that_cannot_work_are_refused():
    def without_block(values: array_of(Fr)): ...

    for declare, words in (
        (lambda: kernel(without_block), r"write @kernel\(\)"),
        (lambda: kernel()(without_block), "index of its block"),
        (lambda: kernel(threads=2048), "1 to 1024 threads"),
        (lambda: array_of(np.float32), "integer dtype"),
        (lambda: shared_tile(G1.point, 256), "1 to 49,152 bytes"),
        (lambda: Buffer([0.5]), "a row of integers"),
        (lambda: Buffer.zeros(Fr, 1), "make a vector"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            declare()
