"""A function's instructions as statements, in the few shapes that circom writes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from prover.circom.program.builder import OPERATORS
from prover.circom.program.stored import NoProgramError
from prover.circom.trace import binary as wasm
from prover.circom.trace.binary import UNKNOWN_LAYOUT, expect
from prover.circom.trace.layout import CELL, Layout

Sum = tuple[int, tuple[tuple[int, int], ...]]
"""An i32, as a constant and pairs of a local and its factor."""
Statement = tuple[Any, ...]
"""The name of the tracer's method, then its arguments."""
Block = list[Statement]


class Test(NamedTuple):
    """Whether an i32, or the field element that it points to, is not zero."""

    subject: Sum
    of_element: bool
    negated: bool = False


class Lifted(NamedTuple):
    body: Block
    local_count: int


_FAILURES = "buildBufferMessage", "printErrorMessage", "exceptionHandler"
_FAIL = ("fail",)
_ZERO: Sum = 0, ()


def _local(index: int) -> Sum:
    return 0, ((index, 1),)


def _scaled(value: Sum, factor: int) -> Sum:
    return value[0] * factor, tuple((local, own * factor) for local, own in value[1])


def _plus(a: Sum, b: Sum) -> Sum:
    return a[0] + b[0], a[1] + b[1]


def lift(layout: Layout, index: int) -> Lifted:
    return _Lifter(layout, index).function()


class _Lifter:
    """Sums wait on a stack, as in WebAssembly. Any other value is first given to a local of its own."""

    def __init__(self, layout: Layout, index: int) -> None:
        self._layout = layout
        self._function = function = layout.functions[index]
        self._instructions: Iterator[tuple[int, int]] = function.instructions()
        self._stack: list[Any] = []
        self._block: Block = []
        self._first_extra = self._next_extra = self._local_count = function.local_count()

    def function(self) -> Lifted:
        expect(self._statements()[0] == wasm.END)
        self._return()
        return Lifted(self._block, self._local_count)

    def _pop(self) -> Sum:
        expect(self._stack and type(self._stack[-1]) is tuple)
        value: Sum = self._stack.pop()
        return value

    def _pop_test(self) -> Test:
        test: Test = self._stack.pop() if self._stack and type(self._stack[-1]) is Test else Test(self._pop(), False)
        return test

    def _emit(self, *statement: Any) -> None:
        self._block.append(statement)
        if not self._stack:
            self._next_extra = self._first_extra
        else:
            expect(Test not in map(type, self._stack))  # Its element could change.

    def _extra_local(self) -> int:
        self._next_extra += 1
        self._local_count = max(self._local_count, self._next_extra)
        return self._next_extra - 1

    def _compute(self, name: str, *arguments: Any) -> None:
        self._stack.append(_local(target := self._extra_local()))
        self._emit(name, target, *arguments)

    def _settle(self, changing: int | None) -> None:
        """Evaluates the waiting sums that mention a local, or any local, before it changes."""
        for at, value in enumerate(self._stack):
            expect(type(value) is tuple)
            if any(changing in (local, None) for local, _ in value[1]):
                self._stack[at] = _local(target := self._extra_local())
                self._emit("assign", target, value)

    def _statements(self) -> tuple[int, int]:
        """Up to the first instruction that ends a block or leaves it, which it returns."""
        stack = self._stack
        for opcode, immediate in self._instructions:
            if opcode == wasm.CONST:
                stack.append((immediate, ()))
            elif opcode == wasm.LOCAL_GET:
                stack.append(_local(immediate))
            elif opcode == wasm.ADD:
                stack.append(_plus(self._pop(), self._pop()))
            elif opcode == wasm.MUL:
                a, b = self._pop(), self._pop()
                if a[1] and b[1]:
                    self._compute("multiply", a, b)
                else:
                    stack.append(_scaled(a, b[0]) if a[1] else _scaled(b, a[0]))
            elif opcode == wasm.CALL:
                self._call(immediate)
            elif opcode in (wasm.END, wasm.ELSE, wasm.BR, wasm.BR_IF):
                return opcode, immediate
            else:
                self._other(opcode, immediate)
        raise NoProgramError(UNKNOWN_LAYOUT)

    def _other(self, opcode: int, immediate: int) -> None:
        if opcode in (wasm.LOCAL_SET, wasm.LOCAL_TEE):
            value = self._pop()
            self._settle(immediate)
            if opcode == wasm.LOCAL_TEE:
                self._stack.append(_local(immediate) if value[1] else value)
            self._emit("assign", immediate, value)
        elif opcode in (wasm.SUB, wasm.EQ):
            difference = _plus(_scaled(self._pop(), -1), self._pop())
            self._stack.append(difference if opcode == wasm.SUB else Test(difference, False, True))
        elif opcode == wasm.EQZ:
            test = self._pop_test()
            self._stack.append(test._replace(negated=not test.negated))
        elif opcode == wasm.LT_U:
            self._compute("greater", self._pop(), self._pop())
        elif opcode == wasm.LOAD:
            self._compute("load", _plus(self._pop(), (immediate, ())))
        elif opcode == wasm.STORE:
            value = self._pop()
            self._emit("store", _plus(self._pop(), (immediate, ())), value)
        elif opcode == wasm.IF:
            self._if(has_result=immediate != wasm.NO_RESULT)
        elif opcode == wasm.BLOCK:
            self._loop()
        elif opcode == wasm.RETURN:
            self._return()
        elif opcode == wasm.CALL_INDIRECT:
            template, record = self._pop(), self._pop()
            self._push_success(self._layout.templates[0])
            self._emit("run_indirectly", template, record)
        else:
            expect(opcode == wasm.DROP)
            self._pop()

    def _return(self) -> None:
        self._emit("leave", self._pop() if self._function.result_count and self._stack else _ZERO)

    def _push_success(self, callee: int) -> None:
        """A path on which a callee fails goes no further."""
        self._stack += [_ZERO] * self._layout.functions[callee].result_count

    def _call(self, index: int) -> None:
        layout = self._layout
        arguments = [self._pop() for _ in range(layout.functions[index].parameter_count)][::-1]
        name = layout.names.get(index)
        if name in OPERATORS:
            self._emit("operate", name, *arguments, *arguments[1:] * (len(arguments) == 2))
        elif name == "isTrue":
            self._stack.append(Test(arguments[0], True))
        elif name in _FAILURES:
            self._emit(*_FAIL)
        elif name in _COMPUTATIONS:
            self._compute(_COMPUTATIONS[name], *arguments)
        elif name in _ACTIONS:
            self._emit(_ACTIONS[name], *arguments)
        else:
            expect(index >= layout.first_of_circuit and len(arguments) in (1, 2))
            if len(arguments) == 1 and index not in layout.templates:
                self._compute("create", index, *arguments)
            else:
                self._push_success(index)
                self._emit("run" if len(arguments) == 1 else "call", index, *arguments)

    def _nested(self, result: int | None = None) -> tuple[Block, tuple[int, int]]:
        outer, self._block = self._block, []
        depth = len(self._stack)
        ending = self._statements()
        if result is not None:
            self._emit("assign", result, self._pop())
        expect(len(self._stack) == depth)
        inner, self._block = self._block, outer
        return inner, ending

    def _if(self, has_result: bool) -> None:
        test = self._pop_test()
        self._settle(None)
        result = self._extra_local() if has_result else None
        then, (ending, _) = self._nested(result)
        otherwise, (ending, _) = self._nested(result) if ending == wasm.ELSE else ([], (ending, 0))
        expect(ending == wasm.END)
        if result is not None:
            self._next_extra = max(self._next_extra, result + 1)
            self._stack.append(_local(result))
        if then[:1] != [_FAIL] or otherwise:
            self._emit("branch", test, then, otherwise)
        elif test != Test(_ZERO, False):
            self._emit("forbid", test)

    def _loop(self) -> None:
        """A loop is a series of blocks, each but the last followed by a test that leaves it."""
        expect(next(self._instructions) == (wasm.LOOP, wasm.NO_RESULT))
        self._settle(None)
        outer, depth = self._block, len(self._stack)
        parts: list[tuple[Block, Test | None]] = []
        while not parts or parts[-1][1]:
            self._block = []
            ending = self._statements()
            expect(ending in ((wasm.BR_IF, 1), (wasm.BR, 0)))
            parts.append((self._block, self._pop_test() if ending[0] == wasm.BR_IF else None))
            expect(len(self._stack) == depth)
        expect(next(self._instructions) == next(self._instructions) == (wasm.END, 0))
        self._block = outer
        self._emit(*_as_array_copy(parts) or ("loop", parts, outer, len(outer) + 1))


_COMPUTATIONS = {"toInt": "index", "reserveStackFr": "reserve"}
_ACTIONS = {
    "copy": "copy",
    "copyFr2SharedRWMemory": "prepare_value",
    "showSharedRWMemory": "log_value",
    "buildLogMessage": "prepare_message",
    "writeBufferMessage": "log_message",
}


def _as_array_copy(parts: list[tuple[Block, Test | None]]) -> Statement | None:
    match parts:
        case [
            ([], Test((0, ((count, 1),)), False, True)),
            ([("copy", (0, ((target, 1),)), (0, ((source, 1),))), *steps], None),
        ]:
            changes = (count, -1), (target, CELL), (source, CELL)
            if steps == [("assign", local, (step, ((local, 1),))) for local, step in changes]:
                return "copy_array", target, source, count
    return None
