"""Loads a key: plans the memory, allocates it once, and fills it."""

import contextlib
import functools
import os
import typing
import warnings
from collections.abc import Callable

from tqdm.auto import tqdm

from field import G1, G2, Fr, encoding, vectors
from field.device import DeviceError
from field.device.kernel import Kernel
from msm.pippenger import kernels_of
from ntt import transform
from prover.circuit.analysis import densities_of, montgomery_coefficients
from prover.circuit.products import BalancedMatrix, multiply_rows
from prover.errors import ForgeableKeyWarning, InputError
from prover.formats.data import Constraints
from prover.formats.r1cs import read_r1cs
from prover.pipeline.budget import Budget
from prover.pipeline.intake import Intake
from prover.pipeline.memory_plan import plan_memory
from prover.pipeline.pool import Pool
from prover.pipeline.recorder import Recorder, Trace
from prover.pipeline.residence import Residence
from prover.pipeline.stages import Stages
from prover.pipeline.transfer import StagingRing, Transfer, Uploader
from prover.protocol.groth16 import QUERY_GROUPS
from prover.protocol.key import KeySource
from prover.protocol.verify import Verifier, forgery_risk

Circuit = str | os.PathLike[str] | Constraints

_KERNELS: set[Kernel] = {
    *kernels_of(G1),
    *kernels_of(G2),
    *transform.KERNELS,
    *encoding.decode_points.values(),
    vectors.combine[Fr],
    multiply_rows,
}


class Engine:
    """A loaded key with all that proving needs, except for the threads that drive it."""

    def __init__(
        self,
        source: KeySource,
        circuit: Circuit | None,
        budget: Budget,
        transfer: Transfer,
        overlap: bool,
        progress: bool,
    ) -> None:
        if transfer not in typing.get_args(Transfer):
            raise InputError(f"unknown transfer {transfer!r}: choose {', '.join(typing.get_args(Transfer))}")
        self.key, self.budget, self.overlap = source.shape, budget, overlap
        self.verifier = Verifier(self.key.header.verifying_key, self.key.name)
        self.recorder = Recorder(budget.device)
        constraints, read_circuit = self._read_constraints(source, circuit)
        densities = source.densities or (densities_of(constraints) if constraints else None)
        if densities:
            self.key.check_densities(_name_of(circuit), densities)
        matrices = {
            side: BalancedMatrix(matrix, self.key.wire_count)
            for side in "abc"
            if (matrix := getattr(constraints, side, None))
        }
        piece_count = max((matrix.piece_count for matrix in matrices.values()), default=0)
        matrix_bytes = sum(matrix.nbytes for matrix in matrices.values())
        table_length = len(constraints.coefficients) if constraints else 0
        self.plan = plan_memory(budget, self.key, matrix_bytes, table_length, piece_count)

        budget.device.prepare(_KERNELS)
        self._staging = StagingRing(budget, self.plan.staging_bytes)
        self.uploader = Uploader(budget.device.stream("upload"), transfer, self._staging)
        self.stages = Stages(budget, self.plan, self.key, Residence(budget, self.plan, overlap), piece_count)
        row_count = constraints.constraint_count + self.key.public_count + 1 if constraints else None
        pool = Pool(budget, self.plan.vector_length, pinned=transfer == "pinned")
        self.intake = Intake(self.key, pool, row_count, densities, read_circuit)
        total = sum(self.plan.sizes.values())
        bar = tqdm(
            total=total, desc="loading the key", unit="B", unit_scale=True, delay=0.5, leave=False, disable=not progress
        )
        try:
            with bar:
                h_is_empty = self._load_queries(source, bar.update)
                if constraints:
                    self.stages.residence.load_matrices(matrices, montgomery_coefficients(constraints), bar.update)
            self.stages.finish_loading()
            if densities:
                self.stages.use_densities(densities)
            risk = forgery_risk(self.key.header.verifying_key)
            risk = risk or ("its H points are all infinity, so anyone can forge proofs" if h_is_empty else None)
            self.forgeable = risk is not None
            if risk:  # a caller's filter may turn this into an error
                warnings.warn(f"{self.key.name}: {risk}", ForgeableKeyWarning, stacklevel=3)
        except BaseException:
            self.close()
            raise

    def _read_constraints(
        self, source: KeySource, circuit: Circuit | None
    ) -> tuple[Constraints | None, Callable[[], Constraints] | None]:
        """The matrices to prove with, and a way to get all three again."""
        own = source.constraints()
        if circuit is None:
            return own, None
        read = functools.partial(_read_circuit, circuit)
        given = read()
        rows = given.constraint_count + given.public_count + 1
        self.key.check_circuit(_name_of(circuit), given.wire_count, given.public_count, rows)
        if given.c is None:
            raise InputError("the circuit has no matrix C: give one from an .r1cs")
        return own or given, read

    def _load_queries(self, source: KeySource, advance: Callable[[int], object]) -> bool:
        """Returns whether H is all infinity."""
        residence = self.stages.residence
        self.recorder.set_anchor(residence.stream)
        infinities = {}
        with self.stages.scratch.borrow(Trace(self.recorder, None), residence.stream) as scratch:
            for query in QUERY_GROUPS:
                with self.recorder.host("load", f"key {query}", "read", nbytes=self.key.query_bytes(query)):
                    infinities[query] = residence.load_query(source, query, self._staging, scratch, advance)
                    residence.stream.synchronize()
        return infinities["h"] == self.key.lengths["h"] > 0

    def settle(self) -> None:
        """Waits for everything enqueued so far. A broken device has nothing left running."""
        stages = self.stages
        compute = stages.witness_stream, stages.quotient_stream
        for stream in (self.uploader.stream, stages.residence.stream, *compute, stages.download_stream):
            with contextlib.suppress(DeviceError):
                stream.synchronize()

    def close(self) -> None:
        self.settle()
        self._staging.workers.close()
        self.intake.pool.close()
        self.stages.close()
        del self.stages, self.uploader, self._staging, self.intake
        with contextlib.suppress(Exception):
            self.budget.device.release_dropped()


def _read_circuit(circuit: Circuit) -> Constraints:
    return circuit if isinstance(circuit, Constraints) else read_r1cs(circuit)


def _name_of(circuit: Circuit | None) -> str:
    return os.fspath(circuit) if isinstance(circuit, str | os.PathLike) else "the circuit"
