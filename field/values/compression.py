"""Compressed points, in plain Python: the x coordinate, and a flag that says which of the two y it has.

A point is one integer, x or x.c1 above x.c0, with flags in its top bits. BLS12-381 has three bits to spare and follows
Zcash, as bellman and arkworks do. BN254 has two, and follows arkworks.
"""

from typing import Any, Literal, NamedTuple

from field.parameters import Curve, G1Coordinates, G2Coordinates


class Encoding(NamedTuple):
    byte_order: Literal["big", "little"]
    flag_bits: int
    smaller_y: int
    larger_y: int
    infinity: int


_ZCASH = Encoding("big", flag_bits=3, smaller_y=0b100, larger_y=0b101, infinity=0b110)
_ARKWORKS = Encoding("little", flag_bits=2, smaller_y=0b00, larger_y=0b10, infinity=0b01)


def encoding_of(curve: Curve) -> Encoding:
    return _ZCASH if curve.spare_bits >= _ZCASH.flag_bits else _ARKWORKS


def compress(point: G1Coordinates | G2Coordinates, degree: int, curve: Curve) -> bytes:
    """`degree` is 1 for G1 and 2 for G2, which infinity does not tell."""
    encoding, bits = encoding_of(curve), 8 * curve.coordinate_bytes
    flags, number = encoding.infinity, 0
    if point is not None:
        x, y = ((value, 0) if isinstance(value, int) else value for value in point)
        flags = encoding.larger_y if _is_larger(y, curve.p) else encoding.smaller_y
        number = x[1] << bits | x[0]
    number |= flags << (degree * bits - encoding.flag_bits)
    return number.to_bytes(degree * curve.coordinate_bytes, encoding.byte_order)


def decompress(data: bytes, curve: Curve) -> Any:
    """The G1Coordinates or G2Coordinates, by the length of `data`. The subgroup is not tested.

    Raises ValueError unless `data` is the one encoding of a point on the curve.
    """
    encoding, p = encoding_of(curve), curve.p
    flags, number = divmod(int.from_bytes(data, encoding.byte_order), 1 << (8 * len(data) - encoding.flag_bits))
    x1, x0 = divmod(number, 1 << 8 * curve.coordinate_bytes)
    is_g1, is_g2 = (len(data) == size // 2 for size in (curve.g1_bytes, curve.g2_bytes))
    if is_g1 or is_g2:
        if (flags, number) == (encoding.infinity, 0):
            return None
        if flags in (encoding.smaller_y, encoding.larger_y) and max(x0, x1) < p:
            x, b = (x0, x1), curve.g2_b if is_g2 else (curve.b, 0)
            cube = curve.fp2_product(x, curve.fp2_product(x, x))
            square = (cube[0] + b[0]) % p, (cube[1] + b[1]) % p
            y = _square_root(*square, p)
            if _is_larger(y, p) != (flags == encoding.larger_y):
                y = -y[0] % p, -y[1] % p
            if curve.fp2_product(y, y) == square and (is_g2 or y[1] == 0):
                return (x, y) if is_g2 else (x0, y[0])
    raise ValueError("is not the canonical encoding of a point on the curve")


def _is_larger(y: tuple[int, int], p: int) -> bool:
    """Than -y, comparing c1 first."""
    return (y[1] or y[0]) > p // 2


def _square_root(c0: int, c1: int, p: int) -> tuple[int, int]:
    """Of c0 + c1 u, if it has one, for p = 3 mod 4.

    With t = (c0 + sqrt(c0^2 + c1^2)) / 2, a root is (sqrt(t), c1 / 2 sqrt(t)) or else (c1 / 2 sqrt(-t), sqrt(-t)).
    The one power t^((p - 3) / 4) gives both the root of t or -t and its inverse.
    """
    half = (p + 1) // 2
    t = (c0 + pow(c0 * c0 + c1 * c1, (p + 1) // 4, p)) * half % p if c1 else c0
    inverse = pow(t, (p - 3) // 4, p)
    root, other = inverse * t % p, inverse * c1 * half % p
    return (root, other) if root * root % p == t else (-other % p, root)
