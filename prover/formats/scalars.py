"""Arrays of scalars: to and from integers, and their range check."""

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from field.parameters import SCALAR_BYTES, SCALAR_LIMBS, Curve
from prover.files.parts import in_parts
from prover.files.source import AnyPath, file_error
from prover.formats.data import Limbs

_CHECK_CHUNK = 1 << 18


def limbs_from_ints(values: Iterable[int]) -> Limbs:
    """Values must lie in 0 .. 2^256 - 1, and are not reduced."""
    packed = bytearray().join(value.to_bytes(SCALAR_BYTES, "little") for value in values)
    return np.frombuffer(packed, np.uint64).reshape(-1, SCALAR_LIMBS)


def limbs_from_words(words: ArrayLike) -> Limbs:
    """From integers in 0 .. 2^64 - 1, in any shape."""
    limbs = np.zeros((*np.shape(words), SCALAR_LIMBS), np.uint64)
    limbs[..., 0] = words
    return limbs


def ints_from_limbs(values: Limbs) -> list[int]:
    if not values[:, 1:].any():  # where there are many, they are often bits
        return list(values[:, 0].tolist())
    each = np.frombuffer(values.tobytes(), f"V{SCALAR_BYTES}").tolist()
    return [int.from_bytes(value, "little") for value in each]


@functools.cache
def _modulus_limbs(curve: Curve) -> Limbs:
    return limbs_from_ints([curve.r]).ravel()


def unreduced(values: Limbs, curve: Curve) -> NDArray[np.bool_]:
    """Whether each scalar along the last axis is r or more."""
    modulus = _modulus_limbs(curve)
    found = np.array(values[..., -1] >= modulus[-1])  # The top limb settles all but values next to r, such as -1.
    if found.any():
        is_larger = np.True_
        for limb, bound in zip(values[found].T, modulus, strict=True):
            is_larger = (limb > bound) | ((limb == bound) & is_larger)
        found[found.copy()] = is_larger
    return found


def first_unreduced(values: Limbs, curve: Curve) -> int | None:
    """The index of the first value that is r or more."""

    def first_within(start: int, stop: int) -> int | None:
        for first in range(start, stop, _CHECK_CHUNK):
            chunk = values[first : min(stop, first + _CHECK_CHUNK)]
            if chunk[:, -1].max() >= _modulus_limbs(curve)[-1] and (found := unreduced(chunk, curve)).any():
                return first + int(found.argmax())
        return None

    return next((index for index in in_parts(first_within, len(values), SCALAR_BYTES) if index is not None), None)


def require_shape(values: Limbs, count: int) -> None:
    """Guard against a caller's mistake: reading into a wrong buffer would misplace values silently."""
    if values.shape != (count, SCALAR_LIMBS) or values.dtype != np.uint64:
        raise ValueError(f"expected uint64 of shape ({count}, {SCALAR_LIMBS}), not {values.dtype} of {values.shape}")


def witness_flaw(witness: Limbs, curve: Curve) -> str | None:
    """Why these values cannot be a witness of any circuit."""
    if (wire := first_unreduced(witness, curve)) is not None:
        return f"the value of wire {wire} is not below the modulus r"
    return None if witness[0].tolist() == [1, 0, 0, 0] else "wire 0 is not 1, as the constant wire must be"


def check_witness(name: AnyPath, witness: Limbs, curve: Curve) -> None:
    if flaw := witness_flaw(witness, curve):
        raise file_error(name, flaw, f"compute the witness again, as plain values (not Montgomery form) for {curve}")


def check_side(name: AnyPath, side: str, rows: Limbs, curve: Curve) -> None:
    if (row := first_unreduced(rows, curve)) is not None:
        raise file_error(name, f"row {row} of array {side} is not below the modulus r", "make the assignment again")
