"""circomlib's Poseidon, at three constraints for each S-box of a variable."""

from collections.abc import Iterable, Sequence

from prover.circuit.linear import LinearCombination, Operand, operands
from prover.circuit.plain.poseidon_hash import circomlib_rounds
from prover.circuit.tracing import template
from prover.errors import InputError


def poseidon(values: Iterable[Operand]) -> LinearCombination:
    """The hash of 1 to 16 values."""
    if not isinstance(values, Iterable):
        raise InputError(f"Poseidon takes a list of values, not {type(values).__name__}")
    return _poseidon(operands(*values))


@template
def _poseidon(values: list[LinearCombination]) -> LinearCombination:
    state = [LinearCombination.of(0), *values]
    return circomlib_rounds(len(values)).permute(state, lambda value, key: value**5 + key, dot)[0]


def dot(weights: Sequence[int], values: Sequence[Operand]) -> LinearCombination:
    return LinearCombination.weighted_sum(zip(weights, values, strict=True))
