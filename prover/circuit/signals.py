"""A circuit's named inputs and outputs, and their values in a witness."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from field.parameters import SCALAR_LIMBS, Curve
from field.values.scalar import Scalar
from prover.circuit.linear import require_field
from prover.errors import InputError
from prover.formats.data import Limbs
from prover.formats.scalars import first_unreduced, ints_from_limbs, limbs_from_ints, limbs_from_words
from prover.r1cs.layout import Wires

Role = Literal["public input", "public output", "private input"]
Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Signal:
    name: str
    role: Role
    wires: Wires
    """In the signal's shape."""

    def encode(self, values: Any, curve: Curve) -> Limbs:
        """A row of limbs for each wire, from an integer, nested sequences of them, bytes, an integer array or limbs."""
        what = f"input {self.name!r}"
        out_of_range = f"{what} has a value outside 0 .. r - 1: reduce it modulo r if that is meant"
        if isinstance(values, np.ndarray) and values.dtype.kind in "biu" and values.shape == self.wires.shape:
            if (values < 0).any():
                raise InputError(out_of_range)
            return limbs_from_words(values.ravel())
        as_limbs = np.dtype(np.uint64), (*self.wires.shape, SCALAR_LIMBS)
        if isinstance(values, np.ndarray) and (values.dtype, values.shape) == as_limbs:
            if first_unreduced(limbs := values.reshape(-1, SCALAR_LIMBS), curve) is not None:
                raise InputError(out_of_range)
            return limbs
        flat = flatten(values, self.wires.shape, what)
        for value in flat:
            require_field(value, curve, what)
            if not isinstance(value, int | np.integer | np.bool_ | Scalar):
                raise InputError(f"{what} takes integers in shape {self.wires.shape}, not {type(value).__name__}")
            if not 0 <= int(value) < curve.r:
                raise InputError(out_of_range)
        return limbs_from_ints(map(int, flat))

    def read(self, witness: Limbs) -> Any:
        return nest(ints_from_limbs(witness[self.wires.ravel()]), self.wires.shape)

    def __repr__(self) -> str:
        return f"{self.role} {self.name}{list(self.wires.shape) or ''}"


def inputs_named(signals: Mapping[str, Signal], values: Mapping[str, Any]) -> list[Signal]:
    """The input signals, given that `values` names each of them and nothing else."""
    if not isinstance(values, Mapping):
        raise InputError(f"inputs must be a dict from names to values, not {type(values).__name__}")
    inputs = {name: signal for name, signal in signals.items() if signal.role != "public output"}
    if unknown := [name for name in values if name not in inputs]:
        raise InputError(f"the circuit has no input {unknown[0]!r}: its inputs are {list(inputs)}")
    if missing := [name for name in inputs if name not in values]:
        raise InputError(f"input {missing[0]!r} is missing")
    return list(inputs.values())


def checked_shape(shape: int | Shape, what: str) -> Shape:
    lengths = shape if isinstance(shape, tuple) else (shape,)
    return tuple(checked_count(length, f"a length of {what}") for length in lengths)


def checked_count(count: object, what: str) -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"{what} must be a positive integer, not {count!r}")
    return int(count)


def _is_sequence(values: Any) -> bool:
    return isinstance(values, list | tuple | range | bytes | bytearray) or bool(getattr(values, "ndim", 0))


def shape_of(values: Any) -> Shape:
    """Judged by first entries alone: `flatten` checks the rest."""
    return (len(values), *shape_of(values[0])) if _is_sequence(values) and len(values) else ()


def flatten(values: Any, shape: Shape, what: str) -> list[Any]:
    level = [values]
    for length in shape:
        for entry in level:
            if not _is_sequence(entry) or len(entry) != length:
                found = f"has {len(entry):,}" if _is_sequence(entry) else f"has one {type(entry).__name__}"
                raise InputError(f"{what} must have shape {shape}, but {found} in place of {length:,} entries")
        level = [value for entry in level for value in entry]
    return level


def nest(flat: list[Any], shape: Shape) -> Any:
    """The inverse of `flatten`."""
    for length in reversed(shape):
        flat = [flat[first : first + length] for first in range(0, len(flat), length)]
    return flat[0]
