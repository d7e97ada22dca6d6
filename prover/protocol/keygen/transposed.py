"""A matrix's transpose times a vector of points: what turns a point for each row into a point for each wire.

The host sorts a run of terms by wire, and the device sums each wire's. Only a coefficient other than 1 and -1 costs a
multiple.
"""

import numpy as np
from numpy.typing import NDArray

from field.arrays.elements import FieldVector, vector_over
from field.arrays.points import PointVector
from field.arrays.rows import gather
from field.arrays.storage import run, upload
from field.curve import Affine, AffineArray, add_affine, from_affine, to_affine
from field.device.kernel import kernel_over
from field.device.kinds import I64, I64Array
from field.device.language import lanes
from field.element import one_like
from field.fields import COORDINATES
from prover.formats.data import MINUS_ONE_ID
from prover.formats.matrices import term_chunks
from prover.protocol.keygen.piecewise import PIECE, Piecewise, moved, store
from prover.r1cs.fingerprint import run_of
from prover.r1cs.source import System

_THREADS = 128
_LONGEST_SUM = 32
"""Terms for one thread. A longer column is summed in rounds."""
_WIRE_SHIFT = 31
"""A term is one integer: its wire, then its point's index, and in the lowest bit whether that is subtracted."""

Integers = NDArray[np.int64]


@kernel_over(COORDINATES, _THREADS, {4: 4, 6: 3, 8: 2, 12: 2})
def add_terms(
    block: int, totals: AffineArray, points: AffineArray, terms: I64Array, sums: I64Array, count: int
) -> None:
    """`sums` has three rows: each one's place among the totals, its first term, and its number of terms."""
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        total = from_affine(totals[sums[i]])
        for term in range(sums[count + i], sums[count + i] + sums[2 * count + i]):
            x, y = points[(terms[term] & (1 << _WIRE_SHIFT) - 1) >> 1]
            total = add_affine(total, Affine(x, -y if terms[term] & 1 else y))
        totals[sums[i]] = Affine(total.x, total.y) if total.zzz == one_like(total.x) == total.zz else to_affine(total)


def add_transposed(
    work: Piecewise, totals: PointVector, system: System, side: str, weights: PointVector, least_wire: int = 0
) -> None:
    """totals[wire] += coefficient * weights[row] for each term from `least_wire` on, and for A's appended rows."""
    device = work.device
    count = system.constraint_count
    coefficients = vector_over(totals.group.scalars).from_limbs(system.coefficients, device=device)
    held = len(totals) if totals.device is device else max(1, work.room() // totals._array.item_bytes)
    starts = range(0, len(totals), held)
    for start in starts:  # each takes a pass over the matrix
        visitor = work.at(totals, slice(start, start + held))
        for piece in work.pieces(count):
            matrix = run_of(system, side, piece.start, piece.stop)
            for rows, span in term_chunks(matrix, PIECE[device.is_gpu]):
                wires = matrix.wires[span].astype(np.int64) - start
                kept = (wires >= max(0, least_wire - start)) & (wires < held)
                if kept.any():
                    points = work.at(weights[piece], slice(rows[0], rows[-1] + 1))
                    ids = matrix.coefficient_ids[span][kept]
                    _add_products(visitor, wires[kept], points, rows[kept] - rows[0], coefficients, ids)
            work.advance((piece.stop - piece.start) / count / len(starts))
        store(totals[start : start + held], visitor)
        del visitor
    if side == "a":
        inputs = system.public_count + 1
        store(totals[:inputs], moved(totals[:inputs], device) + work.at(weights, slice(count, count + inputs)))


def _add_products(
    totals: PointVector,
    wires: Integers,
    points: PointVector,
    indices: Integers,
    coefficients: FieldVector,
    ids: NDArray[np.uint32],
) -> None:
    """totals[wires[i]] += points[indices[i]] * coefficients[ids[i]]."""
    scaled = np.flatnonzero(ids > MINUS_ONE_ID)
    if len(scaled):
        # A warp's multiples take as long as its longest, so equal coefficients go together.
        scaled = scaled[np.argsort(ids[scaled].astype(np.uint16), kind="stable")]
        products = gather(points._array, indices[scaled])
        points._scale(products, coefficients._of(gather(coefficients._array, ids[scaled].astype(np.int64))))
        indices[scaled] = np.arange(len(points), len(points) + len(scaled))
        points = points.concatenate([points, points._of(products)])
    terms = wires << _WIRE_SHIFT | indices << 1 | (ids == MINUS_ONE_ID)
    terms.sort()
    _add_columns(totals, points, terms)


def _add_columns(totals: PointVector, points: PointVector, terms: Integers) -> None:
    """The terms are sorted."""
    device = totals.device
    on_device = upload(device, I64, terms)

    def add(target: PointVector, *sums: Integers) -> None:
        arrays = target._array, points._array, on_device, upload(device, I64, np.stack(sums))
        run(add_terms[totals.group.field], len(sums[0]), *arrays, len(sums[0]))

    wires = terms >> _WIRE_SHIFT
    starts = np.flatnonzero(np.append(True, wires[1:] != wires[:-1]))
    lengths = np.diff(starts, append=len(terms))
    long = lengths > _LONGEST_SUM
    add(totals, wires[starts], starts, np.where(long, 0, lengths))
    if long.any():
        counts = -(-lengths[long] // _LONGEST_SUM)
        places = np.arange(counts.sum())
        done = _LONGEST_SUM * (places - np.repeat(counts.cumsum() - counts, counts))
        firsts = np.repeat(starts[long], counts) + done
        partial = totals.zeros(len(places), device=device)
        add(partial, places, firsts, np.minimum(_LONGEST_SUM, np.repeat(lengths[long], counts) - done))
        _add_columns(totals, partial, wires[firsts] << _WIRE_SHIFT | places << 1)
