"""The constants of Scott's membership tests (eprint 2021/1130), where z is the curve's seed.

A point of its curve is in G1 if and only if (CUBE_ROOT x, y) = -z^2 (x, y), and in G2 if and only if
(PSI_X conj(x), PSI_Y conj(y)) = z (x, y).
"""

from field.parameters import P


def fp2_product(left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int]:
    return (left[0] * right[0] - left[1] * right[1]) % P, (left[0] * right[1] + left[1] * right[0]) % P


def _twist_power(exponent: int) -> tuple[int, int]:
    """(1 + u)^-exponent in Fp2, from (1 + u)^2 = 2u."""
    half, odd = divmod(-exponent, 2)
    power_of_u = ((1, 0), (0, 1), (-1, 0), (0, -1))[half % 4]
    return fp2_product(fp2_product(power_of_u, (pow(2, half, P), 0)), (1, odd))


CUBE_ROOT = pow(2, (P - 1) // 3, P)
PSI_X, PSI_Y = _twist_power((P - 1) // 3), _twist_power((P - 1) // 2)
