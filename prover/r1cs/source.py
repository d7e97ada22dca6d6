"""The forms in which a caller may give a circuit."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol, cast

from prover.errors import InputError
from prover.files.source import Source
from prover.formats.data import Constraints, Limbs
from prover.formats.iden3.r1cs import read_r1cs
from prover.r1cs.structure import Structure

_LEAST_STRUCTURED_ROWS, _LEAST_REUSE = 2**14, 8


class Compiled(Protocol):
    """A `Circuit`, whose module a proof from files need not import."""

    @property
    def structure(self) -> Structure: ...

    @property
    def constraints(self) -> Constraints: ...

    def witness(self, inputs: Mapping[str, Any]) -> Limbs: ...

    def pack(self, inputs: Mapping[str, Any]) -> Limbs: ...

    def explain(self, index: int, given: Mapping[str, Any] | Limbs | None = None) -> str: ...


CircuitSource = str | os.PathLike[str] | Constraints | Compiled
System = Constraints | Structure


def as_compiled(circuit: object) -> Compiled | None:
    return cast(Compiled, circuit) if isinstance(getattr(circuit, "structure", None), Structure) else None


def constraints_of(circuit: CircuitSource) -> Constraints:
    if isinstance(circuit, str | os.PathLike):
        return read_r1cs(circuit)
    constraints = getattr(circuit, "constraints", circuit)
    if not isinstance(constraints, Constraints):
        raise InputError(f"a circuit is the path of an .r1cs or a compiled Circuit, not {type(circuit).__name__}")
    return constraints


def system_of(circuit: CircuitSource) -> System:
    """A large circuit of many copies keeps its structure. For any other, flat matrices take fewer launches."""
    if compiled := as_compiled(circuit):
        structure = compiled.structure
        template_rows = sum(len(copies.rows.offsets) for copies in structure.copies)
        if structure.constraint_count >= max(_LEAST_STRUCTURED_ROWS, _LEAST_REUSE * template_rows):
            return structure
    return constraints_of(circuit)


def require_matrix_c(system: System) -> None:
    """The constraints in a .zkey lack it."""
    if isinstance(system, Constraints) and system.c is None:
        raise InputError("the circuit has no matrix C: give one from an .r1cs")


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
