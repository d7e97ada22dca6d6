"""The witness of a SHA-256 block, computed on words.

One lane runs the compression and keeps every intermediate word in a *trace*. Each wire is then one bit of the trace.
"""

from field.device.kernel import kernel_over
from field.device.kinds import I64, U32, I64Array, U32Array
from field.device.language import atomic_add, barrier, device_function, lanes, shared_tile
from field.element import raw_bits, raw_element
from field.fields import SCALARS, ElementArray
from prover.r1cs.copy_kernels import locate, place_of

_MASK = 2**32 - 1
_STATE_WORDS, _BLOCK_WORDS, _ROUNDS = 8, 16, 64
_SCHEDULE_SLOTS, _ROUND_SLOTS = 5, 9

_words = shared_tile(U32, _STATE_WORDS + _ROUNDS)
_trace = shared_tile(I64, (_ROUNDS - _BLOCK_WORDS) * _SCHEDULE_SLOTS + _ROUNDS * _ROUND_SLOTS + _STATE_WORDS)


@device_function
def _rotated(word: int, count: int) -> int:
    return (word >> count | word << 32 - count) & _MASK


@device_function
def _sigma(trace: I64Array, at: int, word: int, first: int, second: int, third_term: int) -> int:
    two_terms = _rotated(word, first) ^ _rotated(word, second)
    trace[at], trace[at + 1] = two_terms, two_terms ^ third_term
    return two_terms ^ third_term


@device_function
def _compress(trace: I64Array, words: U32Array, constants: U32Array) -> None:
    """`words` has the state, then the block. The slots are in the order in which `bellman_sha256.py` notes them."""
    at = 0
    for t in range(_STATE_WORDS + _BLOCK_WORDS, _STATE_WORDS + _ROUNDS):
        total = words[t - 16] + words[t - 7] + _sigma(trace, at, words[t - 15], 7, 18, words[t - 15] >> 3)
        total += _sigma(trace, at + 2, words[t - 2], 17, 19, words[t - 2] >> 10)
        trace[at + 4] = total
        words[t] = total & _MASK
        at += _SCHEDULE_SLOTS
    a_sum, b, c, d, e_sum, f, g, h = words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]
    for t in range(_ROUNDS):
        a, e = a_sum & _MASK, e_sum & _MASK
        choice = e & f | ~e & g
        majority = a & (b | c) | b & c
        trace[at], trace[at + 3], trace[at + 4], trace[at + 7], trace[at + 8] = e_sum, choice, a_sum, majority, b & c
        t1 = h + _sigma(trace, at + 1, e, 6, 11, _rotated(e, 25)) + choice + constants[t] + words[_STATE_WORDS + t]
        t2 = _sigma(trace, at + 5, a, 2, 13, _rotated(a, 22)) + majority
        a_sum, b, c, d, e_sum, f, g, h = t1 + t2, a, b, c, d + t1, e, f, g
        at += _ROUND_SLOTS
    last = a_sum, b, c, d, e_sum, f, g, h
    for i in range(_STATE_WORDS):
        trace[at + i] = words[i] + last[i]


@kernel_over(SCALARS, 512, {4: 2})
def sha256_wires(
    copy: int,
    witness: ElementArray,
    ports: U32Array,
    port_count: int,
    bases: U32Array,
    constants: U32Array,
    input_bits: U32Array,
    wire_bits: U32Array,
    wire_count: int,
) -> None:
    """An input bit is 2 * wire + negated. A wire's is 2 * (64 * slot + bit) + negated."""
    words = _words()
    trace = _trace()
    place = place_of(ports, port_count, bases, copy)
    for i in lanes(_STATE_WORDS + _BLOCK_WORDS):
        words[i] = 0
    barrier()
    for i in lanes(32 * (_STATE_WORDS + _BLOCK_WORDS)):
        bit = raw_bits(witness[locate(place, input_bits[i] >> 1)], 0, 1) ^ input_bits[i] & 1
        atomic_add(words, i >> 5, bit << (i & 31))
    barrier()
    for _ in lanes(1):
        _compress(trace, words, constants)
    barrier()
    like = witness[0]
    base = bases[copy]
    for i in lanes(wire_count):
        code = wire_bits[i]
        witness[base + i] = raw_element(like, ((trace[code >> 7] >> (code >> 1 & 63) ^ code) & 1,))
