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
from field.pairing.kernels import DEGREE, DOUBLE, MINUS_PSI_PSI_Q, MINUS_Q, PSI_Q, Q, find_lines, miller_loop
from field.pairing.programs import Fp12, Fp12Limbs, program_of, signed_digits
from field.parameters import Curve

_LARGEST_SHARE = 512
"""Of points of G2 in a block, whose state then stays in a core's cache."""
_LEAST_SHARE = 4
"""A block's own inversions and squarings cost about as much as two pairs."""
_MOST_WITH_OWN_LINES = 4
"""More points of G2 are quicker side by side, with an inversion a step between them."""

Points = NDArray[np.uint64]
"""Rows of affine points."""
_Indices = NDArray[np.int64]


class MillerValue(NamedTuple):
    """A product of pairings before its final exponentiation."""

    curve: Curve
    limbs: Fp12Limbs


def miller_value(curve: Curve, p: Points, q: Points) -> MillerValue:
    """Of the pairs (p[i], q[i]), on the caller's thread unless they are very many."""
    finite = p.any(axis=1) & q.any(axis=1)
    p, q = p[finite], q[finite]
    return _run_loops(curve, p, q, np.arange(len(p) + 1), np.zeros(len(p), np.int64), 1, 1)[0]


def miller_values(
    curve: Curve,
    p: Points,
    q: Points,
    partners: _Indices,
    products: _Indices,
    product_count: int,
    cores: int = 1,
) -> list[MillerValue]:
    """Of several products. p[j] is paired with q[partners[j]], in the product numbered products[j]."""
    finite = np.flatnonzero(p.any(axis=1) & np.asarray(q.any(axis=1))[partners])
    order = finite[np.argsort(partners[finite])]
    used, starts = np.unique(partners[order], return_index=True)
    return _run_loops(curve, p[order], q[used], np.append(starts, len(order)), products[order], product_count, cores)


def _run_loops(
    curve: Curve, p: Points, q: Points, starts: _Indices, products: _Indices, product_count: int, cores: int
) -> list[MillerValue]:
    """No point is infinity, and q[i] is paired with all of p[starts[i] : starts[i + 1]]."""
    if not len(p):
        return [MillerValue(curve, Gt.one(curve)._limbs)] * product_count
    field = fields_of(curve).Fp2
    # Several blocks a core even out their lengths, which differ with the partners of each Q.
    share = len(q) if cores == 1 else ceil_div(len(q), cores * (1 + len(q) // (64 * cores)))
    share = min(max(share, _LEAST_SHARE), _LARGEST_SHARE)
    registers = np.zeros((ceil_div(len(q), share), product_count, DEGREE, field.limbs), np.uint64)
    scratch = np.empty((2 * len(p), field.limbs), np.uint64)
    steps = _steps_of(curve)
    known = len(q) <= _MOST_WITH_OWN_LINES
    lines = np.concatenate([_lines_of(curve, point.tobytes()) for point in q]) if known else scratch[:0]
    run_on_host(
        miller_loop[field],
        len(registers),
        *(registers, product_count, q, q.copy(), len(q), share),
        *(starts, p, products, scratch, steps, len(steps), lines, known),
    )
    while half := len(registers) // 2:
        halves = (registers[at : at + half].reshape(-1, DEGREE, field.limbs) for at in (0, half))
        joined = program_of(curve, Fp12.__mul__, 2).for_each(*halves).reshape(half, *registers.shape[1:])
        registers = np.concatenate([joined, registers[2 * half :]])
    return [MillerValue(curve, limbs) for limbs in registers[0]]


@functools.lru_cache(maxsize=128)
def _lines_of(curve: Curve, q: bytes) -> NDArray[np.uint64]:
    """They are kept, since a key's gamma and delta recur."""
    field, steps = fields_of(curve).Fp2, _steps_of(curve)
    lines, scratch = np.empty((2, 2 * len(steps), field.limbs), np.uint64)
    run_on_host(find_lines[field], 1, lines, np.frombuffer(q, np.uint64), scratch, steps, len(steps))
    return lines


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


def final_exponentiations(values: Sequence[MillerValue]) -> list[Gt]:
    """Of each, on all cores."""
    curve = values[0].curve
    raised = program_of(curve, _raised_product, 1).for_each(np.stack([value.limbs for value in values]))
    return [Gt(curve, limbs) for limbs in raised]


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
