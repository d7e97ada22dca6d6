"""Which points of a curve lie outside its subgroup of order r.

An endomorphism must agree with a short multiple: 128 doublings in G1 and 64 in G2, where r itself would take 255.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.curve import Affine, AffineArray, is_affine_infinity
from field.device.base import DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.kinds import U8, U8Array, overload
from field.device.language import device_function, lanes
from field.element import components, constant, cross, from_components, is_zero, one_like, raw_bits, square
from field.endomorphisms import CUBE_ROOT, PSI_X, PSI_Y
from field.fields import Element, Fp, Fp2
from field.groups import group_of
from field.parameters import SEED

_THREADS = 128
_MULTIPLIERS = {Fp: SEED**2, Fp2: -SEED}

_Jacobian = tuple[Element, Element, Element]
"""Stands for (x / z^2, y / z^3). It doubles in fewer products than a bucket's form does."""


def _factor_like(factors: dict[Any, tuple[int, ...]]) -> Any:
    return constant(lambda field: tuple(value * field.radix % field.modulus for value in factors[field]))


_x_factor_like = _factor_like({Fp: (CUBE_ROOT,), Fp2: PSI_X})
_y_factor_like = _factor_like({Fp: (1,), Fp2: PSI_Y})
_multiplier_like = constant(lambda field: (_MULTIPLIERS[field],))


def _frobenius(a: Element) -> Element:
    """a^p, for kernels."""
    raise NotImplementedError


@overload(_frobenius)
def _choose_frobenius(a: Any) -> Any:
    return (lambda a: a) if a.degree == 1 else (lambda a: from_components(components(a)[0], -components(a)[1]))


@device_function
def _double(x: Element, y: Element, z: Element) -> _Jacobian:
    """dbl-2009-l, with a product for one of its squares: 3M + 4S."""
    xx, yy, yz = square(x), square(y), y * z
    twice_yy, slope = yy + yy, xx + xx + xx
    s, w = (x + x) * twice_yy, square(twice_yy)
    new_x = square(slope) - s - s
    return new_x, slope * (s - new_x) - w - w, yz + yz


@device_function
def _difference(x: Element, y: Element, z: Element, q: Affine) -> tuple[Element, Element]:
    """The run and the rise from (x, y, z) to q, over the former's denominators."""
    zz = square(z)
    return q.x * zz - x, q.y * (zz * z) - y


@device_function
def _add(x: Element, y: Element, z: Element, run: Element, rise: Element) -> _Jacobian:
    """The rest of madd-2004-hmv: 5M + 2S."""
    run2 = square(run)
    run3, scaled_x = run * run2, x * run2
    new_x = square(rise) - run3 - scaled_x - scaled_x
    return new_x, cross(rise, scaled_x - new_x, y, run3), z * run


@kernel_over({Fp: 3, Fp2: 2}, _THREADS)
def flag_outsiders(block: int, flags: U8Array, points: AffineArray, count: int, multiplier_bits: int) -> None:
    """The formulas need no special cases. Only a point of small order meets one, which leaves z zero for good."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        x, y = points[i]
        z = one_like(x)
        for bit in range(multiplier_bits - 2, -1, -1):
            x, y, z = _double(x, y, z)
            if raw_bits(_multiplier_like(x), bit, 1):
                run, rise = _difference(x, y, z, points[i])
                x, y, z = _add(x, y, z, run, rise)
        point = points[i]
        image = Affine(_frobenius(point.x) * _x_factor_like(x), -_frobenius(point.y) * _y_factor_like(y))
        run, rise = _difference(x, y, z, image)
        flags[i] = 0 if is_affine_infinity(point) or (is_zero(run) and is_zero(rise) and not is_zero(z)) else 1


def outsiders(stream: Stream, points: DeviceArray) -> NDArray[np.intp]:
    """The indices of those affine points, all on their curve, that are not in G1 or G2. Waits for the result."""
    field, flags = group_of(points.kind).field, stream.device.empty(U8, len(points))
    stream.launch_over(flag_outsiders[field], len(points), flags, points, len(points), _MULTIPLIERS[field].bit_length())
    return np.flatnonzero(stream.to_host(flags))
