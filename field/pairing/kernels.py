"""The host's kernels for a pairing: Miller's loop, and straight-line programs in Fp12.

Fp12 is Fp2[w] / (w^6 - xi). A *register* is an element's six coefficients, side by side in an array of Fp2.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import overload

from field.curve import Affine
from field.device.kernel import kernel_over
from field.device.kinds import I64Array
from field.device.language import COMPILE_OPTIONS, device_function, shared_tile_like
from field.element import components, constant, field_constant, from_components, is_zero, one_like, square, zero_like
from field.fields import Element, ElementArray
from field.inversion import invert
from field.subgroup import endomorphism

DEGREE = 6
MULTIPLY, CYCLOTOMIC_SQUARE, FROBENIUS, CONJUGATE, INVERT_IN_FP2 = range(5)
"""A program's step is an operation, the two registers that it reads, and the other one that it writes."""
STEP_WORDS = 4
DOUBLE = -1
"""A step of Miller's loop is this, or the number of an addend."""
ADDENDS = Q, MINUS_Q, PSI_Q, MINUS_PSI_PSI_Q = range(4)
"""Only a BN curve adds the last two."""
PAIR_ELEMENTS = 5 + 2 * len(ADDENDS)
"""A pair's state: x and y of P; the running point T, as (X, Y, Z) for (X / Z, Y / Z); each addend's x and y."""

Function = TypeVar("Function", bound=Callable[..., None])

_three_b_like = field_constant(lambda field: tuple(3 * part for part in field.curve.g2_b))
_m_twist_like = constant(lambda field: (int(field.curve.twist == "M"),))
_unreduced_product = shared_tile_like(2 * DEGREE)


def _called(function: Function) -> Function:
    """Unlike a device function, it is not inlined by force, which keeps compiling short."""
    return cast(Function, njit(**COMPILE_OPTIONS)(function))


def _times_xi(a: Element) -> Element:
    """For kernels. xi is 2^k + u, or 2^k + 1 + u, so additions will do."""
    raise NotImplementedError


@overload(_times_xi, jit_options=COMPILE_OPTIONS)
def _choose_times_xi(a: Any) -> Any:
    real, imaginary = a.curve.xi
    doublings = real.bit_length() - 1
    rest = real - 2**doublings
    assert imaginary == 1 and rest <= 1

    def times_xi(a: Any) -> Any:
        c0, c1 = components(a)
        scaled = a
        for _ in range(doublings):
            scaled += scaled
        return (scaled + a if rest else scaled) + from_components(-c1, c0)

    return times_xi


@_called
def _multiply(registers: ElementArray, out: int, a: int, b: int) -> None:
    """Schoolbook multiplication. It skips b's zero coefficients, so a product by a line costs half.

    A square takes each mixed term once, doubled.
    """
    product = _unreduced_product(registers)
    for k in range(2 * DEGREE):
        product[k] = zero_like(registers[0])
    for j in range(DEGREE):
        factor = registers[DEGREE * b + j]
        if not is_zero(factor):
            for i in range(j + 1 if a == b else DEGREE):
                term = registers[DEGREE * a + i] * factor
                product[i + j] += term + term if a == b and i < j else term
    for k in range(DEGREE):
        high = product[DEGREE + k]
        registers[DEGREE * out + k] = product[k] + _times_xi(high)


@_called
def _cyclotomic_square(registers: ElementArray, out: int, a: int) -> None:
    """Granger and Scott (eprint 2009/565), for an element whose order divides p^4 - p^2 + 1, into another register.

    Over Fp4 = Fp2[s], with s = w^3: (A + B w + C w^2)^2 = 3 (A^2 + s C^2 w + B^2 w^2) - 2 (A' - B' w + C' w^2), where
    ' negates s. That leaves 3 t - 2 a for an even power of w, and 3 t + 2 a for an odd one.
    """
    for i in range(3):
        low, high = registers[DEGREE * a + i], registers[DEGREE * a + i + 3]
        mixed = (low + low) * high
        registers[DEGREE * out + 2 * i] = square(low) + _times_xi(square(high))
        registers[DEGREE * out + (2 * i + 3) % DEGREE] = _times_xi(mixed) if i == 2 else mixed
    for k in range(DEGREE):
        t = registers[DEGREE * out + k]
        old = registers[DEGREE * a + k]
        half = t + old if k & 1 else t - old
        registers[DEGREE * out + k] = t + half + half


@kernel_over(("Fp2",), threads=1)
def run_program(block: int, registers: ElementArray, steps: I64Array, count: int) -> None:
    """FROBENIUS raises to the power p. Its second register holds the factors w^(k (p - 1))."""
    for step in range(count):
        at = STEP_WORDS * step
        operation, a, b, out = steps[at], steps[at + 1], steps[at + 2], steps[at + 3]
        if operation == MULTIPLY:
            _multiply(registers, out, a, b)
        elif operation == CYCLOTOMIC_SQUARE:
            _cyclotomic_square(registers, out, a)
        elif operation == FROBENIUS:
            for k in range(DEGREE):
                c0, c1 = components(registers[DEGREE * a + k])
                registers[DEGREE * out + k] = from_components(c0, -c1) * registers[DEGREE * b + k]
        elif operation == CONJUGATE:
            for k in range(DEGREE):
                registers[DEGREE * out + k] = -registers[DEGREE * a + k] if k & 1 else registers[DEGREE * a + k]
        else:
            for k in range(DEGREE):
                registers[DEGREE * out + k] = zero_like(registers[0]) if k else invert(registers[DEGREE * a])


@device_function
def _set_line(registers: ElementArray, line: int, of_y: Element, of_x: Element, rest: Element) -> None:
    """A line's three terms, into that register. A D-type twist multiplies by w where an M-type one divides."""
    at = DEGREE * line
    if is_zero(_m_twist_like(rest)):
        registers[at], registers[at + 1], registers[at + 3] = of_y, of_x, rest
    else:
        registers[at + 3], registers[at + 2], registers[at] = of_y, of_x, rest


@_called
def _double_with_tangent(registers: ElementArray, line: int, pairs: ElementArray, at: int) -> None:
    """T = 2 T, and the tangent's value at P into `line` (Costello, Lange and Naehrig, eprint 2009/615)."""
    x, y, z = pairs[at + 2], pairs[at + 3], pairs[at + 4]
    xx = square(x)
    yy = square(y)
    twice_y = y + y
    e = square(z) * _three_b_like(z)
    h = twice_y * z
    three_e, twice_e, twice_yy = e + e + e, e + e, yy + yy
    pairs[at + 2] = x * twice_y * (yy - three_e)
    pairs[at + 3] = square(yy + three_e) - (three_e + three_e) * twice_e
    pairs[at + 4] = twice_yy * (h + h)
    _set_line(registers, line, h * pairs[at + 1], -(xx + xx + xx) * pairs[at], yy - e)


@_called
def _add_with_chord(registers: ElementArray, line: int, pairs: ElementArray, at: int, addend: int) -> None:
    """T = T + Q, and the chord's value at P into `line`. In G2, the loop never meets T = Q or T = -Q."""
    x, y, z = pairs[at + 2], pairs[at + 3], pairs[at + 4]
    qx, qy = pairs[at + 5 + 2 * addend], pairs[at + 6 + 2 * addend]
    run, rise = x - qx * z, y - qy * z
    run2 = square(run)
    run3 = run * run2
    scaled_x = x * run2
    h = run3 + z * square(rise) - scaled_x - scaled_x
    pairs[at + 2] = run * h
    pairs[at + 3] = rise * (scaled_x - h) - run3 * y
    pairs[at + 4] = z * run3
    _set_line(registers, line, run * pairs[at + 1], -rise * pairs[at], rise * qx - run * qy)


@_called
def _start_pair(pairs: ElementArray, at: int, given: ElementArray, first: int) -> None:
    px, py = components(given[first])
    q = Affine(given[first + 1], given[first + 2])
    pairs[at], pairs[at + 1] = from_components(px, zero_like(px)), from_components(py, zero_like(py))
    pairs[at + 2], pairs[at + 3], pairs[at + 4] = q.x, q.y, one_like(q.x)
    for addend in range(MINUS_PSI_PSI_Q + 1):
        if addend >= PSI_Q:
            q = endomorphism(q)
        pairs[at + 5 + 2 * addend], pairs[at + 6 + 2 * addend] = q.x, -q.y if addend & 1 else q.y


@kernel_over(("Fp2",), threads=1)
def miller_loop(
    block: int,
    registers: ElementArray,
    pairs: ElementArray,
    given: ElementArray,
    pair_count: int,
    share: int,
    steps: I64Array,
    count: int,
) -> None:
    """A block leaves in register 2 block the product of its `share` of the pairs' lines, with shared squarings.

    Registers start at zero. Each pair is `given` as three elements: P's x + y u, and Q's x and y.
    """
    first, end = block * share, min(pair_count, (block + 1) * share)
    for pair in range(first, end):
        _start_pair(pairs, PAIR_ELEMENTS * pair, given, 3 * pair)
    value, line = 2 * block, 2 * block + 1
    registers[DEGREE * value] = one_like(registers[0])
    for step in range(count):
        if steps[step] == DOUBLE:
            _multiply(registers, value, value, value)
        for pair in range(first, end):
            if steps[step] == DOUBLE:
                _double_with_tangent(registers, line, pairs, PAIR_ELEMENTS * pair)
            else:
                _add_with_chord(registers, line, pairs, PAIR_ELEMENTS * pair, steps[step])
            _multiply(registers, value, value, line)
