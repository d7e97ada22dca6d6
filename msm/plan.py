"""Chooses an MSM's window and the shape of its scratch memory, by a cost model.

Costs are in products of the base field, over the whole device. With W windows of c bits, n scalars cost

    W * (n * sort + pair rounds + n / 2^rounds * mixed + 2^(c - 1) * 2 * full) + c * latency of one addition

where a round of pairing halves the list for `pair` a sum and an inversion's wait, and makes every bucket round its
length up. Wider windows mean fewer additions of points and more of buckets.
"""

import functools
import itertools
import math
from dataclasses import dataclass, replace

from field.device.base import Device
from field.device.kinds import I64, U32, Kind, size_of
from field.groups import Group
from field.integers import ceil_div, round_up
from msm import accumulate, pairs, reduce, sort
from msm.digits import window_count
from msm.shifted import bits_per_part

MAX_WINDOW_BITS = 24
MAX_PAIR_ROUNDS = 5
_ALIGNMENT = 256
_LEVEL_BITS = sort.REACH_BITS - 1
"""Key bits that one level of the radix sort handles. A tile may hold keys from two groups of the level before, so each
group gets half of its counters."""

_MOST_SORTED, _MOST_PAIRED = 2**28, 2**26
"""Entries in one sort and in one slice. Beyond these, more scratch memory gains under 1%."""
_CPU_CORE_SLICE = 2**17
"""Entries in a slice, for each core of a CPU. Their sums stay in its cache."""
_LEAST_SLICE = 2**10
_SORT_STEPS = 10
"""One level of the sort, in levels of a tree of additions. Its six launches come first, so they wait for the host."""
_TWO_STREAM_FACTOR = 0.95
"""Two streams take this share of the time of one, since one's sorts run under the other's additions."""
_LEAST_FOR_TWO_STREAMS = 2**21
"""Scalars. Only a GPU uses a second stream."""
_INVERSION = 65
"""The cost of one inversion."""
_LEAST_PAIRS = 24
"""A thread must share its inversion among this many affine additions, or XYZZ additions are faster."""
_CPU_PAIR_BATCH = 1024
_LEAST_SEGMENT = 2
"""Few, since teams add spills sooner than one thread adds points."""
_SEGMENT_LENGTH = 100
"""The entries that a GPU thread should add. The thread count is rounded down to whole waves, so it gets 100 to 200."""

_Layout = dict[str, tuple[Kind, slice]]


def _aligned(offset: int) -> int:
    return round_up(offset, _ALIGNMENT)


@dataclass(frozen=True)
class _Costs:
    pair: float
    mixed: float
    full: float
    sort: float = 0.45
    """For each level."""
    round_wait: float = 2 * _INVERSION
    """How long a GPU's threads wait, in each round of pairing, for their block's inversion."""


# On the CPU, the formulas' products and a little for the rest. On a GPU, they are fitted to MSM times on an H200, so
# they include the trips to memory.
# They go by the limbs of a coordinate. Products of four limbs are about twice as fast, so the sort weighs more there.
_CPU_COSTS = {
    4: _Costs(pair=7.0, mixed=11.0, full=18.0, sort=0.6),
    6: _Costs(pair=6.5, mixed=11.0, full=17.0, sort=0.2),
    8: _Costs(pair=15.5, mixed=27.0, full=42.0, sort=0.6),
    12: _Costs(pair=15.5, mixed=27.0, full=42.0, sort=0.2),
}
_GPU_COSTS = {
    4: _Costs(pair=7.5, mixed=13.0, full=22.0, sort=1.0, round_wait=300),
    6: _Costs(pair=6.9, mixed=13.0, full=16.0),
    8: _Costs(pair=22.0, mixed=36.0, full=60.0, sort=1.0, round_wait=300),
    12: _Costs(pair=20.0, mixed=33.0, full=55.0),
}


@dataclass(frozen=True)
class Plan:
    """A *row* is one window of one vector of scalars. Rows are swept a few at a time, and sorted fewer at a time."""

    group: Group
    device: Device
    window_bits: int
    pair_rounds: int
    piece: int
    """The most points whose entries are sorted together."""
    sorted_rows: int
    swept_rows: int
    """How many rows have buckets at once."""
    slice: int
    """The most entries that are added in one go, a multiple of 2^pair_rounds."""
    streams: int = 1
    """Sweeps take turns between this many streams, each with arrays of its own."""
    parts: int = 1
    """How many points share each scalar: see `msm.shifted`."""

    @property
    def part_bits(self) -> int:
        return bits_per_part(self.group, self.parts)

    @property
    def windows(self) -> int:
        return window_count(self.part_bits, self.window_bits)

    @property
    def row_buckets(self) -> int:
        return 1 << self.window_bits - 1

    @property
    def row_sums(self) -> int:
        """The points that the host is handed for each row."""
        return max(1, ceil_div(self.window_bits - 1, reduce.SUM_BITS))

    @property
    def vector_sums(self) -> int:
        """And for each vector: its rows', and the sum of its ones."""
        return 1 + self.windows * self.row_sums

    @functools.cached_property
    def sort_shifts(self) -> list[int]:
        """The fewest levels, of equal width. The last shift is 0."""
        key_bits = self.window_bits - 1
        # A wide window means millions of entries a row, so nearly every tile of the first level lies within one row.
        # That level can then use all of a tile's counters: one more bit.
        levels = max(1, ceil_div(key_bits - (key_bits > 2 * _LEVEL_BITS), _LEVEL_BITS))
        return [key_bits * level // levels for level in reversed(range(levels))]

    def padded(self, count: int, rows: int) -> int:
        """The most entries that `count` points give once every bucket is padded."""
        multiple = 1 << self.pair_rounds
        return round_up(rows * (count + min(count, self.row_buckets) * (multiple - 1)), multiple)

    def pair_launch(self, count: int) -> tuple[int, int]:
        """The blocks, and the lanes of each, for `count` pairs. A GPU takes one wave, for the fewest inversions."""
        processors = self.device.processors
        if not self.device.is_gpu:
            batches = ceil_div(count, _CPU_PAIR_BATCH)
            return min(batches, processors) * ceil_div(batches, processors), 1
        return min(
            processors * pairs.RESIDENT_BLOCKS[self.group.field.limbs], ceil_div(count, pairs.THREADS)
        ), pairs.THREADS

    def segments(self, count: int) -> int:
        """Whole waves of threads, with enough points each that their spills cost little."""
        wave = self.device.processors * accumulate.THREADS
        if not self.device.is_gpu:
            return max(1, min(4 * wave, count // 64))
        wave *= accumulate.RESIDENT_BLOCKS[self.group.field.limbs]
        return max(1, min(count // _LEAST_SEGMENT, wave * max(1, count // (wave * _SEGMENT_LENGTH))))

    @functools.cached_property
    def layout(self) -> _Layout:
        """Each scratch array's kind, and its bytes within one stream's share."""
        entries, keys = self.padded(self.piece, self.sorted_rows), self.sorted_rows * self.row_buckets
        segments = self.segments(self.slice >> self.pair_rounds)
        lengths = {
            "buckets": (self.group.point, self.swept_rows * self.row_buckets),
            "entries": (I64, max(entries, self.slice)),
            "unsorted": (I64, self.piece * self.sorted_rows),
            "counts": (U32, keys),
            "tile_sums": (U32, ceil_div(keys, sort.SCAN_TILE)),
            "totals": (U32, 2),  # entries before and after padding
            "odd_sums": (self.group.field, self.slice if self.pair_rounds > 0 else 0),
            "even_sums": (self.group.field, self.slice // 2 if self.pair_rounds > 1 else 0),
            "spills": (self.group.point, segments),
            "spill_buckets": (I64, segments),
        }
        layout, end = {}, 0
        for name, (kind, length) in lengths.items():
            start = _aligned(end)
            layout[name] = kind, slice(start, end := start + length * size_of(kind))
        return layout

    @functools.cached_property
    def stream_bytes(self) -> int:
        return _aligned(max(place.stop for _, place in self.layout.values()))

    @property
    def scratch_bytes(self) -> int:
        return self.streams * self.stream_bytes

    @property
    def bucket_bytes(self) -> int:
        """The buckets come first. All that follows them is free between two chunks."""
        return _aligned(self.layout["buckets"][1].stop)

    @property
    def _costs(self) -> _Costs:
        return (_GPU_COSTS if self.device.is_gpu else _CPU_COSTS)[self.group.field.limbs]

    def cost(self, count: int, vectors: int = 1) -> float:
        """The model's estimate for `count` full-width scalars in each vector."""
        costs, windows = self._costs, self.windows
        rows, pieces = windows * vectors, ceil_div(count, self.piece)
        narrow = min(windows, windows * self.window_bits - self.part_bits)
        buckets = self.row_buckets * (1 - narrow / windows / 2)
        used, touched = (-buckets * math.expm1(-each / buckets) for each in (count, count / max(1, pieces)))
        entries = rows * (count + pieces * touched * (2**self.pair_rounds - 1) / 2)
        slices = (
            pieces * ceil_div(rows, self.sorted_rows) * ceil_div(self.padded(self.piece, self.sorted_rows), self.slice)
        )
        remaining = entries / 2**self.pair_rounds
        # A GPU's thread waits for its warp at a pair with padding. A CPU only copies.
        paired = entries - remaining - (0 if self.device.is_gpu else 0.7 * (entries - rows * count))
        cost = rows * count * len(self.sort_shifts) * costs.sort + paired * costs.pair
        cost += max(remaining - rows * used / 2, remaining / 2) * costs.mixed + rows * (used + buckets) * costs.full
        if self.streams > 1:
            cost *= _TWO_STREAM_FACTOR
        if not self.device.is_gpu:
            return cost + (entries - remaining) / _CPU_PAIR_BATCH * _INVERSION
        # A launch with few threads is bound by latency, so it costs as much as one with 128 for each multiprocessor.
        threads = self.device.processors * 128
        steps = ceil_div(rows, self.swept_rows) * (self.window_bits + _SORT_STEPS * len(self.sort_shifts)) + 6 * slices
        return cost + threads * (steps * 0.8 * costs.mixed + slices * self.pair_rounds * costs.round_wait)


def _roomiest(plan: Plan, rows: int, one_sweep: bool, scratch_bytes: float) -> Plan:
    """Cuts a plan for all of `plan.piece` points into parts until it fits, or can shrink no more."""
    longest, rounds = plan.piece, plan.pair_rounds
    capacity, most_paired = min(ceil_div(rows, plan.streams) * longest, _MOST_SORTED), _MOST_PAIRED
    if not plan.device.is_gpu:
        most_paired = _CPU_CORE_SLICE * plan.device.processors
        capacity = min(capacity, max(longest, 8 * most_paired))
    while True:
        piece = ceil_div(longest, ceil_div(longest, capacity))
        most_rows = min(capacity // piece, 2**30 >> plan.window_bits + rounds)  # padded places must fit 32 bits
        sorts = max(plan.streams, ceil_div(rows, max(1, most_rows)))
        sorted_rows = ceil_div(rows, sorts)
        entries = plan.padded(piece, sorted_rows)
        slices = ceil_div(entries, most_paired) if rounds else 1
        plan = replace(
            plan,
            piece=piece,
            sorted_rows=sorted_rows,
            swept_rows=rows if one_sweep else sorted_rows,
            slice=ceil_div(entries, slices << rounds) << rounds,
        )
        least_paired = max(_LEAST_SLICE, capacity // 4)
        if plan.scratch_bytes <= scratch_bytes:
            return plan
        # Entries take 16 bytes to sort and about 72 to pair, so slices shrink first.
        if rounds and most_paired > least_paired:
            quarters = 2 if plan.scratch_bytes > 2 * scratch_bytes else 3
            most_paired = max(least_paired, min(most_paired, entries) * quarters // 4)
        elif capacity > _LEAST_SLICE:
            capacity //= 2
        else:
            return plan


def _stream_counts(device: Device, count: int) -> list[int]:
    return [1, 2] if device.is_gpu and count >= _LEAST_FOR_TWO_STREAMS else [1]


def _round_up(count: int) -> int:
    """To five significant bits, so that similar witnesses share a plan."""
    spare = max(0, count.bit_length() - 5)
    return max(1, round_up(count, 1 << spare))


def choose_plan(
    group: Group,
    device: Device,
    count: int,
    *,
    longest: int | None = None,
    vectors: int = 1,
    scratch_bytes: float = math.inf,
    one_sweep: bool = False,
    window_bits: int | None = None,
    pair_rounds: int | None = None,
    parts: int = 1,
) -> Plan:
    """The cheapest plan that fits, for `count` points in chunks of at most `longest`.

    With `one_sweep` every chunk is visited once, as points that stream from the host need.
    """
    if window_bits is not None and not 1 <= window_bits <= MAX_WINDOW_BITS:
        raise ValueError(f"a window has 1 to {MAX_WINDOW_BITS} bits, not {window_bits}")
    sizes = _round_up(count), _round_up(count if longest is None else longest)
    if not one_sweep:  # a search takes milliseconds, so batches of similar size share one
        vectors = 1 << (vectors - 1).bit_length()
    return _cheapest(group, device, *sizes, vectors, scratch_bytes, one_sweep, window_bits, pair_rounds, parts)


@functools.lru_cache(maxsize=1024)
def _cheapest(
    group: Group,
    device: Device,
    count: int,
    longest: int,
    vectors: int,
    scratch_bytes: float,
    one_sweep: bool,
    window_bits: int | None,
    pair_rounds: int | None,
    parts: int,
) -> Plan:
    fitting: list[Plan] = []
    smallest = math.inf
    round_counts = range(MAX_PAIR_ROUNDS + 1) if pair_rounds is None else [pair_rounds]
    stream_counts = [1] if one_sweep else _stream_counts(device, count * vectors)
    widest = min(MAX_WINDOW_BITS, count.bit_length() + 1, max(8, count.bit_length() - 2))
    for bits in [window_bits] if window_bits else range(widest, 0, -1):
        if len(fitting) > 8 * MAX_PAIR_ROUNDS * len(stream_counts):  # far below the best window
            break
        for rounds, streams in itertools.product(round_counts, stream_counts):
            whole = Plan(group, device, bits, rounds, longest, 0, 0, 0, streams, parts)
            plan = _roomiest(whole, vectors * whole.windows, one_sweep, scratch_bytes)
            smallest = min(smallest, plan.scratch_bytes)
            if plan.scratch_bytes <= scratch_bytes:
                fitting.append(plan)
    if not fitting:
        raise ValueError(f"this MSM needs at least {smallest} bytes of scratch memory, not {scratch_bytes}")
    return min(fitting, key=lambda plan: plan.cost(count, vectors))


def least_scratch_bytes(group: Group, device: Device, window_bits: int, vectors: int, one_sweep: bool) -> int:
    """Enough for this window, however many the scalars."""
    plans = (Plan(group, device, window_bits, 0, 2**bits, 0, 0, 0) for bits in range(_LEAST_SLICE.bit_length() + 1))
    return max(_roomiest(plan, 2 * vectors * plan.windows, one_sweep, 0).scratch_bytes for plan in plans)


def _worthwhile_rounds(group: Group, device: Device, count: int) -> int:
    threads = device.processors * pairs.RESIDENT_BLOCKS[group.field.limbs] * pairs.THREADS if device.is_gpu else 1
    return min(MAX_PAIR_ROUNDS, max(0, (count // (threads * _LEAST_PAIRS)).bit_length() - 1))


def plan_ones(group: Group, device: Device, count: int, scratch_bytes: int, pair_rounds: int | None = None) -> Plan:
    """For points that all go into one bucket: the longest slice that fits, paired while that pays."""
    length = min(count, _MOST_PAIRED)
    while True:
        worthwhile = _worthwhile_rounds(group, device, length)
        rounds = worthwhile if pair_rounds is None else min(pair_rounds, length.bit_length() - 1)
        plan = Plan(group, device, 1, rounds, 0, 0, 0, round_up(length, 1 << rounds))
        if plan.scratch_bytes <= scratch_bytes or length == 1:
            return plan
        length = ceil_div(length, 2)


def plan_labels(group: Group, device: Device, labels: int, longest: int, scratch_bytes: float = math.inf) -> Plan:
    """For one row with a bucket for each label, and points in chunks of at most `longest`."""
    bits = labels.bit_length() + 1  # a label is a positive digit of the lowest window, which may be a narrow one
    bits += window_count(group.scalars.bits, bits) * (bits - 1) >= group.scalars.bits
    rounds = min(_worthwhile_rounds(group, device, longest), max(0, (longest >> bits + 2).bit_length() - 1))
    return _roomiest(Plan(group, device, bits, rounds, max(1, longest), 0, 0, 0), 1, True, scratch_bytes)
