"""What an MSM costs. Wider windows mean fewer additions of points and more of buckets, and rounds of pairing trade
products for bytes.

On a card, each stage has a time for its arithmetic and one for its traffic to memory, which overlap in part. On the CPU
only products are counted.
"""

from typing import NamedTuple

from field.device.card import Card
from field.device.kinds import size_of
from field.groups import Group
from field.integers import round_up
from field.parameters import SCALAR_BYTES


class Counts(NamedTuple):
    """What a plan does for uniform scalars."""

    entries: float
    padded: float
    """The entries, with the padding of their buckets."""
    pair_rounds: int
    inversions: float
    """How many follow each other: on a GPU, in each of the places that a block can take."""
    is_staggered: bool
    """Whether some blocks gather while others multiply."""
    scalars: float = 0
    sorts: float = 0
    """Passes over the scalars, each for some of the rows."""
    sort_levels: int = 0
    sort_keys: int = 0
    """Into how many groups each level divides a tile, summed over the levels."""
    buckets: float = 0
    used_buckets: float = 0
    steps: float = 0
    """Launches that are too narrow to fill a GPU, in levels of a tree of additions."""

    @property
    def runs(self) -> float:
        return self.padded / 2**self.pair_rounds

    @property
    def mixed_additions(self) -> float:
        """A bucket's first point is only copied, but a trip to the bucket takes about half as long as an addition."""
        return max(self.runs - self.used_buckets / 2, self.runs / 2)


class Work(NamedTuple):
    products: float
    """Of 32 by 32 bits, or what takes a multiprocessor as long, when the multipliers wait for nothing."""
    bytes: float


class _Products(NamedTuple):
    """In the prime field, for one addition of each kind. Squares and shared reductions count as less than one."""

    pair: float
    mixed: float
    full: float


_GPU_PRODUCTS = {1: _Products(pair=5.37, mixed=9.04, full=14.0), 2: _Products(pair=14.9, mixed=23.8, full=34.7)}
_CPU_PRODUCTS = {1: _Products(pair=6.6, mixed=11.0, full=17.5), 2: _Products(pair=16.5, mixed=27.0, full=42.0)}
_CPU_SORT_LEVEL = {4: 0.6, 6: 0.2}
"""In products, by the limbs of the prime field."""
_CPU_INVERSION = 65

_GRANULE = 64
"""The bytes that a GPU fetches from its memory at a time."""
_ENTRY_BYTES = 4

# Fitted, stage by stage, to MSMs on an H100 and an H200, in both groups of both curves.
_PAIR_BUSY = {1: 0.83, 2: 0.71}
_MIXED_BUSY = {1: 0.9, 2: 0.73}
"""The multipliers' share of the time where memory is no limit, by the field's degree."""
_REDUCE_BUSY = 0.71
_MEMORY_BUSY = 0.85
_OVERLAP = 4.0
"""A stage takes this norm of its two times."""
_SORT_LEVEL_PRODUCTS = 78.0
_SORT_KEY_PRODUCTS = 0.08
"""An entry's time in each level of the sort, and its share for each key that the level tells apart."""
_INVERSION_CYCLES = 650.0
_STEP_CYCLES = 85.0
"""Both are for each word product of a field product."""
_FIXED_SECONDS = 8e-4


def _word_products(group: Group) -> int:
    words = 2 * group.field.component_limbs
    return words * (2 * words + 1)


def stages(group: Group, counts: Counts) -> dict[str, Work]:
    """The work of each stage on a GPU."""
    unit, products = _word_products(group), _GPU_PRODUCTS[group.field.degree]
    point, bucket = size_of(group.affine), size_of(group.point)
    gather = round_up(point, _GRANULE) + _ENTRY_BYTES
    sort = Work(
        counts.entries * (counts.sort_levels * _SORT_LEVEL_PRODUCTS + counts.sort_keys * _SORT_KEY_PRODUCTS),
        counts.scalars * SCALAR_BYTES * (3 + counts.sorts) + counts.entries * _ENTRY_BYTES * 5 * counts.sort_levels,
    )
    # A third of a pair's products prepare it. A sum is written once and read once.
    first, pairs = counts.padded / 2 * bool(counts.pair_rounds), counts.padded - counts.runs
    pair = unit * products.pair / _PAIR_BUSY[group.field.degree]
    prepare = Work(first * pair / 3, first * (2 * gather + point))
    finish = Work(pairs * pair - prepare.products, first * (gather - point) + 3 * pairs * point)
    accumulate = Work(
        counts.mixed_additions * unit * products.mixed / _MIXED_BUSY[group.field.degree],
        counts.runs * (_ENTRY_BYTES + (point if counts.pair_rounds else gather)) + 2 * counts.used_buckets * bucket,
    )
    additions = counts.buckets + counts.used_buckets
    reduce = Work(additions * unit * products.full / _REDUCE_BUSY, (counts.buckets + 3 * additions) * bucket)
    if counts.is_staggered:
        both = Work(prepare.products + finish.products, prepare.bytes + finish.bytes)
        return {"sort": sort, "pairs": both, "accumulate": accumulate, "reduce": reduce}
    return {"sort": sort, "gather": prepare, "pairs": finish, "accumulate": accumulate, "reduce": reduce}


def seconds_of(card: Card, work: Work) -> float:
    arithmetic = work.products / card.word_products_per_second
    traffic = work.bytes / (card.memory_gb_per_second * 1e9 * _MEMORY_BUSY)
    return float((arithmetic**_OVERLAP + traffic**_OVERLAP) ** (1 / _OVERLAP))


def seconds_on(card: Card, group: Group, counts: Counts) -> float:
    busy = sum(seconds_of(card, work) for work in stages(group, counts).values())
    step = _STEP_CYCLES * _GPU_PRODUCTS[group.field.degree].full / _GPU_PRODUCTS[1].full
    cycles = _word_products(group) * (counts.inversions * _INVERSION_CYCLES + counts.steps * step)
    return float(busy + cycles / (card.clock_ghz * 1e9) + _FIXED_SECONDS)


def products_on_cpu(group: Group, counts: Counts) -> float:
    products = _CPU_PRODUCTS[group.field.degree]
    pairs = counts.padded - counts.runs - 0.7 * (counts.padded - counts.entries)  # a pair with padding is only copied
    return (
        counts.entries * counts.sort_levels * _CPU_SORT_LEVEL.get(group.field.component_limbs, 0)
        + pairs * products.pair
        + counts.inversions * _CPU_INVERSION
        + counts.mixed_additions * products.mixed
        + (counts.buckets + counts.used_buckets) * products.full
    )
