"""Python integers as plain limbs. An error gives a value's position and never the value, which may be a secret."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.fields import FieldType
from field.values.fp2 import Fp2Value
from field.values.scalar import Scalar, integer_in


class UnreducedError(ValueError):
    def __init__(self, index: int, prime: FieldType) -> None:
        super().__init__(index, prime)
        self.index = index
        self.prime = prime

    def __str__(self) -> str:
        return f"value {self.index} is negative or not below the modulus of {self.prime}: pass reduce=True to reduce it"


def flatten(values: Iterable[Any], modulus: int | None = None, pairs: bool = False) -> list[int]:
    """The integers of some integers or scalars, or of pairs of them. A scalar must have the modulus, if it is given."""
    values = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if not pairs and set(map(type, values)) <= {int}:
        return values
    integers: list[int] = []
    for i, value in enumerate(values):
        if isinstance(value, Scalar | Fp2Value) and modulus not in (None, value.modulus):
            raise TypeError(f"value {i} belongs to another field: convert it with int(), or a vector with tolist()")
        try:
            if pairs and (not isinstance(value, tuple | list) or len(value) != 2):
                raise TypeError
            integers += [integer_in(part, modulus) for part in value] if pairs and modulus else [operator.index(value)]
        except TypeError:
            form = "a pair of integers" if pairs else "an integer"
            raise TypeError(f"value {i}, of type {type(value).__name__}, is not {form}") from None
    return integers


def plain_limbs(prime: FieldType, integers: list[int], reduce: bool = False, per_value: int = 1) -> NDArray[np.uint64]:
    if not reduce and integers and not 0 <= min(integers) <= max(integers) < prime.modulus:
        first = next(i for i, integer in enumerate(integers) if not 0 <= integer < prime.modulus)
        raise UnreducedError(first // per_value, prime)
    return prime.pack(integers, montgomery=False)
