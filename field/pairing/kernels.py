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
from field.element import components, constant, from_components, is_zero, one_like, square, zero_like
from field.fields import Element, ElementArray
from field.inversion import invert
from field.jacobian import add_jacobian, double_jacobian, run_and_rise
from field.subgroup import endomorphism

DEGREE = 6
MULTIPLY, CYCLOTOMIC_SQUARE, FROBENIUS, CONJUGATE, INVERT_IN_FP2 = range(5)
"""A program's step is an operation, the two registers that it reads, and the other one that it writes."""
STEP_WORDS = 4
DOUBLE = -1
"""A step of Miller's loop is this, or the number of an addend."""
Q, MINUS_Q, PSI_Q, MINUS_PSI_PSI_Q = range(4)
"""Only a BN curve adds the last two."""

Function = TypeVar("Function", bound=Callable[..., Any])
_Cubic = tuple[Element, Element, Element]

_m_twist_like = constant(lambda field: (int(field.curve.twist == "M"),))
_spare_register = shared_tile_like(DEGREE)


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
def _cubic_product(a: _Cubic, b: _Cubic) -> _Cubic:
    """In Fp6 = Fp2[w^2], by Karatsuba's method."""
    low = a[0] * b[0]
    middle = a[1] * b[1]
    high = a[2] * b[2]
    return (
        low + _times_xi((a[1] + a[2]) * (b[1] + b[2]) - middle - high),
        (a[0] + a[1]) * (b[0] + b[1]) - low - middle + _times_xi(high),
        (a[0] + a[2]) * (b[0] + b[2]) - low - high + middle,
    )


@device_function
def _half(registers: ElementArray, at: int) -> _Cubic:
    return registers[at], registers[at + 2], registers[at + 4]


@_called
def _sum_of_halves(registers: ElementArray, at: int) -> _Cubic:
    return (
        registers[at] + registers[at + 1],
        registers[at + 2] + registers[at + 3],
        registers[at + 4] + registers[at + 5],
    )


@_called
def _multiply(registers: ElementArray, out: int, a: int, b: int) -> None:
    """Karatsuba's method again, over the even and the odd powers of w: 18 products in Fp2."""
    even = _cubic_product(_half(registers, DEGREE * a), _half(registers, DEGREE * b))
    odd = _cubic_product(_half(registers, DEGREE * a + 1), _half(registers, DEGREE * b + 1))
    both = _cubic_product(_sum_of_halves(registers, DEGREE * a), _sum_of_halves(registers, DEGREE * b))
    for k in range(3):
        registers[DEGREE * out + 2 * k] = even[k] + (odd[k - 1] if k else _times_xi(odd[2]))
        registers[DEGREE * out + 2 * k + 1] = both[k] - even[k] - odd[k]


@_called
def _square(registers: ElementArray, value: int) -> None:
    """In place, in 12 products: (a + b w)^2 = (a + b)(a + b w^2) - a b (1 + w^2) + 2 a b w."""
    at = DEGREE * value
    even, odd = _half(registers, at), _half(registers, at + 1)
    mixed = _cubic_product(even, odd)
    shifted = even[0] + _times_xi(odd[2]), even[1] + odd[0], even[2] + odd[1]
    both = _cubic_product(_sum_of_halves(registers, at), shifted)
    for k in range(3):
        registers[at + 2 * k] = both[k] - mixed[k] - (mixed[k - 1] if k else _times_xi(mixed[2]))
        registers[at + 2 * k + 1] = mixed[k] + mixed[k]


@_called
def _cyclotomic_square(registers: ElementArray, out: int, a: int) -> None:
    """Granger and Scott (eprint 2009/565), for an element whose order divides p^4 - p^2 + 1, into another register.

    Over Fp4 = Fp2[s], with s = w^3: (A + B w + C w^2)^2 = 3 (A^2 + s C^2 w + B^2 w^2) - 2 (A' - B' w + C' w^2), where
    ' negates s. That leaves 3 t - 2 a for an even power of w, and 3 t + 2 a for an odd one.
    """
    for i in range(3):
        low, high = registers[DEGREE * a + i], registers[DEGREE * a + i + 3]
        mixed = low * high
        turned = _times_xi(mixed)
        registers[DEGREE * out + 2 * i] = (low + high) * (low + _times_xi(high)) - mixed - turned
        registers[DEGREE * out + (2 * i + 3) % DEGREE] = turned + turned if i == 2 else mixed + mixed
    for k in range(DEGREE):
        t = registers[DEGREE * out + k]
        old = registers[DEGREE * a + k]
        half = t + old if k & 1 else t - old
        registers[DEGREE * out + k] = t + half + half


@kernel_over(("Fp2",), threads=1)
def run_program(block: int, registers: ElementArray, size: int, steps: I64Array, count: int) -> None:
    """A block has `size` registers. FROBENIUS raises to the power p: its second holds the factors w^(k (p - 1))."""
    own = block * size
    for step in range(count):
        at = STEP_WORDS * step
        operation = steps[at]
        a, b, out = own + steps[at + 1], own + steps[at + 2], own + steps[at + 3]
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


@_called
def _multiply_by_line(registers: ElementArray, value: int, of_x: Element, rest: Element) -> None:
    """By a line whose term in y is 1, in ten products. The final exponentiation removes such a scale.

    That is rest + of_x w^2 + w^3 on an M-type twist, and 1 + (of_x + rest w^2) w on a D-type one.
    """
    is_m_type = not is_zero(_m_twist_like(rest))
    low, high = (rest, of_x) if is_m_type else (of_x, rest)
    both = low + high
    f = DEGREE * value
    product = _spare_register(registers)
    for k in range(2):  # the even and the odd half of f, times low + high w^2, by Karatsuba's method
        first, second, third = _half(registers, f + k)
        lowest = first * low
        middle = second * high
        product[k] = lowest + _times_xi(third * high)
        product[k + 2] = (first + second) * both - lowest - middle
        product[k + 4] = middle + third * low
    if is_m_type:
        for k in range(3):
            lower = registers[f + k]
            registers[f + k] = product[k] + _times_xi(registers[f + k + 3])
            registers[f + k + 3] = product[k + 3] + lower
    else:
        for k in range(DEGREE):
            registers[f + k] += product[k - 1] if k else _times_xi(product[DEGREE - 1])


@device_function
def _is_in_fp2(registers: ElementArray, value: int) -> bool:
    k = 1
    while k < DEGREE and is_zero(registers[DEGREE * value + k]):
        k += 1
    return k == DEGREE


@_called
def _invert_all(scratch: ElementArray, first: int, end: int) -> None:
    """Element 2 i, for each i of the range, with one inversion (Montgomery's trick). None is zero."""
    running = scratch[2 * first]
    for i in range(first + 1, end):
        scratch[2 * i + 1] = running
        running *= scratch[2 * i]
    inverse = invert(running)
    for i in range(end - 1, first, -1):
        scratch[2 * i], inverse = inverse * scratch[2 * i + 1], inverse * scratch[2 * i]
    scratch[2 * first] = inverse


@_called
def _addend(q: ElementArray, i: int, which: int) -> Affine:
    point = Affine(q[2 * i], q[2 * i + 1])
    for _ in range(which - 1):
        point = endomorphism(point)
    return Affine(point.x, -point.y if which & 1 else point.y)


@device_function
def _advance(q: ElementArray, t: ElementArray, i: int, which: int, over_run: Element) -> tuple[Element, Element]:
    """Moves t[i] by one step, along the line y = slope x - rest, and returns those two."""
    x, y = t[2 * i], t[2 * i + 1]
    if which == DOUBLE:
        other_x = x
        xx = square(x)
        rise = xx + xx + xx
    else:
        other_x, other_y = _addend(q, i, which)
        rise = other_y - y
    slope = rise * over_run
    rest = slope * x - y
    t[2 * i] = square(slope) - x - other_x
    t[2 * i + 1] = rest - slope * t[2 * i]
    return slope, rest


@kernel_over(("Fp2",), threads=1)
def find_lines(
    block: int, lines: ElementArray, q: ElementArray, scratch: ElementArray, steps: I64Array, count: int
) -> None:
    """What `_advance` returns at each step, for one Q. In Jacobian coordinates, all steps share one inversion."""
    x, y, z = q[0], q[1], one_like(q[0])
    for step in range(count):
        if steps[step] == DOUBLE:
            xx = square(x)
            rise = xx + xx + xx
            x, y, z = double_jacobian(x, y, z)
        else:
            run, rise = run_and_rise(x, y, z, _addend(q, 0, steps[step]))
            x, y, z = add_jacobian(x, y, z, run, rise)
        # The slope is rise / z, and the line passes through the new point's negative.
        lines[2 * step], lines[2 * step + 1] = rise, rise * x + y
        scratch[2 * step] = z
    _invert_all(scratch, 0, count)
    for step in range(count):
        over_z = scratch[2 * step]
        lines[2 * step] *= over_z
        lines[2 * step + 1] *= square(over_z) * over_z


@device_function
def _scaled(a: Element, factor: Element) -> Element:
    """By an element of Fp."""
    c0, c1 = components(a)
    return from_components(c0 * factor, c1 * factor)


@kernel_over(("Fp2",), threads=1)
def miller_loop(
    block: int,
    registers: ElementArray,
    product_count: int,
    q: ElementArray,
    t: ElementArray,
    q_count: int,
    share: int,
    starts: I64Array,
    p: ElementArray,
    products: I64Array,
    scratch: ElementArray,
    steps: I64Array,
    count: int,
    lines: ElementArray,
    known: int,
) -> None:
    """A block takes a `share` of the points Q, and leaves its part of each product in a register, which starts at zero.

    Q[i] is paired with each P[j] from j = starts[i] up to starts[i + 1], in the product numbered products[j]. Its lines
    serve them all. P is given as x + y u, and is overwritten. The running points `t` start as copies of `q`, and stay
    affine: the block shares one inversion a step. In G2, the loop never meets a vertical line.

    If they are `known`, each Q's `lines` come from `find_lines` instead.
    """
    first, end = block * share, min(q_count, (block + 1) * share)
    own = block * product_count
    for product in range(product_count):
        registers[DEGREE * (own + product)] = one_like(q[0])
    for j in range(starts[first], starts[end]):
        _, py = components(p[j])
        scratch[2 * j] = from_components(py, zero_like(py))
    _invert_all(scratch, starts[first], starts[end])
    for j in range(starts[first], starts[end]):
        over_y, _ = components(scratch[2 * j])
        p[j] = from_components(-components(p[j])[0] * over_y, over_y)

    shift = starts[first] - first  # Each Q has a P, so the block's part of the scratch memory serves the Qs too.
    for step in range(count):
        which = steps[step]
        if which == DOUBLE:
            for value in range(own, own + product_count):
                if not _is_in_fp2(registers, value):  # as it stays, where the block has no part in the product
                    _square(registers, value)
        if not known:
            for i in range(first, end):
                scratch[2 * (shift + i)] = (
                    t[2 * i + 1] + t[2 * i + 1] if which == DOUBLE else _addend(q, i, which).x - t[2 * i]
                )
            _invert_all(scratch, shift + first, shift + end)
        for i in range(first, end):
            if known:
                slope, rest = lines[2 * (i * count + step)], lines[2 * (i * count + step) + 1]
            else:
                slope, rest = _advance(q, t, i, which, scratch[2 * (shift + i)])
            for j in range(starts[i], starts[i + 1]):
                minus_x_over_y, over_y = components(p[j])
                _multiply_by_line(registers, own + products[j], _scaled(slope, minus_x_over_y), _scaled(rest, over_y))
