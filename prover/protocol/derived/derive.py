"""`derive`: a key's derived key, from the public key and the circuit alone."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from field.arrays.elements import vector_over
from field.arrays.points import PointVector
from field.arrays.storage import allocate, upload, working_on
from field.device import Device, DeviceError, get_device
from field.device.kinds import U8
from field.parameters import SCALAR_LIMBS
from msm.labels import sum_by_label
from msm.plan import plan_labels
from prover.display import steps_bar
from prover.files.output import open_outputs
from prover.files.source import AnyPath
from prover.formats.data import SparseMatrix
from prover.formats.derived import derived_path, write_derived
from prover.formats.matrices import term_chunks
from prover.protocol.derived.check import KeyTester, read_query
from prover.protocol.derived.folding import PIECE, Folding
from prover.protocol.key import KeyFileSource
from prover.r1cs.fingerprint import fingerprint, run_of
from prover.r1cs.source import CircuitSource, System, name_of_circuit, system_of


def derive(key: AnyPath, r1cs: CircuitSource, *, device: str | Device = "auto", progress: bool = False) -> Path:
    """Writes KEY.derived, with which a `Prover` for this key gives the same proofs for less work. Returns its path.

    It needs no secret, and is tested first. The device holds H and L in turn, and the host about five times H.
    """
    source, chosen, path = KeyFileSource(key), get_device(device), derived_path(key)
    with open_outputs([path], [key, *([r1cs] if isinstance(r1cs, str | os.PathLike) else [])]) as (file,):
        system, shape = system_of(r1cs), source.shape
        tester = KeyTester(source, system, chosen)
        tester.check_circuit(name_of_circuit(r1cs))
        inputs, rows = shape.public_count + 1, system.constraint_count
        with steps_bar("deriving the key", Folding(shape, system, chosen).transforms + 3, progress) as bar:
            folded = read_query(source, "l", chosen, shape.wire_count, inputs)
            h = read_query(source, "h", chosen, shape.domain_size)
            for side, weights in Folding(shape, system, chosen, bar.update).weights(h):
                if side == "h":
                    h = weights[: rows + inputs]  # past these rows, a and b are always zero
                    continue
                folded = folded.to(chosen)
                _add_transposed(folded, system, side, weights, bar.update)
                if side == "a":
                    folded[:inputs] += weights[rows : rows + inputs].to(chosen)
                folded = folded.to("cpu")
                del weights
        if not tester.agrees(h, folded):
            raise DeviceError(f"{chosen.name} computed a wrong derived key, so none is written: try another device")
        write_derived(file, source.digest(), fingerprint(system), h.montgomery_limbs(), folded.montgomery_limbs())
    return path


def _add_transposed(
    folded: PointVector,
    system: System,
    side: str,
    weights: PointVector,
    advance: Callable[[float], object],
) -> None:
    """folded[wire] += coefficient * weights[row] for each term, but for A's constant: B's weights cover its share."""
    device = folded.device
    coefficients = vector_over(folded.group.scalars).from_limbs(system.coefficients, device=device)
    count, step = system.constraint_count, PIECE[device.is_gpu] // 4
    for first in range(0, count, step):
        matrix: SparseMatrix = run_of(system, side, first, end := min(count, first + step))
        run = weights[first:end].to(device)
        for rows, terms in term_chunks(matrix, step):
            kept = matrix.wires[terms] >= (side == "a")
            if kept.any():
                wires, labels = np.unique(matrix.wires[terms][kept], return_inverse=True)
                sums = _sums(run[rows[kept]] * coefficients[matrix.coefficient_ids[terms][kept]], labels, len(wires))
                folded[wires] += sums
        advance((end - first) / count)


def _sums(points: PointVector, labels: np.ndarray, count: int) -> PointVector:
    """For each label from 0 to count - 1, the sum of its points."""
    group, device, limbs = points.group, points.device, np.zeros((len(points), SCALAR_LIMBS), np.uint64)
    limbs[:, 0] = labels + 1
    plan = plan_labels(group, device, count, len(points))
    sums, scratch = allocate(device, group.affine, count), allocate(device, U8, plan.scratch_bytes)
    labelled = points._array, upload(device, group.scalars, limbs)
    with working_on(device, *labelled, sums, scratch) as stream:
        sum_by_label(stream, plan, sums, scratch, [labelled])
    return points._of(sums)
