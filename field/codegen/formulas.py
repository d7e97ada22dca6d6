"""The primitives of Fp, Fr and Fp2, in terms of the long-integer operations that each target provides.

Values are in Montgomery form with radix 2^bits, and below the modulus p. A *wide* value has twice the bits and is
below p * 2^bits, which is all that a reduction needs, so several products can share one.
"""

from collections.abc import Callable
from typing import Any, Protocol

Number = Any


class Arithmetic(Protocol):
    def add(self, a: Number, b: Number) -> Number:
        """(a + b) mod p, for a + b < 2p."""

    def subtract(self, a: Number, b: Number) -> Number:
        """a - b, plus p if that is negative; or for wide values plus p * 2^bits."""

    def plus(self, a: Number, b: Number) -> Number:
        """a + b, which must fit."""

    def minus(self, a: Number, b: Number) -> Number:
        """a - b, which must not be negative."""

    def product(self, a: Number, b: Number) -> Number:
        """The wide a * b."""

    def square(self, a: Number) -> Number:
        """The wide a * a."""

    def reduce(self, wide: Number) -> Number:
        """wide / 2^bits mod p."""

    def multiply(self, a: Number, b: Number) -> Number:
        """reduce(product(a, b)), interleaved where that is faster."""

    def lowered(self, a: Number) -> Number:
        """a after k rounds of reduction, with k just under half of them."""

    def multiply_prepared(self, a: Number, b: Number, lowered_b: Number) -> Number:
        """`multiply` without its last subtraction. The lowered b takes the k low words of a, which saves k rounds."""

    @property
    def modulus(self) -> Number: ...


def _quadratic_multiply(z: Arithmetic, a0: Number, a1: Number, b0: Number, b1: Number) -> list[Number]:
    """Karatsuba with lazy reduction: 3 products and 2 reductions. The sums fit since 2p < 2^bits."""
    real, imaginary = z.product(a0, b0), z.product(a1, b1)
    both = z.plus(real, imaginary)
    c0 = z.reduce(z.subtract(real, imaginary))
    return [c0, z.reduce(z.minus(z.product(z.plus(a0, a1), z.plus(b0, b1)), both))]


def _quadratic_square(z: Arithmetic, a0: Number, a1: Number) -> list[Number]:
    """(a0 + a1)(a0 - a1) + 2 a0 a1 u: 2 products."""
    return [z.reduce(z.product(z.plus(a0, a1), z.subtract(a0, a1))), z.reduce(z.product(z.plus(a0, a0), a1))]


def loose_products(z: Arithmetic, shared: Number, a: Number, b: Number) -> list[Number]:
    """Operands and results are below 2p, which needs two spare bits. Each product saves what the lowering takes."""
    lowered = z.lowered(shared)
    return [z.multiply_prepared(a, shared, lowered), z.multiply_prepared(b, shared, lowered)]


Formula = Callable[..., list[Number]]

FORMULAS: dict[int, dict[str, Formula]] = {
    1: {
        "add": lambda z, a, b: [z.add(a, b)],
        "sub": lambda z, a, b: [z.subtract(a, b)],
        "mul": lambda z, a, b: [z.multiply(a, b)],
        "complement": lambda z, a: [z.minus(z.modulus, a)],
        "square": lambda z, a: [z.reduce(z.square(a))],
        "cross": lambda z, a, b, c, d: [z.reduce(z.subtract(z.product(a, b), z.product(c, d)))],
    },
    2: {
        "add": lambda z, a0, a1, b0, b1: [z.add(a0, b0), z.add(a1, b1)],
        "sub": lambda z, a0, a1, b0, b1: [z.subtract(a0, b0), z.subtract(a1, b1)],
        "mul": _quadratic_multiply,
        "square": _quadratic_square,
    },
}
"""By the field's degree. A formula takes the components of its operands, and returns those of its result."""


def component_count(formula: Formula) -> int:
    return formula.__code__.co_argcount - 1
