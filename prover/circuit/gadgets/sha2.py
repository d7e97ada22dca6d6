"""SHA-256, as FIPS 180-4 defines it."""

from collections.abc import Sequence

from prover.circuit.builder import system_of
from prover.circuit.gadgets.bits import bits_of_bytes
from prover.circuit.gadgets.boolean import (
    FALSE,
    TRUE,
    Boolean,
    majority,
    namespace,
    require_booleans,
    select,
)
from prover.circuit.gadgets.word import WORD_BITS, Word, require_words

DIGEST_WORDS, _BLOCK_WORDS, _LENGTH_BYTES = 8, 16, 8
_BLOCK_BITS = _BLOCK_WORDS * WORD_BITS


def _root_fraction(number: int, degree: int) -> int:
    """The first 32 bits after the point of a root below 256, found exactly."""
    root = 0
    for bit in reversed(range(WORD_BITS + 8)):
        if (root | 1 << bit) ** degree <= number << degree * WORD_BITS:
            root |= 1 << bit
    return root % 2**WORD_BITS


_PRIMES = [number for number in range(2, 312) if all(number % divisor for divisor in range(2, number))]
INITIAL_STATE = [Word(_root_fraction(prime, 2)) for prime in _PRIMES[:DIGEST_WORDS]]
ROUND_CONSTANTS = [Word(_root_fraction(prime, 3)) for prime in _PRIMES]


def sha256(message: Sequence[Boolean]) -> list[Word]:
    """The eight words of the digest of a message of any fixed length, such as `bits_of_bytes` gives."""
    require_booleans(message)
    blocks, state, system = padded_blocks(message), INITIAL_STATE, system_of(*message)
    for number, block in enumerate(blocks):
        with namespace(system, f"sha256/block {number}"):
            state = sha256_compress(block, state)
    return state


def padded_blocks(message: Sequence[Boolean]) -> list[list[Word]]:
    length = bits_of_bytes(len(message).to_bytes(_LENGTH_BYTES, "big"))
    padded = [*message, TRUE, *[FALSE] * (-(len(message) + 1 + len(length)) % _BLOCK_BITS), *length]
    words = [Word.from_bits(padded[first : first + WORD_BITS][::-1]) for first in range(0, len(padded), WORD_BITS)]
    return [words[first : first + _BLOCK_WORDS] for first in range(0, len(words), _BLOCK_WORDS)]


def sha256_compress(block: Sequence[Word], state: Sequence[Word] | None = None) -> list[Word]:
    """The state after a block of 16 words, with no padding. It starts from SHA-256's initial state unless given one."""
    state = INITIAL_STATE if state is None else state
    require_words(block, _BLOCK_WORDS, "a block")
    require_words(state, DIGEST_WORDS, "a state")
    system, schedule = system_of(*block, *state), list(block)
    a, b, c, d, e, f, g, h = state
    for t, constant in enumerate(ROUND_CONSTANTS):
        with namespace(system, f"round {t}"):
            if t >= _BLOCK_WORDS:
                mixed = _small_sigma(schedule[t - 15], 7, 18, 3), _small_sigma(schedule[t - 2], 17, 19, 10)
                schedule.append(Word.sum(schedule[t - 16], schedule[t - 7], *mixed, name="schedule"))
            # Left as addends, since only the new a and e are needed as bits.
            t1 = h, _big_sigma(e, 6, 11, 25), Word.bitwise(select, e, f, g), constant, schedule[t]
            t2 = _big_sigma(a, 2, 13, 22), Word.bitwise(majority, a, b, c)
            a, b, c, d, e, f, g, h = Word.sum(*t1, *t2, name="a"), a, b, c, Word.sum(d, *t1, name="e"), e, f, g
    pairs = zip(state, (a, b, c, d, e, f, g, h), strict=True)
    return [Word.sum(*pair, name=f"state {i}") for i, pair in enumerate(pairs)]


def _big_sigma(word: Word, first: int, second: int, third: int) -> Word:
    return word.rotate_right(first) ^ word.rotate_right(second) ^ word.rotate_right(third)


def _small_sigma(word: Word, first: int, second: int, shift: int) -> Word:
    return word.rotate_right(first) ^ word.rotate_right(second) ^ (word >> shift)
