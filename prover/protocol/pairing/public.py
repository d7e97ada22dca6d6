"""`prover.pairing` and `prover.pairing_check`, which take points from anywhere and so test them."""

from collections.abc import Iterable
from typing import Any

from field.parameters import DEFAULT_CURVE, Curve, curve_named
from field.values.point import GroupPoint, point_type
from prover.errors import InputError
from prover.protocol.pairing import GT, pairing_on


def pairing(p: Any, q: Any, *, curve: str | Curve | None = None) -> GT:
    """e(p, q) for p in G1 and q in G2. Plain coordinates are on `curve`, unless the other point tells it."""
    return _product([(p, q)], curve)


def pairing_check(pairs: Iterable[tuple[Any, Any]], *, curve: str | Curve | None = None) -> bool:
    """Whether the product of e(p, q) over the pairs is 1. It takes one final exponentiation for them all."""
    return _product(pairs, curve).is_one


def _product(pairs: Iterable[Any], curve: str | Curve | None) -> GT:
    pairs = list(pairs)
    if any(isinstance(pair, GroupPoint) or not isinstance(pair, tuple | list) or len(pair) != 2 for pair in pairs):
        raise InputError("a product of pairings takes a list of pairs: [(p, q), ...]")
    known = (point.curve for pair in pairs for point in pair if isinstance(point, GroupPoint))
    chosen = next(known, DEFAULT_CURVE) if curve is None else curve_named(curve)
    names = [f" of pair {index}" * (len(pairs) > 1) for index in range(len(pairs))]
    checked = [
        (_checked(p, chosen, 1, f"the first point{name}"), _checked(q, chosen, 2, f"the second point{name}"))
        for (p, q), name in zip(pairs, names, strict=True)
    ]
    return pairing_on(chosen).product(checked)


def _checked(value: Any, curve: Curve, degree: int, name: str) -> Any:
    try:
        point = point_type(curve, degree).shaped(value) or None
    except TypeError as error:
        raise InputError(f"{name}: {error}") from None
    if flaw := pairing_on(curve).flaw(point):
        raise InputError(f"{name} {flaw} of {curve}")
    return point
