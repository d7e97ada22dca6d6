"""The points at which an NTT evaluates."""

import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex

from field.arrays.elements import FieldVector, vector_over
from field.device import get_device
from field.device.base import Device
from field.fields import fields_of
from field.parameters import DEFAULT_CURVE, Curve, curve_named
from field.values.scalar import Scalar, abbreviate
from ntt.domain import check_root, root_of_unity
from ntt.one_call import as_vector, nonzero, ntt


class Domain:
    """The points shift * root^j for j = 0 .. size - 1: the roots of unity of a power of two, or a coset of them."""

    def __init__(
        self,
        size: int,
        shift: SupportsIndex = 1,
        *,
        root: SupportsIndex | None = None,
        curve: str | Curve = DEFAULT_CURVE,
        device: str | Device = "auto",
    ) -> None:
        if (size := operator.index(size)) < 1 or size.bit_count() != 1:
            raise ValueError(f"a domain's size is a power of two, such as {1 << max(0, size).bit_length()}, not {size}")
        self.size = size
        self.curve = curve_named(curve)
        self.device = get_device(device)
        self.field = fields_of(self.curve).Fr
        log_size = size.bit_length() - 1
        root = root_of_unity(log_size, curve=self.curve) if root is None else nonzero("root", root, self.field)
        check_root(root, log_size, self.curve.r)
        self.root: Scalar = self.field(root)
        self.shift: Scalar = self.field(nonzero("shift", shift, self.field))

    def coset(self, shift: SupportsIndex | None = None) -> "Domain":
        """This domain times `shift`. The default is arkworks', whose coset shares no point with the roots of unity."""
        shift = self.curve.root_generator if shift is None else nonzero("shift", shift, self.field)
        return Domain(self.size, self.shift * shift, root=self.root, curve=self.curve, device=self.device)

    def points(self) -> FieldVector:
        return vector_over(self.field).powers(self.root, self.size, device=self.device) * self.shift

    def ntt(self, coefficients: Any, *, inverse: bool = False) -> Any:
        """`ntt` on this domain, of scalars or of points."""
        vector = as_vector(coefficients, self.curve, self.device)
        if len(vector) != self.size:
            raise ValueError(f"lengths differ: {len(vector)} values for a domain of {self.size} points")
        return ntt(vector, inverse=inverse, coset=self.shift, root=self.root)

    def vanishing_at(self, point: SupportsIndex) -> Scalar:
        """point^size - shift^size, which is zero on the domain."""
        return self.field(point) ** self.size - self.shift**self.size

    def lagrange_at(self, point: SupportsIndex) -> FieldVector:
        """The value there of each polynomial that is 1 at one of the domain's points and 0 at the others."""
        powers = vector_over(self.field).powers(self.field(point) / self.shift, self.size, device=self.device)
        return ntt(powers, inverse=True, root=self.root, out=powers)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Scalar:
        return self.shift * self.root ** range(self.size)[operator.index(index)]

    def __iter__(self) -> Iterator[Scalar]:
        return iter(self.points())

    def __contains__(self, point: SupportsIndex) -> bool:
        return not self.vanishing_at(point)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Domain) and (self.root, self.shift) == (other.root, other.shift)

    def __hash__(self) -> int:
        return hash((self.root, self.shift))

    def __repr__(self) -> str:
        return f"Domain({self.size}, shift={abbreviate(self.shift)}, curve={self.curve.name!r})"
