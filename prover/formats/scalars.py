"""Arrays of scalars: to and from integers, and their range check."""

import functools
from collections.abc import Iterable

import numpy as np

from field.parameters import DEFAULT_CURVE, SCALAR_BYTES, SCALAR_LIMBS, Curve
from prover.files.parts import in_parts
from prover.files.source import AnyPath, file_error
from prover.formats.data import Limbs

_CHECK_CHUNK = 1 << 18


def limbs_from_ints(values: Iterable[int]) -> Limbs:
    """Values must lie in 0 .. 2^256 - 1, and are not reduced."""
    packed = bytearray().join(value.to_bytes(SCALAR_BYTES, "little") for value in values)
    return np.frombuffer(packed, np.uint64).reshape(-1, SCALAR_LIMBS)


def ints_from_limbs(values: Limbs) -> list[int]:
    if not values[:, 1:].any():  # where there are many, they are often bits
        return list(values[:, 0].tolist())
    each = np.frombuffer(values.tobytes(), f"V{SCALAR_BYTES}").tolist()
    return [int.from_bytes(value, "little") for value in each]


@functools.cache
def _modulus_limbs(curve: Curve) -> Limbs:
    return limbs_from_ints([curve.r]).ravel()


def first_unreduced(values: Limbs, curve: Curve = DEFAULT_CURVE) -> int | None:
    """The index of the first value that is r or more."""
    found = in_parts(
        functools.partial(_first_unreduced_within, values, _modulus_limbs(curve)), len(values), SCALAR_BYTES
    )
    return next((index for index in found if index is not None), None)


def _first_unreduced_within(values: Limbs, modulus: Limbs, start: int, stop: int) -> int | None:
    for first in range(start, stop, _CHECK_CHUNK):
        chunk = values[first : min(stop, first + _CHECK_CHUNK)]
        # The top limb settles all but values next to r, such as -1.
        if chunk[:, -1].max() < modulus[-1]:
            continue
        suspects = np.flatnonzero(chunk[:, -1] >= modulus[-1])
        unreduced = np.ones(len(suspects), np.bool_)
        for limb, bound in zip(chunk[suspects].T, modulus, strict=True):
            unreduced = (limb > bound) | ((limb == bound) & unreduced)
        if unreduced.any():
            return first + int(suspects[unreduced.argmax()])
    return None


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
