"""The NTT's kernels.

A transform is a few passes over the index bits (Bailey's four-step method, repeated). A pass over bits
low .. low + stages - 1 sees each run of 2^(low + stages) values as a matrix of 2^stages rows, transforms every column
in a shared-memory tile, and multiplies by a *twist*: the factors that couple it to the other passes. Coset shifts and
scaling are part of the twist, so they cost no pass of their own.
"""

from collections.abc import Callable

from field.device.kernel import KernelFamily, kernel_over
from field.device.kinds import Array
from field.device.language import barrier, device_function, lanes, reverse_bits, shared_tile_like
from field.element import power, times_prepared
from field.fields import SCALARS, Element, ElementArray

TILE_BITS = 10
TILE = 1 << TILE_BITS
_new_tile = shared_tile_like(TILE)
LOWERED_ROOTS = TILE // 2
"""The table of roots has them a second time from here, as `times_prepared` needs them."""

NO_TWIST, WHOLE_TWIST = -1, -2
"""Values of `fine_bits`. Any other says that a twist is the product of a fine and a coarse factor."""


@device_function
def _twisted(
    value: Element, twist: ElementArray, row: int, column: int, low: int, stages: int, fine_bits: int
) -> Element:
    if fine_bits == NO_TWIST:
        return value
    if fine_bits == WHOLE_TWIST:
        factor = twist[(row << low) + column]
    else:
        coarse = (1 << stages + fine_bits) + (row << low - fine_bits) + (column >> fine_bits)
        factor = twist[(row << fine_bits) + (column & (1 << fine_bits) - 1)] * twist[coarse]
    return value * factor


@device_function
def _times_root(value: Element, roots: ElementArray, index: int) -> Element:
    return times_prepared(value, roots[index], roots[LOWERED_ROOTS + index])


@device_function
def _split_quad(tile: Array[Element], i: int, hop: int, roots: ElementArray, group: int) -> None:
    """Two stages of Cooley-Tukey butterflies. Three of the first group's four factors are 1."""
    a, b, c, d = tile[i], tile[i + hop], tile[i + 2 * hop], tile[i + 3 * hop]
    if group:
        c, d = _times_root(c, roots, group), _times_root(d, roots, group)
    a, b, c, d = a + c, b + d, a - c, _times_root(b - d, roots, 2 * group + 1)
    if group:
        b = _times_root(b, roots, 2 * group)
    tile[i], tile[i + hop], tile[i + 2 * hop], tile[i + 3 * hop] = a + b, a - b, c + d, c - d


@device_function
def _merge_quad(tile: Array[Element], i: int, hop: int, roots: ElementArray, group: int) -> None:
    """The transpose of `_split_quad`: two stages of Gentleman-Sande butterflies."""
    a, b, c, d = tile[i], tile[i + hop], tile[i + 2 * hop], tile[i + 3 * hop]
    a, b, c, d = a + b, a - b, c + d, _times_root(c - d, roots, 2 * group + 1)
    if group:
        b = _times_root(b, roots, 2 * group)
    a, b, c, d = a + c, b + d, a - c, b - d
    if group:
        c, d = _times_root(c, roots, group), _times_root(d, roots, group)
    tile[i], tile[i + hop], tile[i + 2 * hop], tile[i + 3 * hop] = a, b, c, d


@device_function
def _top_stage(tile: Array[Element], hop: int) -> None:
    """The stage left over from an odd number. Its factors are all 1."""
    for lane in lanes(TILE // 2):
        i = lane + (lane & -hop)
        a, b = tile[i], tile[i + hop]
        tile[i], tile[i + hop] = a + b, a - b
    barrier()


def _declare_pass(name: str, to_reversed: bool, quad: Callable[..., None]) -> KernelFamily:
    def run(
        block: int,
        values: ElementArray,
        length: int,
        roots: ElementArray,
        twist: ElementArray,
        low: int,
        stages: int,
        fine_bits: int,
    ) -> None:
        # A tile is [matrix][row][column], with as many neighbouring columns as fit, then as many matrices.
        tile = _new_tile(values)
        column_bits = min(low, TILE_BITS - stages)
        row_mask, column_mask = (1 << stages) - 1, (1 << column_bits) - 1
        first_column = (block << column_bits) & (1 << low) - 1
        corner = (block >> low - column_bits << TILE_BITS - column_bits + low) + first_column
        for lane in lanes(TILE):
            row, column = lane >> column_bits, lane & column_mask
            i = corner + (row << low) + column
            value = values[i if i < length else corner]  # a short array repeats a value, and drops the results
            if not to_reversed:
                value = _twisted(value, twist, row & row_mask, first_column + column, low, stages, fine_bits)
            tile[lane] = value
        barrier()
        if to_reversed and stages & 1:
            _top_stage(tile, 1 << column_bits + stages - 1)
        for step in range(stages // 2):
            bit = 2 * (stages // 2 - 1 - step if to_reversed else step)
            hop = 1 << column_bits + bit
            for lane in lanes(TILE // 4):
                quad(tile, lane + 3 * (lane & -hop), hop, roots, (lane >> column_bits + bit) & (row_mask >> bit + 2))
            barrier()
        if not to_reversed and stages & 1:
            _top_stage(tile, 1 << column_bits + stages - 1)
        for lane in lanes(TILE):
            row, column = lane >> column_bits, lane & column_mask
            i = corner + (row << low) + column
            value = tile[lane]
            if to_reversed:
                value = _twisted(value, twist, row & row_mask, first_column + column, low, stages, fine_bits)
            if i < length:
                values[i] = value

    run.__name__ = name
    return kernel_over(SCALARS, 128, {4: 6})(run)


pass_to_reversed = _declare_pass("ntt_pass_to_reversed", True, _split_quad)
pass_to_natural = _declare_pass("ntt_pass_to_natural", False, _merge_quad)


@kernel_over(SCALARS, 256)
def tabulate_twist(block: int, table: ElementArray, constants: ElementArray, column_bits: int, stages: int) -> None:
    """table[row][column] = scale * (shift * root^column)^reverse(row), for constants (root, shift, scale)."""
    for lane in lanes(256):
        i = 256 * block + lane
        if i >> column_bits + stages == 0:
            base = constants[1] * power(constants[0], i & (1 << column_bits) - 1)
            table[i] = constants[2] * power(base, reverse_bits(i >> column_bits, stages))


@kernel_over(SCALARS, 256)
def reverse_order(block: int, values: ElementArray, length: int, bits: int) -> None:
    """Swaps each value with the one at its bit-reversed index, in each run of 2^bits."""
    for lane in lanes(256):
        i = 256 * block + lane
        if i < length:
            start, i = i >> bits << bits, i & (1 << bits) - 1
            if bits >= 8:
                # Neighbouring lanes vary an index's 4 lowest and 4 highest bits, so both sides of a swap are in runs.
                i = (i & 15) | (i >> 8 << 4) | (i >> 4 & 15) << bits - 4
            j = reverse_bits(i, bits)
            if i < j:
                values[start + i], values[start + j] = values[start + j], values[start + i]
