"""Uncompressed points between their encodings in key files and Montgomery limbs, in place on the device.

Little-endian Montgomery (snarkjs) is our own layout, and only needs checking. Big-endian (bellman) holds plain
coordinates, c1 before c0: a coordinate's bytes in reverse. Where a coordinate leaves three
bits spare they are Zcash's flags. Otherwise there are none, and infinity is all zeros, as on Ethereum.
"""

from typing import Any

from llvmlite import ir
from numba import extending

from field.curve import Affine, AffineArray, is_affine_infinity, is_on_curve
from field.device.kernel import kernel_over
from field.device.kinds import I64Array, from_limbs, limbs_of
from field.device.language import atomic_add, device_function, lanes
from field.element import constant, is_zero, modulus_like, plain_one_like, radix_like, raw_below, zero_like
from field.fields import COORDINATES, Element, layout_of

_THREADS = 128

FAULT_COUNT, FAULT_INDEX, FAULT_CAUSE, INFINITY_COUNT = range(4)
"""The slots of the report that `decode_points` adds to. The index and cause are those of one faulty point."""
NOT_CANONICAL, OFF_CURVE = range(2)

_infinity_flag_like = constant(lambda field: (0, field.radix // 4 * (field.curve.spare_bits >= 3))[-field.degree :])


@extending.intrinsic
def _reverse_bytes(typer: Any, field: Any) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        limbs = [builder.bswap(limb) for limb in reversed(limbs_of(builder, args[0]))]
        return from_limbs(builder, layout_of(field), limbs)

    return field(field), codegen


@device_function
def _is_reduced(coordinate: Element) -> bool:
    return raw_below(coordinate, modulus_like(coordinate))


@kernel_over(COORDINATES, _THREADS)
def decode_points(block: int, points: AffineArray, count: int, big_endian: int, report: I64Array, first: int) -> None:
    """Decodes and curve-checks points. `first` is what to add to an index in the report."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        x, y = points[i]
        unflagged_zero = big_endian != 0 and is_zero(x) and is_zero(y) and not is_zero(_infinity_flag_like(x))
        if big_endian:
            x, y = _reverse_bytes(x), _reverse_bytes(y)
            if x == _infinity_flag_like(x) and is_zero(y):
                x = y
        canonical = _is_reduced(x) and _is_reduced(y)  # any other flag makes x too large
        if big_endian:
            x, y = x * radix_like(x), y * radix_like(y)
            points[i] = Affine(x, y)
        if not canonical or unflagged_zero or not is_on_curve(Affine(x, y)):
            if atomic_add(report, FAULT_COUNT, 1) == 0:
                report[FAULT_INDEX], report[FAULT_CAUSE] = first + i, OFF_CURVE if canonical else NOT_CANONICAL
        elif is_zero(y):
            atomic_add(report, INFINITY_COUNT, 1)


@kernel_over(COORDINATES, _THREADS)
def encode_big_endian(block: int, points: AffineArray, count: int) -> None:
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        point = points[block * _THREADS + lane]
        x, y = point.x * plain_one_like(point.x), point.y * plain_one_like(point.y)
        if is_affine_infinity(point):
            x, y = _infinity_flag_like(x), zero_like(y)
        points[block * _THREADS + lane] = Affine(_reverse_bytes(x), _reverse_bytes(y))
