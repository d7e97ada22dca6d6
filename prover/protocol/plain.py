"""A proof's heavy steps over the public vectors: the plain way, and the form in which a caller replaces one."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from field.arrays.elements import FieldVector, vector_over
from field.arrays.points import PointVector
from field.values.point import GroupPoint
from ntt.domain import root_of_unity
from ntt.one_call import ntt
from prover.errors import ProofError
from prover.protocol.key import KeyShape
from prover.protocol.quotient import half_step
from prover.protocol.replaced import MsmFunction, QuotientFunction, name_of


def plain_quotient(a: FieldVector, b: FieldVector, c: FieldVector) -> FieldVector:
    """The coefficients of (a b - c) / (X^n - 1). The divisor vanishes on the domain, but is constant on a coset."""
    g = a.field.curve.root_generator
    r = a.field.modulus
    a, b, c = (ntt(ntt(values, inverse=True), coset=g) for values in (a, b, c))
    return ntt((a * b - c) / (pow(g, len(a), r) - 1), inverse=True, coset=g)


def call_msm(msm: MsmFunction, query: str, points: PointVector, scalars: FieldVector) -> GroupPoint:
    """The result, which has been checked to be in the group."""
    result: Any = msm(points, scalars)
    try:
        (point,) = result if isinstance(result, PointVector) else [result]
        return type(points)([point], device=points.device).tolist()[0]
    except (TypeError, ValueError) as error:
        raise ProofError(
            f"the replaced MSM, {name_of(msm)}, did not return a point of {points.group} for the query {query}: {error}"
        ) from None


@dataclass(frozen=True)
class KeyDomain:
    """Translates between a key's conventions and those of `ntt`, so that one quotient function serves every key."""

    key: KeyShape

    @functools.cached_property
    def _step(self) -> int:
        """k, where the root of `ntt` is the key's root to the power k. It is found a bit at a time (Pohlig-Hellman)."""
        key = self.key
        r = self.key.curve.r
        k = 0
        target = root_of_unity(key.log_size, curve=key.curve)
        for bit in range(key.log_size):
            if pow(target * pow(key.root, -k, r), key.domain_size >> bit + 1, r) != 1:
                k |= 1 << bit
        return k

    def in_ntt_order(self, rows: FieldVector) -> FieldVector:
        """Row i is a polynomial's value at the key's root to the power i. snarkjs's root is not that of `ntt`."""
        return rows if self._step == 1 else rows[np.arange(len(rows)) * self._step % len(rows)]

    def h_scalars(self, coefficients: FieldVector) -> FieldVector:
        """The scalars of the H query for the n coefficients of h."""
        key = self.key
        if key.header.convention.h_basis == "monomial":
            return coefficients[: key.lengths["h"]]
        return ntt(coefficients, root=key.root, coset=half_step(key)) * -2  # Z is -2 at the odd powers

    def call_quotient(self, quotient: QuotientFunction, evaluate: Callable[[str], FieldVector]) -> FieldVector:
        """The scalars of the H query."""
        a, b, c = (self.in_ntt_order(evaluate(side)) for side in "abc")
        vector = vector_over(self.key.scalars)
        size = len(a)
        device = a.device
        h = quotient(a, b, c)
        if not isinstance(h, vector) or len(h) not in (size - 1, size):
            raise ProofError(
                f"the replaced quotient, {name_of(quotient)}, must return the {size} coefficients of h as an "
                f"{vector.__name__}, not " + (f"{len(h)}" if isinstance(h, vector) else type(h).__name__)
            )
        return self.h_scalars(vector.concatenate([h.to(device), vector.zeros(size - len(h), device=device)]))
