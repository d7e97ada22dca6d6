"""The optimal ate pairing of a BLS12 curve with a negative seed z, or of a BN curve with a positive one."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from field.device.cpu import run_on_host
from field.fields import fields_of
from field.integers import ceil_div
from field.pairing.gt import Gt
from field.pairing.kernels import DEGREE, DOUBLE, MINUS_PSI_PSI_Q, MINUS_Q, PAIR_ELEMENTS, PSI_Q, Q, miller_loop
from field.pairing.programs import Fp12, Fp12Limbs, program_of, signed_digits
from field.parameters import Curve

_MOST_AT_ONCE = 4096
"""Pairs. Each needs a kilobyte of state."""


class MillerValue(NamedTuple):
    """A product of pairings before its final exponentiation."""

    curve: Curve
    limbs: Fp12Limbs


def miller_value(curve: Curve, p: NDArray[np.uint64], q: NDArray[np.uint64], cores: int = 1) -> MillerValue:
    """Of the pairs (p[i], q[i]), which are rows of affine points of G1 and of G2."""
    field = fields_of(curve).Fp2
    steps = _steps_of(curve)
    finite = np.hstack([p, q])[p.any(axis=1) & q.any(axis=1)]
    values: list[Fp12Limbs] = []
    for first in range(0, len(finite) or 1, _MOST_AT_ONCE):
        given = finite[first : first + _MOST_AT_ONCE]
        share = ceil_div(len(given), cores) or 1
        registers = np.zeros((ceil_div(len(given), share) or 1, 2, DEGREE, field.limbs), np.uint64)
        states = np.empty((len(given), PAIR_ELEMENTS, field.limbs), np.uint64)
        run_on_host(miller_loop[field], len(registers), registers, states, given, len(given), share, steps, len(steps))
        values.extend(registers[:, 0])
    return MillerValue(curve, functools.reduce(program_of(curve, Fp12.__mul__, 2), values))


@functools.cache
def _steps_of(curve: Curve) -> NDArray[np.int64]:
    # On a BN curve, (6z + 2) Q + psi(Q) - psi^2(Q) + psi^3(Q) = 0, and the line of the last addition is vertical.
    length, last = (6 * curve.seed + 2, [PSI_Q, MINUS_PSI_PSI_Q]) if curve.family == "BN" else (-curve.seed, [])
    steps_of = {0: [DOUBLE], 1: [DOUBLE, Q], -1: [DOUBLE, MINUS_Q]}
    return np.array([step for digit in signed_digits(length)[1:] for step in steps_of[digit]] + last, np.int64)


def final_exponentiation(factors: Sequence[MillerValue]) -> Gt:
    """Of their product. The exponent is a multiple of (p^12 - 1) / r, prime to r, as in snarkjs and arkworks."""
    curve = factors[0].curve
    return Gt(curve, program_of(curve, _raised_product, len(factors))(*(factor.limbs for factor in factors)))


def _raised_product(*values: Fp12) -> Fp12:
    f = functools.reduce(Fp12.__mul__, values)
    f = f.conjugate() / f  # p^6 - 1
    f = f.frobenius(2) * f  # p^2 + 1, into the cyclotomic subgroup
    curve = f.program.curve
    if curve.family == "BN":
        return _hard_part_of_bn(f, curve.seed)
    return _hard_part_of_bls12(f.conjugate(), curve.seed)  # Miller's loop ran over -z


def _hard_part_of_bn(f: Fp12, z: int) -> Fp12:
    """Fuentes-Castañeda, Knapp and Rodríguez-Henríquez's chain. Its multiple is 2z (6z^2 + 3z + 1)."""
    a = (f**z) ** 2
    b = (a**2 * a) ** z
    c = (b**2) ** z
    d = a**2 * b * c  # 4z + 6z^2 + 12z^3
    return d * a * b * f * d.frobenius(1) * (d * a).frobenius(2) * (d * f.conjugate()).frobenius(3)


def _hard_part_of_bls12(f: Fp12, z: int) -> Fp12:
    """Hayashida, Hayasaka and Teruya: 3 (p^4 - p^2 + 1) / r = (z - 1)^2 (z + p) (z^2 + p^2 - 1) + 3."""
    a = (f ** (1 - z)) ** (1 - z)
    b = (a**-z).conjugate() * a.frobenius(1)
    return (b**-z) ** -z * b.frobenius(2) * b.conjugate() * f**2 * f
