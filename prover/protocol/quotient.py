"""From the evaluations a, b and c to the scalars of the H query, in each convention's basis. Both take six NTTs.

Values are plain throughout. A product of two plain values comes out divided by the Montgomery radix, which a later
scale factor undoes.
"""

import abc
from contextlib import AbstractContextManager
from typing import Protocol

from field import Fr, vectors
from field.device.base import DeviceArray, Stream
from field.parameters import R
from ntt.domain import root_of_unity
from ntt.transform import Transform, bit_reverse
from prover.formats.convention import BELLMAN, SNARKJS, Convention


class Evaluations(Protocol):
    """Hands out vectors when they are asked for, so that each can arrive late and few need to exist at once."""

    def take(self, side: str) -> DeviceArray:
        """ "a", "b" or "c", in that order, padded with zeros to the domain."""

    def release(self, vector: DeviceArray) -> None: ...

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Names the work enqueued inside it."""


class Quotient(abc.ABC):
    generator: int
    """Whose powers are the roots of unity."""
    reads_c: bool
    """If not, the vector taken as "c" is only used as room."""
    least_vectors: int
    TRANSFORMS = 4
    """The most transforms whose tables a convention keeps."""

    def __init__(self, stream: Stream, log_size: int, shift: int) -> None:
        self._log_size, self._root = log_size, root_of_unity(log_size, self.generator)
        self._interpolate_and_shift = Transform(
            stream, Fr, log_size, pow(self._root, -1, R), shift, pow(2, -log_size, R)
        )
        self._evaluate = Transform(stream, Fr, log_size, self._root)

    def _move_to_coset(self, stream: Stream, sides: Evaluations, side: str, values: DeviceArray) -> None:
        with sides.stage(f"NTTs {side}"):
            self._interpolate_and_shift.to_reversed(stream, values)
            self._evaluate.to_natural(stream, values)

    @abc.abstractmethod
    def compute(self, stream: Stream, sides: Evaluations) -> DeviceArray:
        """Returns the vector that was "a", having released the others."""


class BellmanQuotient(Quotient):
    """H is in the monomial basis: the scalars are the coefficients of h = (a b - c) / (X^n - 1).

    On the coset of g, a b interpolates to c + (g^n - 1) h. So c is only interpolated, and never moves to the coset.
    """

    generator, reads_c, least_vectors = BELLMAN.root_generator, True, 2

    def __init__(self, stream: Stream, log_size: int) -> None:
        super().__init__(stream, log_size, shift=self.generator)
        inverse_root, scale = (
            pow(self._root, -1, R),
            pow(2**log_size * (pow(self.generator, 2**log_size, R) - 1), -1, R),
        )
        self._interpolate_product = Transform(
            stream, Fr, log_size, inverse_root, pow(self.generator, -1, R), scale * Fr.radix
        )
        self._interpolate_c = Transform(stream, Fr, log_size, inverse_root, scale=scale)

    def compute(self, stream: Stream, sides: Evaluations) -> DeviceArray:
        self._move_to_coset(stream, sides, "a", a := sides.take("a"))
        self._move_to_coset(stream, sides, "b", b := sides.take("b"))
        with sides.stage("NTT ab"):
            vectors.multiply(stream, a, a, b)
            sides.release(b)
            self._interpolate_product.to_reversed(stream, a)
        c = sides.take("c")
        with sides.stage("NTT c"):
            self._interpolate_c.to_reversed(stream, c)
            vectors.subtract(stream, a, a, c)
            sides.release(c)
            bit_reverse(stream, a, self._log_size)
        return a


class SnarkjsQuotient(Quotient):
    """H is in a Lagrange basis that includes the division: the scalars are the values of a b - c at the odd powers of
    the root of order 2n. The key has no matrix C, so c is taken to be a b on the domain."""

    generator, reads_c, least_vectors = SNARKJS.root_generator, False, 3

    def __init__(self, stream: Stream, log_size: int) -> None:
        super().__init__(stream, log_size, shift=root_of_unity(log_size + 1, self.generator))
        self._radix = stream.to_device(Fr, Fr.pack([Fr.radix]))

    def compute(self, stream: Stream, sides: Evaluations) -> DeviceArray:
        a, b, c = (sides.take(side) for side in "abc")
        with sides.stage("c = ab"):
            vectors.multiply(stream, c, a, b)
        for side, values in zip("abc", (a, b, c), strict=True):
            self._move_to_coset(stream, sides, side, values)
        with sides.stage("ab - c"):
            vectors.multiply(stream, a, a, b)
            vectors.subtract(stream, a, a, c)
            vectors.multiply(stream, a, a, self._radix)
        sides.release(b)
        sides.release(c)
        return a


QUOTIENTS: dict[Convention, type[BellmanQuotient | SnarkjsQuotient]] = {
    BELLMAN: BellmanQuotient,
    SNARKJS: SnarkjsQuotient,
}
