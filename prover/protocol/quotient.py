"""From the evaluations a, b and c to the scalars of the H query, on the device, in each convention's basis.

Values are plain throughout. A product of two plain values comes out divided by the Montgomery radix, which a later
scale factor undoes.
"""

import abc
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import ClassVar, Protocol

from field import vectors
from field.device.base import DeviceArray, Stream
from field.device.kernel import KernelFamily, kernel_over
from field.device.language import lanes, reverse_bits
from field.element import raw_element
from field.fields import SCALARS, ElementArray
from ntt.domain import root_of_unity
from ntt.transform import Transform, bit_reverse
from prover.protocol.key import KeyShape

_THREADS = 256

Evaluate = Callable[[str], DeviceArray]
"""Gives "a", "b" or "c", padded with zeros to the domain. A quotient asks late, so that few exist at once."""


class Workspace(Protocol):
    def spare(self) -> DeviceArray:
        """A vector of the domain's length, with nothing in it."""

    def release(self, vector: DeviceArray) -> None: ...

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Names the work enqueued inside it."""


class Quotient(abc.ABC):
    """Memory is planned, and uploads are ordered, by what a quotient declares here."""

    sides: ClassVar[str]
    """Those that it evaluates, in order."""
    spares: ClassVar[int] = 0
    """How many spare vectors it takes after them."""
    least_vectors: ClassVar[int]
    """How many vectors it holds at once."""
    transforms: ClassVar[int]
    """How many transforms' tables it keeps."""
    kernels: ClassVar[tuple[KernelFamily, ...]] = ()
    """Those of its own."""

    @abc.abstractmethod
    def __init__(self, stream: Stream, key: KeyShape) -> None: ...

    @abc.abstractmethod
    def compute(self, stream: Stream, evaluate: Evaluate, space: Workspace) -> DeviceArray:
        """Returns one of the vectors that it took, having released the others."""


class _ToCoset:
    """From a polynomial's values on the domain to its values on the coset `shift` times the domain."""

    def __init__(self, stream: Stream, key: KeyShape, shift: int) -> None:
        field = key.scalars
        r = key.curve.r
        inverse = pow(key.root, -1, r), shift, pow(key.domain_size, -1, r)
        self._interpolate_and_shift = Transform(stream, field, key.log_size, *inverse)
        self._evaluate = Transform(stream, field, key.log_size, key.root)

    def __call__(self, stream: Stream, space: Workspace, side: str, values: DeviceArray) -> DeviceArray:
        with space.stage(f"NTTs {side}"):
            self._interpolate_and_shift.to_reversed(stream, values)
            self._evaluate.to_natural(stream, values)
        return values


class MonomialQuotient(Quotient):
    """bellman's: the scalars are the coefficients of h = (a b - c) / (X^n - 1).

    On the coset of g, a b interpolates to c + (g^n - 1) h. So c is only interpolated, and never moves to the coset.
    """

    sides = "abc"
    least_vectors = 2
    transforms = 4

    def __init__(self, stream: Stream, key: KeyShape) -> None:
        field = key.scalars
        r = key.curve.r
        g = key.header.convention.root_generator
        n = key.domain_size
        self._log_size = key.log_size
        self._to_coset = _ToCoset(stream, key, g)
        inverse = stream, field, key.log_size, pow(key.root, -1, r)
        scale = pow(n * (pow(g, n, r) - 1), -1, r)
        self._interpolate_product = Transform(*inverse, pow(g, -1, r), scale * field.radix)
        self._interpolate_c = Transform(*inverse, scale=scale)

    def compute(self, stream: Stream, evaluate: Evaluate, space: Workspace) -> DeviceArray:
        a, b = (self._to_coset(stream, space, side, evaluate(side)) for side in "ab")
        with space.stage("NTT ab"):
            vectors.multiply(stream, a, a, b)
            space.release(b)
            self._interpolate_product.to_reversed(stream, a)
        c = evaluate("c")
        with space.stage("NTT c"):
            self._interpolate_c.to_reversed(stream, c)
            vectors.subtract(stream, a, a, c)
            space.release(c)
            bit_reverse(stream, a, self._log_size)
        return a


class OddLagrangeQuotient(Quotient):
    """snarkjs's: H is in a Lagrange basis that includes the division, so the scalars are the values of a b - c at the
    odd powers of the root of order 2n. The key has no matrix C, so c is taken to be a b on the domain."""

    sides = "ab"
    spares = 1
    least_vectors = 3
    transforms = 2

    def __init__(self, stream: Stream, key: KeyShape) -> None:
        self._to_coset = _ToCoset(stream, key, half_step(key))
        self._radix = stream.to_device(key.scalars, key.scalars.pack([key.scalars.radix]))

    def compute(self, stream: Stream, evaluate: Evaluate, space: Workspace) -> DeviceArray:
        a, b, c = evaluate("a"), evaluate("b"), space.spare()
        with space.stage("c = ab"):
            vectors.multiply(stream, c, a, b)
        for side, values in zip("abc", (a, b, c), strict=True):
            self._to_coset(stream, space, side, values)
        with space.stage("ab - c"):
            vectors.multiply(stream, a, a, b)
            vectors.subtract(stream, a, a, c)
            vectors.multiply(stream, a, a, self._radix)
        space.release(b)
        space.release(c)
        return a


@kernel_over(SCALARS, _THREADS)
def multiply_by_degree(block: int, coefficients: ElementArray, count: int, log_size: int) -> None:
    """Coefficient k times k, over the Montgomery radix, in each bit-reversed vector of 2^log_size."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        coefficients[i] *= raw_element(coefficients[i], (reverse_bits(i & (1 << log_size) - 1, log_size),))


class DerivativeQuotient(Quotient):
    """A derived key's. Differentiating a b - c = h (X^n - 1) gives n h = X (a' b + a b' - c') on the domain itself.

    The key's L holds what is linear in the witness: c', and the terms with the constant wire's share of a or b. So
    the scalar is zero in every row where the other wires leave both a and b at zero.
    """

    sides = "ab"
    spares = 1
    least_vectors = 3
    transforms = 2
    kernels = (multiply_by_degree,)

    def __init__(self, stream: Stream, key: KeyShape) -> None:
        field = key.scalars
        r = key.curve.r
        n = key.domain_size
        self._log_size = key.log_size
        scale = field.radix**2 * pow(n * n, -1, r)
        self._interpolate = Transform(stream, field, key.log_size, pow(key.root, -1, r), scale=scale)
        self._evaluate = Transform(stream, field, key.log_size, key.root)

    def _differentiate(self, stream: Stream, values: DeviceArray) -> None:
        self._interpolate.to_reversed(stream, values)
        stream.launch_over(multiply_by_degree[values.kind], len(values), values, len(values), self._log_size)
        self._evaluate.to_natural(stream, values)

    def compute(self, stream: Stream, evaluate: Evaluate, space: Workspace) -> DeviceArray:
        a, b, h = evaluate("a"), evaluate("b"), space.spare()
        with space.stage("a'b"):
            stream.copy(h, a)
            self._differentiate(stream, h)
            vectors.multiply(stream, h, h, b)
        with space.stage("ab'"):
            self._differentiate(stream, b)
            vectors.multiply(stream, b, b, a)
            vectors.add(stream, h, h, b)
        space.release(a)
        space.release(b)
        return h


def half_step(key: KeyShape) -> int:
    """The root of order 2n whose square generates the key's domain."""
    return root_of_unity(key.log_size + 1, key.header.convention.root_generator, key.curve)


def quotient_of(key: KeyShape) -> type[Quotient]:
    if key.derived:
        return DerivativeQuotient
    return MonomialQuotient if key.header.convention.h_basis == "monomial" else OddLagrangeQuotient
