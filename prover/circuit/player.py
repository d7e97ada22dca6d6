"""The host kernel that plays a witness program, a block for each copy of a circuit.

An operation is five words: a code, the wire that it writes, and three operands. Codes below 256 are truth tables, whose
operands are wires that hold bits. The others read sums, which are rows of the tape's own sparse matrix.
"""

from field.device.kernel import kernel
from field.device.kinds import I64Array, U32Array
from field.device.language import device_function
from field.element import is_zero, plain_one_like, radix_like, raw_bits, raw_element, zero_like
from field.fields import Element, FrArray
from field.inversion import invert
from prover.r1cs.products import term_value

COPY, MULTIPLY, INVERT, SPLIT = range(256, 260)
OPERATION_WORDS = 5

_Place = tuple[U32Array, int, int, int]
"""All ports, the index of this copy's first, their count in a copy, and this copy's base."""


@device_function
def _locate(place: _Place, wire: int) -> int:
    ports, first_port, port_count, base = place
    return ports[first_port + wire] if wire < port_count else base + wire - port_count


@device_function
def _evaluate(witness: FrArray, place: _Place, sums: tuple[I64Array, U32Array, U32Array, FrArray], row: int) -> Element:
    starts, wires, ids, coefficients = sums
    total = zero_like(witness[0])
    for term in range(starts[row], starts[row + 1]):
        value = witness[_locate(place, wires[term])]
        if not is_zero(value):
            total += term_value(value, ids[term], coefficients)
    return total


@kernel(threads=1)
def play(
    copy: int,
    witness: FrArray,
    ports: U32Array,
    port_count: int,
    bases: U32Array,
    operations: U32Array,
    operation_count: int,
    starts: I64Array,
    wires: U32Array,
    ids: U32Array,
    coefficients: FrArray,
) -> None:
    place, sums = (ports, copy * port_count, port_count, bases[copy]), (starts, wires, ids, coefficients)
    one = plain_one_like(witness[0])
    for at in range(0, operation_count * OPERATION_WORDS, OPERATION_WORDS):
        code, target = operations[at], _locate(place, operations[at + 1])
        if code < COPY:
            entry = 0
            for i in range(3):
                entry |= raw_bits(witness[_locate(place, operations[at + 2 + i])], 0, 1) << i
            witness[target] = raw_element(one, (code >> entry & 1,))
            continue
        value = _evaluate(witness, place, sums, operations[at + 2])
        if code == COPY:
            witness[target] = value
        elif code == MULTIPLY:
            product = value * radix_like(one) * _evaluate(witness, place, sums, operations[at + 3])
            witness[target] = product + _evaluate(witness, place, sums, operations[at + 4])
        elif code == INVERT:
            witness[target] = invert(value * radix_like(one)) * one
        else:
            for i in range(operations[at + 3]):
                witness[target + i] = raw_element(one, (raw_bits(value, i, 1),))
