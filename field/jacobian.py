"""Jacobian coordinates, for long chains of doublings. The formulas have no special cases."""

from typing import Any

from field.curve import Affine
from field.device.kinds import overload
from field.device.language import device_function
from field.element import cross, square
from field.fields import Element

_Jacobian = tuple[Element, Element, Element]
"""Stands for (x / z^2, y / z^3). It doubles in fewer products than XYZZ does."""


def _less_twice_square(a: Element, b: Element, c: Element, twice_c: Element) -> Element:
    """a b - 2 c^2, for kernels."""
    raise NotImplementedError


@device_function
def _by_squaring(a: Element, b: Element, c: Element) -> Element:
    squared = square(c)
    return a * b - squared - squared


@overload(_less_twice_square)
def _choose_less_twice_square(a: Any, b: Any, c: Any, twice_c: Any) -> Any:
    """A `cross` saves a reduction. But it is inlined, and a larger field's would not fit the instruction cache."""
    if a.limbs <= 4:
        return lambda a, b, c, twice_c: cross(a, b, c, twice_c)
    return lambda a, b, c, twice_c: _by_squaring(a, b, c)


@device_function
def double_jacobian(x: Element, y: Element, z: Element) -> _Jacobian:
    """dbl-2009-l, with a product for one of its squares: 3M + 4S."""
    xx, yy, yz = square(x), square(y), y * z
    twice_yy = yy + yy
    four_yy = twice_yy + twice_yy
    slope = xx + xx + xx
    s = x * four_yy
    new_x = square(slope) - s - s
    return new_x, _less_twice_square(slope, s - new_x, twice_yy, four_yy), yz + yz


@device_function
def run_and_rise(x: Element, y: Element, z: Element, q: Affine) -> tuple[Element, Element]:
    """The run and the rise from (x, y, z) to q, over the former's denominators."""
    zz = square(z)
    return q.x * zz - x, q.y * (zz * z) - y


@device_function
def add_jacobian(x: Element, y: Element, z: Element, run: Element, rise: Element) -> _Jacobian:
    """The rest of madd-2004-hmv: 5M + 2S."""
    run2 = square(run)
    run3 = run * run2
    scaled_x = x * run2
    new_x = square(rise) - run3 - scaled_x - scaled_x
    return new_x, cross(rise, scaled_x - new_x, y, run3), z * run
