"""Linear combinations gathered, one by one, into sparse matrices."""

from array import array
from collections.abc import Sequence

import numpy as np

from prover.circuit.linear import Terms
from prover.formats.data import MINUS_ONE_ID, PLUS_ONE_ID, Limbs, SparseMatrix
from prover.formats.scalars import ints_from_limbs


class Numbering(dict[int, int]):
    """Numbers each distinct key when it is first looked up."""

    def __missing__(self, key: int) -> int:
        self[key] = len(self)
        return self[key]


def coefficient_ids(modulus: int) -> Numbering:
    return Numbering({1: PLUS_ONE_ID, modulus - 1: MINUS_ONE_ID})


class Rows:
    def __init__(self, ids: Numbering) -> None:
        self._id_of = ids.__getitem__
        self._starts, self._wires, self._coefficient_ids = array("q", [0]), array("I"), array("I")

    def append(self, terms: Terms) -> int:
        """Returns the new row's index."""
        self._wires.extend(terms)
        self._coefficient_ids.extend(map(self._id_of, terms.values()))
        self._starts.append(len(self._wires))
        return len(self._starts) - 2

    def matrix(self) -> SparseMatrix:
        """The rows so far."""
        wires, ids = np.array(self._wires, np.uint32), np.array(self._coefficient_ids, np.uint32)
        return SparseMatrix(np.array(self._starts, np.int64), wires, ids)


def row_value(coefficients: Sequence[int], values: Limbs, modulus: int) -> int:
    pairs = zip(coefficients, ints_from_limbs(values), strict=True)
    return sum(coefficient * value for coefficient, value in pairs) % modulus
