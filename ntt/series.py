"""Products and quotients of vectors of coefficients, lowest first, in n log n steps."""

import numpy as np

from field.arrays.elements import FieldVector
from field.arrays.storage import working_on
from ntt.one_call import cached_transform


def resized(coefficients: FieldVector, length: int) -> FieldVector:
    """A copy that is cut short, or padded with zeros."""
    result = coefficients.zeros(length, device=coefficients.device)
    kept = min(length, len(coefficients))
    result[:kept] = coefficients[:kept]
    return result


def resized_runs(runs: FieldVector, width: int, new_width: int, skip: int = 0) -> FieldVector:
    """The same for many polynomials end to end, each without its first `skip` coefficients."""
    columns = np.arange(skip, skip + new_width)
    places = np.where(columns < width, np.arange(0, len(runs), width)[:, None] + columns, len(runs))
    return resized(runs, len(runs) + 1)[places.ravel()]


def transformed(runs: FieldVector, width: int, inverse: bool = False) -> FieldVector:
    """In place, each run's values in bit-reversed order, which serves a product as well as any; or back."""
    transform = cached_transform(runs.device, runs.field, width.bit_length() - 1, None, 1, inverse)
    with working_on(runs.device, runs._array) as stream:
        (transform.to_natural if inverse else transform.to_reversed)(stream, runs._array)
    return runs


def product(a: FieldVector, b: FieldVector) -> FieldVector:
    if min(len(a), len(b)) < 2:
        return a * b if len(a) and len(b) else a[:0]
    length = len(a) + len(b) - 1
    size = 1 << (length - 1).bit_length()
    values = transformed(resized(a, size), size) * transformed(resized(b, size), size)
    return transformed(values, size, inverse=True)[:length]


def reciprocal(series: FieldVector, length: int) -> FieldVector:
    """1 / series modulo x^length, by Newton's iteration."""
    result = series[:1].inverse()
    while len(result) < length:
        known = min(length, 2 * len(result))
        error = resized(product(series[:known], result), known)[len(result) :]
        result = result.concatenate([result, -product(result, error)[: len(error)]])
    return result


def quotient(dividend: FieldVector, divisor: FieldVector) -> FieldVector:
    """With both reversed, it is the start of a quotient of series. The divisor's last coefficient is not zero."""
    length = len(dividend) - len(divisor) + 1
    if length < 1:
        return dividend[:0]
    return product(dividend[-length:][::-1], reciprocal(divisor[::-1], length))[:length][::-1]
