"""Points of Baby Jubjub in a circuit over BN254, and of Jubjub in one over BLS12-381."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

from field.parameters import Curve, Pair
from prover.circuit.builder import system_of
from prover.circuit.gadgets.arithmetic import choose, product_plus, quotient
from prover.circuit.gadgets.bits import to_bits
from prover.circuit.gadgets.boolean import FALSE, Boolean, namespace, require_booleans
from prover.circuit.gadgets.montgomery import Coordinates, Montgomery
from prover.circuit.linear import LinearCombination, Operand, System, Unknown, unreduced
from prover.circuit.plain.edwards import COFACTOR_BITS, IDENTITY, EdwardsCurve, edwards_over
from prover.errors import InputError

_WINDOW_BITS = 3


class EdwardsPoint(Unknown):
    """Constrains (x, y) to lie on the curve, though not in its subgroup. Sums and multiples hold for all such points.

    Constant coordinates belong to no system, so they need `curve`.
    """

    __slots__ = ("edwards", "system", "x", "y")

    edwards: EdwardsCurve
    x: LinearCombination
    y: LinearCombination

    def __init__(self, x: Operand, y: Operand, curve: Curve | str | None = None) -> None:
        self.system = system_of(x, y)
        if curve is None and self.system is None:
            raise InputError("a constant point needs curve=, since no variable tells it")
        self.edwards = edwards = edwards_over(curve or self.system.curve)
        self.x, self.y = (unreduced(each, edwards.curve, signed=True) for each in (x, y))
        if self.system is None:
            if not edwards.contains(self._constant()):
                raise InputError(f"the constant point is not on {edwards}")
        elif self.system.curve != edwards.curve:
            raise InputError(f"a point of {edwards} needs a system over {edwards.curve}, not {self.system.curve}")
        else:
            xx, yy = self.x * self.x, self.y * self.y
            self.system.enforce(edwards.d * xx, yy, edwards.a * xx + yy - 1, f"on {edwards}")

    @classmethod
    def unchecked(cls, edwards: EdwardsCurve, x: Operand, y: Operand) -> Self:
        """For coordinates that other constraints already hold to the curve."""
        point = object.__new__(cls)
        point.edwards, point.x, point.y = edwards, LinearCombination.of(x), LinearCombination.of(y)
        point.system = system_of(point.x, point.y)
        return point

    @classmethod
    def base(cls, curve: Curve | str) -> Self:
        return cls(*edwards_over(curve).base, curve)

    def _constant(self) -> Pair:
        return self.x.terms.get(0, 0) % self.edwards.curve.r, self.y.terms.get(0, 0) % self.edwards.curve.r

    def pattern(self, wires: Mapping[int, int]) -> Hashable:
        return self.edwards, self.x.pattern(wires), self.y.pattern(wires)

    def moved(self, system: System, wires: Mapping[int, int]) -> Self:
        return self.unchecked(self.edwards, self.x.moved(system, wires), self.y.moved(system, wires))

    def alike(self, other: object) -> "EdwardsPoint":
        if not isinstance(other, EdwardsPoint) or other.edwards != self.edwards:
            raise InputError(f"expected an EdwardsPoint of {self.edwards}, not {other!r}")
        return other

    def __neg__(self) -> Self:
        return self.unchecked(self.edwards, -self.x, self.y)

    def __add__(self, other: "EdwardsPoint") -> Self:
        a, d, other = self.edwards.a, self.edwards.d, self.alike(other)
        xy, yx = product_plus(self.x, other.y, 0, "add"), product_plus(self.y, other.x, 0, "add")
        cross = product_plus(d * xy, yx, 0, "add")
        rise = product_plus(self.y - a * self.x, other.x + other.y, a * xy - yx, "add")
        return self._of_fractions(xy + yx, 1 + cross, rise, 1 - cross, "add")

    def __sub__(self, other: "EdwardsPoint") -> Self:
        return self + -self.alike(other)

    def double(self) -> Self:
        x, y, a = self.x, self.y, self.edwards.a
        xy, axx, yy = (product_plus(left, right, 0, "double") for left, right in ((x, y), (a * x, x), (y, y)))
        return self._of_fractions(2 * xy, axx + yy, yy - axx, 2 - axx - yy, "double")

    def _of_fractions(self, x: Operand, x_divisor: Operand, y: Operand, y_divisor: Operand, name: str) -> Self:
        """No divisor is 0 for points of the curve, since its sum is complete."""
        r = self.edwards.curve.r
        return self.unchecked(self.edwards, quotient(x, x_divisor, r, name), quotient(y, y_divisor, r, name))

    def __mul__(self, scalar: Any) -> "EdwardsPoint":
        """By a list of Booleans, least significant first; or by a value, read as an integer below r."""
        if isinstance(scalar, int):
            scalar %= self.edwards.order << COFACTOR_BITS
            scalar = [Boolean(int(bit)) for bit in reversed(f"{scalar:b}")]
        bits = scalar if isinstance(scalar, Sequence) else to_bits(scalar, name="scalar")
        require_booleans(bits := list(bits) or [FALSE])
        if (system := system_of(self, *bits)) and system.curve != self.edwards.curve:
            raise InputError(f"a point of {self.edwards} cannot be multiplied in a system over {system.curve}")
        with namespace(system, "multiple"):
            if self.system is None and _has_prime_order(self.edwards, self._constant()):
                return _fixed_multiple(self.edwards, self._constant(), bits)
            return ladder(self, bits, is_of_prime_order=False)

    __rmul__ = __mul__

    def enforce_equal(self, other: "EdwardsPoint", name: str = "equal points") -> None:
        if (system := system_of(self, self.alike(other))) is None:
            if self._constant() != other._constant():
                raise InputError(f"{name}: the two constant points differ")
            return
        system.enforce_equal(self.x, other.x, f"{name}/x")
        system.enforce_equal(self.y, other.y, f"{name}/y")

    def __repr__(self) -> str:
        return f"<a point of {self.edwards}>"


def ladder(point: EdwardsPoint, bits: Sequence[Boolean], is_of_prime_order: bool) -> EdwardsPoint:
    """From m = 1, each bit but the lowest makes m into 2 m + 1 or 2 m - 1, which ends at the scalar with that bit set.

    A sign takes one constraint where a selection takes two. For a point of prime order, Montgomery's formulas serve
    while 2 m + 1 is below that order, since 2 m P is then neither P, -P nor the identity.
    """
    edwards, total, signs = point.edwards, point, [2 * bit - 1 for bit in reversed(bits[1:])]
    if is_of_prime_order:
        form, safe_steps = Montgomery(edwards), edwards.order.bit_length() - 2
        running = u, v = form.from_edwards(point.x, point.y)
        for sign in signs[:safe_steps]:
            running = form.add(form.double(running), (u, product_plus(sign, v, 0, "sign")))
        total, signs = EdwardsPoint.unchecked(edwards, *form.to_edwards(*running)), signs[safe_steps:]
    for sign in signs:
        total = total.double() + EdwardsPoint.unchecked(edwards, product_plus(sign, point.x, 0, "sign"), point.y)
    return total - EdwardsPoint.unchecked(edwards, choose(bits[0], 0, point.x), choose(bits[0], 1, point.y))


@functools.lru_cache(maxsize=16)
def _has_prime_order(edwards: EdwardsCurve, point: Pair) -> bool:
    return point != IDENTITY and edwards.multiply(edwards.order, point) == IDENTITY


def _fixed_multiple(edwards: EdwardsCurve, base: Pair, bits: list[Boolean]) -> EdwardsPoint:
    """Window i looks up (digit + 2) 8^i times the base, which is more than all the windows below it add up to.

    So Montgomery's formulas serve while the sum stays below the order. The next window takes the offsets out again.
    """
    windows = [bits[first : first + _WINDOW_BITS] for first in range(0, len(bits), _WINDOW_BITS)]
    fast = sum(11 * 8**i < edwards.order for i in range(len(windows) - 1))
    form, running, terms = Montgomery(edwards), None, []
    offsets_undone = edwards.multiply(-2 * sum(8**i for i in range(fast)), base)
    for i, window in enumerate(windows):
        entries = [edwards.add(base, base) if i < fast else offsets_undone if i == fast else IDENTITY]
        for _ in range(2**_WINDOW_BITS - 1):
            entries.append(edwards.add(entries[-1], base))
        if i < fast:
            term = _look_up(window, [form.from_edwards(*entry) for entry in entries])
            running = form.add(running, term) if running else term
        else:
            terms.append(EdwardsPoint.unchecked(edwards, *_look_up(window, entries)))
        base = edwards.multiply(2**_WINDOW_BITS, base)
    if running:
        terms.append(EdwardsPoint.unchecked(edwards, *form.to_edwards(*running)))
    return sum(terms[1:], terms[0])


def _look_up(window: list[Boolean], entries: Sequence[tuple[Operand, Operand]]) -> Coordinates:
    """One of eight constant points, for three constraints."""
    low, middle, high = [*window, FALSE, FALSE][:_WINDOW_BITS]
    both = low & middle

    def one_of_four(a: Operand, b: Operand, c: Operand, d: Operand) -> LinearCombination:
        return low * (b - a) + middle * (c - a) + both * (d - c - b + a) + a

    x, y = (choose(high, one_of_four(*each[4:]), one_of_four(*each[:4])) for each in zip(*entries, strict=True))
    return x, y
