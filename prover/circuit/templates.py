"""A finished piece of circuit: its own rows and witness program, and the templates that are placed in it.

A template numbers its wires from 0. The first are its ports, which lie elsewhere in whatever places it. The rest,
those of the templates within it included, stay together and in order. So do its rows.
"""

import bisect
import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from prover.circuit.program import Routine, Tape
from prover.circuit.sources import Source
from prover.r1cs.copies import Copies, TemplateRows
from prover.r1cs.layout import Layout, Wires

Label = tuple[str, str, Source]
"""A constraint's namespace, which is empty or ends in a slash; its name; and where it was written."""


@dataclass(frozen=True, eq=False)
class Placement:
    """Copies of a template, whose rows follow each other."""

    name: str
    first_index: int
    """How many copies came earlier under this name."""
    template: "Template"
    layout: Layout
    first_row: int
    source: Source
    position: int
    """Its place among the pauses of the tape."""
    outputs: Wires
    """The ports that the copies write rather than read."""


@dataclass(frozen=True, eq=False, repr=False)
class Template:
    port_count: int
    wire_count: int
    row_count: int
    rows: TemplateRows
    labels: Sequence[Label]
    label_ids: NDArray[np.uint32]
    """Of each of its own rows."""
    placements: Sequence[Placement]
    """In the order in which they were made."""
    tape: Tape
    own_wires: Wires
    """Those that lie in no placed template."""
    hint_sources: Mapping[int, Source]
    inputs: Mapping[str, Wires] = field(default_factory=dict)
    """Private inputs that lie among its inner wires."""
    routine: Routine | None = None
    """Computes all of its inner wires, in place of the tape and the placements' own programs."""

    @functools.cached_property
    def copies(self) -> list[Copies]:
        """For this template and each within it, at any depth, where all the copies of its own rows lie."""
        found: dict[TemplateRows, list[Copies]] = defaultdict(list)
        if len(self.label_ids):
            found[self.rows].append(Copies(self.rows, Layout.in_place(self.port_count), np.zeros(1, np.int64)))
        for template, placements in _by_template(self.placements).items():
            layout = Layout.joined([each.layout for each in placements])
            first_rows = [each.first_row + template.row_count * np.arange(len(each.layout)) for each in placements]
            for inner in template.copies:
                found[inner.rows].append(inner.within(layout, np.concatenate(first_rows)))
        return [Copies.joined(parts) for parts in found.values()]

    @functools.cached_property
    def _in_row_order(self) -> list[Placement]:
        return sorted((each for each in self.placements if each.template.row_count), key=lambda each: each.first_row)

    def label_of(self, row: int) -> tuple[str, Source]:
        """A row's full name, and its source."""
        offsets = self.rows.offsets
        if (own := bisect.bisect_left(offsets, row)) < len(offsets) and offsets[own] == row:
            namespace, name, source = self.labels[self.label_ids[own]]
            return namespace + name, source
        placed = self._in_row_order[bisect.bisect_right(self._in_row_order, row, key=lambda each: each.first_row) - 1]
        copy, inner_row = divmod(row - placed.first_row, placed.template.row_count)
        name, source = placed.template.label_of(inner_row)
        return f"{placed.name}[{placed.first_index + copy}]/{name}", source + placed.source

    @functools.cached_property
    def counts(self) -> Counter[str]:
        """How many rows have each name, with no index for a copy."""
        counts: Counter[str] = Counter()
        for (namespace, name, _), count in zip(self.labels, np.bincount(self.label_ids).tolist(), strict=True):
            counts[namespace + name] += count
        placed: Counter[tuple[str, Template]] = Counter()
        for each in self.placements:
            placed[each.name, each.template] += len(each.layout)
        for (name, template), copies in placed.items():
            for inner, count in template.counts.items():
                counts[f"{name}/{inner}"] += copies * count
        return counts

    @functools.cached_property
    def unbound(self) -> Wires:
        """The wires that are in no row, the constant aside."""
        return self.unbound_without(np.zeros(len(self.label_ids), np.bool_))

    def unbound_without(self, ignored: NDArray[np.bool_]) -> Wires:
        """The same, as if some of its own rows were not there."""
        candidates = [self.own_wires[1:]]
        bound = [side.wires[np.repeat(~ignored, np.diff(side.row_starts))] for side in self.rows.matrices.values()]
        for template, placements in _by_template(self.placements).items():
            layout, free = Layout.joined([each.layout for each in placements]), template.unbound
            candidates.append(layout.locate(free[free >= template.port_count]).ravel())
            bound.append(np.delete(layout.ports, free[free < template.port_count], axis=1).ravel())
        wires = np.concatenate(candidates)
        return np.sort(wires[~np.isin(wires, np.concatenate(bound))])

    def hint_source(self, wire: int) -> Source:
        for each in self.placements:
            inner_count = each.template.wire_count - each.template.port_count
            if 0 <= (offset := wire - int(each.layout.bases[0])) < inner_count * len(each.layout):
                return each.template.hint_source(each.template.port_count + offset % inner_count) + each.source
        return self.hint_sources.get(max((first for first in self.hint_sources if first <= wire), default=0), ())


def _by_template(placements: Iterable[Placement]) -> dict[Template, list[Placement]]:
    grouped = defaultdict(list)
    for placement in placements:
        grouped[placement.template].append(placement)
    return grouped
