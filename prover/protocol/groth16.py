"""Groth16's prover. `prove` is the algorithm, and every proof comes from it. A backend does the heavy steps."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from field.integers import inverses_of
from field.parameters import Curve
from field.values.point import GroupPoint
from prover.errors import InputError, ProofError
from prover.formats.data import KeyHeader
from prover.protocol.entropy import secret_integers
from prover.protocol.proof import Proof as Proof  # The first release's pickles look for it here.

Scalars = TypeVar("Scalars")
Point = Any
"""Whatever a backend takes for a point. It needs `point + point` and `scalar * point`."""


class Backend(Protocol[Scalars]):
    def point(self, known: GroupPoint) -> Point: ...

    def msm(self, query: str, scalars: Scalars) -> Point:
        """The sum of the query's points, each times its scalar. Of a witness, a query takes the wires that it has."""

    def evaluate(self, side: str) -> Scalars:
        """A.w, B.w or C.w for the side "a", "b" or "c": that polynomial's values on the domain."""

    def quotient(self, evaluate: Callable[[str], Scalars]) -> Scalars:
        """h = (a b - c) / Z, in the basis of the H query. It evaluates only the sides that it needs."""


class Blinding(NamedTuple):
    """Secret scalars, each an integer, or an array with one for every proof of a batch."""

    r: Any
    s: Any
    t: Any
    inverse_t: Any


def prove(
    backend: Backend[Scalars], key: KeyHeader, witness: Scalars, blinding: Blinding
) -> tuple[Point, Point, Point]:
    """The points A, B and C of Groth's "On the Size of Pairing-based Non-interactive Arguments", section 3.2."""
    r, s, t, inverse_t = blinding
    alpha, beta_g1, delta_g1 = map(backend.point, (key.verifying_key.alpha_g1, key.beta_g1, key.delta_g1))
    beta, delta = map(backend.point, (key.verifying_key.beta_g2, key.verifying_key.delta_g2))

    b = beta + backend.msm("b_g2", witness) + s * delta
    a = alpha + backend.msm("a", witness)
    c = backend.msm("l", witness)
    if np.any(r):  # only a fixed blinding has an r, and only r needs B in G1
        a = a + r * delta_g1
        c = c + r * (beta_g1 + backend.msm("b_g1", witness))

    h = backend.quotient(backend.evaluate)
    c = c + backend.msm("h", h) + s * a

    # e(A / t, t B) = e(A, B), so the proof still holds, and t hides A just as r would.
    return inverse_t * a, t * b, c


def draw_blinding(curve: Curve, fixed: list[tuple[int, int] | None]) -> list[Blinding]:
    """For each proof, r = 0 with a fresh s and a fresh nonzero t; or the fixed (r, s) with t = 1."""
    drawn = iter(secret_integers(2 * len(fixed), 512))  # reducing 512 bits leaves a bias under 2^-256
    pairs = [(s % curve.r, 1 + t % (curve.r - 1)) for s, t in zip(drawn, drawn, strict=True)]
    inverses = inverses_of([t for _, t in pairs], curve.r)
    return [
        Blinding(given[0], given[1], 1, 1) if given else Blinding(0, s, t, inverse_t)
        for given, (s, t), inverse_t in zip(fixed, pairs, inverses, strict=True)
    ]


def check_fixed_blinding(curve: Curve, fixed: tuple[int, int] | None) -> None:
    if fixed is not None and not (len(fixed) == 2 and all(type(v) is int and 0 <= v < curve.r for v in fixed)):
        raise InputError("fixed blinding is two integers, each at least 0 and below the scalar modulus r")


def require_hidden(a: GroupPoint, key_name: str) -> None:
    """t cannot hide an A at infinity. With an honest key, that happens for one witness in r."""
    if not a:
        raise ProofError(
            f"{key_name} gives a proof whose A is infinity, which could betray the witness: use another key"
        )
