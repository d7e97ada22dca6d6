"""snarkjs's way of drawing scalars and points from a seed, which a beacon and a challenge must follow exactly."""

import hashlib
import itertools
import struct
from collections.abc import Iterator

from field.parameters import SCALAR_BYTES, Curve
from field.values import codec
from field.values.point import GroupPoint, point_type
from prover.display import steps_bar
from prover.formats.iden3.contributions import Beacon
from prover.protocol.entropy import chacha

BEACON_EXPONENTS = range(10, 33)
"""snarkjs allows up to 63, which nobody could verify."""

_BLOCKS_AT_ONCE = 32
_HASHES_PER_STEP = 2**20


def _chacha20(seed: bytes) -> Iterator[int]:
    """The words of its stream, with a nonce of zero and the key read as big-endian."""
    key = struct.pack("<8I", *struct.unpack_from(">8I", seed))
    for first in itertools.count(step=_BLOCKS_AT_ONCE):
        yield from (
            chacha([key] * _BLOCKS_AT_ONCE, range(first, first + _BLOCKS_AT_ONCE), bytes(12), 20).ravel().tolist()
        )


def _cofactor(curve: Curve, degree: int) -> int:
    z = curve.seed
    if curve.family == "BN":
        return 1 if degree == 1 else 2 * curve.p - curve.r
    if degree == 1:
        return (z - 1) ** 2 // 3
    return (z**8 - 4 * z**7 + 5 * z**6 - 4 * z**4 + 6 * z**3 - 4 * z**2 - 4 * z + 13) // 9


class Draws:
    def __init__(self, curve: Curve, seed: bytes) -> None:
        self._curve = curve
        self._words = _chacha20(seed)

    def _element(self, modulus: int, size: int) -> int:
        """What is drawn is taken for the Montgomery form."""
        while True:
            limbs = [next(self._words) << 32 | next(self._words) for _ in range(size // 8)]
            value = sum(limb << 64 * i for i, limb in enumerate(limbs)) % 2 ** modulus.bit_length()
            if value < modulus:
                return value * pow(256, -size, modulus) % modulus

    def scalar(self) -> int:
        return self._element(self._curve.r, SCALAR_BYTES)

    def point(self, degree: int) -> GroupPoint:
        curve = self._curve
        group = point_type(curve, degree)
        while True:
            x = [self._element(curve.p, curve.coordinate_bytes) for _ in range(degree)]
            like_y = [curve.p - 1 if next(self._words) & 1 else 1] * degree  # the larger root, or the smaller
            try:
                point = group.decode(codec.compress(x + like_y, group.size // 2, curve))
            except ValueError:
                continue
            return point._times(_cofactor(curve, degree))


def beacon_seed(beacon: Beacon, progress: bool = False) -> bytes:
    seed = beacon.value
    count = 2**beacon.exponent
    with steps_bar("hashing the beacon", count, progress) as bar:
        for _ in range(0, count, _HASHES_PER_STEP):
            for _ in range(min(count, _HASHES_PER_STEP)):
                seed = hashlib.sha256(seed).digest()
            bar.update(min(count, _HASHES_PER_STEP))
    return seed
