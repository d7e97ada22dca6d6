"""Playing a witness program on one core, without the GIL."""

import functools
from collections.abc import Callable

import numpy as np

from field.device.compiling.cpu_compiler import load_kernel
from field.device.cpu import run_on_host
from field.device.kernel import kernel_over
from field.device.kinds import I64Array, U32Array
from field.device.language import device_function
from field.element import inline_product, raw_bits
from field.fields import SCALARS, ElementArray, fields_of
from field.parameters import SCALAR_LIMBS, Curve
from prover.circom import glue
from prover.circom.program import operations as op
from prover.circom.program.stored import Program
from prover.circom.program.values import (
    WIDE,
    WORD_LIMIT,
    are_words,
    element_of,
    product,
    squared,
    wide_result,
    word_of,
    word_product,
    word_sum,
)
from prover.formats.data import Limbs
from prover.formats.scalars import ints_from_limbs, limbs_from_ints

_STATUS, _AT, _FIRST_SIGNAL, _DEPTH, _LOGGED, _STACK = range(6)
"""Places in a play's state. The stack has a caller's place and first signal for each call in progress."""
_PAUSED, _DONE, _GAVE_UP = range(3)
_STEPS, _STEPS_A_WIDE_RESULT = 1 << 24, 256
"""The player pauses after about a tenth of a second, so that it can be stopped."""
_MOST_CALLS = 256
_MOST_LOGGED = 1 << 17
_SMALL_INVERSES = 4096
"""IsZero inverts its input, which is most often a difference of two bytes or of two indices."""
_NO_WIRE = 2**32 - 1


@device_function
def _word_result(code: int, x: int, y: int) -> int:
    """Of the less frequent operations. It is out of a word's range unless it is right."""
    if code == op.LESS or code == op.AT_MOST:
        return WIDE if x == WIDE or y == WIDE else int(x < y + (code == op.AT_MOST))
    if x < 0 or y < 0:
        return WIDE
    if code == op.AND:
        return x & y
    if code == op.SHIFT_RIGHT:
        return x >> min(y, 63)
    if code == op.XOR:
        return x ^ y
    if code == op.OR:
        return x | y
    if code == op.SHIFT_LEFT and y < 62:
        shifted: int = word_product(x, 1 << y)
        return shifted
    if code == op.QUOTIENT and y:
        return x // y
    if code == op.REMAINDER and y:
        return x % y
    return WIDE


@device_function
def _multiply_add_words(program: U32Array, at: int, words: I64Array) -> int:
    """Plays as far as there is nothing else to do. In a loop of its own, nothing is spilt from the registers."""
    while program[4 * at] >= op.MULTIPLY_ADD:
        word = word_product(words[program[4 * at + 2]], words[program[4 * at + 3]])
        total = word_sum(word, words[program[4 * at] - op.MULTIPLY_ADD])
        if not are_words(word, total):
            break
        words[program[4 * at + 1]] = total
        at += 1
    return at


@kernel_over(SCALARS, threads=1)
def play_program(
    block: int,
    program: U32Array,
    length: int,
    words: I64Array,
    wide: ElementArray,
    input_count: int,
    first_constant: int,
    factors: ElementArray,
    inverses: ElementArray,
    wires: U32Array,
    signal_count: int,
    witness: ElementArray,
    log: ElementArray,
    state: I64Array,
) -> None:
    """`factors` has the constants in Montgomery form. The first `input_count` slots lack their words."""
    for slot in range(input_count):
        words[slot] = word_of(wide[slot])
    at, first_signal, depth = state[_AT], state[_FIRST_SIGNAL], state[_DEPTH]
    state[_STATUS] = _GAVE_UP
    steps = _STEPS
    was_wide = False
    while steps > 0:
        stop = at if was_wide else _multiply_add_words(program, at, words)  # one wide value mostly leads to another
        was_wide = False
        steps -= stop - at + 1
        at = stop
        code, target, a, b = program[4 * at], program[4 * at + 1], program[4 * at + 2], program[4 * at + 3]
        x, y = words[a], words[b]
        at += 1
        if code >= op.MULTIPLY_ADD:
            c = code - op.MULTIPLY_ADD
            word = word_product(x, y)
            if are_words(word, word):
                result = element_of(word, wide[a])
            elif y == 1:
                result = element_of(x, wide[a])
            elif y == -1:
                result = -element_of(x, wide[a])
            elif x == 1:
                result = element_of(y, wide[b])
            elif b >= first_constant:
                result = inline_product(element_of(x, wide[a]), factors[b - first_constant])
            elif a == b:
                result = squared(element_of(x, wide[a]))
            else:
                result = product(element_of(x, wide[a]), element_of(y, wide[b]))
            if words[c] != 0:
                result += element_of(words[c], wide[c])
        elif code == op.BIT:
            words[target] = x >> min(y, 63) & 1 if x >= 0 else raw_bits(element_of(x, wide[a]), y, 1)
            continue
        elif code == op.OUTPUT:
            if not 0 <= first_signal + target < signal_count:
                return
            if wires[first_signal + target] != _NO_WIRE:
                witness[wires[first_signal + target]] = element_of(x, wide[a])
            continue
        elif code == op.REQUIRE_EQUAL:
            if x != y or (x == WIDE and wide[a] != wide[b]):
                return
            continue
        elif code == op.REQUIRE:
            if x == 0:
                return
            continue
        elif code == op.EQUAL or code == op.UNEQUAL:
            words[target] = (x == y and (x != WIDE or wide[a] == wide[b])) == (code == op.EQUAL)
            continue
        elif code == op.JUMP_IF_ZERO or code == op.JUMP_UNLESS_ZERO:
            if (x == 0) == (code == op.JUMP_IF_ZERO):
                at = target
            continue
        elif code == op.JUMP:
            at = target
            continue
        elif code == op.CALL:
            if depth == _MOST_CALLS:
                return
            state[_STACK + 2 * depth] = at
            state[_STACK + 2 * depth + 1] = first_signal
            depth += 1
            at = target
            first_signal += x
            continue
        elif code == op.RETURN:
            if depth == 0:
                state[_STATUS] = _DONE
                return
            depth -= 1
            at = state[_STACK + 2 * depth]
            first_signal = state[_STACK + 2 * depth + 1]
            continue
        elif code == op.LOOK_UP:
            if not 0 <= x < y < length - at:
                return
            entry = program[4 * (at + x) + 2]
            result = element_of(words[entry], wide[entry])
            at += y
        elif code == op.LOG:
            if state[_LOGGED] == _MOST_LOGGED:
                return
            log[state[_LOGGED]] = element_of(x, wide[a])
            log[state[_LOGGED] + 1] = element_of(y, wide[b])
            state[_LOGGED] += 2
            continue
        elif code == op.GIVE_UP or code == op.ENTRY:
            return
        elif code == op.INVERT and -_SMALL_INVERSES < x < _SMALL_INVERSES:
            result = inverses[x] if x >= 0 else -inverses[-x]
        else:
            word = _word_result(code, x, y)
            if are_words(word, word):
                words[target] = word
                continue
            result = wide_result(code, element_of(x, wide[a]), element_of(y, wide[b]), y)
            steps -= _STEPS_A_WIDE_RESULT
        words[target] = word = word_of(result)
        wide[target] = result
        was_wide = word == WIDE
        if program[4 * at] == op.OUTPUT and program[4 * at + 2] == target:  # the usual sequel, spared its dispatch
            signal = first_signal + program[4 * at + 1]
            if 0 <= signal < signal_count and wires[signal] != _NO_WIRE:
                witness[wires[signal]] = result
                at += 1
    state[_STATUS] = _PAUSED
    state[_AT] = at
    state[_FIRST_SIGNAL] = first_signal
    state[_DEPTH] = depth


@functools.cache
def _small_inverses(r: int) -> Limbs:
    inverses = [0, 1]
    for value in range(2, _SMALL_INVERSES):
        inverses.append(-(r // value) * inverses[r % value] % r)
    return limbs_from_ints(inverses)


class Player:
    """Any number of threads may share it. Nothing is kept from one witness to the next."""

    def __init__(self, program: Program, curve: Curve) -> None:
        self.program = program
        field = fields_of(curve).Fr
        self._kernel = play_program[field]
        load_kernel(self._kernel)
        constants = ints_from_limbs(program.constants)
        signed = (value - curve.r if value > curve.r // 2 else value for value in constants)
        self._words = np.array([value if -WORD_LIMIT <= value < WORD_LIMIT else WIDE for value in signed], np.int64)
        self._factors = field.pack(constants)
        self._inverses = _small_inverses(curve.r)
        self._wires = np.full(int(program.signals.max(initial=0)) + 1, _NO_WIRE, np.uint32)
        self._wires[program.signals] = np.arange(len(program.signals))
        self._log_length = _MOST_LOGGED if op.LOG in program.code[:, 0] else 0

    def play(self, inputs: Limbs, witness: Limbs, journal: bytearray, on_pause: Callable[[], object]) -> bool:
        """Whether it could fill the witness. Only then is what the circuit logs added to `journal`.

        `on_pause` may end the play by raising.
        """
        program = self.program
        if (len(inputs), len(witness)) != (program.input_count, len(program.signals)):
            raise ValueError("the program is of another circuit")
        words = np.concatenate([np.zeros(program.variable_count, np.int64), self._words])
        wide = np.empty((len(words), SCALAR_LIMBS), np.uint64)
        wide[: len(inputs)] = inputs
        wide[program.variable_count :] = program.constants
        log = np.empty((self._log_length, SCALAR_LIMBS), np.uint64)
        state = np.zeros(_STACK + 2 * _MOST_CALLS, np.int64)
        play = functools.partial(run_on_host, self._kernel, 1, program.code, len(program.code), words, wide)
        rest = program.variable_count, self._factors, self._inverses, self._wires, len(self._wires), witness, log, state
        play(len(inputs), *rest)
        while state[_STATUS] == _PAUSED:
            on_pause()
            play(0, *rest)
        if state[_STATUS] == _DONE:
            logged = log[: state[_LOGGED]]
            for value, message in zip(logged[::2], logged[1::2, 0].tolist(), strict=True):
                glue.add_record(journal, program.messages[message - 1] if message else value.tobytes())
        return bool(state[_STATUS] == _DONE)
