"""arkworks' verifying key: alpha, beta, gamma and delta, the number of points in IC, and those, all compressed."""

from field.parameters import CURVES, Curve
from field.values.point import GroupPoint, point_type
from prover.files.source import Source
from prover.formats.data import VerifyingKey
from prover.formats.key_file import decode_point

_COUNT_BYTES = 8
_FIXED_COORDINATES = 7
"""One for alpha, and two for each point of G2."""


def key_curve(source: Source) -> Curve | None:
    """The curve on which the file's count of points gives exactly its size."""
    for curve in CURVES:
        start = _FIXED_COORDINATES * curve.coordinate_bytes
        count = int.from_bytes(source.head[start : start + _COUNT_BYTES], "little")
        if count and source.size == start + _COUNT_BYTES + count * curve.coordinate_bytes:
            return curve
    return None


def read_key(source: Source, curve: Curve) -> VerifyingKey:
    width = curve.coordinate_bytes

    def point(name: str, offset: int, degree: int) -> GroupPoint:
        return decode_point(source, name, point_type(curve, degree), source.read(offset, degree * width))

    beta, gamma, delta = (point(name, (2 * i + 1) * width, 2) for i, name in enumerate(("beta", "gamma", "delta")))
    offsets = range(_FIXED_COORDINATES * width + _COUNT_BYTES, source.size, width)
    ic = tuple(point(f"point {index} of IC", offset, 1) for index, offset in enumerate(offsets))
    return VerifyingKey(point("alpha", 0, 1), beta, gamma, delta, ic, curve)
