"""Python integers as plain limbs. An error gives a value's position and never the value, which may be a secret."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.fields import FieldType
from field.values.scalar import Scalar

Shape = tuple[int, ...]
"""How a value nests its integers: () in a prime field, (2,) for Fp2 or G1, and (2, 2) for G2."""

_SHAPE_NAMES = {(): "an integer", (2,): "a pair of integers"}


class UnreducedError(ValueError):
    def __init__(self, index: int, prime: FieldType) -> None:
        super().__init__(index, prime)
        self.index, self.prime = index, prime

    def __str__(self) -> str:
        return f"value {self.index} is negative or not below the modulus of {self.prime}: pass reduce=True to reduce it"


def _integers_of(value: Any, shape: Shape, modulus: int | None) -> Iterator[int]:
    if not shape:
        if isinstance(value, Scalar) and modulus not in (None, value.modulus):
            raise TypeError
        yield operator.index(value)
        return
    if not isinstance(value, tuple | list) or len(value) != shape[0]:
        raise TypeError
    for part in value:
        yield from _integers_of(part, shape[1:], modulus)


def flatten(values: Iterable[Any], shape: Shape = (), modulus: int | None = None) -> list[int]:
    """A `Scalar` must have the modulus, if one is given."""
    values = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if not shape and set(map(type, values)) <= {int}:
        return values
    integers: list[int] = []
    for i, value in enumerate(values):
        try:
            integers += _integers_of(value, shape, modulus)
        except TypeError:
            if isinstance(value, Scalar) and not shape:
                raise TypeError(f"value {i} belongs to another field, {value.field_name}") from None
            raise TypeError(f"value {i}, of type {type(value).__name__}, is not {_SHAPE_NAMES[shape]}") from None
    return integers


def plain_limbs(prime: FieldType, integers: list[int], reduce: bool = False, per_value: int = 1) -> NDArray[np.uint64]:
    if not reduce and integers and not 0 <= min(integers) <= max(integers) < prime.modulus:
        first = next(i for i, integer in enumerate(integers) if not 0 <= integer < prime.modulus)
        raise UnreducedError(first // per_value, prime)
    return prime.pack(integers, montgomery=False)
