"""One of two values, of any kind."""

import functools
from typing import Any

from prover.circuit.gadgets import boolean
from prover.circuit.gadgets.arithmetic import choose
from prover.circuit.gadgets.boolean import Boolean, require_booleans
from prover.circuit.gadgets.edwards import EdwardsPoint
from prover.circuit.gadgets.word import Word
from prover.circuit.linear import operands
from prover.errors import InputError


def select(condition: Boolean, if_true: Any, if_false: Any) -> Any:
    """Between field values, Booleans, words, points, or lists of them. Each value or bit takes a constraint."""
    require_booleans([condition])
    if isinstance(if_true, list | tuple) or isinstance(if_false, list | tuple):
        if not all(isinstance(each, list | tuple) for each in (if_true, if_false)) or len(if_true) != len(if_false):
            raise InputError("select takes two lists of one length, or two single values")
        return [select(condition, *pair) for pair in zip(if_true, if_false, strict=True)]
    if isinstance(if_true, Boolean) and isinstance(if_false, Boolean):
        return boolean.select(condition, if_true, if_false)
    if isinstance(if_true, Word) and isinstance(if_false, Word):
        return Word.bitwise(functools.partial(boolean.select, condition), if_true, if_false)
    if isinstance(if_true, EdwardsPoint):
        other = if_true.alike(if_false)
        return EdwardsPoint.unchecked(other.edwards, *select(condition, (if_true.x, if_true.y), (other.x, other.y)))
    return choose(*operands(condition, if_true, if_false, signed=True))
