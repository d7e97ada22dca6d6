"""`prover.pairing` and `prover.pairing_check`, which take points from anywhere and so test them."""

import sys
from collections.abc import Iterable
from typing import Any

from field.device.host import core_count
from field.groups import Group, groups_of
from field.pairing import ate
from field.pairing.gt import Gt as Gt
from field.parameters import DEFAULT_CURVE, Curve, curve_named
from field.values.point import GroupPoint
from prover.errors import InputError
from prover.protocol.verify import arithmetic_on, flaws

# The second release's pickles of BN254's values name this class in that module.
AteGT = Gt
sys.modules[f"{__name__}.ate"] = sys.modules[__name__]


def pairing(p: Any, q: Any, *, curve: str | Curve | None = None) -> Gt:
    """e(p, q) for p in G1 and q in G2. Plain coordinates are on `curve`, unless the other point tells it."""
    return _product([(p, q)], curve)


def pairing_check(pairs: Iterable[tuple[Any, Any]], *, curve: str | Curve | None = None) -> bool:
    """Whether the product of e(p, q) over the pairs is 1. It takes one final exponentiation for them all."""
    return _product(pairs, curve).is_one


def _product(pairs: Iterable[Any], curve: str | Curve | None) -> Gt:
    pairs = list(pairs)
    if any(isinstance(pair, GroupPoint) or not isinstance(pair, tuple | list) or len(pair) != 2 for pair in pairs):
        raise InputError("a product of pairings takes a list of pairs: [(p, q), ...]")
    known = (point.curve for pair in pairs for point in pair if isinstance(point, GroupPoint))
    curve = next(known, DEFAULT_CURVE) if curve is None else curve_named(curve)
    g1, g2 = groups_of(curve)
    names = [f" of pair {index}" * (len(pairs) > 1) for index in range(len(pairs))]
    left = [_checked(p, g1, f"the first point{name}") for (p, _), name in zip(pairs, names, strict=True)]
    right = [_checked(q, g2, f"the second point{name}") for (_, q), name in zip(pairs, names, strict=True)]
    return ate.final_exponentiation([ate.miller_value(curve, g1.pack(left), g2.pack(right), core_count())])


def _checked(value: Any, group: Group, name: str) -> GroupPoint:
    try:
        point = group.generator.shaped(value)
    except TypeError as error:
        raise InputError(f"{name}: {error}") from None
    if flaw := flaws([point], arithmetic_on(group.curve))[0]:
        raise InputError(f"{name} {flaw} of {group.curve}")
    return point
