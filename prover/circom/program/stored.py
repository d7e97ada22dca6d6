"""A linked witness program, and its bytes in the cache."""

import io
import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from field.parameters import SCALAR_LIMBS
from prover.circom.program import operations as op
from prover.formats.data import Limbs

MAX_SIGNALS = MAX_SLOTS = 1 << 27


class NoProgramError(Exception):
    """Why a circuit, or one path through it, has no program. It completes "The circuit ..."."""


@dataclass(frozen=True)
class Program:
    """Operands are slots: first the inputs, then the other variables, then the constants. It starts at instruction 0.

    A program that exists has no operand or target out of range. What depends on values is tested as it is played.
    """

    code: NDArray[np.uint32]
    constants: Limbs
    signals: NDArray[np.uint32]
    """The signal of each wire."""
    input_count: int
    variable_count: int
    messages: list[str]
    """What the circuit logs."""
    exceptions: list[str]
    """Beside a failed assert, what makes it leave a witness to the module."""

    def __post_init__(self) -> None:
        layouts = [(each.dtype, each.shape[1:]) for each in (self.code, self.constants, self.signals)]
        if layouts != [(np.uint32, (4,)), (np.uint64, (SCALAR_LIMBS,)), (np.uint32, ())] or not self._is_in_range():
            raise NoProgramError("has a damaged program")

    def _is_in_range(self) -> bool:
        kinds, targets = self.code[:, 0], self.code[:, 1]
        slot_count = self.variable_count + len(self.constants)
        return bool(
            0 <= self.input_count <= self.variable_count <= MAX_SLOTS
            and kinds[-1:].tolist() == [op.RETURN]
            and not np.isin(kinds, op.UNLINKED).any()
            and kinds.max() < op.MULTIPLY_ADD + slot_count
            and self.code[:, 2:].max() < slot_count
            and (targets[(kinds <= op.LAST_TO_WRITE) | (kinds >= op.MULTIPLY_ADD)] < self.variable_count).all()
            and (targets[(kinds > op.LAST_TO_WRITE) & (kinds <= op.LAST_TO_JUMP)] < len(self.code)).all()
            and (self.signals < MAX_SIGNALS).all()
        )

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        facts = [self.input_count, self.variable_count, self.messages, self.exceptions]
        file.write(json.dumps(facts).encode() + b"\n")
        for array in (self.code, self.constants, self.signals):
            np.save(file, array)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Program":
        file = io.BytesIO(content)
        facts = json.loads(file.readline())
        return cls(np.load(file), np.load(file), np.load(file), *facts)
