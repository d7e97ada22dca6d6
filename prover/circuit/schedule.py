"""Orders a witness program by its dependencies, so that all the copies that can run together do.

A *stage* is a set of routines that read only what earlier stages wrote. Each has one launch for all its copies. Within
a stage, a tape's operations fall into *levels* in the same way, with a barrier after each.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from field.integers import ceil_div
from prover.circuit.player import COPY, MULTIPLY, SPLIT
from prover.circuit.program import Hint, Playback, Routine, Tape
from prover.circuit.templates import Placement, Template
from prover.r1cs.copy_kernels import coefficient_table
from prover.r1cs.layout import Layout

Stage = dict[Routine | Hint, Layout]

_STAGE = 2**32
"""A time is stage * _STAGE + level."""


class _ReadyTimes(dict[int, int]):
    """When each wire may first be read. A placed template's wires are ready when all of it has run."""

    def __init__(self) -> None:
        self._firsts, self._ends, self._times = [0], [0], [0]

    def add_range(self, first: int, end: int, time: int) -> None:
        self._firsts.append(first)
        self._ends.append(end)
        self._times.append(time)

    def __missing__(self, wire: int) -> int:
        at = bisect.bisect_right(self._firsts, wire) - 1
        return self._times[at] if wire < self._ends[at] else 0

    def of(self, wires: Iterable[int]) -> int:
        return max(map(self.__getitem__, wires), default=0)


def stages_of(template: Template, known: dict[Template, list[Stage]]) -> list[Stage]:
    """`known` collects the result for each template within."""
    if template not in known:
        whole = template.routine
        known[template] = [{whole: Layout.in_place(template.port_count)}] if whole else _schedule(template, known)
    return known[template]


def _schedule(template: Template, known: dict[Template, list[Stage]]) -> list[Stage]:
    tape, in_place, ready = template.tape, Layout.in_place(template.port_count), _ReadyTimes()
    stages: dict[int, dict[Routine | Hint, list[Layout]]] = defaultdict(lambda: defaultdict(list))
    starting: dict[tuple[int, Template], list[Layout]] = defaultdict(list)
    times: list[int] = []
    pauses: list[Hint | Placement] = [*tape.hints, *template.placements]
    for pause in sorted(pauses, key=lambda each: each.position):
        times += _time_operations(tape, len(times), tape.pauses[pause.position], ready)
        if isinstance(pause, Hint):
            start = ceil_div(ready.of(wire for wires, _ in pause.arguments for wire in wires.tolist()), _STAGE)
            stages[start][pause].append(in_place)
            ready.update(dict.fromkeys(pause.targets.ravel().tolist(), (start + 1) * _STAGE))
            continue
        inner, layout = pause.template, pause.layout
        start = ceil_div(ready.of(layout.ports.ravel().tolist()), _STAGE) if times or pause.position else 0
        starting[start, inner].append(layout)
        finish = (start + len(stages_of(inner, known))) * _STAGE
        ready.add_range(int(layout.bases[0]), int(layout.bases[-1]) + inner.wire_count - inner.port_count, finish)
        ready.update(dict.fromkeys(pause.outputs.ravel().tolist(), finish))
    times += _time_operations(tape, len(times), len(tape.operations), ready)

    for stage, playback in _playbacks(tape, times).items():
        stages[stage][playback].append(in_place)
    for (start, inner), layouts in starting.items():
        outer = Layout.joined(layouts)
        for stage, routines in enumerate(known[inner], start):
            for routine, layout in routines.items():
                stages[stage][routine].append(layout.within(outer))
    return [{routine: Layout.joined(parts) for routine, parts in stages[i].items()} for i in sorted(stages)]


def _time_operations(tape: Tape, first: int, end: int, ready: _ReadyTimes) -> list[int]:
    """The earliest time for each of a run of operations."""
    times, starts, wires = [], tape.sums.row_starts, tape.sums.wires
    for code, target, x, y, z in tape.operations[first:end].tolist():
        if code < COPY:
            time = max(ready[x], ready[y], ready[z])
        else:
            time = ready.of(wires[starts[x] : starts[(z if code >= MULTIPLY else x) + 1]].tolist())
        for wire in range(target, target + (y if code == SPLIT else 1)):
            ready[wire] = time + 1
        times.append(time)
    return times


def _playbacks(tape: Tape, times: list[int]) -> dict[int, Playback]:
    if not times:
        return {}
    order = np.lexsort((tape.operations[:, 0], np.array(times)))  # like operations side by side, so that a warp's agree
    stages, levels = np.divmod(np.array(times)[order], _STAGE)
    numbers, firsts = np.unique(stages, return_index=True)
    coefficients, playbacks = coefficient_table(tape.coefficients, tape.curve), {}
    for stage, first, end in zip(numbers.tolist(), firsts, [*firsts[1:], len(order)], strict=True):
        level_starts = np.append(np.unique(levels[first:end], return_index=True)[1], end - first)
        playbacks[stage] = Playback(tape, coefficients, tape.operations[order[first:end]], level_starts)
    return playbacks
