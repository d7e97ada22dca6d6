"""circomlib's Poseidon.

Its constants were drawn for BN254. Compiled for another prime, circomlib reads the same integers in that field, and so
does this.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import Any, SupportsIndex

from field.parameters import BN254, DEFAULT_CURVE, Curve, curve_named
from field.values.scalar import integer_in
from prover.circuit.plain.poseidon_rounds import Rounds, dot_product, grain_numbers, round_keys
from prover.errors import InputError

_PARTIAL_ROUNDS = 56, 57, 56, 60, 60, 63, 64, 63, 60, 66, 60, 65, 70, 60, 64, 68
"""For 1 to 16 inputs."""


@functools.cache
def circomlib_rounds(inputs: int) -> Rounds:
    if not 1 <= inputs <= len(_PARTIAL_ROUNDS):
        raise InputError(f"Poseidon takes 1 to {len(_PARTIAL_ROUNDS)} values, not {inputs}")
    width = inputs + 1
    partial = _PARTIAL_ROUNDS[inputs - 1]
    r = BN254.r
    numbers = grain_numbers(0, r.bit_length(), width, partial)
    keys = round_keys(numbers, width, partial, r)
    xs, ys = (list(itertools.islice(numbers, width)) for _ in range(2))
    return Rounds.optimised(keys, tuple(tuple(pow(x + y, -1, r) for y in ys) for x in xs), r)


def poseidon(values: Iterable[SupportsIndex], curve: Curve | str = DEFAULT_CURVE) -> int:
    """The hash of 1 to 16 integers below r."""
    if not isinstance(values, Iterable):
        raise InputError(f"Poseidon takes a list of values, not {type(values).__name__}")
    r = curve_named(curve).r
    state = [0, *(reduced(value, r, f"value {index}") for index, value in enumerate(values))]
    dot = functools.partial(dot_product, modulus=r)
    return int(circomlib_rounds(len(state) - 1).permute(state, lambda value, key: pow(value, 5, r) + key, dot)[0])


def reduced(value: Any, modulus: int, what: str) -> int:
    """Reducing it here would let two values have one hash."""
    try:
        integer = integer_in(value, modulus)
    except TypeError:
        raise InputError(f"{what} must be an integer or a scalar of this curve, not {type(value).__name__}") from None
    if not 0 <= integer < modulus:
        raise InputError(f"{what} is outside 0 .. r - 1: reduce it modulo r if that is meant")
    return integer
