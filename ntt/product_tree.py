"""Evaluation and interpolation at any n points, in n log^2 n steps (Bostan, Lecerf and Schost, 2003).

A node of the tree is the product of 1 - x t over its points x, so a point 0 pads it for free. A level's nodes lie end
to end, with the left children in its first half, and go through each transform together.
"""

from field.arrays.elements import FieldVector
from ntt.series import product, reciprocal, resized, resized_runs, transformed


def _halves(level: FieldVector) -> tuple[FieldVector, FieldVector]:
    return level[: len(level) // 2], level[len(level) // 2 :]


def _widened_values(level: FieldVector, width: int) -> FieldVector:
    return transformed(resized_runs(level, width, 2 * width), 2 * width)


class ProductTree:
    def __init__(self, points: FieldVector) -> None:
        self._count = len(points)
        self._leaves = 1 << max(0, len(points) - 1).bit_length()
        level = resized_runs(-resized(points, self._leaves), 1, 2)
        level[1::2], level[::2] = level[::2], 1
        self._levels: list[tuple[int, FieldVector]] = []
        """From the leaves up: the most points of a node, and four times as many of each node's values."""
        for size in (1 << height for height in range(self._leaves.bit_length() - 1)):
            self._levels.append((size, values := _widened_values(level, 2 * size)))
            left, right = _halves(values)
            level = transformed(left * right, 4 * size, inverse=True)
        self._root = level[: self._count + 1]

    def vanishing(self) -> FieldVector:
        """The coefficients of the product of t - x."""
        return self._root[::-1]

    def evaluate(self, coefficients: FieldVector) -> FieldVector:
        """A node holds the inner products of the coefficients with t^j / node, for j from its size - 1 down to 0."""
        length = max(len(coefficients), self._leaves)
        reversed_coefficients = resized(coefficients, length)[::-1]
        level = product(reversed_coefficients, reciprocal(self._root, length))[length - self._leaves : length]
        for size, values in reversed(self._levels):
            parents = _widened_values(level, 2 * size)
            left, right = _halves(values)
            children = transformed(level.concatenate([parents * right, parents * left]), 4 * size, inverse=True)
            level = resized_runs(children, 4 * size, size, skip=size)
        return level[: self._count]

    def combine(self, weights: FieldVector) -> FieldVector:
        """The coefficients of the sum of weight * vanishing / (t - x)."""
        level = resized_runs(resized(weights, self._leaves), 1, 2)
        for size, values in self._levels:
            left, right = _halves(_widened_values(level, 2 * size))
            left_node, right_node = _halves(values)
            level = transformed(left * right_node + right * left_node, 4 * size, inverse=True)
        return level[: self._count][::-1]
