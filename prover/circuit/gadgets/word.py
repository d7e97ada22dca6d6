"""Unsigned 32-bit words."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from prover.circuit.builder import ConstraintSystem, system_of
from prover.circuit.gadgets.bits import from_bits, to_bits
from prover.circuit.gadgets.boolean import FALSE, Boolean, require_booleans
from prover.circuit.linear import LinearCombination, Operand, System, Unknown
from prover.errors import InputError

WORD_BITS = 32


class Word(Unknown):
    """Constrains a value to be below 2^32. Shifts, rotations and ~ are free. &, | and ^ cost a constraint a bit."""

    __slots__ = ("bits",)

    def __init__(self, value: Operand, name: str = "word") -> None:
        self.bits = tuple(to_bits(value, WORD_BITS, name))
        """Least significant first."""

    @staticmethod
    def from_bits(bits: Sequence[Boolean]) -> "Word":
        """Least significant first."""
        word = object.__new__(Word)
        word.bits = tuple(bits)
        require_booleans(word.bits)
        if len(word.bits) != WORD_BITS:
            raise InputError(f"a Word has {WORD_BITS} bits, not {len(word.bits)}")
        return word

    @staticmethod
    def bitwise(gate: Callable[..., Boolean], *words: "Word") -> "Word":
        require_words(words)
        return Word.from_bits([gate(*bits) for bits in zip(*(word.bits for word in words), strict=True)])

    @staticmethod
    def sum(*words: "Word", name: str = "sum") -> "Word":
        """Modulo 2^32. All the words share one decomposition, which is far cheaper than a chain of +."""
        require_words(words)
        total = LinearCombination.weighted_sum((1, word.value) for word in words)
        if total.constant is not None:
            return Word(total.constant % 2**WORD_BITS)
        largest = sum(1 << i for word in words for i, bit in enumerate(word.bits) if bit.constant is not False)
        return Word.from_bits([*to_bits(total, largest.bit_length(), name), *[FALSE] * WORD_BITS][:WORD_BITS])

    @property
    def system(self) -> ConstraintSystem | None:
        return system_of(*self.bits)

    def pattern(self, wires: Mapping[int, int]) -> Hashable:
        return Word, *(bit.pattern(wires) for bit in self.bits)

    def moved(self, system: System, wires: Mapping[int, int]) -> "Word":
        return Word.from_bits([bit.moved(system, wires) for bit in self.bits])

    @property
    def value(self) -> LinearCombination:
        return from_bits(self.bits)

    def rotate_right(self, count: int) -> "Word":
        return Word.from_bits([self.bits[(i + count) % WORD_BITS] for i in range(WORD_BITS)])

    def __rshift__(self, count: int) -> "Word":
        zeros = _shifted_in(count)
        return Word.from_bits([*self.bits, *zeros][-WORD_BITS:])

    def __lshift__(self, count: int) -> "Word":
        zeros = _shifted_in(count)
        return Word.from_bits([*zeros, *self.bits][:WORD_BITS])

    def __invert__(self) -> "Word":
        return Word.bitwise(Boolean.__invert__, self)

    def __and__(self, other: "Word") -> "Word":
        return Word.bitwise(Boolean.__and__, self, other)

    def __or__(self, other: "Word") -> "Word":
        return Word.bitwise(Boolean.__or__, self, other)

    def __xor__(self, other: "Word") -> "Word":
        return Word.bitwise(Boolean.__xor__, self, other)

    def __add__(self, other: "Word") -> "Word":
        return Word.sum(self, other)

    def __repr__(self) -> str:
        return "Word(" + "".join({None: "?", False: "0", True: "1"}[bit.constant] for bit in reversed(self.bits)) + ")"


def _shifted_in(count: int) -> list[Boolean]:
    if not isinstance(count, int) or count < 0:
        raise InputError(f"a shift must be an integer of 0 or more, not {count!r}")
    return [FALSE] * min(count, WORD_BITS)


def require_words(words: Sequence[Word], count: int | None = None, what: str = "") -> None:
    if count is not None and len(words) != count:
        raise InputError(f"{what} must be {count} words, not {len(words)}")
    for word in words:
        if not isinstance(word, Word):
            raise InputError(f"expected a Word, not {type(word).__name__}: make one with Word(value)")
