"""Following a routine's control flow. What depends on no signal is decided now, and the rest becomes jumps."""

from collections.abc import Callable
from typing import Any

from prover.circom.program import operations as op
from prover.circom.program.builder import Builder
from prover.circom.program.stored import NoProgramError
from prover.circom.trace.memory import UNKNOWN, UNSET, Edge, Fork, Memory, Value, known
from prover.circom.trace.statements import Block, Sum, Test

ASSERT_FAILS = "fails an assert"

_MOST_PASSES = 64
"""Of a loop that depends on a signal, and can only be unrolled."""
_LONG_LOOP = f"takes more than {_MOST_PASSES} passes through a loop that depends on a signal"

Parts = list[tuple[Block, Test | None]]


class Flow:
    """A statement is a method. One that ends the present path returns True.

    A path that cannot be traced ends by giving up, so the program is right whichever path an input takes.
    """

    memory: Memory

    def __init__(self, builder: Builder, body: Block, is_function: bool) -> None:
        self.builder = builder
        self.returns: list[Edge] = []
        self.reasons: list[str] = []
        """For each path that gives up."""
        self._splittable = body if is_function else None

    def follow(self, block: Block) -> bool:
        """Whether the path goes on after the block."""
        try:
            for statement in block:
                if getattr(self, statement[0])(*statement[1:]):
                    return False
        except NoProgramError as reason:
            self._give_up(str(reason))
            return False
        return True

    def _give_up(self, reason: str) -> None:
        self.builder.emit(op.GIVE_UP)
        self.reasons.append(reason)

    def word(self, value: Sum) -> Any:
        total, terms = value
        locals_ = self.memory.locals
        for local, factor in terms:
            total += locals_[local] * factor
        return total

    def _subject(self, test: Test) -> int:
        word = self.word(test.subject)
        if not test.of_element:
            return int(known(word) != 0)
        if (value := self.memory[word]) is None:
            raise NoProgramError(UNSET)
        return value

    def fail(self) -> None:
        raise NoProgramError(ASSERT_FAILS)

    def forbid(self, test: Test) -> None:
        value = self._subject(test)
        if value < 0:
            self.builder.require(value if test.negated else self.builder.apply(op.EQUAL, value, 0))
        elif bool(value) != test.negated:
            self.fail()

    def branch(self, test: Test, then: Block, otherwise: Block) -> bool:
        value = self._subject(test)
        if value >= 0:
            return not self.follow(then if bool(value) != test.negated else otherwise)
        fork = Fork(self.memory, self.builder)

        def take(arm: Block) -> None:
            if self.follow(arm):
                fork.arrive()

        self._side_path(value, not test.negated, lambda: take(then))
        take(otherwise)
        return not fork.join()

    def _side_path(self, value: int, truth: bool, path: Callable[[], object]) -> None:
        """`path` is taken if the value has this truth, and does not come back."""
        self.builder.jump_if(value, not truth, skip := self.builder.fresh())
        fork = Fork(self.memory, self.builder)
        path()
        fork.close()
        self.builder.emit(op.LABEL, skip)

    def loop(self, parts: Parts, outer: Block, after: int) -> bool:
        """`outer[after:]` follows the loop."""
        exits: Fork | None = None
        passes = 0
        while True:
            for block, test in parts:
                if not self.follow(block):
                    return not (exits and exits.join())
                if test is None:
                    continue
                value = self._subject_or_end(test)
                if value is None:
                    return not (exits and exits.join())
                if value >= 0:
                    if bool(value) != test.negated:
                        return self._leave_loop(exits)
                    continue
                if len(parts) == 2 and not exits:
                    if self._keep_loop(parts[1][0] + block, test, value):
                        return False
                    if outer is self._splittable:
                        return self._split_function(parts[1][0] + block, test, value, outer[after:])
                exits = exits or Fork(self.memory, self.builder)
                self._side_path(value, not test.negated, exits.arrive)
                passes += len(parts) == 2  # The others compare arrays, and end with them.
                if passes > _MOST_PASSES:
                    self._give_up(_LONG_LOOP)
                    return not exits.join()

    def _subject_or_end(self, test: Test) -> Value:
        """No exception may pass an open fork."""
        try:
            return self._subject(test)
        except NoProgramError as reason:
            self._give_up(str(reason))
            return None

    def _leave_loop(self, exits: Fork | None) -> bool:
        if exits:
            exits.arrive()
            exits.join()
        return False

    def _split_function(self, body: Block, test: Test, value: Value, rest: Block) -> bool:
        """Unrolls a loop, and traces the rest of the function once for each count of passes.

        A counter thus stays a constant, as long division needs after it has skipped the divisor's leading zeros.
        """
        splittable, self._splittable = self._splittable, None
        for _ in range(_MOST_PASSES):
            if value is None:
                break
            if value < 0:
                self._side_path(value, not test.negated, lambda: self.follow(rest))
            elif bool(value) != test.negated:
                self.follow(rest)
                break
            value = self._subject_or_end(test) if self.follow(body) else None
        else:
            self._give_up(_LONG_LOOP)
        self._splittable = splittable
        return True

    def _keep_loop(self, body: Block, test: Test, first_value: int) -> bool:
        """Makes a loop of the program, with a variable for each element that it changes. False if some path gave up."""
        memory, builder = self.memory, self.builder
        marks = len(builder.code), len(self.returns), len(self.reasons)
        carried: dict[int, bool] = {}
        """For each element that changes, whether it is always set."""
        changing_locals: set[int] = set()
        while True:
            entry = Fork(memory, builder)
            variables = {
                address: builder.variable(first) if is_set and (first := memory[address]) is not None else None
                for address, is_set in carried.items()
            }
            for address, variable in variables.items():
                memory.write(address, variable)
            for local in changing_locals:
                memory.locals[local] = UNKNOWN
            condition = builder.variable(first_value)
            builder.emit(op.LABEL, start := builder.fresh())
            builder.jump_if(condition, not test.negated, end := builder.fresh())
            one_pass = Fork(memory, builder)
            value = self._subject_or_end(test) if self.follow(body) else None
            changes, locals_ = (one_pass.changes(), one_pass.changed_locals()) if value is not None else ({}, set())
            one_pass.close()
            is_traced = set(self.reasons[marks[2] :]) <= {ASSERT_FAILS}
            news = {
                address: new is not None
                for address, new in changes.items()
                if address not in carried or (new is None and variables[address] is not None)
            }
            if is_traced and not news and locals_ <= changing_locals:
                if value is not None:
                    self._repeat(start, {condition: value} | {variables[at]: new for at, new in changes.items()})
                builder.emit(op.LABEL, end)
                entry.arrive()
                return entry.join()
            entry.close()
            del builder.code[marks[0] :], self.returns[marks[1] :], self.reasons[marks[2] :]
            if not is_traced:
                return False
            carried |= news
            changing_locals |= locals_

    def _repeat(self, start: int, updates: dict[Any, Any]) -> None:
        """All variables change at once, since one may take another's old value."""
        copies = {variable: self.builder.variable(new) for variable, new in updates.items() if variable is not None}
        for variable, copy in copies.items():
            self.builder.emit(op.MOVE, variable, copy)
        self.builder.emit(op.JUMP, start)
