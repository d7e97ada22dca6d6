"""Twisted Edwards curves whose coordinates are a pairing curve's scalars, so that circuits compute with them."""

import operator
from dataclasses import dataclass

from field.parameters import BLS12_381, BN254, Curve, Pair, curve_named

IDENTITY = 0, 1
COFACTOR_BITS = 3


@dataclass(frozen=True, repr=False)
class EdwardsCurve:
    """a x^2 + y^2 = 1 + d x^2 y^2, with 8 * order points. Since a is a square and d is not, one sum serves them all."""

    name: str
    curve: Curve
    a: int
    d: int
    order: int
    base: Pair
    """It generates the subgroup of that prime order."""

    def __repr__(self) -> str:
        return self.name

    def contains(self, point: Pair) -> bool:
        x, y = point
        r = self.curve.r
        return 0 <= x < r and 0 <= y < r and (self.a * x * x + y * y - 1 - self.d * x * x * y * y) % r == 0

    def add(self, p: Pair, q: Pair) -> Pair:
        x1, y1 = p
        x2, y2 = q
        r = self.curve.r
        cross = self.d * x1 * x2 * y1 * y2 % r
        inverse = pow(1 - cross * cross, -1, r)
        return (x1 * y2 + y1 * x2) * (1 - cross) * inverse % r, (y1 * y2 - self.a * x1 * x2) * (1 + cross) * inverse % r

    def multiply(self, scalar: int, point: Pair | None = None) -> Pair:
        """A multiple of the point, or of the base point."""
        total = IDENTITY
        for bit in f"{operator.index(scalar) % (self.order << COFACTOR_BITS):b}":
            total = self.add(total, total)
            if bit == "1":
                total = self.add(total, point or self.base)
        return total


BABY_JUBJUB = EdwardsCurve(
    "Baby Jubjub",
    BN254,
    a=168700,
    d=168696,
    order=2736030358979909402780800718157159386076813972158567259200215660948447373041,
    base=(  # ERC-2494's
        5299619240641551281634865583518297030282874472190772894086521144482721001553,
        16950150798460657717958625567821834550301663161624707787222815936182638968203,
    ),
)
JUBJUB = EdwardsCurve(
    "Jubjub",
    BLS12_381,
    a=-1,
    d=-10240 * pow(10241, -1, BLS12_381.r) % BLS12_381.r,
    order=6554484396890773809930967563523245729705921265872317281365359162392183254199,
    base=(  # arkworks'
        8076246640662884909881801758704306714034609987455869804520522091855516602923,
        13262374693698910701929044844600465831413122818447359594527400194675274060458,
    ),
)


def edwards_over(curve: Curve | str) -> EdwardsCurve:
    return {each.curve: each for each in (BABY_JUBJUB, JUBJUB)}[curve_named(curve)]
