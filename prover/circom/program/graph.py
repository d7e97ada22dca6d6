"""circom-witnesscalc's graphs, which are witness programs with no branch and no assert.

After the signature come a u64 count, that many protobuf nodes, the metadata, and the metadata's u64 offset. Each
message starts with its length. Version 002 changes only how the inputs are described.
"""

import collections
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from field.parameters import BN254, CURVES, Curve
from prover.circom.inputs import MAX_DEPTH, MAX_NAME_CHARACTERS, MAX_NAMES
from prover.circom.limits import Stop
from prover.circom.program import operations as op
from prover.circom.program.builder import OPERATORS, Builder
from prover.circom.program.linker import link
from prover.circom.program.reader import Reader
from prover.circom.program.stored import NoProgramError, Program
from prover.circom.signals import Signals, name_hash
from prover.errors import InputError
from prover.files.source import FETCH_AGAIN, Source
from prover.formats.curves import unsupported_curve

SIGNATURES = b"wtns.graph.001", b"wtns.graph.002"
MAX_GRAPH_BYTES = 512 << 20
MAX_INPUTS = 1 << 22

_COUNT_AT, _NODES_AT = 14, 22
_MEMORY, _MEMORY_A_NODE = 1 << 30, 1024
"""The default limit for translating it."""
_INPUT, _CONSTANT, _UNARY, _BINARY, _TERNARY = range(1, 6)
_UNARY_OPERATORS = "negate", "+", "!", "~", "sqrt"
_BINARY_OPERATORS = "* / + - ** \\ % == != < > <= >= && || << >> | & ^".split()  # noqa: SIM905
_WIRES, _NAMED_INPUTS, _PRIME, _TYPED_INPUTS = 1, 2, 3, 5
_VARINT, _SIZED = 0, 2
_DAMAGE = IndexError, KeyError, TypeError, ValueError, AttributeError
_DAMAGED = "is a damaged or truncated graph"


def _members(message: bytes) -> Iterator[tuple[int, Any]]:
    reader = Reader(message)
    while reader.at < len(message):
        number, kind = divmod(reader.number(), 8)
        if kind not in (_VARINT, _SIZED):
            raise ValueError
        yield number, reader.sized() if kind == _SIZED else reader.number()


def _fields(message: bytes) -> dict[int, Any]:
    """protobuf leaves out a field that is 0."""
    return collections.defaultdict(int, _members(message))


def _integer(message: bytes) -> int:
    return int.from_bytes(dict(_members(message)).get(1, b""), "little")


def _metadata_offset(code: bytes) -> int:
    return int.from_bytes(code[-8:], "little")


def _metadata(code: bytes) -> dict[int, list[Any]]:
    reader, found = Reader(code[_metadata_offset(code) : -8]), collections.defaultdict(list)
    for number, value in _members(reader.sized()):
        found[number].append(value)
    return found


def _wire_nodes(metadata: dict[int, list[Any]]) -> Iterator[int]:
    for reader in map(Reader, metadata[_WIRES]):
        while reader.at < len(reader.data):
            yield reader.number()


class Graph:
    def __init__(self, source: Source, memory_limit: int | None) -> None:
        if source.size > MAX_GRAPH_BYTES:
            raise source.error(f"is a graph of more than {MAX_GRAPH_BYTES >> 20} MiB", "use the circuit's .wasm")
        if not source.head.startswith(SIGNATURES):
            raise source.error("is a graph of a version after 002", "use the circuit's .wasm")
        self._source = source
        self.code = source.read(0, source.size)
        node_count = int.from_bytes(self.code[_COUNT_AT:_NODES_AT], "little")
        if not _NODES_AT + node_count <= _metadata_offset(self.code) < source.size:
            raise self.refusal(_DAMAGED)
        self.memory_limit = int(memory_limit or _MEMORY + _MEMORY_A_NODE * node_count)

    def refusal(self, reason: str) -> InputError:
        return self._source.error(reason, FETCH_AGAIN if reason == _DAMAGED else "try again with higher limits")

    def inspect(self, stop: Stop) -> tuple[Curve, int, Signals]:
        """Its curve, its count of wires and its inputs."""
        try:
            metadata = _metadata(self.code)
            prime = _integer(metadata[_PRIME][-1]) if metadata[_PRIME] else BN254.r
            is_typed = self.code.startswith(SIGNATURES[1])
            inputs = _typed_inputs(metadata[_TYPED_INPUTS][-1]) if is_typed else _named_inputs(metadata[_NAMED_INPUTS])
            signals = self._signals(inputs)
            wire_count = sum(int((np.frombuffer(each, np.uint8) < 128).sum()) for each in metadata[_WIRES])
        except OverflowError:
            cause = f"has more than {MAX_INPUTS:,} inputs, or {MAX_NAMES:,} names of them"
            raise self._source.error(cause, "use the circuit's .wasm") from None
        except _DAMAGE:
            raise self.refusal(_DAMAGED) from None
        if not wire_count:
            raise self.refusal(_DAMAGED)
        if (curve := next((curve for curve in CURVES if curve.r == prime), None)) is None:
            raise unsupported_curve(self._source)
        return curve, wire_count, signals

    def _signals(self, inputs: Iterator[tuple[str, range]]) -> Signals:
        spans: dict[int, range] = {}
        names: dict[int, str] = {}
        characters = 0
        for name, span in inputs:
            characters += len(name)
            if len(names) == MAX_NAMES or characters > MAX_NAME_CHARACTERS or span.stop > MAX_INPUTS:
                raise OverflowError
            key = name_hash(name)
            if span.start < 0 or key in spans:
                raise ValueError
            spans[key] = span
            names[key] = name
        count = max((span.stop for span in spans.values()), default=0)
        return Signals(spans, count, self._source.path, names=names)


def _named_inputs(entries: list[bytes]) -> Iterator[tuple[str, range]]:
    """Input 0 is the constant 1."""
    for entry in map(_fields, entries):
        place = _fields(entry[2])
        yield entry[1].decode(), range(place[1] - 1, place[1] - 1 + place[2])


def _typed_inputs(table: bytes) -> Iterator[tuple[str, range]]:
    """Each input, and each field of its buses. The table is of u32 and strings, not protobuf."""
    reader = Reader(table)

    def number(size: int = 4) -> int:
        return int.from_bytes(reader.take(size), "little")

    def text() -> str:
        return reader.take(number()).decode()

    def shape() -> list[int]:
        if (rank := number()) > MAX_DEPTH:
            raise ValueError
        return [number() for _ in range(rank)]

    def field() -> tuple[str, int | None, list[int]]:
        name, bus = text(), number() if number(1) else None
        reader.take(8)  # its offset and its element's size, which follow from the rest
        return name, bus, shape()

    inputs = [(text(), number(), shape(), text() if number(1) else None) for _ in range(number())]
    buses = [(text(), [field() for _ in range(number())]) for _ in range(number())]
    numbers = {name: index for index, (name, _) in enumerate(buses)}

    def spelt(name: str, start: int, lengths: list[int], bus: int | None, depth: int) -> Iterator[tuple[str, range]]:
        """The signal itself comes last."""
        if depth > MAX_DEPTH or max([math.prod(lengths), *lengths]) > MAX_INPUTS:
            raise OverflowError
        end = start + math.prod(lengths) * (bus is None)
        for index in itertools.product(*map(range, lengths)) if bus is not None else ():
            element = name + "".join(f"[{i}]" for i in index)
            for member, inner, own_lengths in buses[bus or 0][1] or [("", None, [0])]:
                for found in spelt(f"{element}.{member}", end, own_lengths, inner, depth + 1):
                    yield found
                end = found[1].stop
        yield name, range(start, end)

    first = min((offset for _, offset, _, _ in inputs), default=0)
    for name, offset, lengths, bus in inputs:
        yield from spelt(name, offset - first, lengths, None if bus is None else numbers[bus], 0)


def translate(code: bytes, r: int, input_count: int, advance: Callable[[float], object]) -> Program:
    builder, reader = Builder(r), Reader(code[_NODES_AT : _metadata_offset(code)])
    inputs = [1, *(builder.fresh() for _ in range(input_count))]
    values: list[int] = []
    try:
        for index in range(count := int.from_bytes(code[_COUNT_AT:_NODES_AT], "little")):
            ((kind, node),) = _members(reader.sized())
            values.append(_value(builder, kind, _fields(node), inputs, values))
            if index % 4096 == 0:
                advance(index / count)
        wires = dict(enumerate(values[node] for node in _wire_nodes(_metadata(code))))
    except _DAMAGE:
        raise NoProgramError(_DAMAGED) from None
    if wires[0] != 1 or reader.at != len(reader.data):
        raise NoProgramError(_DAMAGED)
    main = builder.finish(inputs[1:], wires, has_signals=True)
    return link(main, r, np.arange(len(wires), dtype=np.uint32), len(wires), [], [])


def _value(builder: Builder, kind: int, node: dict[int, Any], inputs: list[int], values: list[int]) -> int:
    if kind == _INPUT:
        return inputs[node[1]]
    if kind == _CONSTANT:
        return _integer(node[1]) % builder.r
    if kind == _UNARY:
        name = _UNARY_OPERATORS[node[1]]
        return (
            _square_root(builder, values[node[2]]) if name == "sqrt" else OPERATORS[name](builder, values[node[2]], 0)
        )
    if kind == _BINARY:
        return OPERATORS[_BINARY_OPERATORS[node[1]]](builder, values[node[2]], values[node[3]])
    if (kind, node[1]) != (_TERNARY, 0):
        raise ValueError
    return builder.select(values[node[2]], values[node[3]], values[node[4]])


def _square_root(builder: Builder, a: int) -> int:
    """The one below r / 2, or 0 if there is none. Tonelli and Shanks's method, with every round taken."""
    r, apply = builder.r, builder.apply
    rounds = ((r - 1) & (1 - r)).bit_length() - 1
    odd = r >> rounds
    unity = pow(next(z for z in itertools.count(2) if pow(z, r // 2, r) != 1), odd, r)
    root, rest = apply(op.POWER, a, (odd + 1) // 2), apply(op.POWER, a, odd)
    for order in reversed(range(rounds - 1)):
        factor = builder.select(apply(op.EQUAL, apply(op.POWER, rest, 1 << order), 1), 1, unity)
        root = apply(op.MULTIPLY, root, factor)
        rest = apply(op.MULTIPLY, rest, apply(op.MULTIPLY, factor, factor))
        unity = unity * unity % r
    root = builder.select(apply(op.LESS, root, 0), apply(op.SUBTRACT, 0, root), root)
    return builder.select(apply(op.EQUAL, apply(op.MULTIPLY, root, root), a), root, 0)
