"""Where a module keeps its functions, signals and constants. It has no names, so they are told by their places."""

import bisect
import hashlib
import itertools
from collections.abc import Sequence

import numpy as np

from prover.circom.program.stored import NoProgramError
from prover.circom.trace import binary as wasm
from prover.circom.trace.binary import expect, read_binary

CELL = 40
"""Bytes of a field element: a short value, flags, and a long value."""
STACK_POINTER = 0

_LIBRARY_SIZE = 81
_LIBRARY_DATA_END = 1984
_LIBRARY_DIGESTS = {"f8533a745b6f282bfedb3422e4191f38", "1925c3e3ae033bf2601a0e7947282da2"}
"""Of the field's functions and their constants on BN254 and BLS12-381, which are the same in circom 2.0.0 to 2.2.3."""
_LIBRARY_NAMES = {
    33: "copy",
    35: "isTrue",
    43: "toInt",
    41: "negate",
    44: "+",
    45: "-",
    48: "==",
    49: "!=",
    50: ">",
    51: ">=",
    52: "<",
    53: "<=",
    54: "*",
    55: "\\",
    56: "%",
    58: "/",
    59: "**",
    68: "<<",
    69: ">>",
    71: "&",
    73: "|",
    75: "^",
    77: "~",
    78: "&&",
    79: "||",
    80: "!",
}
_HELPERS = {
    "reserveStackFr": ("writeSharedRWMemory", 1),
    "copyFr2SharedRWMemory": ("getMessageChar", -1),
    "buildBufferMessage": ("getMessageChar", 1),
    "buildLogMessage": ("getMessageChar", 2),
}
"""Each is this far from an exported function."""
_WIRE_LOOKUP = [wasm.CONST, wasm.LOCAL_GET, wasm.CONST, wasm.SHL, wasm.ADD, wasm.LOAD, wasm.CONST, wasm.MUL, wasm.CONST]
_LONG, _MONTGOMERY = 0x80, 0x40
_LONGEST_MESSAGE = 240


class Layout:
    def __init__(self, code: bytes, r: int, wire_count: int) -> None:
        binary = self._binary = read_binary(code)
        self.r = r
        self.functions = binary.functions
        self.templates = binary.table
        """The function that runs each template."""
        self._segments = sorted(segment for segment in binary.data if segment[1])
        self._starts = [start for start, _ in self._segments]
        expect(all(start + len(data) <= later for (start, data), (later, _) in itertools.pairwise(self._segments)))
        if self._library_digest() not in _LIBRARY_DIGESTS:
            raise NoProgramError("has field arithmetic that is not that of a known circom")
        self._name_functions()
        self._message_cursor = self._first_constant(binary.exports["getMessageChar"])
        self.message_buffer = self._message_cursor + 4
        self._find_signals(wire_count)

    def _library_digest(self) -> str:
        first = len(self._binary.imports)
        code = [
            (opcode, immediate - first if opcode == wasm.CALL else immediate)
            for function in self.functions[first : first + _LIBRARY_SIZE]
            for opcode, immediate in function.instructions()
        ]
        data = [each for each in self._segments if STACK_POINTER < each[0] < _LIBRARY_DATA_END]
        return hashlib.sha256(repr((code, data)).encode()).hexdigest()[:32]

    def _name_functions(self) -> None:
        imports, exports = self._binary.imports, self._binary.exports
        self.names = dict(enumerate(imports))
        self.names |= {len(imports) + place: name for place, name in _LIBRARY_NAMES.items()}
        for name, (neighbour, distance) in _HELPERS.items():
            expect(neighbour in exports)
            if name != "buildLogMessage" or "writeBufferMessage" in imports:
                self.names[exports[neighbour] + distance] = name
        self.first_of_circuit = max(self.names) + 1
        expect(self.templates and min(self.templates) >= self.first_of_circuit)

    def _first_constant(self, function: int) -> int:
        opcode, immediate = next(self.functions[function].instructions())
        expect(opcode == wasm.CONST)
        return immediate % 2**32

    def _circuit_calls(self, export: str) -> Sequence[tuple[int, int]]:
        """Each function of the circuit's own that an export calls, and the constant that it is given."""
        pairs = itertools.pairwise(self.functions[self._binary.exports[export]].instructions())
        return [
            (callee, argument % 2**32)
            for (before, argument), (opcode, callee) in pairs
            if (before, opcode) == (wasm.CONST, wasm.CALL) and callee >= self.first_of_circuit
        ]

    def _find_signals(self, wire_count: int) -> None:
        lookup = list(itertools.islice(self.functions[self._binary.exports["getWitness"]].instructions(), 9))
        expect([opcode for opcode, _ in lookup] == _WIRE_LOOKUP)
        table, _, shift, _, _, offset, size, _, start = (immediate % 2**32 for _, immediate in lookup)
        expect((shift, offset, size) == (2, 0, CELL))
        self.signals = np.frombuffer(self._bytes(table, 4 * wire_count), "<u4")
        """Of each wire."""
        creation, run = self._circuit_calls("init"), self._circuit_calls("setInputSignal")
        expect(creation and len(run) == 1)
        self.create_main, self.run_main = creation[0][0], run[0][0]
        self.free_pointer = self._first_constant(self.create_main)
        """It follows the signals, and points past the components that have been made."""
        expect(creation[0][1] == start + CELL and self.element(start) == 1)
        expect(not any(start < each <= self.free_pointer for each in self._starts))
        self.signal_count = (self.free_pointer - start) // CELL

    def _bytes(self, address: int, size: int) -> bytes:
        start, data = self._segments[bisect.bisect(self._starts, address) - 1]
        if not start <= address <= start + len(data) - size:
            raise NoProgramError("reads outside an array")
        return data[address - start : address - start + size]

    def word(self, address: int) -> int:
        """Of the tables that follow the signals."""
        expect(address > self.free_pointer)
        return int.from_bytes(self._bytes(address, 4), "little")

    def element(self, address: int) -> int:
        data = self._bytes(address, CELL)
        short = int.from_bytes(data[:4], "little", signed=True) % self.r
        long = int.from_bytes(data[8:], "little")
        expect(long < self.r)
        if data[7] & _MONTGOMERY:
            long = long * pow(2, -256, self.r) % self.r
            expect(data[7] & _LONG or long == short)
        return long if data[7] & _LONG else short

    def constant(self, address: int) -> int:
        expect(address > self.message_buffer)
        expect((address - self._starts[bisect.bisect(self._starts, address) - 1]) % CELL == 0)
        return self.element(address)

    def message(self, address: int) -> str:
        expect(address in self._starts)
        data = self._segments[self._starts.index(address)][1]
        return data[:_LONGEST_MESSAGE].partition(b"\0")[0].decode(errors="replace")

    def is_message_state(self, address: int) -> bool:
        return address in (self._message_cursor, self.message_buffer)
