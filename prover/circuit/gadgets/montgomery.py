"""An Edwards curve in Montgomery's form, B v^2 = u^3 + A u^2 + u, where a sum takes half of the constraints.

These formulas fail on the identity, on points of even order, and on a sum of equal or opposite points. Each caller
shows that it meets none.
"""

from prover.circuit.gadgets.arithmetic import product_plus, quotient
from prover.circuit.linear import LinearCombination, Operand
from prover.circuit.plain.edwards import EdwardsCurve

Coordinates = tuple[LinearCombination, LinearCombination]


class Montgomery:
    def __init__(self, edwards: EdwardsCurve) -> None:
        self._r = edwards.curve.r
        inverse = pow(edwards.a - edwards.d, -1, self._r)
        self._a, self._b = 2 * (edwards.a + edwards.d) * inverse % self._r, 4 * inverse % self._r

    def from_edwards(self, x: Operand, y: Operand) -> Coordinates:
        u = quotient(1 + y, 1 - y, self._r, "to Montgomery")
        return u, quotient(u, x, self._r, "to Montgomery")

    def to_edwards(self, u: LinearCombination, v: LinearCombination) -> Coordinates:
        return quotient(u, v, self._r, "to Edwards"), quotient(u - 1, u + 1, self._r, "to Edwards")

    def add(self, p: Coordinates, q: Coordinates) -> Coordinates:
        return self._third_point(quotient(q[1] - p[1], q[0] - p[0], self._r, "chord"), p, q[0])

    def double(self, p: Coordinates) -> Coordinates:
        u, v = p
        rise = product_plus(3 * u + 2 * self._a, u, 1, "tangent")
        return self._third_point(quotient(rise, 2 * self._b * v, self._r, "tangent"), p, u)

    def _third_point(self, slope: LinearCombination, p: Coordinates, other_u: LinearCombination) -> Coordinates:
        u = product_plus(self._b * slope, slope, -p[0] - other_u - self._a, "sum")
        return u, product_plus(slope, p[0] - u, -p[1], "sum")
