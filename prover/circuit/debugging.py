"""What a circuit can tell its author: which constraint fails and why, and which variables nothing binds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from field.parameters import DEFAULT_CURVE, Curve
from prover.circuit.linear import signed
from prover.circuit.rows import row_value
from prover.circuit.signals import Signal
from prover.circuit.sources import Source, place_of, quoted, words_in
from prover.circuit.templates import Template
from prover.errors import InputError
from prover.formats.data import Limbs
from prover.formats.scalars import ints_from_limbs
from prover.r1cs.layout import Wires
from prover.r1cs.structure import Structure

_WIRES_SHOWN = 6


@dataclass(frozen=True)
class Failure:
    """A constraint that a witness breaks: a * b is not c. The values come from the witness, and may be secret."""

    index: int
    name: str
    a: int
    b: int
    c: int
    source: Source = field(default=(), compare=False)
    """The file and line that made the constraint, then those of its callers."""
    values: Mapping[str, int] = field(default_factory=dict, compare=False)
    """The first few inputs and outputs that are in the constraint, or that its source lines name."""
    curve: Curve = field(default=DEFAULT_CURVE, compare=False, repr=False)

    def __str__(self) -> str:
        a, b, c = (signed(value, self.curve) for value in (self.a, self.b, self.c))
        return f"constraint {self.index} ({self.name}) fails: a * b != c for a = {a}, b = {b}, c = {c}"

    @property
    def explanation(self) -> str:
        """The failure, then a line for the inputs and outputs in it, and one for each line of its source."""
        values = ", ".join(f"{name} = {signed(value, self.curve)}" for name, value in self.values.items())
        return "\n  ".join([str(self), *([f"with {values}"] if values else []), *quoted(self.source)])


@dataclass(frozen=True, eq=False, repr=False)
class ConstraintNames:
    """Each constraint's name, by index. A template's names are kept once for all its copies."""

    template: Template

    def __len__(self) -> int:
        return self.template.row_count

    def __getitem__(self, index: int) -> str:
        return self.template.label_of(range(len(self))[index])[0]

    def __repr__(self) -> str:
        return f"<the names of {len(self):,} constraints>"


def failure_at(
    row: int, witness: Limbs, structure: Structure, template: Template, signals: Mapping[str, Signal]
) -> Failure:
    sides, curve = [structure.side_rows(side, row, row + 1) for side in "abc"], structure.curve
    a, b, c = (
        row_value(ints_from_limbs(structure.coefficients[side.coefficient_ids]), witness[side.wires], curve.r)
        for side in sides
    )
    name, source = template.label_of(row)
    named = dict(_named(np.concatenate([side.wires for side in sides]), signals))
    # A constraint deep in a gadget holds none of the user's own values, but the line that called the gadget does.
    for word in words_in(source):
        if word in signals and signals[word].wires.size <= _WIRES_SHOWN:
            named.update(_named(signals[word].wires, {word: signals[word]}))
    values = dict(zip(named.values(), ints_from_limbs(witness[list(named)]), strict=True))
    return Failure(row, name, a, b, c, source, dict(list(values.items())[:_WIRES_SHOWN]), curve)


def check_bound(template: Template, signals: Mapping[str, Signal]) -> None:
    """Refuses a hint or an input that no constraint binds."""
    inputs = [signal.wires.ravel() for signal in signals.values() if signal.role != "public output"]
    outputs = [signal.wires.ravel() for signal in signals.values() if signal.role == "public output"]
    unbound = template.unbound
    if outputs:  # publishing an input binds it, but a hint is then still anyone's choice
        free = template.unbound_without(_rows_of_outputs(template, np.concatenate(outputs)))
        unbound = np.union1d(unbound, np.setdiff1d(free, np.concatenate([*inputs, *outputs])))
    if not len(unbound):
        return
    named = dict(_named(unbound[:_WIRES_SHOWN], signals))
    shown = [
        f"input {named[wire]}" if wire in named else f"the hint at {place_of(template.hint_source(wire))}"
        for wire in unbound[:_WIRES_SHOWN].tolist()
    ]
    more = f" and {len(unbound) - len(shown):,} more" * (len(unbound) > len(shown))
    raise InputError(
        f"no constraint binds {', '.join(dict.fromkeys(shown))}{more}: the circuit holds for any value there; "
        "if that is meant, say so with system.enforce(value, 0, 0)"
    )


def _rows_of_outputs(template: Template, outputs: Wires) -> NDArray[np.bool_]:
    """For each of the circuit's own rows, whether it makes a value public. No other row names an output."""
    c, rows = template.rows.matrices["c"], np.zeros(len(template.label_ids), np.bool_)
    rows[np.searchsorted(c.row_starts, np.flatnonzero(np.isin(c.wires, outputs)), side="right") - 1] = True
    return rows


def _named(wires: Wires, signals: Mapping[str, Signal]) -> Iterator[tuple[int, str]]:
    """Some of the wires that are inputs or outputs, with names such as "path[3][1]"."""
    for name, signal in signals.items():
        indices: Sequence[Sequence[int]] = np.argwhere(np.isin(signal.wires, wires))[:_WIRES_SHOWN].tolist()
        for index in indices:
            yield int(signal.wires[tuple(index)]), name + "".join(f"[{i}]" for i in index)
