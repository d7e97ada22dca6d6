"""Running circom's statements on unknown inputs. Each template, and each function for given constants, is run once."""

import bisect
import collections
import functools
import operator
from collections.abc import Callable
from typing import Any

from prover.circom.program import operations as op
from prover.circom.program.builder import OPERATORS, Builder, Call, Routine
from prover.circom.program.linker import link
from prover.circom.program.stored import NoProgramError, Program
from prover.circom.trace.binary import UNKNOWN_LAYOUT, expect
from prover.circom.trace.flow import ASSERT_FAILS, Flow
from prover.circom.trace.layout import CELL, STACK_POINTER, Layout
from prover.circom.trace.memory import (
    HEAP,
    OUTSIDE,
    RECORD,
    RESULT,
    SIGNALS,
    STACK,
    UNSET,
    Memory,
    Value,
    Varying,
    known,
    leave_for,
    merged,
    signal_at,
)
from prover.circom.trace.statements import Lifted, Sum, lift

_FIRST_SIGNAL, _INPUTS_LEFT, _SUBCOMPONENTS = 4, 8, 12
"""Offsets in a component's record."""
_MOST_DEPTH = 128
_MOST_RETURNS = 4096
_MOST_OUTPUTS = 1 << 24
_MOST_INLINED = 1 << 20
"""Instructions of a routine, beyond which it takes in no more of others'."""
_SIGNAL = -1
"""In a routine's key, an argument that is not a constant."""
_first_signal = operator.attrgetter("first_signal")


def trace(layout: Layout, inputs: range, advance: Callable[[float], object]) -> Program:
    """`inputs` has the signals that are inputs. `advance` is told what fraction of the templates is done."""
    circuit = _Circuit(layout, advance)
    tracer = _Tracer(circuit, Lifted([], 1), 0)
    main = tracer.main(inputs)
    exceptions = [reason for reason in dict.fromkeys(tracer.reasons) if reason != ASSERT_FAILS]
    return link(main, layout.r, layout.signals, layout.signal_count, list(circuit.messages), exceptions)


class _Circuit:
    def __init__(self, layout: Layout, advance: Callable[[float], object]) -> None:
        self.layout = layout
        self.lifted = functools.cache(functools.partial(lift, layout))
        self._advance = advance
        self._templates_done = 0
        self.messages: dict[str, int] = {}
        self._routines: dict[object, tuple[Routine | None, list[str]]] = {}
        self._active: collections.Counter[object] = collections.Counter()

    def count_template(self) -> None:
        self._templates_done += 1
        self._advance(self._templates_done / (len(self.layout.templates) + 1))

    def routine(self, function: int, result_size: int, given: Any) -> tuple[Routine, list[str]]:
        """With the reasons why its paths give up. Recursion is unrolled: each level is a routine of its own.

        A template is `given` the range of its inputs, and a function the pattern of its arguments.
        """
        key = function, result_size, given
        level = key, self._active[key]
        if level not in self._routines:
            if self._active.total() == _MOST_DEPTH:
                raise NoProgramError(f"nests more than {_MOST_DEPTH} calls")
            self._active[key] += 1
            try:
                tracer = _Tracer(self, self.lifted(function), result_size)
                made = tracer.function(given) if result_size else tracer.template(given)
                self._routines[level] = made, list(dict.fromkeys(tracer.reasons))
            finally:
                self._active -= collections.Counter([key])
        routine, reasons = self._routines[level]
        if routine is None:
            raise NoProgramError(next((each for each in reasons if each != ASSERT_FAILS), ASSERT_FAILS))
        return routine, reasons


class _Tracer(Flow):
    """Of one routine. A function has a result of some size, and a template has none."""

    def __init__(self, circuit: _Circuit, lifted: Lifted, result_size: int) -> None:
        super().__init__(Builder(circuit.layout.r), lifted.body, result_size > 0)
        self._circuit = circuit
        self._layout = circuit.layout
        self._body = lifted.body
        self._result_size = result_size
        self._end = self.builder.fresh()
        self.memory = Memory(circuit.layout, self.builder, self._given_signal, result_size)
        self.memory.locals = [0] * lifted.local_count
        self._words = {circuit.layout.free_pointer: HEAP, RECORD + _FIRST_SIGNAL: SIGNALS}
        self._first_words: dict[int, int] = {}
        self._inputs: dict[int, int] = {}
        self._components: list[Call] = []
        """Those that have run and were not inlined, in the order of their signals."""
        self._inlined_zeros: set[int] = set()
        self._shared_value: Value = None
        self._message = ""

    def main(self, inputs: range) -> Routine:
        """What the module's own `init` and `setInputSignal` do."""
        parameters = [self.builder.fresh() for _ in inputs]
        for signal, value in (0, 1), *zip(inputs, parameters, strict=True):
            self.memory.write(SIGNALS + CELL * signal, value)
        self.create(0, self._layout.create_main, (SIGNALS + CELL, ()))
        self.run(self._layout.run_main, (0, ((0, 1),)))
        return self._with_signals(parameters)

    def template(self, inputs: range) -> Routine | None:
        self._inputs = {signal: self.builder.fresh() for signal in inputs}
        self.memory.locals[0] = RECORD
        self.follow(self._body)
        self.builder.emit(op.LABEL, self._end)
        self._circuit.count_template()
        return self._with_signals(list(self._inputs.values())) if self.returns else None

    def function(self, pattern: tuple[Value, ...]) -> Routine | None:
        arguments = [self.builder.fresh() if value == _SIGNAL else value for value in pattern]
        self.memory.arguments = {STACK + CELL * at: value for at, value in enumerate(arguments)}
        self.memory.locals[:2] = RESULT, self._result_size
        self.follow(self._body)
        if not self.returns:
            return None
        results = merged(self.returns, self._end, self.builder, lambda _: None)
        outputs = {at: value for at, value in results.items() if value is not None}
        parameters = [value for value in arguments if value is not None and value < 0]
        return self.builder.finish(parameters, outputs, has_signals=False)

    def _with_signals(self, parameters: list[int]) -> Routine:
        written = {(at - SIGNALS) // CELL: value or 0 for at, value in self.memory.items() if at >= SIGNALS}
        routine = self.builder.finish(parameters, written, has_signals=True)
        routine.zeros = (self.memory.zeros - written.keys()) | self._inlined_zeros
        return routine

    def _given_signal(self, signal: int) -> Value:
        if signal in self._inputs:
            return self._inputs[signal]
        if at := bisect.bisect(self._components, signal, key=_first_signal):
            call = self._components[at - 1]
            if (value := call.routine.outputs.get(signal - call.first_signal)) is not None:
                return self._result_of(call, value)
        return None

    def _result_of(self, call: Call, value: int) -> int:
        if value >= 0:
            return value
        if (place := call.routine.parameter_places.get(value)) is not None:
            return call.arguments[place]
        if value not in call.results:
            call.results[value] = self.builder.fresh()
        return call.results[value]

    def _is_worth_inlining(self, routine: Routine) -> bool:
        """It is if moving its arguments would be a fair part of its work."""
        return (
            len(routine.code) <= 4 * len(routine.parameters) + 32
            and len(self.builder.code) < _MOST_INLINED
            and all(instruction[0] != op.CALL for instruction in routine.code)
        )

    # The statements on field elements.

    def copy(self, target: Sum, source: Sum) -> None:
        self.memory.write(self.word(target), self.memory[self.word(source)])

    def copy_array(self, target: int, source: int, count: int) -> None:
        """Each names a local."""
        memory, locals_ = self.memory, self.memory.locals
        size = CELL * known(locals_[count])
        if size < 0:
            raise NoProgramError(OUTSIDE)
        for offset in range(0, size, CELL):
            memory.write(locals_[target] + offset, memory[locals_[source] + offset])
        locals_[target] += size
        locals_[source] += size
        locals_[count] = 0

    def operate(self, name: str, target: Sum, first: Sum, second: Sum) -> None:
        memory, word = self.memory, self.word
        at, at_a, at_b = word(target), word(first), word(second)
        if at in (at_a, at_b):
            raise NoProgramError(UNKNOWN_LAYOUT)
        a, b = memory[at_a], memory[at_b]
        if name == "**" and _may_be_one_element(at_a, at_b):
            raise NoProgramError("raises a value to itself, which older modules get wrong")
        if name in ("\\", "%"):
            if not b:
                raise NoProgramError(UNSET if b is None else ASSERT_FAILS)
            self.builder.require(b)
        memory.write(at, None if a is None or b is None else OPERATORS[name](self.builder, a, b))

    def index(self, local: int, address: Sum) -> None:
        value, r = self.memory[self.word(address)], self._layout.r
        if value is None:
            raise NoProgramError(UNSET)
        if 1 << 31 <= value < r - (1 << 31):
            raise NoProgramError(OUTSIDE)
        self.memory.locals[local] = Varying(0, ((value, 1),)) if value < 0 else value - r if value >> 31 else value

    def prepare_value(self, address: Sum) -> None:
        self._shared_value = self.memory[self.word(address)]

    def log_value(self) -> None:
        if self._shared_value is None:
            raise NoProgramError(UNSET)
        self.builder.emit(op.LOG, 0, self._shared_value)
        self._shared_value = None

    def prepare_message(self, address: Sum) -> None:
        self._message = self._layout.message(known(self.word(address)))

    def log_message(self) -> None:
        messages = self._circuit.messages
        self.builder.emit(op.LOG, 0, 0, messages.setdefault(self._message, len(messages) + 1))

    # The statements on i32.

    def assign(self, local: int, value: Sum) -> None:
        self.memory.locals[local] = self.word(value)

    def multiply(self, local: int, a: Sum, b: Sum) -> None:
        self.memory.locals[local] = self.word(a) * self.word(b)

    def greater(self, local: int, a: Sum, b: Sum) -> None:
        self.memory.locals[local] = int(known(self.word(a)) % 2**32 > known(self.word(b)) % 2**32)

    def reserve(self, local: int, size: Sum) -> None:
        self.memory.locals[local] = self.memory.reserve(known(self.word(size)))

    def load(self, local: int, address: Sum) -> None:
        self.memory.locals[local] = self._load(known(self.word(address)))

    def _load(self, address: int) -> int:
        if address == STACK_POINTER:
            return self.memory.top
        return self._words[address] if address in self._words else self._layout.word(address)

    def store(self, address: Sum, value: Sum) -> None:
        at, word = known(self.word(address)), known(self.word(value))
        if self._layout.is_message_state(at):
            if at == self._layout.message_buffer:
                self._message = chr(word % 128)  # the end of a line
        elif at >= RECORD + _SUBCOMPONENTS or at == self._layout.free_pointer:
            self._require_one_path()
            self._words[at] = word
            self._first_words.setdefault(at, word)
        elif (at, word) != (STACK_POINTER, STACK):  # It frees its stack only as it returns.
            raise NoProgramError(UNKNOWN_LAYOUT)

    def _require_one_path(self) -> None:
        if self.memory.forks or self._result_size:
            raise NoProgramError("sets a component's input under a condition that depends on a signal")

    # Calls and returns.

    def leave(self, error: Sum) -> bool:
        if known(self.word(error)):
            self.fail()
        if len(self.returns) == _MOST_RETURNS:
            raise NoProgramError("stays too long in a loop that depends on a signal")
        if not self._result_size:  # A template's signals are read from the one path that reaches its end.
            self._require_one_path()
        results = {at: self.memory.get(RESULT + CELL * at) for at in range(self._result_size)}
        self.returns.append(leave_for(self._end, self.builder, results, []))
        return True

    def create(self, local: int, function: int, first_signal: Sum) -> None:
        """It is straight code, which fills a new record and returns its address."""
        (*statements, last), local_count = self._circuit.lifted(function)
        ours = self.memory.locals
        self.memory.locals = [self.word(first_signal), *[0] * local_count]
        try:
            for name, *arguments in statements:
                expect(name in ("assign", "load", "store"))
                getattr(self, name)(*arguments)
            ours[local] = self.word(last[1])
        finally:
            self.memory.locals = ours

    def run_indirectly(self, template: Sum, record: Sum) -> None:
        number = known(self.word(template))
        expect(number in range(len(self._layout.templates)))
        self.run(self._layout.templates[number], record)

    def run(self, function: int, record: Sum) -> None:
        self._require_one_path()
        memory, at = self.memory, known(self.word(record))
        memory.arguments.clear()
        start, count = self._load(at + _FIRST_SIGNAL), self._first_words.get(at + _INPUTS_LEFT)
        if (first := signal_at(start)) is None or count is None:
            raise NoProgramError(UNKNOWN_LAYOUT)
        # Its outputs come first, and then the inputs that we have written.
        skipped = count and next((i for i in range(_MOST_OUTPUTS) if start + CELL * i in memory), 0)
        inputs = range(skipped, skipped + count)
        arguments = [memory[start + CELL * signal] or 0 for signal in inputs]
        routine, reasons = self._circuit.routine(function, 0, inputs)
        self.reasons += reasons
        if self._is_worth_inlining(routine):
            name = self.builder.inline(routine, arguments)
            memory.update({start + CELL * signal: name(value) for signal, value in routine.outputs.items()})
            self._inlined_zeros.update(first + signal for signal in routine.zeros)
        else:
            self.builder.emit(op.CALL, call := Call(routine, arguments, first))
            bisect.insort(self._components, call, key=_first_signal)

    def call(self, function: int, result: Sum, result_size: Sum) -> None:
        size, at = known(self.word(result_size)), self.word(result)
        if not 0 < size <= _MOST_OUTPUTS:
            raise NoProgramError(OUTSIDE)
        given = self.memory.take_arguments()
        pattern = tuple(_SIGNAL if value is not None and value < 0 else value for value in given)
        arguments = [value for value in given if value is not None and value < 0]
        routine, reasons = self._circuit.routine(function, size, pattern)
        self.reasons += reasons
        if self._is_worth_inlining(routine):
            name = self.builder.inline(routine, arguments)
        else:
            self.builder.emit(op.CALL, call := Call(routine, arguments, 0))
            name = functools.partial(self._result_of, call)
        for index in range(size):
            value = routine.outputs.get(index)
            self.memory.write(at + CELL * index, None if value is None else name(value))
        self.memory.arguments.clear()


def _may_be_one_element(a: int | Varying, b: int | Varying) -> bool:
    fixed = [each for each in (a, b) if isinstance(each, int)]
    return a == b if len(fixed) == 2 else all(each >= STACK for each in fixed)
