"""The optimal ate pairing of a BLS12 curve with a negative seed z, or of a BN curve with a positive one."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from field.device.cpu import run_on_host
from field.device.kernel import Kernel
from field.device.precompile import load_kernels
from field.fields import fields_of
from field.multiples import add_multiples
from field.parameters import Curve, G1Coordinates, G2Coordinates
from field.subgroup import flag_outsiders, is_whole_curve
from prover.protocol.pairing.compiled import CompiledGroups
from prover.protocol.pairing.interface import GT, AnyPoint, Factor, Pairing
from prover.protocol.pairing.kernels import (
    DEGREE,
    DOUBLE,
    MINUS_PSI_PSI_Q,
    MINUS_Q,
    PAIR_ELEMENTS,
    PSI_Q,
    Q,
    miller_loop,
    run_program,
)
from prover.protocol.pairing.programs import Fp12, Fp12Limbs, Program, signed_digits


def final_exponentiation(f: Fp12, curve: Curve) -> Fp12:
    """To a multiple of (p^12 - 1) / r that is prime to r, and the same as in snarkjs and arkworks."""
    f = f.conjugate() * f.inverse()  # p^6 - 1
    f = f.frobenius(2) * f  # p^2 + 1, into the cyclotomic subgroup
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


@functools.cache
def _product(curve: Curve) -> Program:
    return Program(curve, Fp12.__mul__, 2)


@functools.cache
def _finishing(curve: Curve, count: int) -> Program:
    """From that many of Miller's values to the product of their pairings."""
    return Program(curve, lambda *values: final_exponentiation(functools.reduce(Fp12.__mul__, values), curve), count)


class AteGT(GT):
    def __init__(self, curve: Curve, limbs: Fp12Limbs) -> None:
        self.curve, self._limbs = curve, limbs

    @functools.cached_property
    def coefficients(self) -> tuple[int, ...]:
        return tuple(fields_of(self.curve).Fp2.unpack(self._limbs[[0, 2, 4, 1, 3, 5]]))

    def _times(self, other: "AteGT") -> "AteGT":
        return AteGT(self.curve, _product(self.curve)(self._limbs, other._limbs))

    def _power(self, exponent: int) -> "AteGT":
        return AteGT(self.curve, Program(self.curve, lambda f: f ** (exponent or self.curve.r), 1)(self._limbs))


def kernels_of(curve: Curve) -> list[Kernel]:
    """Those that verifying any proof runs."""
    fields = fields_of(curve)
    outsiders = [flag_outsiders[field] for field in (fields.Fp, fields.Fp2) if not is_whole_curve(field)]
    return [miller_loop[fields.Fp2], run_program[fields.Fp2], *outsiders, add_multiples[fields.Fp]]


class AtePairing(CompiledGroups, Pairing):
    def __init__(self, curve: Curve) -> None:
        super().__init__(curve)
        load_kernels(kernels_of(curve))  # side by side
        # On a BN curve, (6z + 2) Q + psi(Q) - psi^2(Q) + psi^3(Q) = 0, and the line of the last addition is vertical.
        length, last = (6 * curve.seed + 2, [PSI_Q, MINUS_PSI_PSI_Q]) if curve.family == "BN" else (-curve.seed, [])
        steps_of = {0: [DOUBLE], 1: [DOUBLE, Q], -1: [DOUBLE, MINUS_Q]}
        steps = [step for digit in signed_digits(length)[1:] for step in steps_of[digit]]
        self._steps = np.array(steps + last, np.int64)

    def product(self, pairs: Sequence[tuple[G1Coordinates, G2Coordinates]]) -> GT:
        return self.product_of([self._miller_value(pairs)])

    def factor(self, p: G1Coordinates, q: G2Coordinates) -> Factor:
        """Miller's value, so that a product's factors share one final exponentiation."""
        return self._miller_value([(p, q)])

    def product_of(self, factors: Sequence[Factor]) -> GT:
        return AteGT(self.curve, _finishing(self.curve, len(factors))(*factors))

    def _miller_value(self, pairs: Sequence[tuple[G1Coordinates, G2Coordinates]]) -> Fp12Limbs:
        field, finite = self._g2.field, [(*p, *q[0], *q[1]) for p, q in pairs if p and q]
        given, steps = field.pack(itertools.chain.from_iterable(finite)), self._steps
        registers = np.zeros((2, DEGREE, field.limbs), np.uint64)
        states = np.empty((len(finite), PAIR_ELEMENTS, field.limbs), np.uint64)
        run_on_host(miller_loop[field], 1, registers, states, given, len(finite), steps, len(steps))
        value: Fp12Limbs = registers[0]
        return value

    def _in_subgroup(self, point: AnyPoint) -> bool:
        return is_whole_curve(self._group_of([point]).field) or super()._in_subgroup(point)
