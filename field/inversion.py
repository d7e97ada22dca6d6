"""Inversion by Bernstein and Yang's division steps ("Fast constant-time gcd computation and modular inversion"),
stopped as soon as the gcd is found. It costs the multiplier about 20 products where Fermat's power costs 450, so every
thread can afford its own.
"""

from typing import Any

from llvmlite import ir
from numba import extending, int32

from field.device.kernel import kernel_over
from field.device.kinds import I64, LIMB, WORD, from_limbs, limbs_of, overload
from field.device.language import device_function, lanes
from field.element import (
    components,
    from_components,
    is_zero,
    modulus_like,
    one_like,
    radix_like,
    raw_bits,
    square,
    zero_like,
)
from field.fields import EVERY_FIELD, Element, ElementArray, layout_of

_STEPS = 30
"""Division steps taken on the low words alone, before the long numbers catch up."""


def _combination(modular: bool) -> Any:
    """(u * a + v * b) / 2^_STEPS for |u| + |v| <= 2^_STEPS.

    Plain: a and b are in two's complement and the division is exact. Modular: u, v >= 0, and a multiple of the
    modulus makes it exact, which leaves a result below twice the modulus.
    """

    @extending.intrinsic
    def combine(typer: Any, field: Any, u: Any, b: Any, v: Any) -> Any:
        def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            def words(value: ir.Value) -> list[ir.Value]:
                limbs = limbs_of(builder, value)
                low = [builder.and_(limb, LIMB(2**32 - 1)) for limb in limbs]
                high = [builder.lshr(limb, LIMB(32)) for limb in limbs]
                if not modular:
                    high[-1] = builder.ashr(limbs[-1], LIMB(32))
                return [word for pair in zip(low, high, strict=True) for word in pair]

            widen = builder.zext if modular else builder.sext
            u, v = (widen(builder.trunc(factor, WORD), LIMB) for factor in (args[1], args[3]))
            total, sums = LIMB(0), []
            for i, (x, y) in enumerate(zip(words(args[0]), words(args[2]), strict=True)):
                total = builder.add(builder.add(total, builder.mul(x, u)), builder.mul(y, v))
                if modular:
                    if i == 0:
                        m = builder.mul(total, LIMB(-pow(field.modulus, -1, 2**_STEPS) % 2**_STEPS))
                        m = builder.and_(m, LIMB(2**_STEPS - 1))
                    total = builder.add(total, builder.mul(m, LIMB(field.modulus >> 32 * i & 2**32 - 1)))
                sums.append(builder.and_(total, LIMB(2**32 - 1)))
                total = builder.ashr(total, LIMB(32))
            wide = [builder.or_(sums[i], builder.shl(sums[i + 1], LIMB(32))) for i in range(0, len(sums), 2)]
            limbs = [
                builder.or_(builder.lshr(limb, LIMB(_STEPS)), builder.shl(following, LIMB(64 - _STEPS)))
                for limb, following in zip(wide, [*wide[1:], total], strict=True)
            ]
            return from_limbs(builder, layout_of(field), limbs)

        return field(field, I64, field, I64), codegen

    return combine


_combine_exactly, _combine_unreduced = _combination(modular=False), _combination(modular=True)


@device_function
def _combine_modular(a: Element, u: int, b: Element, v: int) -> Element:
    return _combine_unreduced(-a if u < 0 else a, abs(u), -b if v < 0 else b, abs(v)) + zero_like(a)


@device_function
def _division_steps(zeta: int, f: int, g: int) -> tuple[int, int, int, int, int]:
    """The matrix (u v; q r) of _STEPS steps, times 2^_STEPS. zeta is -(delta + 1/2). There are no branches."""
    zeta, f, g, u, v, q, r = int32(zeta), int32(f), int32(g), int32(1), int32(0), int32(0), int32(1)
    for _ in range(_STEPS):
        odd = -(g & 1)
        swap = (zeta >> 31) & odd
        g, q, r = (
            int32(g + ((f ^ swap) - swap & odd)),
            int32(q + ((u ^ swap) - swap & odd)),
            int32(r + ((v ^ swap) - swap & odd)),
        )
        f, u, v = int32(f + (g & swap)), int32(u + (q & swap) << 1), int32(v + (r & swap) << 1)
        zeta, g = int32((zeta ^ swap) - 1), int32(g >> 1)
    return zeta, u, v, q, r


@device_function
def _invert_prime(a: Element) -> Element:
    # Invariants, on raw limbs and mod p: d * a = f * radix^2 and e * a = g * radix^2. At the end f is 1 or -1.
    f, g, d, e, zeta = modulus_like(a), a, zero_like(a), radix_like(a), -1
    while not is_zero(g):
        zeta, u, v, q, r = _division_steps(zeta, raw_bits(f, 0, 32), raw_bits(g, 0, 32))
        f, g = _combine_exactly(f, u, g, v), _combine_exactly(f, q, g, r)
        d, e = _combine_modular(d, u, e, v), _combine_modular(d, q, e, r)
    return -d if raw_bits(f, 1, 1) else d


@device_function
def _invert_quadratic(a: Element) -> Element:
    """The conjugate over the norm."""
    c0, c1 = components(a)
    factor = _invert_prime(square(c0) + square(c1))
    return from_components(c0 * factor, -(c1 * factor))


def _invert(a: Element) -> Element:
    """For kernels only."""
    raise NotImplementedError


overload(_invert)(lambda a: (lambda a: _invert_prime(a)) if a.degree == 1 else (lambda a: _invert_quadratic(a)))


@device_function
def invert(a: Element) -> Element:
    """1 / a, or 0 for 0."""
    return _invert(a)


INVERSION_BATCH = 64
_THREADS = 128


@kernel_over(EVERY_FIELD, _THREADS)
def invert_batch(block: int, inverses: ElementArray, values: ElementArray, count: int) -> None:
    """Montgomery's trick: 3 products a value and one inversion for a thread's INVERSION_BATCH. Zeros stay zero."""
    for lane in lanes(_THREADS):
        first = block * _THREADS * INVERSION_BATCH + lane
        if first >= count:
            continue
        indices = range(first, min(count, first + _THREADS * INVERSION_BATCH), _THREADS)
        product, last = one_like(values[first]), first
        for last in indices:
            inverses[last] = product
            if not is_zero(values[last]):
                product *= values[last]
        inverse = invert(product)
        for i in range(last, first - 1, -_THREADS):
            value = values[i]
            if is_zero(value):
                inverses[i] = value
            else:
                inverses[i], inverse = inverse * inverses[i], inverse * value
