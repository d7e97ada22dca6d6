"""Satisfiable circuits of any size, in the proportions of a Filecoin sealing partition, with any number of witnesses.

Every private wire has a twin of the same value, far from it in memory. With u and v random wires, u' and v' their
twins, y a wire of B, and `one` a wire that is always 1, six rows in ten are

    (k u - k u') * y = m v - m v'

and the other four are (k u - k u' + one) * y = y' + m v - m v', the last of them without the v terms. So A, B and C
have 2.4, 1.0 and 2.2 terms a row, and the twins may take any values at all.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from field.device.cpu import run_on_host
from field.device.kernel import kernel, kernel_over
from field.device.kinds import I64Array, U32Array
from field.device.language import device_function
from field.element import plain_one_like, zero_like
from field.fields import SCALARS, Element, ElementArray, fields_of
from field.integers import ceil_div
from field.parameters import DEFAULT_CURVE, Curve
from prover.bench.randomness import below, uniform_scalar
from prover.errors import InputError
from prover.formats.data import PLUS_ONE_ID, Constraints, Densities, SparseMatrix
from prover.memory.pool import Assignment
from prover.protocol.key import KeyShape

LOG_SIZES = range(6, 31)
_COEFFICIENTS = 1024
_BLOCK = 2**14
_PERIOD, _A_TERMS, _C_TERMS = 10, 24, 22
"""Rows in the pattern, and their terms."""
_ROWS_OF_ZERO = 6
_ALWAYS_ONE = 16
"""In the PoRep shape, every 16th pair of twins is 1 in all witnesses."""


class _Sizes(NamedTuple):
    """Private wires have a logical order, in which twins are neighbours and the wires of A and of B come first."""

    inputs: int
    private: int
    in_a: int
    in_b: int
    constraints: int
    step: int
    """Coprime to `private`: logical wire p lies at p * step."""
    dense: int


@device_function
def _read_sizes(sizes: I64Array) -> _Sizes:
    return _Sizes(sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], sizes[6])


@device_function
def _wire(sizes: _Sizes, logical: int) -> int:
    return sizes.inputs + logical * sizes.step % sizes.private


@device_function
def _value(sizes: _Sizes, like: Element, seed: int, logical: int) -> Element:
    """Of the pairs that may vary, 52.3% are 0 and 2.1% full width: with the others, 49% zeros, 49% ones and 2% wide."""
    pair = logical >> 1
    draw = below(10_000, seed, pair)
    if sizes.dense or (pair % _ALWAYS_ONE and draw < 213):
        return uniform_scalar(like, seed + 1, pair)
    return zero_like(like) if pair % _ALWAYS_ONE and draw < 213 + 5227 else plain_one_like(like)


@device_function
def _put_twins(wires: U32Array, ids: U32Array, term: int, sizes: _Sizes, logical: int, salt: int) -> None:
    """k u - k u'. Coefficients come in opposite pairs. A seventh are not 1 and -1: a tenth of all terms."""
    pair = 0 if below(1000, salt, term) >= 147 else 1 + below(_COEFFICIENTS // 2 - 1, salt + 1, term)
    wires[term], wires[term + 1] = _wire(sizes, logical), _wire(sizes, logical ^ 1)
    ids[term], ids[term + 1] = 2 * pair, 2 * pair + 1


@kernel(threads=1)
def _write_rows(
    block: int,
    packed_sizes: I64Array,
    a_starts: I64Array,
    a_wires: U32Array,
    a_ids: U32Array,
    b_wires: U32Array,
    c_starts: I64Array,
    c_wires: U32Array,
    c_ids: U32Array,
) -> None:
    sizes = _read_sizes(packed_sizes)
    for row in range(block * _BLOCK, min(sizes.constraints + 1, (block + 1) * _BLOCK)):
        cycle, phase = divmod(row, _PERIOD)
        a_starts[row] = a = cycle * _A_TERMS + 2 * phase + max(0, phase - _ROWS_OF_ZERO)
        c_starts[row] = c = cycle * _C_TERMS + 2 * phase + max(0, phase - _ROWS_OF_ZERO)
        if row == sizes.constraints:
            break
        y = row % sizes.in_b
        b_wires[row] = _wire(sizes, y) if row else 0
        _put_twins(a_wires, a_ids, a, sizes, row % sizes.in_a, 1)
        if phase >= _ROWS_OF_ZERO:
            one = 2 * _ALWAYS_ONE * below(ceil_div(sizes.in_a, 2 * _ALWAYS_ONE), 3, row)
            a_wires[a + 2], a_ids[a + 2] = 0 if sizes.dense else _wire(sizes, one), PLUS_ONE_ID
            c_wires[c], c_ids[c] = _wire(sizes, y ^ 1), PLUS_ONE_ID
            c += 1
        if phase < _PERIOD - 1:
            # The first rows give C the wires that A lacks, so that every wire is constrained.
            v = sizes.in_a + row if sizes.in_a + row < sizes.private else below(sizes.private, 4, row)
            _put_twins(c_wires, c_ids, c, sizes, v, 5)


@kernel_over(SCALARS, threads=1)
def _write_witness(block: int, packed_sizes: I64Array, witness: ElementArray, seed: int, inverse_step: int) -> None:
    sizes = _read_sizes(packed_sizes)
    like = witness[0]
    for wire in range(block * _BLOCK, min(sizes.inputs + sizes.private, (block + 1) * _BLOCK)):
        if wire >= sizes.inputs:
            witness[wire] = _value(sizes, like, seed, (wire - sizes.inputs) * inverse_step % sizes.private)
        else:
            witness[wire] = uniform_scalar(like, seed + 2, wire) if wire else plain_one_like(like)


@kernel_over(SCALARS, threads=1)
def _write_sides(
    block: int, packed_sizes: I64Array, a: ElementArray, b: ElementArray, c: ElementArray, seed: int
) -> None:
    sizes = _read_sizes(packed_sizes)
    zero = zero_like(a[0])
    one = plain_one_like(a[0])
    for row in range(block * _BLOCK, min(sizes.constraints, (block + 1) * _BLOCK)):
        y = _value(sizes, one, seed, row % sizes.in_b) if row else one
        is_one = row % _PERIOD >= _ROWS_OF_ZERO
        a[row], b[row], c[row] = one if is_one else zero, y, y if is_one else zero


@dataclass(frozen=True)
class Workload:
    log_size: int
    dense: bool = False
    """Whether all values are full width, rather than 49% zero, 49% one and 2% full width."""
    curve: Curve = DEFAULT_CURVE

    def __post_init__(self) -> None:
        if self.log_size not in LOG_SIZES:
            raise InputError(f"a workload's log size is {LOG_SIZES[0]} to {LOG_SIZES[-1]}, not {self.log_size}")

    @property
    def _sizes(self) -> _Sizes:
        domain = 2**self.log_size
        rows = domain * 130_278_869 >> 27
        inputs = min(328, domain // 32)
        private = min(domain * 130_169_893 >> 27, rows - inputs) & -2
        step = next(step for step in range(int(0.618 * private), 2 * private) if np.gcd(step, private) == 1)
        return _Sizes(inputs, private, int(0.997 * private) & -2, int(0.254 * private), rows - inputs, step, self.dense)

    @property
    def row_count(self) -> int:
        return self._sizes.constraints + self._sizes.inputs

    @property
    def key_shape(self) -> KeyShape:
        sizes = self._sizes
        in_queries = sizes.inputs + sizes.in_a, 1 + sizes.in_b
        return KeyShape.planned(self.curve, self.row_count, sizes.inputs + sizes.private, sizes.inputs - 1, *in_queries)

    def constraints(self) -> Constraints:
        sizes = self._sizes
        rows = sizes.constraints
        cycles = sizes.constraints // _PERIOD + 1
        a_starts, c_starts = (np.empty(rows + 1, np.int64) for _ in range(2))
        a, c = (np.empty((2, cycles * terms), np.uint32) for terms in (_A_TERMS, _C_TERMS))
        b_wires = np.empty(rows, np.uint32)
        run_on_host(_write_rows, rows // _BLOCK + 1, np.array(sizes), a_starts, *a, b_wires, c_starts, *c)
        magnitudes = [pow(7, 2**32 * i, self.curve.r) for i in range(_COEFFICIENTS // 2)]
        return Constraints(
            sizes.inputs + sizes.private,
            sizes.inputs - 1,
            fields_of(self.curve).Fr.pack([sign * value for value in magnitudes for sign in (1, -1)], montgomery=False),
            SparseMatrix(a_starts, *a[:, : a_starts[-1]]),
            SparseMatrix(np.arange(rows + 1), b_wires, np.zeros(rows, np.uint32)),
            SparseMatrix(c_starts, *c[:, : c_starts[-1]]),
            self.curve,
        )

    def densities(self) -> Densities:
        sizes = self._sizes
        logical = np.arange(sizes.private)
        logical *= pow(sizes.step, -1, sizes.private)
        logical %= sizes.private
        a = np.concatenate([np.ones(sizes.inputs, np.bool_), logical < sizes.in_a])
        return Densities(a, np.concatenate([np.arange(sizes.inputs) == 0, logical < sizes.in_b]))

    def synthesize(self, assignment: Assignment, seed: int) -> None:
        """Writes one witness into the assignment's arrays, with a, b and c if it has them."""
        sizes = self._sizes
        witness = assignment.witness
        if len(witness) != sizes.inputs + sizes.private or any(
            len(s) < self.row_count for s in assignment.sides.values()
        ):
            raise ValueError(f"{assignment!r} is not of this workload's size")
        packed = np.array(sizes)
        seed = 16 * seed + 16
        field = fields_of(self.curve).Fr
        run_on_host(
            _write_witness[field], len(witness) // _BLOCK + 1, packed, witness, seed, pow(sizes.step, -1, sizes.private)
        )
        if assignment.sides:
            a, b, c = (side[: self.row_count] for side in assignment.sides.values())
            run_on_host(_write_sides[field], len(a) // _BLOCK + 1, packed, a, b, c, seed)
            a[sizes.constraints :] = witness[: sizes.inputs]
            b[sizes.constraints :] = 0
            c[sizes.constraints :] = 0
            assignment.a, assignment.b, assignment.c = a, b, c
