"""`prover.pairing`, `pairings` and `pairing_check`, which take points from anywhere and so test them."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.arrays.points import PointVector
from field.arrays.storage import download
from field.device.host import core_count
from field.groups import Group, groups_of
from field.pairing import ate
from field.pairing.gt import Gt as Gt
from field.parameters import DEFAULT_CURVE, Curve, curve_named
from field.values.point import GroupPoint
from prover.errors import InputError
from prover.protocol.verification.verifier import first_flaw

# The second release's pickles of BN254's values name this class in that module.
AteGT = Gt
sys.modules[f"{__name__}.ate"] = sys.modules[__name__]


def pairing(p: Any, q: Any, *, curve: str | Curve | None = None) -> Gt:
    """e(p, q) for p in G1 and q in G2. For a `G1Vector` and a `G2Vector`, the product of each pair's, on all cores.

    Plain coordinates are on `curve`, unless the other point tells it.
    """
    return pairings([[(p, q)]], curve=curve)[0]


def pairing_check(pairs: Iterable[tuple[Any, Any]], *, curve: str | Curve | None = None) -> bool:
    """Whether the product of e(p, q) over the pairs is 1. They may be vectors, and share a final exponentiation."""
    return pairings([pairs], curve=curve)[0].is_one


def pairings(products: Iterable[Iterable[tuple[Any, Any]]], *, curve: str | Curve | None = None) -> list[Gt]:
    """For each list of pairs, the product of e(p, q). Pairs that share a `G2Vector` share part of their work."""
    products = list(products)
    listed = [(number, pair) for number, pairs in enumerate(products) for pair in pairs]
    if any(isinstance(pair, GroupPoint) or not isinstance(pair, tuple | list) or len(pair) != 2 for _, pair in listed):
        raise InputError("a product of pairings takes a list of pairs: [(p, q), ...]")
    given = (each.group if isinstance(each, PointVector) else each for _, pair in listed for each in pair)
    known = (each.curve for each in given if isinstance(each, Group | GroupPoint))
    curve = next(known, DEFAULT_CURVE) if curve is None else curve_named(curve)
    if not listed:
        return [Gt.one(curve)] * len(products)
    g1, g2 = groups_of(curve)
    left, right, partners, numbers = [], [], [], []
    rows_of: dict[int, NDArray[np.int64]] = {}
    row_count = 0
    for index, (number, (p, q)) in enumerate(listed):
        name = f" of pair {index}" * (len(listed) > 1)
        left.append(_limbs_of(p, g1, f"the first point{name}"))
        if id(q) not in rows_of:
            right.append(_limbs_of(q, g2, f"the second point{name}"))
            rows_of[id(q)] = row_count + np.arange(len(right[-1]))
            row_count += len(right[-1])
        partners.append(rows := rows_of[id(q)])
        numbers.append(np.full(len(rows), number))
        if len(left[-1]) != len(rows):
            raise InputError(f"the lengths{name} differ: {len(left[-1])} points of G1 and {len(rows)} of G2")
    arrays = np.vstack(left), np.vstack(right), np.hstack(partners), np.hstack(numbers)
    return ate.final_exponentiations(ate.miller_values(curve, *arrays, len(products), core_count()))


def _limbs_of(value: Any, group: Group, name: str) -> NDArray[np.uint64]:
    """A vector's points were tested when it was made."""
    if isinstance(value, PointVector):
        if value.group is not group:
            raise InputError(f"{name}: expected a vector over {group}, not a {type(value).__name__}")
        return download(value._array)
    try:
        point = group.generator.shaped(value)
    except TypeError as error:
        raise InputError(f"{name}: {error}") from None
    if flaw := first_flaw({name: point}):
        raise InputError(f"{flaw} of {group.curve}")
    return group.pack([point])
