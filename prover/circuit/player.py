"""The kernel that plays a tape in every copy of a template.

An operation is five words: a code, the wire that it writes, and three operands. Codes below 256 are truth tables, whose
operands are wires that hold bits. The others read sums, which are rows of the tape's own sparse matrix.
"""

from field.device.kernel import kernel_over
from field.device.kinds import I64Array, U32Array
from field.device.language import barrier, device_function, lanes
from field.element import plain_one_like, radix_like, raw_bits, raw_element
from field.fields import SCALARS, ElementArray
from field.inversion import invert
from prover.r1cs.copy_kernels import Place, Terms, locate, place_of, sum_terms

COPY, SPLIT, MULTIPLY, DIVIDE = range(256, 260)
"""From MULTIPLY on, an operation reads three sums: x * y + z, or y / x + z with 1 / 0 as 0."""
OPERATION_WORDS = 5


@device_function
def _perform(
    witness: ElementArray, place: Place, operations: U32Array, at: int, starts: I64Array, terms: Terms
) -> None:
    code, target, one = operations[at], locate(place, operations[at + 1]), plain_one_like(witness[0])
    if code < COPY:
        entry = 0
        for i in range(3):
            entry |= raw_bits(witness[locate(place, operations[at + 2 + i])], 0, 1) << i
        witness[target] = raw_element(one, (code >> entry & 1,))
        return
    value = one
    for i in range(3 if code >= MULTIPLY else 1):
        row = operations[at + 2 + i]
        operand = sum_terms(witness, 0, place, terms, starts[row], starts[row + 1], 1)
        value = operand if i == 0 else value * radix_like(one) * operand if i == 1 else value + operand
        if code == DIVIDE and i == 0:
            value = invert(value * radix_like(one)) * one
    if code == SPLIT:
        count, first_bit = operations[at + 3], operations[at + 4]
        for i in range(count):
            witness[target + i] = raw_element(one, (raw_bits(value, first_bit + i, 1),))
    else:
        witness[target] = value


@kernel_over(SCALARS, 128, {4: 4})
def play(
    block: int,
    witness: ElementArray,
    ports: U32Array,
    port_count: int,
    bases: U32Array,
    copy_count: int,
    sharing: int,
    operations: U32Array,
    level_starts: I64Array,
    level_count: int,
    starts: I64Array,
    wires: U32Array,
    ids: U32Array,
    coefficients: ElementArray,
) -> None:
    """A block plays `sharing` copies. Its lanes take a level's operations in all of them."""
    copies = min(sharing, copy_count - block * sharing)
    for level in range(level_count):
        first = level_starts[level]
        for lane in lanes((level_starts[level + 1] - first) * copies):
            operation, copy = divmod(lane, copies) if copies > 1 else (lane, 0)
            place, at = (
                place_of(ports, port_count, bases, block * sharing + copy),
                (first + operation) * OPERATION_WORDS,
            )
            _perform(witness, place, operations, at, starts, (wires, ids, coefficients))
        barrier()
