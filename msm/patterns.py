"""Kernels that shorten an MSM for several vectors of scalars that are mostly bits.

A wire's *pattern* is its bit in each vector. Wires of one pattern can share one point, the sum of theirs. Only a
*wide* wire, which is neither 0 nor 1 in some vector, needs its own.
"""

from field.curve import AffineArray
from field.device.kernel import Kernel, kernel_over
from field.device.kinds import U32Array
from field.device.language import atomic_add, lanes
from field.element import is_zero, plain_one_like, raw_element
from field.fields import COORDINATES, SCALARS, ElementArray, ScalarArray, fields_of
from field.parameters import Curve
from msm.digits import NO_WIRE
from msm.labels import normalize_buckets

_THREADS = 256
_WIDE = 1 << 31


@kernel_over(SCALARS, _THREADS)
def mark_patterns(
    block: int, patterns: U32Array, wide_count: U32Array, witness: ElementArray, count: int, bit: int
) -> None:
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        wire = block * _THREADS + lane
        if witness[wire] == plain_one_like(witness[wire]):
            patterns[wire] |= 1 << bit
        elif not is_zero(witness[wire]) and not patterns[wire] & _WIDE:
            patterns[wire] |= _WIDE
            atomic_add(wide_count, 0, 1)


@kernel_over(COORDINATES, _THREADS)
def label_points(
    block: int,
    labels: ScalarArray,
    short_points: AffineArray,
    short_wires: U32Array,
    wide_count: U32Array,
    pattern_count: int,
    patterns: U32Array,
    points: AffineArray,
    wires: U32Array,
    mapped: int,
    first: int,
    count: int,
) -> None:
    """Labels each point with its pattern, or keeps it if it is wide. Any wire of a pattern can stand for them all."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        wire = wires[first + i] if mapped else first + i
        pattern = 0 if wire == NO_WIRE else patterns[wire]
        if pattern & _WIDE:
            place = pattern_count + atomic_add(wide_count, 0, 1)
            short_points[place], short_wires[place], pattern = points[i], wire, 0
        elif pattern and short_wires[pattern - 1] == NO_WIRE:
            short_wires[pattern - 1] = wire
        labels[i] = raw_element(labels[i], (pattern,))


def kernels_of(curve: Curve) -> set[Kernel]:
    scalars, *coordinates = fields_of(curve)
    over_points = (family[field] for family in (label_points, normalize_buckets) for field in coordinates)
    return {mark_patterns[scalars], *over_points}
