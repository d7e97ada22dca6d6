"""circom's arithmetic, for the player.

A value in -2^62 .. 2^62 - 1, modulo r, is always held as that *word*. Any other has the word WIDE, and an element
beside it. Elements are plain here, not in Montgomery form: bit operations and wires need them so, and a product by a
constant costs no more.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending

from field.codegen.native import NativeArithmetic, Number
from field.device.kinds import I64, LIMB, from_limbs, limbs_of
from field.device.language import device_function
from field.element import (
    constant,
    is_zero,
    modulus_like,
    plain_one_like,
    radix_like,
    raw_below,
    raw_bits,
    raw_element,
    scalar_bits,
    zero_like,
)
from field.fields import Element, FieldType, layout_of
from field.inversion import invert
from prover.circom.program import operations as op

WORD_LIMIT = 2**62
WIDE = -(2**63)

_half_like = constant(lambda field: (field.modulus // 2,))
_mask_like = constant(lambda field: (2**field.bits - 1,))


def _on_integers(operation: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> Any:
    """Of two elements, or an element and a word, read as unsigned integers."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        field = signature.return_type
        arithmetic = NativeArithmetic(builder, field.modulus, field.limbs)
        a, b = (arithmetic.join([*limbs_of(builder, each), *[LIMB(0)] * field.limbs][: field.limbs]) for each in args)
        return from_limbs(builder, layout_of(field), arithmetic.split(operation(builder, a, b)))

    return extending.intrinsic(lambda typer, a, b: (a(a, a if a == b else I64), codegen))


_and, _or, _xor = map(_on_integers, (ir.IRBuilder.and_, ir.IRBuilder.or_, ir.IRBuilder.xor))
_left, _right = map(_on_integers, (ir.IRBuilder.shl, ir.IRBuilder.lshr))
_times, _less, _quotient = map(_on_integers, (ir.IRBuilder.mul, ir.IRBuilder.sub, ir.IRBuilder.udiv))


@extending.intrinsic
def word_product(typer: Any, a: Any, b: Any) -> Any:
    """WIDE if it overflows. So a WIDE factor gives WIDE, or else a true 0."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        result = builder.smul_with_overflow(*args)
        return builder.select(builder.extract_value(result, 1), LIMB(WIDE), builder.extract_value(result, 0))

    return I64(I64, I64), codegen


word_sum = extending.intrinsic(lambda typer, a, b: (I64(I64, I64), lambda _, builder, __, args: builder.add(*args)))
"""It wraps, as Numba's own sum need not. So a word plus WIDE is no word."""


@device_function
def are_words(a: int, b: int) -> bool:
    return bool(word_sum(a, WORD_LIMIT) | word_sum(b, WORD_LIMIT) >= 0)


@extending.intrinsic
def _as_word(typer: Any, a: Any) -> Any:
    """Limbs in two's complement, or WIDE if they are out of a word's range."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        low, *others = limbs_of(builder, args[0])
        sign = builder.ashr(builder.shl(low, LIMB(1)), LIMB(63))
        excess = builder.xor(builder.ashr(low, LIMB(63)), sign)
        for limb in others:
            excess = builder.or_(excess, builder.xor(limb, sign))
        return builder.select(builder.icmp_unsigned("==", excess, LIMB(0)), low, LIMB(WIDE))

    return I64(a), codegen


@device_function
def word_of(value: Element) -> int:
    word: int = _as_word(value)
    if word == WIDE and raw_bits(value, 192, 63) == raw_bits(modulus_like(value), 192, 63):
        word = _as_word(_less(value, modulus_like(value)))
    return word


@device_function
def element_of(word: int, wide: Element) -> Element:
    if word == WIDE:
        return wide
    element: Element = raw_element(wide, (word,)) if word >= 0 else _less(modulus_like(wide), -word)
    return element


def _barrett(builder: ir.IRBuilder, field: FieldType, args: Sequence[ir.Value]) -> ir.Value:
    """The product of two elements, or the square of one, in two thirds of the work of two Montgomery products."""
    arithmetic, r = NativeArithmetic(builder, field.modulus, field.limbs), field.modulus
    width, shift = 64 * field.limbs, field.bits - 1
    integer = ir.IntType(width)

    def high(wide: Number, start: int) -> Number:
        joined = arithmetic.join(wide)
        return arithmetic.split(builder.lshr(joined, joined.type(start)))[: field.limbs]

    operands = [tuple(limbs_of(builder, each)) for each in args]
    whole = arithmetic.product(*operands) if len(operands) == 2 else arithmetic.square(*operands)
    reciprocal, dropped = divmod(2 ** (shift + width), r)
    quotient = high(arithmetic.product(arithmetic.split(integer(reciprocal)), high(whole, shift)), width)
    multiple = arithmetic.split(builder.mul(arithmetic.join(quotient), integer(r)))
    rest = arithmetic.minus(whole[: field.limbs], multiple)
    most = r + 2**shift + (r * r * dropped >> shift + width) + 1  # from the three roundings of the quotient
    assert most <= min(3 * r, 2**width)
    if most > 2 * r:
        is_short = builder.icmp_unsigned(">=", arithmetic.join(rest), integer(2 * r))
        rest = arithmetic.minus(rest, tuple(builder.select(is_short, limb, LIMB(0)) for limb in arithmetic.modulus))
    return from_limbs(builder, layout_of(field), arithmetic.add(rest, (LIMB(0),) * field.limbs))


product = extending.intrinsic(lambda typer, a, b: (a(a, a), lambda _, builder, __, args: _barrett(builder, a, args)))
squared = extending.intrinsic(lambda typer, a: (a(a), lambda _, builder, __, args: _barrett(builder, a, args)))


@device_function
def _power(base: Element, exponent: Element) -> Element:
    base *= radix_like(base)
    result: Element = plain_one_like(base)
    while not is_zero(exponent):
        if raw_bits(exponent, 0, 1):
            result *= base
        base *= base
        exponent = _right(exponent, 1)
    return result


@device_function
def wide_result(code: int, a: Element, b: Element, word_of_b: int) -> Element:
    """Of the operations that the player leaves to this function."""
    zero: Element = zero_like(a)
    one: Element = plain_one_like(a)
    result = zero
    if code == op.AND:
        result = _and(a, b)
    elif code == op.SHIFT_LEFT or code == op.SHIFT_RIGHT:
        if -scalar_bits(a) < word_of_b < scalar_bits(a):
            left = word_of_b if code == op.SHIFT_LEFT else -word_of_b
            result = _right(a, -left) if left < 0 else _and(_left(a, left), _mask_like(a)) + zero
    elif code == op.LESS or code == op.AT_MOST:
        if raw_below(a + _half_like(a), b + _half_like(a)) or (code == op.AT_MOST and a == b):
            result = one
    elif code == op.OR:
        result = _or(a, b) + zero  # which reduces it
    elif code == op.XOR or code == op.COMPLEMENT:
        result = _xor(a, b if code == op.XOR else _mask_like(a)) + zero
    elif code == op.INVERT:
        result = invert(a * radix_like(a)) * one
    elif code == op.POWER:
        result = _power(a, b)
    elif not is_zero(b):
        quotient = _quotient(a, b)
        result = quotient if code == op.QUOTIENT else _less(a, _times(quotient, b))
    return result
