"""WebAssembly's binary format, as far as circom uses it. wasmtime has already found the module valid."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from prover.circom.program.reader import Reader
from prover.circom.program.stored import NoProgramError

BLOCK, LOOP, IF, ELSE, END, BR, BR_IF, RETURN, CALL, CALL_INDIRECT = 2, 3, 4, 5, 11, 12, 13, 15, 16, 17
DROP, LOCAL_GET, LOCAL_SET, LOCAL_TEE = 0x1A, 0x20, 0x21, 0x22
LOAD, STORE, CONST = 0x28, 0x36, 0x41
EQZ, EQ, LT_U, ADD, SUB, MUL, SHL = 0x45, 0x46, 0x49, 0x6A, 0x6B, 0x6C, 0x74
"""Arithmetic and memory are on i32."""
NO_RESULT = 0x40

_CONST_64 = 0x42
_ONE_IMMEDIATE = {BLOCK, LOOP, IF, BR, BR_IF, CALL, LOCAL_GET, LOCAL_SET, LOCAL_TEE, 0x3F, 0x40}
_TWO_IMMEDIATES = {CALL_INDIRECT, *range(0x28, 0x3F)}
_NO_IMMEDIATE = {0, 1, ELSE, END, RETURN, DROP, 0x1B, *range(0x45, 0xC5)}
_TYPES, _IMPORTS, _FUNCTIONS, _EXPORTS, _START, _ELEMENTS, _CODE, _DATA = 1, 2, 3, 7, 8, 9, 10, 11

UNKNOWN_LAYOUT = "is not laid out as circom's modules are"


def expect(condition: object) -> None:
    if not condition:
        raise NoProgramError(UNKNOWN_LAYOUT)


def _offset(reader: Reader) -> int:
    """The head of an active segment."""
    mode, opcode, offset, end = reader.number(), reader.number(), reader.number(signed=True), reader.number()
    expect((mode, opcode, end) == (0, CONST, END))
    return offset % 2**32


@dataclass
class Function:
    parameter_count: int
    result_count: int
    body: bytes = b""

    def local_count(self) -> int:
        return self.parameter_count + _declared_locals(Reader(self.body))

    def instructions(self) -> Iterator[tuple[int, int]]:
        """Each opcode with its last immediate, or 0. That of a load or store is its offset."""
        reader = Reader(body := self.body)
        _declared_locals(reader)
        while reader.at < len(body):
            opcode = body[reader.at]
            reader.at += 1
            if opcode in _NO_IMMEDIATE:
                yield opcode, 0
            elif opcode in (CONST, _CONST_64):
                yield opcode, reader.number(signed=True)
            elif opcode in _ONE_IMMEDIATE:
                yield opcode, reader.number()
            elif opcode in _TWO_IMMEDIATES:
                reader.number()
                yield opcode, reader.number()
            else:
                raise NoProgramError(UNKNOWN_LAYOUT)


def _declared_locals(reader: Reader) -> int:
    return sum((reader.number(), reader.number())[0] for _ in reader.each())


@dataclass
class Binary:
    functions: list[Function] = field(default_factory=list)
    """The imported ones come first."""
    imports: list[str] = field(default_factory=list)
    exports: dict[str, int] = field(default_factory=dict)
    table: list[int] = field(default_factory=list)
    data: list[tuple[int, bytes]] = field(default_factory=list)


def read_binary(code: bytes) -> Binary:
    binary, types = Binary(), []
    sections = Reader(code[8:])
    while sections.at < len(sections.data):
        kind, reader = sections.number(), Reader(sections.sized())
        expect(kind != _START)
        if kind == _TYPES:
            types = [(reader.number(), len(reader.sized()), len(reader.sized()))[1:] for _ in reader.each()]
        elif kind == _IMPORTS:  # The sandbox offers only functions.
            for _ in reader.each():
                _, name, _, signature = reader.sized(), reader.sized(), reader.number(), reader.number()
                binary.imports.append(name.decode())
                binary.functions.append(Function(*types[signature]))
        elif kind == _FUNCTIONS:
            binary.functions += [Function(*types[reader.number()]) for _ in reader.each()]
        elif kind == _EXPORTS:
            binary.exports = {reader.sized().decode(): (reader.number(), reader.number())[1] for _ in reader.each()}
        elif kind == _ELEMENTS:
            expect((reader.number(), _offset(reader)) == (1, 0))
            binary.table = [reader.number() for _ in reader.each()]
        elif kind == _CODE:
            for index in reader.each():
                binary.functions[len(binary.imports) + index].body = reader.sized()
        elif kind == _DATA:
            binary.data = [(_offset(reader), reader.sized()) for _ in reader.each()]
    return binary
