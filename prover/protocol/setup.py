"""A Groth16 setup in bellman's convention, run on the device. Whoever runs it can forge proofs: it is for tests."""

import random
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from field import G1, G2, Fr, vectors
from field.device import DeviceArray, Stream
from field.device.kernel import kernel
from field.device.kinds import I64, U32, I64Array, U32Array, size_of
from field.device.language import atomic_add, lanes
from field.element import constant, raw_bits, raw_element, zero_like
from field.fields import FrArray
from field.groups import Coordinates, Group
from field.multiples import FixedBase
from field.parameters import R
from ntt import Transform, bit_reverse, root_of_unity
from prover.circuit.analysis import montgomery_coefficients
from prover.circuit.products import term_value
from prover.formats.data import Constraints, Densities, KeyHeader, Limbs, SparseMatrix, VerifyingKey
from prover.protocol.groth16 import QUERY_GROUPS
from prover.protocol.key import KeyShape, KeySource

_WORDS = 8
_STEP = 2**22
"""Rows or wires that pass between host and device at a time."""

_word_like = constant(lambda field: (2**32 * field.radix % field.modulus,))


@kernel()
def spread_rows(
    block: int,
    columns: I64Array,
    weights: FrArray,
    starts: I64Array,
    rows: int,
    wires: U32Array,
    ids: U32Array,
    coefficients: FrArray,
) -> None:
    """Adds weight * row into the columns. A column is 8 sums of 32-bit words, so that adding needs no carry."""
    for lane in lanes(min(256, rows - 256 * block)):
        row = 256 * block + lane
        for term in range(starts[row] - starts[0], starts[row + 1] - starts[0]):
            value = term_value(weights[row], ids[term], coefficients)
            for word in range(_WORDS):
                atomic_add(columns, _WORDS * wires[term] + word, raw_bits(value, 32 * word, 32))


@kernel()
def carry_columns(block: int, values: FrArray, columns: I64Array, count: int) -> None:
    for lane in lanes(min(256, count - 256 * block)):
        i, value = 256 * block + lane, zero_like(values[0])
        for word in range(_WORDS - 1, -1, -1):
            value = value * _word_like(value) + raw_element(value, (columns[_WORDS * i + word],))
        values[i] = value


@dataclass(frozen=True)
class _Secrets:
    tau: int
    alpha: int
    beta: int
    gamma: int
    delta: int


class _Columns:
    """Evaluates the wires' polynomials at tau: a matrix's transpose times the Lagrange polynomials' values there."""

    def __init__(self, stream: Stream, constraints: Constraints, log_size: int, tau: int) -> None:
        self._stream, self._constraints = stream, constraints
        self._coefficients = stream.to_device(Fr, montgomery_coefficients(constraints))
        self._lagrange = stream.device.empty(Fr, 2**log_size)
        vectors.fill_powers(stream, self._lagrange, tau, pow(Fr.radix, -1, R))
        interpolate = Transform.inverse(stream, log_size, root_of_unity(log_size))
        interpolate.to_reversed(stream, self._lagrange)
        bit_reverse(stream, self._lagrange, log_size)
        self._columns = stream.device.empty(I64, _WORDS * constraints.wire_count)
        self._piece = stream.device.empty(Fr, min(_STEP, max(2**log_size, constraints.wire_count)))
        stream.synchronize()

    def _spread(self, matrix: SparseMatrix, first_row: int, factor: int) -> None:
        stream, scale = self._stream, self._stream.to_device(Fr, Fr.pack([factor]))
        for row in range(0, len(matrix.row_starts) - 1, _STEP):
            starts = matrix.row_starts[row : row + _STEP + 1]
            weights, terms = self._piece[: len(starts) - 1], slice(starts[0], starts[-1])
            vectors.multiply(stream, weights, self._lagrange[first_row + row :][: len(weights)], scale)
            wires, ids = (stream.to_device(U32, part[terms]) for part in (matrix.wires, matrix.coefficient_ids))
            arguments = weights, stream.to_device(I64, starts), len(weights), wires, ids, self._coefficients
            stream.launch_over(spread_rows, len(weights), self._columns, *arguments)
            stream.synchronize()

    def combination(self, a: int, b: int, c: int, flags: NDArray[np.bool_] | None = None) -> Limbs:
        """a * A(tau) + b * B(tau) + c * C(tau) for every wire, or every flagged one."""
        stream, system = self._stream, self._constraints
        assert system.c is not None
        inputs = np.arange(system.public_count + 2)
        appended = SparseMatrix(inputs, inputs[:-1].astype(np.uint32), np.zeros(len(inputs) - 1, np.uint32))
        stream.fill(self._columns)
        for matrix, first_row, factor in (
            *((system.a, 0, a), (appended, system.constraint_count, a)),
            *((system.b, 0, b), (system.c, 0, c)),
        ):
            if factor:
                self._spread(matrix, first_row, factor)
        flags = np.ones(system.wire_count, np.bool_) if flags is None else flags
        result, filled = np.empty((np.count_nonzero(flags), Fr.limbs), np.uint64), 0
        staging = stream.device.pinned(Fr, len(self._piece))
        for first in range(0, system.wire_count, _STEP):
            kept = flags[first : first + _STEP]
            values, count = self._piece[: len(kept)], int(np.count_nonzero(kept))
            stream.launch_over(carry_columns, len(kept), values, self._columns[_WORDS * first :], len(kept))
            stream.download(staging[: len(kept)], values, pinned=True)
            stream.synchronize()
            np.take(staging, np.flatnonzero(kept), axis=0, out=result[filled : filled + count], mode="clip")
            filled += count
        return result


class SeededSetup(KeySource):
    """The key for a circuit, with secrets drawn from a seed. Points are computed as they are asked for."""

    def __init__(self, stream: Stream, constraints: Constraints, densities: Densities, seed: int = 0) -> None:
        generator = random.Random(seed)
        self._secrets = secrets = _Secrets(*(generator.randrange(1, R) for _ in range(5)))
        inputs, inverse_delta = constraints.public_count + 1, pow(secrets.delta, -1, R)
        log_size = (constraints.constraint_count + inputs - 1).bit_length()
        columns = _Columns(stream, constraints, log_size, secrets.tau)
        mixed = columns.combination(secrets.beta * inverse_delta, secrets.alpha * inverse_delta, inverse_delta)
        a, b = columns.combination(1, 0, 0, densities.a), columns.combination(0, 1, 0, densities.b)
        del columns
        self._scalars = {"l": mixed[inputs:], "a": a, "b_g1": b, "b_g2": b}
        self._h_scale = (pow(secrets.tau, 2**log_size, R) - 1) * inverse_delta * pow(Fr.radix, -1, R)
        self._bases = {group: FixedBase(stream, group, group.generator, 2**log_size) for group in (G1, G2)}

        to_ic = secrets.delta * pow(secrets.gamma, -1, R)
        ic = [value * to_ic for value in Fr.unpack(mixed[:inputs], montgomery=False)]
        alpha, beta, delta, *ic_points = self._multiples(stream, G1, [secrets.alpha, secrets.beta, secrets.delta, *ic])
        beta_g2, gamma_g2, delta_g2 = self._multiples(stream, G2, [secrets.beta, secrets.gamma, secrets.delta])
        header = KeyHeader("bellman", VerifyingKey(alpha, beta_g2, gamma_g2, delta_g2, tuple(ic_points)), beta, delta)
        lengths = {"h": 2**log_size - 1} | {query: len(scalars) for query, scalars in self._scalars.items()}
        self.shape = KeyShape("the test key", header, 2**log_size, constraints.wire_count, inputs - 1, lengths)
        self.densities = densities

    def _multiples(self, stream: Stream, group: Group, scalars: list[int]) -> list[Coordinates]:
        points, plain = stream.device.empty(group.affine, len(scalars)), Fr.pack(scalars, montgomery=False)
        self._bases[group].multiply(stream, points, on_device := stream.to_device(Fr, plain))
        result = group.unpack(stream.to_host(points))
        del on_device
        return result

    def raw_size(self, query: str) -> int:
        return size_of(Fr)

    def read(self, query: str, first: int, raw: NDArray[np.uint8]) -> None:
        if query != "h":
            scalars = raw.view(np.uint64).reshape(-1, Fr.limbs)
            scalars[:] = self._scalars[query][first : first + len(scalars)]

    def decode(self, stream: Stream, query: str, first: int, points: DeviceArray, raw: DeviceArray) -> None:
        if query == "h":
            vectors.fill_powers(
                stream, raw.view(Fr), self._secrets.tau, self._h_scale * pow(self._secrets.tau, first, R)
            )
        self._bases[QUERY_GROUPS[query]].multiply(stream, points, raw.view(Fr))
