"""Conveniences for a user's compiled code, made of the prover's own primitives."""

import operator
from typing import Any

from numba import types

from field.curve import Affine, Point
from field.device.kinds import overload
from field.device.language import device_function
from field.element import plain_one_like, power, radix_like, raw_bits, raw_element
from field.fields import Element, FieldType
from field.inversion import invert


@device_function
def bits_of(element: Element, start: int, count: int) -> int:
    """`count` bits of the element's value, up to 63, from bit `start`. Bits past its end are zero."""
    return raw_bits(element * plain_one_like(element), start, count)


@device_function
def integer_like(like: Element, integer: int) -> Element:
    """An int64 as an element of the same field."""
    magnitude = raw_element(like, (abs(integer),)) * radix_like(like)
    return -magnitude if integer < 0 else magnitude


def _choose_divide(a: Any, b: Any) -> Any:
    if isinstance(a, FieldType) and a == b:
        return lambda a, b: a * invert(b)


def _choose_power(a: Any, b: Any) -> Any:
    if isinstance(a, FieldType) and isinstance(b, types.Integer):
        return lambda a, b: _signed_power(a, b)


@device_function
def _signed_power(base: Element, exponent: int) -> Element:
    # -(exponent + 1) cannot overflow, as -exponent could.
    return invert(power(base, -(exponent + 1)) * base) if exponent < 0 else power(base, exponent)


@overload(operator.neg)
def _choose_negation(p: Any) -> Any:
    form = getattr(p, "instance_class", None)
    if form is Affine:
        return lambda p: Affine(p.x, -p.y)
    if form is Point:
        return lambda p: Point(p.x, -p.y, p.zz, p.zzz)


for _operator in (operator.truediv, operator.itruediv):
    overload(_operator)(_choose_divide)
for _operator in (operator.pow, operator.ipow):
    overload(_operator)(_choose_power)
