"""The numbers that define BLS12-381. Every other constant derives from these."""

SEED = -0xD201000000010000
R = SEED**4 - SEED**2 + 1
"""The order of G1 and G2: the modulus of scalars."""
P = (SEED - 1) ** 2 * R // 3 + SEED
"""The modulus of coordinates. Fp2 is Fp[u] / (u^2 + 1), written (c0, c1)."""

TWO_ADICITY = ((R - 1) & -(R - 1)).bit_length() - 1
"""Fr has roots of unity of every order up to 2^TWO_ADICITY."""

# G1 is y^2 = x^3 + 4 over Fp, and G2 is y^2 = x^3 + 4 (1 + u) over Fp2.
G1_B = (4,)
G2_B = (4, 4)

G1_GENERATOR = (
    0x17F1D3A73197D7942695638C4FA9AC0FC3688C4F9774B905A14E3A3F171BAC586C55E83FF97A1AEFFB3AF00ADB22C6BB,
    0x08B3F481E3AAA0F1A09E30ED741D8AE4FCF5E095D5D00AF600DB18CB2C04B3EDD03CC744A2888AE40CAA232946C5E7E1,
)
G2_GENERATOR = (
    (
        0x024AA2B2F08F0A91260805272DC51051C6E47AD4FA403B02B4510B647AE3D1770BAC0326A805BBEFD48056C8C121BDB8,
        0x13E02B6052719F607DACD3A088274F65596BD0D09920B61AB5DA61BBDC7F5049334CF11213945D57E5AC7D055D042B7E,
    ),
    (
        0x0CE5D527727D6E118CC9CDC6DA2E351AADFD9BAA8CBDD3A76D429A695160D12C923AC9CC3BACA289E193548608B82801,
        0x0606C4A02EA734CC32ACD2B02BC28B99CB3E287E85A763AF267492AB572E99AB3F370D275CEC1DA1AAA9075FF05F79BE,
    ),
)

G1Coordinates = tuple[int, int] | None
"""An affine point as plain integers (x, y), or None for infinity."""
G2Coordinates = tuple[tuple[int, int], tuple[int, int]] | None
"""An affine point as plain integers ((x.c0, x.c1), (y.c0, y.c1)), or None for infinity."""
