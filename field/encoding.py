"""The uncompressed encodings of `field.values.codec`, for many points at once, in place on the device.

Montgomery's is our own layout, and only needs checking. The big-endian one has each coordinate's bytes in reverse.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending

from field.curve import Affine, AffineArray, is_affine_infinity, is_on_curve
from field.device.base import DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.kinds import I64, I64Array, from_limbs, limbs_of
from field.device.language import atomic_add, device_function, lanes
from field.element import constant, is_zero, modulus_like, plain_one_like, radix_like, raw_below, zero_like
from field.fields import COORDINATES, Element, layout_of
from field.groups import group_of
from field.values.codec import NOT_REDUCED
from field.values.point import OFF_CURVE

_THREADS = 128

_COUNT, _INDEX, _OFF_CURVE = range(3)
"""The slots of a report: how many points are faulty, and the index and fault of one."""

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
        faulty = not canonical or unflagged_zero or not is_on_curve(Affine(x, y))
        if faulty and atomic_add(report, _COUNT, 1) == 0:
            report[_INDEX] = first + i
            report[_OFF_CURVE] = 1 if canonical else 0


class Decoder:
    """Decodes points in place, in any number of pieces, and keeps their faults on the device until it is asked."""

    def __init__(self, big_endian: bool) -> None:
        self._big_endian = big_endian
        self._report: DeviceArray | None = None

    def decode(self, stream: Stream, points: DeviceArray, first: int = 0) -> None:
        if self._report is None:
            self._report = stream.to_device(I64, np.zeros(3, np.int64))
        kernel = decode_points[group_of(points.kind).field]
        stream.launch_over(kernel, len(points), points, len(points), self._big_endian, self._report, first)

    def check(self, stream: Stream, where: str = "") -> None:
        """Raises ValueError if a point since the last check was faulty. `where` follows its number."""
        count, index, off_curve = (0, 0, 0) if self._report is None else stream.to_host(self._report)
        self._report = None
        if count:
            fault = OFF_CURVE if off_curve else f"is compressed, or {NOT_REDUCED} or a wrong flag"
            raise ValueError(f"point {index}{where} {fault}" + f" ({count} points are faulty)" * int(count > 1))


@kernel_over(COORDINATES, _THREADS)
def encode_big_endian(block: int, points: AffineArray, count: int) -> None:
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        point = points[block * _THREADS + lane]
        x, y = point.x * plain_one_like(point.x), point.y * plain_one_like(point.y)
        if is_affine_infinity(point):
            x, y = _infinity_flag_like(x), zero_like(y)
        points[block * _THREADS + lane] = Affine(_reverse_bytes(x), _reverse_bytes(y))
