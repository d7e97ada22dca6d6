import json
import lzma
import random

import numpy as np
import pytest

from field import G1, G2, Fr
from field.arrays.points import vector_of_points
from field.device.card import CARDS
from field.device.cpu import run_on_host
from field.device.kinds import U8, U32
from field.multiples import FixedBase
from msm import digits, msm, reduce, sort
from msm import plan as planner
from msm.entries import NEGATIVE, NO_BUCKET
from msm.pippenger import SUMS_PER_VECTOR, Bases, Classes, Scalars, classify, enqueue_msm, finish_msm
from msm.plan import MAX_WINDOW_BITS, choose_plan
from msm.shifted import enqueue_shifts
from tests.cases import data_file
from tests.constants import R
from tests.oracle import LOGARITHMS, generator_times, upload_plain, upload_points

groups = pytest.mark.parametrize("group", [G1, G2], ids=str)


def expected(group, logarithms, scalars):
    return generator_times(group, sum(a * b for a, b in zip(logarithms, scalars, strict=True)) % R)


def in_chunks(points, step):
    chunks = [points[first : min(len(points), first + step)] for first in range(0, len(points), step)]
    return Bases(Bases.of(points).group, [len(chunk) for chunk in chunks], chunks)


def run(stream, points, scalars, scratch_bytes=None, chunk_length=None, **choices):
    """The sum and its plan, with the choices that `msm` leaves to the planner."""
    bases = in_chunks(points, chunk_length) if chunk_length else Bases.of(points)
    device, values = stream.device, Scalars(upload_plain(stream, scalars))
    dense = choose_plan(bases.group, device, len(points), longest=max(bases.lengths, default=0), **choices)
    scratch = device.empty(U8, scratch_bytes or dense.scratch_bytes)
    members, counts = device.empty(U32, len(points)), device.empty(U32, 2 * len(bases.lengths))
    sums = device.empty(bases.group.point, SUMS_PER_VECTOR)
    classify(stream, members, counts, bases.lengths, values)
    classes = Classes(members, stream.to_host(counts).reshape(-1, 2).tolist())
    plan = enqueue_msm(stream, sums, scratch, bases, values, classes, **choices)
    return bases.group.unpack(finish_msm(plan, stream.to_host(sums)))[0], plan


def check(stream, group, logarithms, scalars, **options):
    result, plan = run(stream, upload_points(stream, group, logarithms), scalars, **options)
    assert result == expected(group, logarithms, scalars)
    return plan


def mixed_terms(seed, length):
    rng = random.Random(seed)
    logarithms = [rng.choice([1, 1, -1]) * rng.choice([0, *LOGARITHMS]) for _ in range(length)]
    kinds = [0, 1, R - 1, 2, R // 2, R // 2 + 1]
    return logarithms, [rng.choice(kinds) if rng.random() < 0.4 else rng.randrange(R) for _ in range(length)]


def carry_boundaries(bits):
    starts = [
        int(digits.window_start.py_func(window, digits.window_count(Fr.bits, bits), bits, Fr.bits))
        for window in range(1, digits.window_count(Fr.bits, bits))
    ]
    halves = sum(1 << start - 1 for start in starts)
    values = [R - 1, R // 2, R // 2 + 1, 2**254 - 1, 2**253 - 1, halves, halves - 1, halves + 1]
    values += [(1 << start - 1) + step for start in starts[:2] + starts[-2:] for step in (-1, 0, 1)]
    return [value % R for value in values] + [-value % R for value in values]


@groups
@pytest.mark.parametrize("pair_rounds", [None, 2])
@pytest.mark.parametrize("length", [0, 1, 2, 31, 33, 237])
def test_lengths(stream, group, length, pair_rounds, either_lane_order):
    check(stream, group, *mixed_terms(length, length), pair_rounds=pair_rounds)


@groups
@pytest.mark.parametrize("length", [99, 100, 101, 199, 201])
def test_lengths_around_a_chunk(stream, group, length):
    check(stream, group, *mixed_terms(length, length), chunk_length=100)


@pytest.mark.parametrize("length", [size + step for size in (digits.CLASSIFY_TILE, sort.TILE) for step in (-1, 0, 1)])
def test_lengths_around_a_tile(stream, length, either_lane_order):
    check(stream, G1, *mixed_terms(length, length))


@pytest.mark.parametrize("bits", range(1, MAX_WINDOW_BITS + 1))
def test_digits_add_up_to_the_scalar(stream, bits):
    scalars, windows = carry_boundaries(bits) + mixed_terms(bits, 40)[1], digits.window_count(Fr.bits, bits)
    entries, unused = stream.device.empty(U32, windows * len(scalars)), stream.device.empty(U32, 1)
    arguments = upload_plain(stream, scalars), 0, unused, 0, unused, 0, len(scalars), bits, 0, 0, windows, windows
    stream.launch_over(digits.list_digits[Fr], len(scalars), entries, *arguments, Fr.bits, 0)
    totals = [0] * len(scalars)
    for window, row in enumerate(stream.to_host(entries).reshape(windows, -1).tolist()):
        for point, word in enumerate(row):
            if word != NO_BUCKET:
                assert word % NEGATIVE >> bits - 1 == window
                digit = (word % 2 ** (bits - 1) + 1) * (-1 if word & NEGATIVE else 1)
                totals[point] += digit << int(digits.window_start.py_func(window, windows, bits, Fr.bits))
    assert [total % R for total in totals] == scalars


@groups
@pytest.mark.parametrize("bits", range(1, MAX_WINDOW_BITS + 1))
def test_every_window_size(stream, group, bits):
    if bits > 16 and not stream.device.is_gpu:
        pytest.skip("a window this wide needs a GPU")
    scalars = carry_boundaries(bits) + mixed_terms(bits, 40)[1]
    plan = check(stream, group, mixed_terms(bits, len(scalars))[0], scalars, window_bits=bits, pair_rounds=bits % 3)
    assert plan.window_bits == bits


@groups
@pytest.mark.parametrize("pair_rounds", range(4))
@pytest.mark.parametrize("scalar", [1, R - 1, 5, LOGARITHMS[9]], ids=["one", "minus one", "small", "large"])
@pytest.mark.parametrize(
    "logarithms",
    [[7] * 2, [7, -7], [0, 0], [0, 7], [7, 0], [7] * 700, [7, -7] * 350, [7, 7, -14, 0, 3] * 140],
    ids=lambda logarithms: f"{logarithms[:5]} of {len(logarithms)}",
)
def test_equal_opposite_and_infinite_points_in_one_bucket(stream, group, logarithms, scalar, pair_rounds):
    check(stream, group, logarithms, [scalar] * len(logarithms), window_bits=8, pair_rounds=pair_rounds)


@groups
@pytest.mark.parametrize(("blocks", "ramp", "rounds"), [(1, 1, 1), (3, 1, 3), (4, 2, 2), (9, 3, 4), (40, 20, 5)])
def test_a_gpus_lanes_and_shares(stream, group, blocks, ramp, rounds, monkeypatch, either_lane_order):
    monkeypatch.setattr(planner.Plan, "pair_launch", lambda plan, entries: (blocks, ramp))
    check(stream, group, *mixed_terms(blocks, 190), window_bits=6, pair_rounds=rounds, card=CARDS["h100"])


@groups
def test_teams_add_any_two_points(stream, group, either_lane_order):
    """The points have different denominators, as buckets do."""
    cases = [(3, 5), (7, 7), (7, -7), (0, 7), (7, 0), (0, 0)] * 7
    field, rng, rows = group.field, random.Random(1), []
    for logarithm in (logarithm for case in cases for logarithm in case):
        point, z = generator_times(group, logarithm % R), rng.randrange(1, field.modulus)
        x, y = ((point[0],), (point[1],)) if point and group is G1 else point or [(0,) * field.degree] * 2
        one = (int(bool(point)), 0)[: field.degree]
        rows += [part * z**power for value, power in ((x, 2), (y, 3), (one, 2), (one, 3)) for part in value]
    points = stream.to_device(field, field.pack(rows))
    stream.launch(reduce.merge_runs[field], 2, points, len(cases), 0)
    sums = np.ascontiguousarray(stream.to_host(points.view(group.point))[::2])
    results = np.empty((len(cases), 2 * field.limbs), np.uint64)
    run_on_host(reduce.combine_sums[field], 1, results, len(cases), sums, sums, 0, 1, 1, 0)  # no windows: to affine
    assert group.unpack(results) == [generator_times(group, (a + b) % R) for a, b in cases]


@pytest.mark.parametrize("segments", [1, 2, 63, 64, 65, 129, 4099])
def test_spills_of_every_length_reach_their_buckets(stream, segments, monkeypatch, either_lane_order):
    monkeypatch.setattr(planner.Plan, "segments", lambda plan, count: segments)
    monkeypatch.setattr(planner, "_cheapest", planner._cheapest.__wrapped__)
    scalars = [2 + i.bit_length() + (i % 61 == 0) * 20 for i in range(2 * segments)]
    check(stream, G1, mixed_terms(4, len(scalars))[0], scalars, window_bits=8, pair_rounds=0)


@groups
@pytest.mark.parametrize("pair_rounds", [0, 1, 3])
def test_little_scratch_memory_means_more_pieces(stream, group, pair_rounds, either_lane_order):
    limit = 150_000 * group.field.degree
    plan = check(stream, group, *mixed_terms(5, 3001), scratch_bytes=limit, pair_rounds=pair_rounds)
    assert plan.scratch_bytes <= limit and plan.sorted_rows < digits.window_count(Fr.bits, plan.window_bits)


@groups
@pytest.mark.parametrize("streamed", [False, True])
def test_several_vectors_through_a_wire_map(stream, group, streamed):
    logarithms, rng = mixed_terms(1, 150)[0], random.Random(2)
    wires, vectors = [rng.randrange(77) for _ in logarithms], [mixed_terms(seed, 77)[1] for seed in range(5)]
    values = upload_plain(stream, [value for vector in vectors for value in vector])
    scalars = Scalars(values, stream.to_device(U32, np.array(wires, np.uint32)), len(vectors), stride=77)
    chunks = in_chunks(upload_points(stream, group, logarithms), 64)
    bases = Bases(group, chunks.lengths, iter(chunks.chunks), streamed) if streamed else chunks
    sums, scratch = stream.device.empty(group.point, 5 * SUMS_PER_VECTOR), stream.device.empty(U8, 700_000)
    plan = enqueue_msm(stream, sums, scratch, bases, scalars)
    results = [
        point
        for chosen in (range(1), range(1, len(vectors)))
        for point in group.unpack(finish_msm(plan, stream.to_host(sums), chosen, len(vectors)))
    ]
    assert results == [expected(group, logarithms, [vector[wire] for wire in wires]) for vector in vectors]


@groups
@pytest.mark.parametrize(("parts", "bits"), [(2, 7), (8, None), (8, 5), (8, 11), (8, 13), (8, 16), (32, 9)])
@pytest.mark.parametrize("scratch_bytes", [None, 500_000])
def test_shifted_points_give_the_same_sums(stream, group, parts, bits, scratch_bytes):
    if scratch_bytes and (bits or 0) > 9:
        bits = 9
    edges = [(1 << 32 * part) + step for part in range(1, 8) for step in (-1, 0, -(2**31), 2**31)]
    vectors = [[*edges, *(R - edge for edge in edges), *mixed_terms(seed, 150)[1]] for seed in range(2)]
    logarithms, device = mixed_terms(7, len(vectors[0]))[0], stream.device
    shifted = device.empty(group.affine, parts * len(logarithms))
    enqueue_shifts(stream, shifted, upload_points(stream, group, logarithms), parts)
    scalars = Scalars(upload_plain(stream, vectors[0] + vectors[1]), None, 2, stride=len(logarithms))
    bases = Bases(group, [len(shifted)], [shifted], parts=parts)
    sums, scratch = device.empty(group.point, 2 * SUMS_PER_VECTOR), device.empty(U8, scratch_bytes or 2**27)
    plan = enqueue_msm(stream, sums, scratch, bases, scalars, window_bits=bits)
    results = finish_msm(plan, stream.to_host(sums[: 2 * plan.vector_sums]), range(2), 2)
    assert group.unpack(results) == [expected(group, logarithms, vector) for vector in vectors]


@groups
@pytest.mark.parametrize("seed", range(6))
def test_random_plans_on_distinct_points(stream, group, seed):
    rng = random.Random(seed)
    length = rng.randrange(1, 9000 // group.field.degree**2)
    logarithms = [rng.randrange(R) for _ in range(length)]
    scalars = [rng.randrange(R) >> rng.choice([0, 0, 0, 200, 254]) for _ in range(length)]
    points = stream.device.empty(group.affine, length)
    FixedBase(stream, group, group.generator, length).multiply(stream, points, upload_plain(stream, logarithms))
    options = {"window_bits": rng.randrange(7, 14), "pair_rounds": rng.randrange(4)}
    result, _ = run(stream, points, scalars, chunk_length=rng.randrange(length // 3 + 1, 2 * length), **options)
    assert result == expected(group, logarithms, scalars)


def test_the_window_follows_the_scalars_that_are_left(stream):
    logarithms, dense = mixed_terms(3, 3000)
    sparse = [scalar if i < 20 else i % 2 for i, scalar in enumerate(dense)]
    assert check(stream, G1, logarithms, sparse).window_bits < check(stream, G1, logarithms, dense).window_bits


def test_too_little_scratch_memory_is_refused(stream):
    with pytest.raises(ValueError, match="needs at least"):
        choose_plan(G1, stream.device, 1000, scratch_bytes=100)


@pytest.mark.parametrize(
    ("name", "group"), [("multiexp_G1_bls.json", G1), ("msm_G1_bls.json.xz", G1), ("multiexp_G2_bls.json", G2)]
)
def test_eip_2537_vectors(device, name, group):
    raw = data_file(f"third_party/eip2537/{name}").read_bytes()
    vectors = json.loads(lzma.decompress(raw) if raw.startswith(b"\xfd7zXZ") else raw)
    size = 128 * group.field.degree

    def point(encoded):
        values = [int.from_bytes(encoded[i : i + 64]) for i in range(0, size, 64)]
        return group.generator.from_integers(values if any(values) else ())

    assert len(vectors) >= 13
    for vector in vectors:
        given = bytes.fromhex(vector["Input"])
        terms = [given[i : i + size + 32] for i in range(0, len(given), size + 32)]
        points = vector_of_points(group)(map(point, terms), device=device)
        scalars = [int.from_bytes(term[size:]) % R for term in terms]
        assert msm(points, scalars) == point(bytes.fromhex(vector["Expected"]))


@pytest.mark.parametrize("scalar", [1, R - 1], ids=["one", "minus one"])
def test_ones_alone_take_few_launches(stream, scalar, monkeypatch):
    launch, launched = stream.launch, []
    monkeypatch.setattr(stream, "launch", lambda *arguments: (launched.append(arguments[0]), launch(*arguments)))
    check(stream, G1, mixed_terms(1, 5000)[0], [scalar] * 5000)
    assert launched.count(digits.list_ones) == 1
