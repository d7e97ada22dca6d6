"""The NTT of a vector, in natural order."""

import functools
import operator

from field.arrays.elements import FrVector
from field.arrays.storage import working_on
from field.device.base import Device
from field.parameters import R
from ntt.domain import root_of_unity
from ntt.transform import Transform, bit_reverse


def ntt(values: FrVector, *, inverse: bool = False, coset: int = 1, root: int | None = None) -> FrVector:
    """Evaluates the polynomial with these n coefficients at coset * root^j, for j = 0 .. n - 1, into a new vector.
    With `inverse` it interpolates instead. Both sides are in natural order, and n is a power of two.

    The root is 7^((r - 1) / n) by default, as in bellman and arkworks. snarkjs has `root_of_unity(log n, 5)`.
    """
    if not isinstance(values, FrVector):
        raise TypeError(f"ntt takes an FrVector, not {type(values).__name__}")
    if len(values).bit_count() != 1:
        raise ValueError(f"an NTT takes a power of two of values, not {len(values)}: pad them with zeros")
    log_size = len(values).bit_length() - 1
    root = root_of_unity(log_size) if root is None else _constant("root", root)
    transform = _transform(values.device, log_size, root, _constant("coset", coset), bool(inverse))
    result = values.copy()
    with working_on(values.device) as stream:
        if inverse:
            transform.to_reversed(stream, result._array)
        bit_reverse(stream, result._array, log_size)
        if not inverse:
            transform.to_natural(stream, result._array)
    return result


def _constant(name: str, value: int) -> int:
    if isinstance(value, bool) or not 0 < operator.index(value) < R:
        raise ValueError(f"{name} is a nonzero element of Fr: an integer from 1 to r - 1")
    return operator.index(value)


@functools.lru_cache(maxsize=4)
def _transform(device: Device, log_size: int, root: int, shift: int, inverse: bool) -> Transform:
    """Making the tables takes longer than using them, so those of a round trip through a coset are kept."""
    with working_on(device) as stream:
        return (Transform.inverse if inverse else Transform)(stream, log_size, root, shift)
