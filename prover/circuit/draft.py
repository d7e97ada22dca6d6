"""A template being written: wires, rows and placed templates in the order of their making, as plain numbers."""

from array import array
from collections import Counter
from dataclasses import replace
from types import CodeType

import numpy as np

from field.parameters import Curve
from prover.circuit.linear import Terms
from prover.circuit.program import TapeWriter
from prover.circuit.rows import Rows, coefficient_ids
from prover.circuit.sources import Source, current_source
from prover.circuit.templates import Label, Placement, Template
from prover.errors import InputError
from prover.r1cs.copies import TemplateRows
from prover.r1cs.layout import Layout, Wires

_MOST_WIRES = _MOST_ROWS = 2**32 - 1
_NO_WIRES = np.zeros(0, np.uint32)


class Draft:
    def __init__(self, curve: Curve, outermost: CodeType | None) -> None:
        self.curve, self.wire_count, self.row_count = curve, 1, 0
        self.namespace = ""
        self.tape = TapeWriter(curve)
        self._outermost = outermost
        self._ids = coefficient_ids(curve.r)
        self._a, self._b, self._c = (Rows(self._ids) for _ in range(3))
        self._offsets, self._label_ids = array("I"), array("I")
        self._labels: dict[Label, int] = {}
        self._hint_sources: dict[int, Source] = {}
        self._placements: list[tuple[Placement, bool]] = []
        self._placed: Counter[str] = Counter()
        self.trailing_rows = 0
        """Of the placements whose rows come after all the others."""

    def allocate(self, count: int) -> int:
        """The first of some new wires."""
        if self.wire_count + count > _MOST_WIRES:
            raise InputError(
                f"the circuit would have {self.wire_count + count:,} wires, and the most is {_MOST_WIRES:,}"
            )
        self.wire_count += count
        return self.wire_count - count

    def allocate_hint(self, count: int) -> int:
        """As `allocate`, for wires that the user has yet to constrain."""
        self._hint_sources[self.wire_count] = current_source(self._outermost)
        return self.allocate(count)

    def look_up(self, table: int, x: int, y: int, z: int) -> int:
        """A new wire, computed as bit x + 2y + 4z of a truth table from three wires that hold bits."""
        self.tape.look_up(wire := self.allocate(1), table, x, y, z)
        return wire

    def add_row(self, a: Terms, b: Terms, c: Terms, name: str) -> None:
        label = self.namespace, str(name), current_source(self._outermost)
        self._label_ids.append(self._labels.setdefault(label, len(self._labels)))
        self._offsets.append(self.row_count)
        self.row_count += 1
        self._a.append(a)
        self._b.append(b)
        self._c.append(c)

    def place(
        self, name: str, template: Template, ports: Wires, outputs: Wires = _NO_WIRES, trailing: bool = False
    ) -> Layout:
        """Adds a copy for each row of `ports`. No copy may have a wire at two of its ports."""
        name, copies, stride = self.namespace + name, len(ports), template.wire_count - template.port_count
        rows = copies * template.row_count
        if self.row_count + self.trailing_rows + rows > _MOST_ROWS:
            raise InputError(f"the circuit would have too many constraints: the most is {_MOST_ROWS:,}")
        layout = Layout(ports, self.allocate(copies * stride) + stride * np.arange(copies, dtype=np.uint32))
        first_row, source = self.trailing_rows if trailing else self.row_count, current_source(self._outermost)
        placement = Placement(name, self._placed[name], template, layout, first_row, source, self.tape.pause(), outputs)
        self._placements.append((placement, trailing))
        self._placed[name] += copies
        if trailing:
            self.trailing_rows += rows
        else:
            self.row_count += rows
        return layout

    def finish(self, ports: Wires) -> Template:
        """The template so far, with these wires moved to the front, as `renumbered` does."""

        def number(wires: Wires) -> Wires:
            return renumbered(wires, ports)

        matrices = {side: rows.matrix() for side, rows in zip("abc", (self._a, self._b, self._c), strict=True)}
        matrices = {side: replace(matrix, wires=number(matrix.wires)) for side, matrix in matrices.items()}
        placements = [
            replace(each, first_row=each.first_row + self.row_count) if trailing else each
            for each, trailing in self._placements
        ]
        own_wires = number(self._own_wires(placements))
        if ports.tolist() != list(range(len(ports))):
            placements = [
                replace(
                    each,
                    layout=Layout(number(each.layout.ports), _inner_numbers(each.layout.bases, np.sort(ports))),
                    outputs=number(each.outputs),
                )
                for each in placements
            ]
        hints = number(np.array(list(self._hint_sources), np.uint32)).tolist()
        return Template(
            len(ports),
            self.wire_count,
            self.row_count + self.trailing_rows,
            TemplateRows(self.curve, matrices, tuple(self._ids), np.array(self._offsets, np.uint32)),
            tuple(self._labels),
            np.array(self._label_ids, np.uint32),
            placements,
            self.tape.finish(number),
            own_wires,
            dict(zip(hints, self._hint_sources.values(), strict=True)),
        )

    def _own_wires(self, placements: list[Placement]) -> Wires:
        gaps, first = [], 0
        for each in placements:
            gaps.append(np.arange(first, base := int(each.layout.bases[0]), dtype=np.uint32))
            first = base + len(each.layout) * (each.template.wire_count - each.template.port_count)
        return np.concatenate([*gaps, np.arange(first, self.wire_count, dtype=np.uint32)])


def renumbered(wires: Wires, ports: Wires) -> Wires:
    """Wires' numbers once `ports` have moved to the front, in their order. The others keep theirs."""
    order = np.argsort(ports, kind="stable").astype(np.uint32)
    at = np.minimum(np.searchsorted(ports[order], wires), len(ports) - 1)
    return np.where(ports[order[at]] == wires, order[at], _inner_numbers(wires, ports[order]))


def _inner_numbers(wires: Wires, sorted_ports: Wires) -> Wires:
    return np.asarray(wires + (len(sorted_ports) - np.searchsorted(sorted_ports, wires)), np.uint32)
