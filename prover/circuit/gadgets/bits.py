"""From field elements to bits and back."""

from collections.abc import Iterable, Sequence

from prover.circuit.builder import ConstraintSystem
from prover.circuit.gadgets.boolean import TRUE, Boolean, require_booleans
from prover.circuit.linear import LinearCombination, Operand, curve_of, operands
from prover.circuit.signals import checked_count
from prover.errors import InputError


def to_bits(value: Operand, count: int | None = None, name: str = "bits") -> list[Boolean]:
    """The value's bits, least significant first. That constrains it to be below 2^count. By default, all of them."""
    (value,) = operands(value)
    field_bits = curve_of(value.system).r.bit_length()
    count = field_bits if count is None else checked_count(count, "the number of bits")
    if count > field_bits:
        raise InputError(f"a value has at most {field_bits} bits, not {count}")
    if value.constant is not None and value.constant >> count:
        raise InputError(f"the constant {value.constant} does not fit in {count} bits")
    if (constant := value.integer) is not None:
        return [Boolean(constant >> i & 1) for i in range(count)]
    system = value.system
    with system.namespace(name):
        bits = [Boolean(bit, f"bit {i}") for i, bit in enumerate(system.hint_bits(value, count))]
        system.enforce_equal(from_bits(bits), value, f"fits in {count} bits")
        if count == field_bits:
            enforce_at_most(system, bits, system.curve.r - 1, "below r")  # or the bits of value + r would pass
    return bits


def from_bits(bits: Iterable[Boolean]) -> LinearCombination:
    """The number with these bits, least significant first, modulo r. It costs no constraint."""
    require_booleans(bits := tuple(bits))
    return LinearCombination.weighted_sum((1 << i, bit) for i, bit in enumerate(bits))


def bits_of_bytes(values: Iterable[Operand]) -> list[Boolean]:
    """Constrains each value to be a byte. The bits come as SHA-256 reads them: each byte's most significant first."""
    return [bit for i, value in enumerate(values) for bit in reversed(to_bits(value, 8, f"byte {i}"))]


def enforce_at_most(system: ConstraintSystem, bits: Sequence[Boolean], bound: int, name: str) -> None:
    """For a bound of as many bits, at a constraint each."""
    level_with_bound = TRUE
    for i in reversed(range(len(bits))):
        if bound >> i & 1:
            level_with_bound &= bits[i]
        else:
            system.enforce(level_with_bound, bits[i], 0, name)
