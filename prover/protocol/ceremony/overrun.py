"""The last difference that snarkjs hashes for a large circuit that fills its .ptau.

It reads one power past the section's end, and so takes the next section's header and first bytes for a point. Their
values can exceed p, where wasmcurves' arithmetic is no longer modular. So this follows its every step.
"""

from field.parameters import Curve


def overrun_difference(curve: Curve, overrun: bytes, subtracted: bytes) -> bytes:
    """From two points as they are stored, to their difference as it is hashed."""
    p = curve.p
    width = curve.coordinate_bytes
    radix = 256**width

    def lowered(value: int) -> int:
        return (value - p if value >= p else value) % radix

    def twice(a: int) -> int:
        return lowered(a + a)

    def minus(a: int, b: int) -> int:
        return (a - b + p * (a < b)) % radix

    def times(a: int, b: int) -> int:
        return lowered((a * b + -a * b * pow(p, -1, radix) % radix * p) // radix)

    x1, y1, x2, y2 = (
        int.from_bytes(data[at : at + width], "little") for data in (overrun, subtracted) for at in (0, width)
    )
    run = minus(x2, x1)
    slope = twice(minus(minus(0, y2), y1))
    run2 = twice(twice(times(run, run)))
    run3 = times(run, run2)
    scaled_x = times(x1, run2)
    x = minus(minus(times(slope, slope), run3), twice(scaled_x))
    y = minus(times(minus(scaled_x, x), slope), twice(times(y1, run3)))
    inverse = radix * pow(twice(run), -1, p)
    plain = x * inverse**2, y * inverse**3
    return b"".join((value * pow(radix, -1, p) % p).to_bytes(width, "big") for value in plain)
