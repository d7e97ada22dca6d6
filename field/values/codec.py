"""Every encoding of one point. Here a point is its integers, with c0 before c1, and infinity has none.

| encoding | of | layout |
| --- | --- | --- |
| uncompressed | bellman, Ethereum | x, then y, big-endian, with c1 before c0 |
| Montgomery | snarkjs's keys, our own limbs | x, then y, little-endian, each times 2^(its bits), with c0 before c1 |
| compressed | bellman, arkworks | one integer: x, or x.c1 above x.c0, with flags that tell y in its top bits |

BLS12-381 has three bits to spare, and follows Zcash. BN254 has two: it follows arkworks when compressed, and otherwise
has no flags. Infinity is all zeros, but for any flag. Decoders do not test the curve or the subgroup.
"""

import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple

from field.parameters import Curve
from field.values.fp2 import fp2_type

NOT_COMPRESSED = "is not the canonical encoding of a point on the curve"
NOT_REDUCED = "has a coordinate that is not below the modulus"


class Flags(NamedTuple):
    """Of compressed points."""

    byte_order: Literal["big", "little"]
    bits: int
    smaller_y: int
    larger_y: int
    infinity: int


_ZCASH = Flags("big", bits=3, smaller_y=0b100, larger_y=0b101, infinity=0b110)
_ARKWORKS = Flags("little", bits=2, smaller_y=0b00, larger_y=0b10, infinity=0b01)


def flags_of(curve: Curve) -> Flags:
    return _ZCASH if curve.spare_bits >= _ZCASH.bits else _ARKWORKS


def encode(integers: Sequence[int], size: int, curve: Curve, montgomery: bool = False) -> bytes:
    """Uncompressed, in `size` bytes."""
    width = curve.coordinate_bytes
    if not integers:
        return (b"" if montgomery or flags_of(curve) != _ZCASH else b"\x40").ljust(size, b"\0")
    if montgomery:
        return b"".join(((value << 8 * width) % curve.p).to_bytes(width, "little") for value in integers)
    return b"".join(value.to_bytes(width, "big") for value in _c1_first(integers))


def decode(data: bytes, curve: Curve, montgomery: bool = False) -> Sequence[int]:
    if data == encode((), len(data), curve, montgomery):
        return ()
    width = curve.coordinate_bytes
    pieces = (data[at : at + width] for at in range(0, len(data), width))
    stored = [int.from_bytes(piece, "little" if montgomery else "big") for piece in pieces]
    if max(stored) >= curve.p:
        raise ValueError(NOT_REDUCED)
    return [value * _inverse_radix(curve) % curve.p for value in stored] if montgomery else _c1_first(stored)


def compress(integers: Sequence[int], size: int, curve: Curve) -> bytes:
    flags = flags_of(curve)
    x, y = integers[: len(integers) // 2], integers[len(integers) // 2 :]
    flag = flags.infinity if not integers else flags.larger_y if _is_larger(y, curve) else flags.smaller_y
    number = sum(value << 8 * curve.coordinate_bytes * index for index, value in enumerate(x))
    return (number | flag << 8 * size - flags.bits).to_bytes(size, flags.byte_order)


def decompress(data: bytes, curve: Curve) -> Sequence[int]:
    """If no point has that x, the result is off the curve."""
    flags = flags_of(curve)
    flag, number = divmod(int.from_bytes(data, flags.byte_order), 1 << 8 * len(data) - flags.bits)
    x1, x0 = divmod(number, 1 << 8 * curve.coordinate_bytes)
    if flag == flags.infinity and not number:
        return ()
    if flag not in (flags.smaller_y, flags.larger_y) or max(x0, x1) >= curve.p:
        raise ValueError(NOT_COMPRESSED)
    fp2 = fp2_type(curve.p)
    in_g1 = len(data) == curve.coordinate_bytes
    y = (fp2((curve.y_squared(x0), 0)) if in_g1 else curve.y_squared(fp2((x0, x1)))).square_root()
    if _is_larger(y, curve) != (flag == flags.larger_y):
        y = -y
    return (x0, y[0]) if in_g1 else (x0, x1, *y)


def _c1_first(integers: Sequence[int]) -> Sequence[int]:
    """Its own inverse."""
    return (integers[1], integers[0], integers[3], integers[2]) if len(integers) == 4 else integers


def _is_larger(y: Sequence[int], curve: Curve) -> bool:
    """Than -y, comparing c1 first."""
    return (y[-1] or y[0]) > curve.p // 2


@functools.cache
def _inverse_radix(curve: Curve) -> int:
    return pow(256, -curve.coordinate_bytes, curve.p)
