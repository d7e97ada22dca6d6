"""Chooses an MSM's window, its rounds of pairing and the shape of its scratch memory, by `msm.cost`."""

import functools
import itertools
import math
from dataclasses import dataclass, replace

from field.device.base import Device
from field.device.card import Card
from field.device.kinds import U32, Kind, size_of
from field.groups import Group
from field.integers import ceil_div, round_up
from msm import accumulate, pairs, reduce, sort
from msm.cost import Counts, products_on_cpu, seconds_on
from msm.digits import window_count
from msm.shifted import bits_per_part

MAX_WINDOW_BITS = 24
MAX_PAIR_ROUNDS = 5
_ALIGNMENT = 256
_LEVEL_BITS = sort.REACH_BITS - 1
"""Key bits that one level of the radix sort handles. A tile may hold keys from two groups of the level before, so each
group gets half of its counters. The first level has them all, and takes one bit more."""

_MOST_SORTED, _MOST_PAIRED = 2**28, 5 * 2**26
"""Entries in one sort and in one slice of G1, padding included. Beyond these, more scratch memory gains under 1%."""
_CPU_CORE_SLICE = 2**17
"""Entries in a slice, for each core of a CPU. Their sums stay in its cache."""
_LEAST_SLICE = 2**10
_SORT_STEPS, _SLICE_STEPS = 4, 6
"""The launches of one level of the sort, and those that end a slice, in levels of a tree of additions."""
_CPU_PAIR_BATCH = 8192
"""Entries that share their inversions."""
_PAIRS_AN_INVERSION = {4: 28, 6: 28, 8: 28, 12: 112}
"""By the field's limbs. In the widest, a multiprocessor has only one other block to run during an inversion."""
_MOST_WAVES = {1: 5, 2: 3}
"""By the field's degree."""
_LEAST_SEGMENT = 2
"""Few, since teams add spills sooner than one thread adds points."""
_SEGMENT_LENGTH = 50
"""The entries that a GPU thread should add. The thread count is rounded down to whole waves, so it gets 50 to 100."""

_Layout = dict[str, tuple[Kind, slice]]


def _aligned(offset: int) -> int:
    return round_up(offset, _ALIGNMENT)


@dataclass(frozen=True)
class Plan:
    """A *row* is one window of one vector of scalars. Rows are swept a few at a time, and sorted fewer at a time."""

    group: Group
    card: Card | None
    """The GPU that it is chosen for, or None for the CPU. Any device can run it."""
    processors: int
    """Those that its launches should fill."""
    window_bits: int
    pair_rounds: int
    piece: int
    """The most points whose entries are sorted together."""
    sorted_rows: int
    swept_rows: int
    """How many rows have buckets at once."""
    slice: int
    """The most entries that are added in one go, a multiple of 2^pair_rounds."""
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
        levels = max(1, ceil_div(key_bits - 1, _LEVEL_BITS))
        return [key_bits * level // levels for level in reversed(range(levels))]

    def padded(self, count: int, rows: int) -> int:
        """The most entries that `count` points give once every bucket is padded."""
        multiple = 1 << self.pair_rounds
        return round_up(rows * (count + min(count, self.row_buckets) * (multiple - 1)), multiple)

    @property
    def lane_bits(self) -> int:
        return pairs.LANE_BITS if self.card else 0

    def _wave(self, processors: int) -> int:
        return processors * pairs.RESIDENT_BLOCKS[self.group.field.limbs]

    def _waves(self, entries: float, processors: int) -> int:
        """More of them mix gathers and products better, but each takes an inversion for every round."""
        pairs_a_lane = entries / (self._wave(processors) * pairs.THREADS)
        waves = round(math.sqrt(pairs_a_lane / (self.pair_rounds * _PAIRS_AN_INVERSION[self.group.field.limbs])))
        return max(1, min(_MOST_WAVES[self.group.field.degree], waves))

    def pair_launch(self, entries: int) -> tuple[int, int]:
        """The blocks that pair a slice, and the ramp of their shares."""
        processors = self.processors
        if not self.card:
            batches = ceil_div(entries, _CPU_PAIR_BATCH)
            return min(batches, processors) * ceil_div(batches, processors), 1
        wave, waves = self._wave(processors), self._waves(entries, processors)
        if waves > 1:
            return waves * wave, wave
        return min(wave, ceil_div(entries, pairs.THREADS << self.pair_rounds)), 1

    def segments(self, count: int) -> int:
        """Whole waves of threads, with enough points each that their spills cost little."""
        wave = self.processors * accumulate.THREADS
        if not self.card:
            return max(1, min(4 * wave, count // 64))
        wave *= accumulate.RESIDENT_BLOCKS[self.group.field.limbs]
        return max(1, min(count // _LEAST_SEGMENT, wave * max(1, count // (wave * _SEGMENT_LENGTH))))

    @functools.cached_property
    def layout(self) -> _Layout:
        """Each scratch array's kind, and its bytes."""
        unpadded, keys = self.piece * self.sorted_rows, self.sorted_rows * self.row_buckets
        entries = max(self.padded(self.piece, self.sorted_rows), self.slice)
        segments = self.segments(self.slice >> self.pair_rounds)
        slots = round_up(self.slice, 1 << self.lane_bits + self.pair_rounds) // 2 if self.pair_rounds else 0
        lengths = {
            "buckets": (self.group.point, self.swept_rows * self.row_buckets),
            "entries": (U32, entries),
            "run_buckets": (U32, max(entries >> self.pair_rounds, unpadded)),
            "unsorted_entries": (U32, unpadded),
            "unsorted_buckets": (U32, unpadded),
            "counts": (U32, keys),
            "tile_sums": (U32, ceil_div(keys, sort.SCAN_TILE)),
            "totals": (U32, 2),  # entries before and after padding
            "slots": (self.group.affine, slots),
            "spills": (self.group.point, segments),
            "spill_buckets": (U32, segments),
        }
        layout, end = {}, 0
        for name, (kind, length) in lengths.items():
            start = _aligned(end)
            layout[name] = kind, slice(start, end := start + length * size_of(kind))
        return layout

    @functools.cached_property
    def scratch_bytes(self) -> int:
        return _aligned(max(place.stop for _, place in self.layout.values()))

    @property
    def bucket_bytes(self) -> int:
        """The buckets come first. All that follows them is free between two chunks."""
        return _aligned(self.layout["buckets"][1].stop)

    def _counts_of_adding(self, entries: float, padded: float, slices: int) -> Counts:
        """Without the sort and the buckets."""
        rounds = self.pair_rounds
        waves = self._waves(padded / slices, self.card.processors) if self.card and rounds else 1
        inversions = rounds * (slices * waves if self.card else padded / _CPU_PAIR_BATCH)
        return Counts(entries, padded, rounds, inversions, is_staggered=waves > 1)

    def counts(self, count: int, vectors: int = 1) -> Counts:
        """For `count` full-width scalars in each vector."""
        windows, rounds = self.windows, self.pair_rounds
        rows, pieces = windows * vectors, max(1, ceil_div(count, self.piece))
        narrow = min(windows, windows * self.window_bits - self.part_bits)
        buckets = self.row_buckets * (1 - narrow / windows / 2)
        used, touched = (-buckets * math.expm1(-each / buckets) for each in (count, count / pieces))
        padded = rows * (count + pieces * touched * (2**rounds - 1) / 2)
        sorts = ceil_div(rows, self.sorted_rows)
        slices = pieces * sorts * ceil_div(self.padded(self.piece, self.sorted_rows), self.slice)
        levels = len(self.sort_shifts)
        return self._counts_of_adding(rows * count, padded, slices)._replace(
            scalars=count * vectors,
            sorts=sorts / vectors,
            sort_levels=levels,
            sort_keys=sum(2 ** (a - b) for a, b in itertools.pairwise([self.window_bits - 1, *self.sort_shifts])),
            buckets=rows * buckets,
            used_buckets=rows * used,
            steps=ceil_div(rows, self.swept_rows) * self.window_bits
            + pieces * sorts * levels * _SORT_STEPS
            + slices * _SLICE_STEPS,
        )

    def cost(self, count: int, vectors: int = 1) -> float:
        """The model's prediction: seconds on a card, or else products on the CPU."""
        return self._cost_of(self.counts(count, vectors))

    def _cost_of(self, counts: Counts) -> float:
        return seconds_on(self.card, self.group, counts) if self.card else products_on_cpu(self.group, counts)

    def cost_of_slice(self) -> float:
        """Of adding one slice into one bucket."""
        return self._cost_of(self._counts_of_adding(self.slice, self.slice, 1))


def _roomiest(plan: Plan, rows: int, one_sweep: bool, scratch_bytes: float) -> Plan:
    """Cuts a plan for all of `plan.piece` points into parts until it fits, or can shrink no more."""
    longest, rounds = plan.piece, plan.pair_rounds
    capacity, most_paired = min(rows * longest, _MOST_SORTED), _MOST_PAIRED // plan.group.field.degree
    if not plan.card:
        most_paired = _CPU_CORE_SLICE * plan.processors
        capacity = min(capacity, max(longest, 8 * most_paired))
    while True:
        piece = ceil_div(longest, ceil_div(longest, capacity))
        most_rows = min(capacity // piece, 2**30 >> plan.window_bits + rounds)  # padded places must fit 32 bits
        sorts = max(1, ceil_div(rows, max(1, most_rows)))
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
        # Entries take 16 bytes to sort and 48 or more to pair, so slices shrink first.
        if rounds and most_paired > least_paired:
            quarters = 2 if plan.scratch_bytes > 2 * scratch_bytes else 3
            most_paired = max(least_paired, min(most_paired, entries) * quarters // 4)
        elif capacity > _LEAST_SLICE:
            capacity //= 2
        else:
            return plan


def _round_up(count: int) -> int:
    """To five significant bits, so that similar witnesses share a plan."""
    spare = max(0, count.bit_length() - 5)
    return max(1, round_up(count, 1 << spare))


def _target(device: Device, card: Card | None) -> tuple[Card | None, int]:
    """A GPU keeps its own number of processors, since launches for another would leave some idle."""
    return card or device.card, card.processors if card and not device.is_gpu else device.processors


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
    card: Card | None = None,
) -> Plan:
    """The cheapest plan that fits, for `count` points in chunks of at most `longest`.

    With `one_sweep` every chunk is visited once, as points that stream from the host need. It is chosen for the
    device's own card, unless given another.
    """
    if window_bits is not None and not 1 <= window_bits <= MAX_WINDOW_BITS:
        raise ValueError(f"a window has 1 to {MAX_WINDOW_BITS} bits, not {window_bits}")
    sizes = _round_up(count), _round_up(count if longest is None else longest)
    if not one_sweep:  # a search takes milliseconds, so batches of similar size share one
        vectors = 1 << (vectors - 1).bit_length()
    choices = vectors, scratch_bytes, one_sweep, window_bits, pair_rounds, parts
    return _cheapest(group, *_target(device, card), *sizes, *choices)


@functools.lru_cache(maxsize=1024)
def _cheapest(
    group: Group,
    card: Card | None,
    processors: int,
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
    widest = min(MAX_WINDOW_BITS, count.bit_length() + 1, max(8, count.bit_length() - 2))
    for bits in [window_bits] if window_bits else range(widest, 0, -1):
        if len(fitting) > 8 * MAX_PAIR_ROUNDS:  # far below the best window
            break
        for rounds in round_counts:
            whole = Plan(group, card, processors, bits, rounds, longest, 0, 0, 0, parts)
            plan = _roomiest(whole, vectors * whole.windows, one_sweep, scratch_bytes)
            smallest = min(smallest, plan.scratch_bytes)
            if plan.scratch_bytes <= scratch_bytes:
                fitting.append(plan)
    if not fitting:
        raise ValueError(f"this MSM needs at least {smallest} bytes of scratch memory, not {scratch_bytes}")
    return min(fitting, key=lambda plan: plan.cost(count, vectors))


def least_scratch_bytes(
    group: Group, device: Device, card: Card | None, window_bits: int, vectors: int, one_sweep: bool
) -> int:
    """Enough for this window, however many the scalars."""
    pieces = (2**bits for bits in range(_LEAST_SLICE.bit_length() + 1))
    plans = (Plan(group, *_target(device, card), window_bits, 0, piece, 0, 0, 0) for piece in pieces)
    return max(_roomiest(plan, 2 * vectors * plan.windows, one_sweep, 0).scratch_bytes for plan in plans)


def _for_one_bucket(group: Group, card: Card | None, processors: int, count: int, rounds: int | None = None) -> Plan:
    choices = range(MAX_PAIR_ROUNDS + 1) if rounds is None else [min(rounds, count.bit_length() - 1)]
    plans = (Plan(group, card, processors, 1, each, 0, 0, 0, round_up(count, 1 << each)) for each in choices)
    return min(plans, key=Plan.cost_of_slice)


@functools.lru_cache(maxsize=1024)
def _plan_ones(
    group: Group, card: Card | None, processors: int, count: int, scratch_bytes: int, rounds: int | None
) -> Plan:
    plan = _for_one_bucket(group, card, processors, count, rounds)
    if plan.scratch_bytes <= scratch_bytes or count == 1:
        return plan
    return _plan_ones(group, card, processors, ceil_div(count, 2), scratch_bytes, rounds)


def plan_ones(beside: Plan, count: int, scratch_bytes: int, pair_rounds: int | None = None) -> Plan:
    """For points that all go into one bucket: the longest slice that fits, paired while that pays."""
    length = min(_round_up(count), _MOST_PAIRED)
    return _plan_ones(beside.group, beside.card, beside.processors, length, scratch_bytes, pair_rounds)


def plan_labels(
    group: Group, device: Device, labels: int, longest: int, scratch_bytes: float = math.inf, card: Card | None = None
) -> Plan:
    """For one row with a bucket for each label, and points in chunks of at most `longest`."""
    bits = labels.bit_length() + 1  # a label is a positive digit of the lowest window, which may be a narrow one
    bits += window_count(group.scalars.bits, bits) * (bits - 1) >= group.scalars.bits
    plan = _for_one_bucket(group, *_target(device, card), longest := max(1, longest))
    rounds = min(plan.pair_rounds, max(0, (longest >> bits + 2).bit_length() - 1))
    return _roomiest(replace(plan, window_bits=bits, pair_rounds=rounds, piece=longest), 1, True, scratch_bytes)
