"""Vectors of points to and from the encoding of `field.values.codec`, with the square roots on the device."""

import numpy as np
from numpy.typing import NDArray

from field.arrays import plain, rows
from field.arrays.elements import FieldVector, vector_over
from field.device.base import Device, DeviceArray
from field.groups import Group
from field.values.codec import flags_of

Rows = NDArray[np.uint8]


def _is_larger(y: FieldVector) -> NDArray[np.bool_]:
    """Than -y, comparing c1 first: the order of the limbs as one integer."""
    return rows.compare(y._to_plain(), (-y)._to_plain()) == rows.ABOVE


def _square_roots(squares: FieldVector) -> FieldVector:
    """Where there are any, for p = 3 mod 4. In Fp2 it is Adj and Rodriguez-Henriquez's algorithm 9."""
    p = squares.field.modulus
    if squares.field.degree == 1:
        return squares ** ((p + 1) // 4)
    power = squares ** ((p - 3) // 4)
    character = power * power * squares
    factors = (character + 1) ** ((p - 1) // 2)
    factors[character == -1] = (0, 1)
    return factors * power * squares


def compress_points(group: Group, points: DeviceArray) -> bytes:
    encoding = flags_of(group.curve)
    coordinates = vector_over(group.field)._of(points.view(group.field))
    x, y = coordinates[::2], coordinates[1::2]
    flags = np.where(y == 0, encoding.infinity, np.where(_is_larger(y), encoding.larger_y, encoding.smaller_y))
    little_endian = x.to_limbs().view(np.uint8)
    little_endian[:, -1] |= flags.astype(np.uint8) << 8 - encoding.bits
    return (little_endian[:, ::-1] if encoding.byte_order == "big" else little_endian).tobytes()


def decompress_points(group: Group, encoded: Rows, device: Device) -> DeviceArray:
    """Where no point has that x, the result is off the curve."""
    encoding = flags_of(group.curve)
    curve = group.curve
    vector = vector_over(group.field)
    little_endian = (encoded[:, ::-1] if encoding.byte_order == "big" else encoded).copy()
    flags = little_endian[:, -1] >> 8 - encoding.bits
    little_endian[:, -1] &= 0xFF >> encoding.bits
    infinite = (flags == encoding.infinity) & ~little_endian.any(axis=1)
    if (unknown := ~infinite & (flags != encoding.smaller_y) & (flags != encoding.larger_y)).any():
        raise ValueError(f"point {unknown.argmax()} does not have the flags of a compressed point of {group}")
    try:
        x = vector.from_limbs(little_endian.view(np.uint64), device=device)
    except plain.UnreducedError as error:
        raise ValueError(f"point {error.index} has a coordinate that is not below the modulus") from None
    y = _square_roots(x * x * x + (curve.b if group.field.degree == 1 else curve.g2_b))
    wrong_sign = _is_larger(y) != (flags == encoding.larger_y)
    y[wrong_sign] = -y[wrong_sign]
    y[infinite] = 0
    interleaved = np.arange(2 * len(x)).reshape(2, -1).T.ravel()
    return vector.concatenate([x, y])[interleaved]._array.view(group.affine)
