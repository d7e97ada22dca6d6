"""Which points of a curve lie outside its subgroup of order r.

An endomorphism must agree with a multiple far shorter than r (Scott, eprint 2021/1130; for BN curves, El Housni,
Guillevic and Piellard, eprint 2022/352). In G1 it is x -> cube_root x, and in G2 it is psi: see `Curve`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.curve import Affine, AffineArray, is_affine_infinity
from field.device.base import DeviceArray, Stream
from field.device.cpu import run_on_host
from field.device.kernel import kernel_over
from field.device.kinds import U8, U8Array, overload
from field.device.language import device_function, lanes
from field.element import (
    components,
    constant,
    field_constant,
    from_components,
    is_zero,
    one_like,
    raw_bits,
)
from field.fields import COORDINATES, Element, FieldType
from field.groups import Group, group_of
from field.integers import ceil_div
from field.jacobian import add_jacobian, double_jacobian, run_and_rise

_THREADS = 128


def eigenvalue_of(field: FieldType) -> int:
    """What the endomorphism multiplies the subgroup's points by."""
    curve = field.curve
    return curve.psi_eigenvalue if field.degree == 2 else -(curve.seed**2)


def _y_factor(field: FieldType) -> tuple[int, ...]:
    """It carries the eigenvalue's sign, since the kernel multiplies by the magnitude."""
    sign = -1 if eigenvalue_of(field) < 0 else 1
    return tuple(sign * part for part in (field.curve.psi[1] if field.degree == 2 else (1,)))


_x_factor_like = field_constant(lambda field: field.curve.psi[0] if field.degree == 2 else (field.curve.cube_root,))
_y_factor_like = field_constant(_y_factor)
_multiplier_like = constant(lambda field: (abs(eigenvalue_of(field)),))


def _frobenius(a: Element) -> Element:
    """a^p, for kernels."""
    raise NotImplementedError


@overload(_frobenius)
def _choose_frobenius(a: Any) -> Any:
    return (lambda a: a) if a.degree == 1 else (lambda a: from_components(components(a)[0], -components(a)[1]))


@device_function
def endomorphism(point: Affine) -> Affine:
    """A point of the subgroup times the eigenvalue's magnitude. G1 of a BN curve has no such short eigenvalue."""
    return Affine(_frobenius(point.x) * _x_factor_like(point.x), _frobenius(point.y) * _y_factor_like(point.y))


@kernel_over(COORDINATES, _THREADS, {6: 3, 8: 2, 12: 2})
def flag_outsiders(block: int, flags: U8Array, points: AffineArray, count: int, multiplier_bits: int) -> None:
    """The formulas need no special cases. Only a point of small order meets one, which leaves z zero for good."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        flags[i] = 0
        if is_affine_infinity(points[i]):
            continue
        x, y = points[i]
        z = one_like(x)
        for bit in range(multiplier_bits - 2, -1, -1):
            x, y, z = double_jacobian(x, y, z)
            if raw_bits(_multiplier_like(x), bit, 1):
                run, rise = run_and_rise(x, y, z, points[i])
                x, y, z = add_jacobian(x, y, z, run, rise)
        run, rise = run_and_rise(x, y, z, endomorphism(points[i]))
        flags[i] = 0 if is_zero(run) and is_zero(rise) and not is_zero(z) else 1


def is_whole_curve(field: FieldType) -> bool:
    return field.degree == 1 and field.curve.family == "BN"


def outsiders(stream: Stream, points: DeviceArray) -> NDArray[np.intp]:
    """The indices of those affine points, all on their curve, that are not in G1 or G2. Waits for the result."""
    field = group_of(points.kind).field
    if is_whole_curve(field):
        return np.empty(0, np.intp)
    flags = stream.device.empty(U8, len(points))
    stream.launch_over(
        flag_outsiders[field], len(points), flags, points, len(points), eigenvalue_of(field).bit_length()
    )
    return np.flatnonzero(stream.to_host(flags))


def outsiders_on_host(group: Group, points: NDArray[np.uint64]) -> NDArray[np.intp]:
    flags = np.zeros(len(points), np.uint8)
    field = group.field
    count = len(points)
    if not is_whole_curve(field):
        bits = eigenvalue_of(field).bit_length()
        run_on_host(flag_outsiders[field], ceil_div(count, _THREADS), flags, points, count, bits)
    return np.flatnonzero(flags)
