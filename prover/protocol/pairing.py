"""`prover.pairing` and `prover.pairing_check`, which take points from anywhere and so test them."""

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
from prover.protocol.verify import first_flaw

# The second release's pickles of BN254's values name this class in that module.
AteGT = Gt
sys.modules[f"{__name__}.ate"] = sys.modules[__name__]


def pairing(p: Any, q: Any, *, curve: str | Curve | None = None) -> Gt:
    """e(p, q) for p in G1 and q in G2. For a `G1Vector` and a `G2Vector`, the product of each pair's, on all cores.

    Plain coordinates are on `curve`, unless the other point tells it.
    """
    return _product([(p, q)], curve)


def pairing_check(pairs: Iterable[tuple[Any, Any]], *, curve: str | Curve | None = None) -> bool:
    """Whether the product of e(p, q) over the pairs is 1. They may be vectors, and share a final exponentiation."""
    return _product(pairs, curve).is_one


def _product(pairs: Iterable[Any], curve: str | Curve | None) -> Gt:
    pairs = list(pairs)
    if any(isinstance(pair, GroupPoint) or not isinstance(pair, tuple | list) or len(pair) != 2 for pair in pairs):
        raise InputError("a product of pairings takes a list of pairs: [(p, q), ...]")
    given = (each.group if isinstance(each, PointVector) else each for pair in pairs for each in pair)
    known = (each.curve for each in given if isinstance(each, Group | GroupPoint))
    curve = next(known, DEFAULT_CURVE) if curve is None else curve_named(curve)
    g1, g2 = groups_of(curve)
    left, right = [g1.pack([])], [g2.pack([])]
    for index, (p, q) in enumerate(pairs):
        name = f" of pair {index}" * (len(pairs) > 1)
        left.append(_limbs_of(p, g1, f"the first point{name}"))
        right.append(_limbs_of(q, g2, f"the second point{name}"))
        if len(left[-1]) != len(right[-1]):
            raise InputError(f"the lengths{name} differ: {len(left[-1])} points of G1 and {len(right[-1])} of G2")
    return ate.final_exponentiation([ate.miller_value(curve, np.vstack(left), np.vstack(right), core_count())])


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
