"""Order and equality of values, read as integers from 0 to r - 1."""

import operator

from prover.circuit.builder import system_of
from prover.circuit.gadgets.bits import from_bits, to_bits
from prover.circuit.gadgets.boolean import Boolean, is_zero, namespace
from prover.circuit.linear import LinearCombination, Operand, curve_of, operands
from prover.circuit.signals import checked_count
from prover.errors import InputError

_HALF_BITS = 128


def is_equal(left: Operand, right: Operand) -> Boolean:
    left, right = operands(left, right, signed=True)
    return is_zero(left - right)


def less_than(left: Operand, right: Operand, bits: int | None = None) -> Boolean:
    """Whether left < right. With `bits` it costs less, and constrains both to be below 2^bits."""
    left, right = operands(left, right)
    system = system_of(left, right)
    zero = LinearCombination(system, {})  # with it, a constant is read in this system's field
    left, right = zero + left, zero + right
    with namespace(system, "less than"):
        if bits is not None:
            bits = _checked_width(checked_count(bits, "the number of bits"), left)
            to_bits(left, bits, "left")
            to_bits(right, bits, "right")
            return _borrow(left - right, bits)
        a, b = to_bits(left, name="left"), to_bits(right, name="right")
        low = _borrow(from_bits(a[:_HALF_BITS]) - from_bits(b[:_HALF_BITS]), _HALF_BITS)
        return _borrow(from_bits(a[_HALF_BITS:]) - from_bits(b[_HALF_BITS:]) - low, _HALF_BITS)


def enforce_range(value: Operand, start: int, stop: int, name: str = "range") -> None:
    """Constrains start <= value < stop, for integers start and stop. A negative integer stands for itself plus r."""
    try:
        start, stop = operator.index(start), operator.index(stop)
    except TypeError:
        raise InputError("the ends of a range are integers: compare with a variable by less_than()") from None
    if stop <= start:
        raise InputError(f"no value is at least {start} and below {stop}")
    value, *_ = operands(value, start, stop - 1, signed=True)
    bits = _checked_width(max(1, (stop - start - 1).bit_length()), value)
    with namespace(value.system, name):
        to_bits(value - start, bits, claim := f"at least {start} and below {stop}")
        if stop - start < 1 << bits:
            to_bits(stop - 1 - value, bits, claim)


def _borrow(difference: LinearCombination, bits: int) -> Boolean:
    """Whether it is negative, given that it is from -2^bits to 2^bits - 1."""
    return ~to_bits(difference + (1 << bits), bits + 1, "difference")[bits]


def _checked_width(bits: int, value: LinearCombination) -> int:
    """Two such numbers must add up to less than r."""
    if bits > (most := curve_of(value.system).r.bit_length() - 2):
        raise InputError(f"a range can be {most} bits wide at most, not {bits}: less_than(x, y) compares any values")
    return bits
