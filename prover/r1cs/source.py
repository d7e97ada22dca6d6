"""The forms in which a caller may give a circuit."""

import os
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from prover.errors import InputError
from prover.files.source import Source
from prover.formats.data import Constraints
from prover.formats.iden3.r1cs import read_r1cs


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


def name_of_circuit(circuit: CircuitSource) -> str:
    return os.fspath(circuit) if isinstance(circuit, str | os.PathLike) else "the circuit"


def rereader(circuit: CircuitSource) -> Callable[[], Constraints | None]:
    """What gives the constraints later, with no need to hold a file's meanwhile. None means that it has changed."""
    if not isinstance(circuit, str | os.PathLike):
        return lambda: constraints_of(circuit)
    original = Source.at(os.path.abspath(circuit))

    def read() -> Constraints | None:
        try:
            return read_r1cs(original.path) if Source.at(original.path) == original else None
        except InputError:
            return None

    return read
