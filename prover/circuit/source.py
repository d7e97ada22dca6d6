"""The forms in which a caller may give a circuit."""

import os
from typing import Protocol, runtime_checkable

from prover.errors import InputError
from prover.formats.data import Constraints
from prover.formats.r1cs import read_r1cs


@runtime_checkable
class _Compiled(Protocol):
    """A `Circuit`, whose module a proof from files need not import."""

    @property
    def constraints(self) -> Constraints: ...


CircuitSource = str | os.PathLike[str] | Constraints | _Compiled


def constraints_of(circuit: CircuitSource) -> Constraints:
    if isinstance(circuit, str | os.PathLike):
        return read_r1cs(circuit)
    constraints = circuit.constraints if isinstance(circuit, _Compiled) else circuit
    if not isinstance(constraints, Constraints):
        raise InputError(f"a circuit is the path of an .r1cs or a compiled Circuit, not {type(circuit).__name__}")
    return constraints
