"""The group law of G1 and G2, as one body of code over the coordinate field.

Formulas are from the Explicit-Formulas Database (short Weierstrass, XYZZ, a = 0), completed for infinity, equal and
opposite points. All bytes zero is infinity in both forms, so a cleared array holds empty sums.
"""

import functools
from typing import Annotated, Any, NamedTuple

from numba import types

from field.device.kinds import Array
from field.device.language import device_function
from field.element import cross, field_constant, is_zero, one_like, square, zero_like
from field.fields import Element, FieldType
from field.inversion import invert


class Affine(NamedTuple):
    x: Element
    y: Element


class Point(NamedTuple):
    """Stands for (x / zz, y / zzz), where zz^3 = zzz^2."""

    x: Element
    y: Element
    zz: Element
    zzz: Element


@functools.cache
def affine_kind(field: FieldType) -> Any:
    return types.NamedUniTuple(field, 2, Affine)


@functools.cache
def point_kind(field: FieldType) -> Any:
    return types.NamedUniTuple(field, 4, Point)


AffineArray = Annotated[Array[Affine], affine_kind]
PointArray = Annotated[Array[Point], point_kind]

_curve_b_like = field_constant(lambda field: field.curve.g2_b if field.degree == 2 else (field.curve.b,))


@device_function
def is_affine_infinity(p: Affine) -> bool:
    return is_zero(p.y)  # every curve here has odd order, so no point on them has y = 0


@device_function
def is_on_curve(p: Affine) -> bool:
    return square(p.y) == square(p.x) * p.x + _curve_b_like(p.x) or (is_zero(p.x) and is_zero(p.y))


@device_function
def infinity_like(coordinate: Element) -> Point:
    zero = zero_like(coordinate)
    return Point(zero, zero, zero, zero)


@device_function
def from_affine(p: Affine) -> Point:
    z = p.y if is_affine_infinity(p) else one_like(p.y)
    return Point(p.x, p.y, z, z)


@device_function
def to_affine(p: Point) -> Affine:
    inverse = invert(p.zzz)
    return Affine(p.x * square(inverse * p.zz), p.y * inverse)


@device_function
def double(p: Point) -> Point:
    """dbl-2008-s-1: 6M + 3S."""
    twice_y = p.y + p.y
    v, xx = square(twice_y), square(p.x)
    w, s, slope = twice_y * v, p.x * v, xx + xx + xx
    x = square(slope) - s - s
    return Point(x, cross(slope, s - x, w, p.y), v * p.zz, w * p.zzz)


@device_function
def _add_distinct(p: Point, run: Element, rise: Element) -> Point:
    """p + q for q = p + (run, rise) over a common denominator, with run != 0: 6M + 2S."""
    run2 = square(run)
    run3, scaled_x, zz = run * run2, p.x * run2, p.zz * run2
    x = square(rise) - run3 - scaled_x - scaled_x
    return Point(x, cross(rise, scaled_x - x, p.y, run3), zz, p.zzz * run3)


@device_function
def _add_on_denominator(p: Point, run: Element, rise: Element) -> Point:
    if not is_zero(run):
        return _add_distinct(p, run, rise)
    return double(p) if is_zero(rise) else infinity_like(run)


@device_function
def add_affine(p: Point, q: Affine) -> Point:
    """madd-2008-s: 8M + 2S."""
    if is_affine_infinity(q):
        return p
    if is_zero(p.zz):
        return from_affine(q)
    return _add_on_denominator(p, q.x * p.zz - p.x, q.y * p.zzz - p.y)


@device_function
def add(p: Point, q: Point) -> Point:
    """add-2008-s: 12M + 2S."""
    if is_zero(q.zz):
        return p
    if is_zero(p.zz):
        return q
    x, y = p.x * q.zz, p.y * q.zzz
    run, rise = q.x * p.zz - x, q.y * p.zzz - y
    return _add_on_denominator(Point(x, y, p.zz * q.zz, p.zzz * q.zzz), run, rise)
