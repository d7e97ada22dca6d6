"""bellman's small gadgets, with its own order of rows and sides. A key made for them fits no equivalent form."""

from collections.abc import Sequence

from prover.circuit.builder import ConstraintSystem
from prover.circuit.gadgets.bits import from_bits
from prover.circuit.gadgets.boolean import FALSE, Boolean
from prover.circuit.linear import LinearCombination, Operand
from prover.circuit.tracing import template


def low_bits(system: ConstraintSystem, value: Operand, count: int, skip: int = 0) -> list[Boolean]:
    """Bits of a value, least significant first. Each is held to 0 or 1, but nothing yet ties them to the value."""
    bits = [Boolean.unchecked(system, system.wire_of(bit)) for bit in system.hint_bits(value, count, skip)]
    for bit in bits:
        system.draft.add_row((~bit).terms, bit.terms, {}, "bit")
    return bits


def decomposed(system: ConstraintSystem, value: Operand, count: int) -> list[Boolean]:
    """The bits of a value below 2^count."""
    bits = low_bits(system, value, count)
    system.enforce_equal(from_bits(bits), value, f"fits in {count} bits")
    return bits


def allocated(system: ConstraintSystem, value: Operand, name: str) -> LinearCombination:
    """A new wire that equals the value, even if that is a wire already."""
    wire = system.hint_copy(value)
    system.enforce_equal(value, wire, name)
    return wire


def pick(condition: Boolean, if_true: Operand, if_false: Operand) -> LinearCombination:
    system = condition.system
    difference = LinearCombination.of(if_true) - if_false
    result = system.hint_product(condition, difference, if_false)
    system.enforce(-difference, condition, if_false - result, "pick")
    return result


@template
def unpack(system: ConstraintSystem, value: Operand) -> list[Boolean]:
    """A scalar's little-endian bytes, as SHA-256 reads them. The bits of value + r would pass too, where they fit."""
    bits = low_bits(system, value, system.curve.r.bit_length())
    system.enforce(0, 0, from_bits(bits) - value, "sum")
    return _bytes_reversed([*bits, *[FALSE] * (-len(bits) % 8)])


def pack(system: ConstraintSystem, digest: Sequence[Boolean]) -> LinearCombination:
    """A digest as a little-endian scalar, without the top bits that could take it past r."""
    return allocated(system, from_bits(_bytes_reversed(digest)[: system.curve.r.bit_length() - 1]), "pack")


def _bytes_reversed(bits: Sequence[Boolean]) -> list[Boolean]:
    return [bits[i ^ 7] for i in range(len(bits))]
