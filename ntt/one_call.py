"""The NTT of a vector, in natural order."""

import functools
import operator
from typing import TypeVar, cast

from field.arrays.elements import FieldVector, is_scalar_vector
from field.arrays.storage import working_on
from field.device.base import Device
from field.fields import FieldType
from ntt.domain import root_of_unity
from ntt.transform import Transform, bit_reverse

Scalars = TypeVar("Scalars", bound=FieldVector)


def ntt(values: Scalars, *, inverse: bool = False, coset: int = 1, root: int | None = None) -> Scalars:
    """Evaluates the polynomial with these n coefficients at coset * root^j, for j = 0 .. n - 1, into a new vector.
    With `inverse` it interpolates instead. Both sides are in natural order, and n is a power of two.

    The root is `root_of_unity(log n)` by default, as in bellman and arkworks. snarkjs has `root_of_unity(log n, 5)`.
    """
    if not is_scalar_vector(cast(object, values)):
        raise TypeError(f"ntt takes an FrVector, not {type(values).__name__}")
    if len(values).bit_count() != 1:
        raise ValueError(f"an NTT takes a power of two of values, not {len(values)}: pad them with zeros")
    field, log_size = values.field, len(values).bit_length() - 1
    root = root_of_unity(log_size, curve=field.curve) if root is None else _constant("root", root, field)
    transform = _transform(values.device, field, log_size, root, _constant("coset", coset, field), bool(inverse))
    result = values.copy()
    with working_on(values.device) as stream:
        if inverse:
            transform.to_reversed(stream, result._array)
        bit_reverse(stream, result._array, log_size)
        if not inverse:
            transform.to_natural(stream, result._array)
    return result


def _constant(name: str, value: int, field: FieldType) -> int:
    if isinstance(value, bool) or not 0 < operator.index(value) < field.modulus:
        raise ValueError(f"{name} is a nonzero element of Fr: an integer from 1 to r - 1")
    return operator.index(value)


@functools.lru_cache(maxsize=4)
def _transform(device: Device, field: FieldType, log_size: int, root: int, shift: int, inverse: bool) -> Transform:
    """Making the tables takes longer than using them, so those of a round trip through a coset are kept."""
    with working_on(device) as stream:
        return (Transform.inverse if inverse else Transform)(stream, field, log_size, root, shift)
