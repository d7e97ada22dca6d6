"""A curve as a value. Its fields, groups, sizes and encodings all derive from this record, which needs no Numba."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from field.values.fp2 import fp2_type

Pair = tuple[int, int]
"""An element c0 + c1 u of Fp2 = Fp[u] / (u^2 + 1)."""

SCALAR_LIMBS = 4
"""Every curve's scalars fit this many uint64 limbs, so witnesses have one layout."""
SCALAR_BYTES = 8 * SCALAR_LIMBS


@dataclass(frozen=True, repr=False)
class Curve:
    """G1 is y^2 = x^3 + b over Fp. G2 lies on its twist over Fp2, with b * xi (M-type) or b / xi (D-type)."""

    name: str
    snarkjs_name: str
    aliases: tuple[str, ...]
    """What files and users call it, in lower case and without punctuation."""
    family: Literal["BLS12", "BN"]
    seed: int
    b: int
    xi: Pair
    """Neither a square nor a cube in Fp2: Fp12 is Fp2[w] / (w^6 - xi)."""
    twist: Literal["M", "D"]
    g1_generator: tuple[int, int]
    g2_generator: tuple[Pair, Pair]
    root_generator: int
    """The non-square of Fr whose powers arkworks takes as roots of unity."""

    def __post_init__(self) -> None:
        for holds, assumption in self._assumptions():
            if not holds:
                raise ValueError(f"{self.name} is not supported: the code needs {assumption}")

    def _assumptions(self) -> Iterator[tuple[bool, str]]:
        p, r = self.p, self.r
        yield p % 4 == 3, "p = 3 mod 4, so that u^2 = -1 gives a field Fp2, and for square roots"
        yield r.bit_length() < 8 * SCALAR_BYTES, "an r of at most 255 bits"
        yield (
            self.coordinate_bytes in (32, 48) and self.spare_bits >= 2,
            "a p of 32 or 48 bytes, with 2 bits spare",
        )
        yield (self.seed < 0) == (self.family == "BLS12"), "a negative seed for BLS12, and a positive one for BN"
        real, imaginary = self.xi
        yield imaginary == 1 and 1 in (real.bit_count(), (real - 1).bit_count()), "xi = 2^k + u or 2^k + 1 + u"
        sixth_root = pow(real**2 + imaginary**2, (p - 1) // 6, p)  # of 1, from xi's norm
        yield pow(sixth_root, 2, p) != 1 != pow(sixth_root, 3, p), "a xi that is neither a square nor a cube"
        yield pow(self.root_generator, (r - 1) // 2, r) == r - 1, "a root_generator that is no square in Fr"
        for x, y in (self.g1_generator, map(fp2_type(p), self.g2_generator)):
            yield y * y % p == self.y_squared(x), "generators that are on the curve and on its twist"

    def __repr__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash(self.name)

    @functools.cached_property
    def r(self) -> int:
        """The order of G1 and G2: the modulus of scalars."""
        z = self.seed
        return z**4 - z**2 + 1 if self.family == "BLS12" else 36 * z**4 + 36 * z**3 + 18 * z**2 + 6 * z + 1

    @functools.cached_property
    def p(self) -> int:
        """The modulus of coordinates."""
        z = self.seed
        return (z - 1) ** 2 * self.r // 3 + z if self.family == "BLS12" else self.r + 6 * z**2

    @property
    def two_adicity(self) -> int:
        """Fr has roots of unity of every order up to 2^two_adicity."""
        return ((self.r - 1) & -(self.r - 1)).bit_length() - 1

    @functools.cached_property
    def coordinate_bytes(self) -> int:
        return (self.p.bit_length() + 63) // 64 * 8

    @property
    def g1_bytes(self) -> int:
        """Uncompressed. A compressed point takes half."""
        return 2 * self.coordinate_bytes

    @property
    def g2_bytes(self) -> int:
        return 4 * self.coordinate_bytes

    @property
    def proof_bytes(self) -> int:
        """Of A, B and C, compressed."""
        return self.g1_bytes + self.g2_bytes // 2

    @property
    def spare_bits(self) -> int:
        """The top bits of a coordinate's bytes that an encoding can use as flags."""
        return 8 * self.coordinate_bytes - self.p.bit_length()

    def y_squared(self, x: Any) -> Any:
        """The curve's equation for an integer, and the twist's for an `Fp2Value`."""
        return (x * x * x + (self.b if isinstance(x, int) else self.g2_b)) % self.p

    def _twist_power(self, exponent: int) -> Any:
        return fp2_type(self.p)(self.xi) ** (exponent if self.twist == "M" else -exponent)

    @functools.cached_property
    def g2_b(self) -> Pair:
        c0, c1 = self.b * self._twist_power(1)
        return c0, c1

    @functools.cached_property
    def psi(self) -> tuple[Pair, Pair]:
        """(x, y) -> (psi[0] conj(x), psi[1] conj(y)) is the Frobenius map seen from the twist. On G2 it is times p."""
        return self._twist_power(-(self.p - 1) // 3), self._twist_power(-(self.p - 1) // 2)

    @property
    def psi_eigenvalue(self) -> int:
        """p mod r, as the integer nearest to zero. It has half of r's length at most."""
        return self.seed if self.family == "BLS12" else 6 * self.seed**2

    @functools.cached_property
    def cube_root(self) -> int:
        """Of 1 in Fp. On a BLS12 curve's G1, (x, y) -> (cube_root x, y) is times -seed^2."""
        return next(root for base in range(2, self.p) if (root := pow(base, (self.p - 1) // 3, self.p)) != 1)


BLS12_381 = Curve(
    name="BLS12-381",
    snarkjs_name="bls12381",
    aliases=("bls12381",),
    family="BLS12",
    seed=-0xD201000000010000,
    b=4,
    xi=(1, 1),
    twist="M",
    g1_generator=(
        0x17F1D3A73197D7942695638C4FA9AC0FC3688C4F9774B905A14E3A3F171BAC586C55E83FF97A1AEFFB3AF00ADB22C6BB,
        0x08B3F481E3AAA0F1A09E30ED741D8AE4FCF5E095D5D00AF600DB18CB2C04B3EDD03CC744A2888AE40CAA232946C5E7E1,
    ),
    g2_generator=(
        (
            0x024AA2B2F08F0A91260805272DC51051C6E47AD4FA403B02B4510B647AE3D1770BAC0326A805BBEFD48056C8C121BDB8,
            0x13E02B6052719F607DACD3A088274F65596BD0D09920B61AB5DA61BBDC7F5049334CF11213945D57E5AC7D055D042B7E,
        ),
        (
            0x0CE5D527727D6E118CC9CDC6DA2E351AADFD9BAA8CBDD3A76D429A695160D12C923AC9CC3BACA289E193548608B82801,
            0x0606C4A02EA734CC32ACD2B02BC28B99CB3E287E85A763AF267492AB572E99AB3F370D275CEC1DA1AAA9075FF05F79BE,
        ),
    ),
    root_generator=7,
)

BN254 = Curve(
    name="BN254",
    snarkjs_name="bn128",
    aliases=("bn254", "bn128", "altbn128"),
    family="BN",
    seed=0x44E992B44A6909F1,
    b=3,
    xi=(9, 1),
    twist="D",
    g1_generator=(1, 2),
    g2_generator=(
        (
            0x1800DEEF121F1E76426A00665E5C4479674322D4F75EDADD46DEBD5CD992F6ED,
            0x198E9393920D483A7260BFB731FB5D25F1AA493335A9E71297E485B7AEF312C2,
        ),
        (
            0x12C85EA5DB8C6DEB4AAB71808DCB408FE3D1E7690C43D37B4CE6CC0166FA7DAA,
            0x090689D0585FF075EC9E99AD690C3395BC4B313370B38EF355ACDADCD122975B,
        ),
    ),
    root_generator=5,
)

CURVES = BLS12_381, BN254
DEFAULT_CURVE = BLS12_381
"""The curve of `field.Fr`, `G1` and their kin, and of whatever does not name one."""


def curve_named(name: "str | Curve") -> Curve:
    if isinstance(name, Curve):
        return name
    letters = "".join(filter(str.isalnum, str(name).lower()))
    for curve in CURVES:
        if letters in curve.aliases:
            return curve
    raise ValueError(f"unknown curve {name!r}: choose {' or '.join(curve.name for curve in CURVES)}")
