"""SHA-256 with the rows and wires of bellman's gadget. Each block is a template with a kernel of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from field.fields import FieldType, fields_of
from prover.circuit.builder import ConstraintSystem, system_of
from prover.circuit.gadgets.boolean import FALSE, Boolean, hint_gate, require_booleans, select_gate
from prover.circuit.gadgets.sha2 import INITIAL_STATE, ROUND_CONSTANTS, padded_blocks, sha256_compress
from prover.circuit.gadgets.word import WORD_BITS, Word
from prover.circuit.linear import LinearCombination
from prover.circuit.tracing import WithRoutine, template
from prover.filecoin.circuits.bellman import low_bits
from prover.filecoin.circuits.sha256_kernel import sha256_wires
from prover.r1cs.layout import Layout
from prover.r1cs.structure import Launch

_CONSTANTS = np.array([word.value.constant for word in ROUND_CONSTANTS], np.uint32)


def sha256(message: Sequence[Boolean]) -> list[Boolean]:
    """The digest's 256 bits. In both it and the message, each byte's most significant bit comes first."""
    require_booleans(message)
    state = INITIAL_STATE
    for block in padded_blocks(message):
        system = system_of(*state, *block)
        state = sha256_block(system, state, block) if system else sha256_compress(block, state)
    return [bit for word in state for bit in reversed(word.bits)]


@dataclass(frozen=True, eq=False)
class _BlockRoutine:
    field: FieldType
    input_bits: NDArray[np.uint32]
    wire_bits: NDArray[np.uint32]

    def launch(self, layout: Layout) -> Launch:
        tables = _CONSTANTS, self.input_bits, self.wire_bits, len(self.wire_bits)
        return Launch(sha256_wires[self.field], len(layout), (*layout.arguments, *tables), len(_CONSTANTS))


@template
def sha256_block(system: ConstraintSystem, state: Sequence[Word], block: Sequence[Word]) -> WithRoutine[list[Word]]:
    first_wire = system.draft.wire_count
    work = _Compression(system)
    result = work.compress(state, block)
    inputs = [2 * bit.wire + bit.negated for word in (*state, *block) for bit in word.bits]
    wires = [work.wire_bits[wire] for wire in range(first_wire, system.draft.wire_count)]
    routine = _BlockRoutine(fields_of(system.curve).Fr, np.array(inputs, np.uint32), np.array(wires, np.uint32))
    return WithRoutine(result, routine)


class _Compression:
    """Builds one block's rows, and notes which bit of the kernel's trace each wire is."""

    def __init__(self, system: ConstraintSystem) -> None:
        self._system = system
        self._slots = 0
        self.wire_bits: dict[int, int] = {}
        # Several additions share a row, each shifted past the bits of the one before.
        self._addends: list[tuple[int, LinearCombination]] = []
        self._sums: list[tuple[int, Boolean]] = []

    def compress(self, state: Sequence[Word], block: Sequence[Word]) -> list[Word]:
        words = list(block)
        for t in range(len(block), len(ROUND_CONSTANTS)):
            with self._system.namespace(f"schedule {t}"):
                s0 = self._sigma(words[t - 15], 7, 18, words[t - 15] >> 3)
                s1 = self._sigma(words[t - 2], 17, 19, words[t - 2] >> 10)
                words.append(self._add(words[t - 16], s0, words[t - 7], s1))
        a, b, c, d, e, f, g, h = state
        # The new a and e stay as lists of addends until they are needed, which saves the last round two additions.
        a_addends, e_addends = [a], [e]
        for t, constant in enumerate(ROUND_CONSTANTS):
            with self._system.namespace(f"round {t}"):
                e = self._add(*e_addends)
                t1 = [h, self._sigma(e, 6, 11, e.rotate_right(25)), self._choose(e, f, g), constant, words[t]]
                a = self._add(*a_addends)
                t2 = [self._sigma(a, 2, 13, a.rotate_right(22)), self._majority(a, b, c)]
                a_addends, b, c, d, e_addends, f, g, h = [*t1, *t2], a, b, c, [*t1, d], e, f, g
        last = a_addends, [b], [c], [d], e_addends, [f], [g], [h]
        result = [self._add(word, *addends) for word, addends in zip(state, last, strict=True)]
        self._enforce_sums()
        return result

    def _note(self, bits: Sequence[Boolean]) -> Word:
        for i, bit in enumerate(bits):
            self.wire_bits.setdefault(bit.wire, 2 * (64 * self._slots + i) + bit.negated)
        self._slots += 1
        return Word.from_bits(bits[:WORD_BITS])

    def _sigma(self, word: Word, first: int, second: int, third_term: Word) -> Word:
        two_terms = self._note(list(map(_xor, word.rotate_right(first).bits, word.rotate_right(second).bits)))
        return self._note(list(map(_xor, two_terms.bits, third_term.bits)))

    def _choose(self, *words: Word) -> Word:
        return self._note(Word.bitwise(_choose, *words).bits)

    def _majority(self, x: Word, y: Word, z: Word) -> Word:
        majorities, products = zip(*map(_majority, x.bits, y.bits, z.bits), strict=True)
        result = self._note(majorities)
        self._note(products)
        return result

    def _add(self, *words: Word) -> Word:
        if len(words) == 1:
            return self._note(words[0].bits)
        parts = ((1 << i, bit) for word in words for i, bit in enumerate(word.bits))
        total = LinearCombination.weighted_sum(parts)
        if system_of(*words) is None:
            return self._note(Word(total.terms.get(0, 0) % 2**WORD_BITS).bits)
        bits = low_bits(self._system, total, (len(words) * (2**WORD_BITS - 1)).bit_length())
        if len(self._sums) + len(bits) >= self._system.curve.r.bit_length() - 1:
            self._enforce_sums()
        self._addends.append((1 << len(self._sums), total))
        self._sums += [(1 << i, bit) for i, bit in enumerate(bits, len(self._sums))]
        return self._note(bits)

    def _enforce_sums(self) -> None:
        left, right = LinearCombination.weighted_sum(self._addends), LinearCombination.weighted_sum(self._sums)
        self._system.enforce_equal(left, right, "sums")
        self._addends, self._sums = [], []


def _xor(x: Boolean, y: Boolean) -> Boolean:
    """Of a negated operand and a plain one, bellman puts the plain one in A. So does `_and`."""
    return y ^ x if x.negated and not y.negated else x ^ y


def _and(x: Boolean, y: Boolean) -> Boolean:
    return y & x if x.negated and not y.negated else x & y


def _choose(x: Boolean, y: Boolean, z: Boolean) -> Boolean:
    """y if x, else z. The cases of constants come in bellman's order, which decides where several apply."""
    if x.constant is False:
        return z
    if y.constant is False:
        return _and(~x, z)
    if z.constant is not None:
        return ~_and(x, ~y) if z.constant else _and(x, y)
    if y.constant:
        return ~_and(~x, ~z)
    result = hint_gate(select_gate, x, y, z)
    result.system.enforce(y - z, x, result - z, "choose")
    return result


def _majority(x: Boolean, y: Boolean, z: Boolean) -> tuple[Boolean, Boolean]:
    """Also y & z, where that takes a wire."""
    for constant, first, second in ((x, y, z), (y, x, z), (z, x, y)):
        if constant.constant is False:
            return _and(first, second), FALSE
    for constant, first, second in ((z, x, y), (y, x, z), (x, y, z)):
        if constant.constant:
            return ~_and(~first, ~second), FALSE
    result = hint_gate(_majority_of, x, y, z)
    both = _and(y, z)
    result.system.enforce(LinearCombination.weighted_sum(((2, both), (-1, y), (-1, z))), x, both - result, "majority")
    return result, both


def _majority_of(x: int, y: int, z: int) -> int:
    return (x + y + z) // 2
