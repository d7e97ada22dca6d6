"""Joining routines into one program: which results are wires, and which slot holds each value.

No routine calls itself, so each has slots of its own, and there is no stack of values.
"""

import array
import collections
import graphlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prover.circom.program import operations as op
from prover.circom.program.builder import Call, Instruction, Routine, pruned
from prover.circom.program.stored import MAX_SIGNALS, NoProgramError, Program
from prover.formats.scalars import limbs_from_ints


def link(
    main: Routine, r: int, signals: NDArray[np.uint32], signal_count: int, messages: list[str], exceptions: list[str]
) -> Program:
    """`main` takes the inputs, and `signals` has each wire's."""
    callees = {}
    pending = [main]
    while pending:
        if (routine := pending.pop()) not in callees:
            callees[routine] = dict.fromkeys(call.routine for call in _calls(routine.code))
            pending += callees[routine]
    callers_first = list(graphlib.TopologicalSorter(callees).static_order())[::-1]
    wired = _wired_signals(callers_first, signals, signal_count)
    linker = _Linker(r)
    for routine in callers_first:
        linker.add(routine, wired.get(routine, {}))
    code = np.frombuffer(linker.code, np.int32).reshape(-1, 4)
    for place, routine in linker.calls:
        code[place, 1] = linker.starts[routine]
    adds_constant = code[:, 0] < 0
    code[code < 0] = linker.slot_count + ~code[code < 0]
    code[adds_constant, 0] += op.MULTIPLY_ADD
    constants = limbs_from_ints(linker.constants)
    return Program(
        code.view(np.uint32), constants, signals, len(main.parameters), linker.slot_count, messages, exceptions
    )


def _calls(code: list[Instruction]) -> Iterator[Call]:
    return (target for kind, target, _, _ in code if kind == op.CALL)


def _wired_signals(
    callers_first: list[Routine], signals: NDArray[np.uint32], signal_count: int
) -> dict[Routine, dict[int, int]]:
    """Each template's outputs that are a wire in any of its uses.

    A template was traced alone, which is right if no other writes the signals that it wrote or took to be zero.
    """
    if signal_count > MAX_SIGNALS or signals.max() >= signal_count:
        raise NoProgramError("has too many signals")
    is_wire = np.zeros(signal_count, np.bool_)
    is_wire[signals] = True
    is_written = np.zeros(signal_count, np.bool_)
    is_zero = np.zeros(signal_count, np.bool_)
    starts = collections.defaultdict(list, {callers_first[0]: [np.zeros(1, np.int64)]})
    wired = {}
    write_count = 0
    for routine in (each for each in callers_first if each.has_signals):
        own = np.concatenate(starts.pop(routine))
        offsets = np.fromiter(routine.outputs, np.int64)
        write_count += len(own) * len(offsets)
        reach = own.max() + max(itertools.chain(routine.outputs, routine.zeros), default=0)
        if max(write_count, len(own) * len(routine.zeros)) > signal_count or reach >= signal_count:
            raise NoProgramError("writes outside its signals")
        written = np.add.outer(own, offsets)
        is_written[written] = True
        is_zero[np.add.outer(own, np.fromiter(routine.zeros, np.int64))] = True
        wired[routine] = {offset: routine.outputs[offset] for offset in offsets[is_wire[written].any(0)].tolist()}
        for call in _calls(routine.code):
            if call.routine.has_signals:
                starts[call.routine].append(own + call.first_signal)
    if is_written.sum() != write_count or is_wire.sum() != len(signals) or (is_zero & is_written).any():
        raise NoProgramError("writes a signal twice, or reads one too early")
    wired[callers_first[0]] |= dict.fromkeys(np.flatnonzero(is_wire & ~is_written).tolist(), 0)
    return wired


class _Linker:
    def __init__(self, r: int) -> None:
        self._r = r
        self.code = array.array("i")
        """Constant number n stands as the slot ~n, until the variables have been counted."""
        self.constants = {0: ~0}
        self.slot_count = 0
        self.starts: dict[Routine, int] = {}
        self.calls: list[tuple[int, Routine]] = []
        self._shared: dict[Routine, dict[int, int]] = collections.defaultdict(dict)
        """The slots of a routine's parameters, and of the values that its callers use."""

    def _shared_slot(self, routine: Routine, value: int) -> int:
        if value not in self._shared[routine]:
            self._shared[routine][value] = self.slot_count
            self.slot_count += 1
        return self._shared[routine][value]

    def add(self, routine: Routine, wired: dict[int, int]) -> None:
        """After all of its callers."""
        for parameter in routine.parameters:
            self._shared_slot(routine, parameter)
        code = pruned(routine.code, [*wired.values(), *self._shared[routine]])
        code = list(_with_outputs(routine, code, wired))
        self.starts[routine] = len(self.code) // 4
        slots = self._allocate(code, self._shared[routine])

        def slot(value: int) -> int:
            return slots[value] if value < 0 else self.constants.setdefault(value, ~len(self.constants))

        def multiply_add(target: int, a: int, b: int, c: int) -> None:
            emit((c if c < 0 else op.MULTIPLY_ADD + c, target, a, b))

        labels, jumps = {}, []
        emit = self.code.extend
        zero, one = slot(0), slot(1)
        for kind, target, a, b in _fused(code, self._shared[routine], self._r):
            if isinstance(kind, _Addend):
                multiply_add(slots[target], slot(a), slot(b), slot(kind.value))
                continue
            if kind <= op.LAST_TO_WRITE:
                target = slots[target]
            elif kind == op.LABEL:
                labels[target] = len(self.code) // 4
                continue
            elif kind == op.CALL:
                for parameter, argument in zip(target.routine.parameters, target.arguments, strict=True):
                    multiply_add(self._shared_slot(target.routine, parameter), slot(argument), one, zero)
                self.calls.append((len(self.code) // 4, target.routine))
                emit((op.CALL, 0, slot(target.first_signal), zero))
                for theirs, ours in target.results.items():
                    if ours in slots:
                        multiply_add(slots[ours], self._shared_slot(target.routine, theirs), one, zero)
                continue
            elif kind <= op.LAST_TO_JUMP:
                jumps.append(len(self.code) + 1)
            emit((kind, target, slot(a), slot(b)))
        emit((op.RETURN, 0, zero, zero))
        for at in jumps:
            self.code[at] = labels[self.code[at]]

    def _allocate(self, code: list[Instruction], shared: dict[int, int]) -> dict[int, int]:
        """A slot serves another value after its last mention or, if that is in a loop, after the loop."""
        last: dict[int, int] = {}
        labels: dict[int, int] = {}
        loop_ends = np.arange(len(code))
        for at, (kind, target, a, b) in enumerate(code):
            last[a] = last[b] = at
            if kind <= op.LAST_TO_WRITE:
                last[target] = at
            elif kind == op.CALL:
                last.update(dict.fromkeys(target.arguments, at))
            elif kind == op.LABEL:
                labels[target] = at
            elif kind == op.JUMP and target in labels:
                loop_ends[labels[target] : at] = at
        ends = loop_ends.tolist()
        ending = collections.defaultdict(list)
        for value, at in last.items():
            if value < 0 and value not in shared:
                ending[ends[at]].append(value)
        slots = dict(shared)
        free: list[int] = []
        for at, (kind, target, _, _) in enumerate(code):
            defined = (target,) if kind <= op.LAST_TO_WRITE else target.results.values() if kind == op.CALL else ()
            for value in defined:
                if value not in slots and value in last:
                    if not free:
                        free.append(self.slot_count)
                        self.slot_count += 1
                    slots[value] = free.pop()
            if at in ending:
                free += [slots[value] for value in ending.pop(at)]
        return slots


def _with_outputs(routine: Routine, code: list[Instruction], wired: dict[int, int]) -> Iterator[Instruction]:
    """A wire is written as soon as its value is, so that its slot is soon free."""
    outputs = collections.defaultdict(list)
    for signal, value in wired.items():
        outputs[value].append((op.OUTPUT, signal, value, 0))
    for value in (*routine.parameters, *(value for value in outputs if value >= 0)):
        yield from outputs.get(value, ())
    for instruction in code:
        kind, target, _, _ = instruction
        yield instruction
        if kind == op.CALL:
            for value in target.results.values():
                yield from outputs.get(value, ())
        elif kind <= op.LAST_TO_WRITE and target in outputs:
            yield from outputs[target]


class _Addend(NamedTuple):
    """In the place of an instruction's code, for a * b + value."""

    value: int


def _fused(code: list[Instruction], shared: Iterable[int], r: int) -> list[tuple[int | _Addend, Any, int, int]]:
    """Sums, products and moves as multiply-adds. A sum takes in the product before it, if nothing else uses that."""
    operands = itertools.chain.from_iterable(each[1].arguments if each[0] == op.CALL else each[2:] for each in code)
    uses = collections.Counter(itertools.chain(operands, shared))
    fused: list[tuple[int | _Addend, Any, int, int]] = []
    for before, (kind, target, a, b) in itertools.pairwise([(op.LABEL, 0, 0, 0), *code]):
        if kind == op.SUBTRACT and b >= 0:
            kind, b = op.ADD, -b % r
        _, product, x, y = before
        may_fuse = before[0] == op.MULTIPLY and uses[product] == 1
        if kind == op.ADD and may_fuse and product in (a, b):
            fused[-1] = _Addend(b if product == a else a), target, x, y
        elif kind == op.SUBTRACT and may_fuse and product == b and y >= 0:
            fused[-1] = _Addend(a), target, x, -y % r
        elif kind in (op.ADD, op.SUBTRACT):
            fused.append((_Addend(a), target, b, 1 if kind == op.ADD else r - 1))
        elif kind in (op.MULTIPLY, op.MOVE):
            fused.append((_Addend(0), target, a, b if kind == op.MULTIPLY else 1))
        else:
            fused.append((kind, target, a, b))
    return fused
