"""Loads a key: plans the memory, allocates it once, and fills it."""

import contextlib
import typing
import warnings
from collections.abc import Callable

from field import G1, G2, Fr, encoding, vectors
from field.device import DeviceError
from field.device.kernel import Kernel
from field.multiples import add_multiples
from msm.pippenger import kernels_of
from msm.reduce import combine_sums
from ntt import transform
from prover.display import bytes_bar
from prover.errors import ForgeableKeyWarning, InputError
from prover.memory.budget import Budget
from prover.memory.parking import ParkedKey, prepare_circuit
from prover.memory.plan import plan_memory
from prover.memory.pool import Pool
from prover.memory.residence import Residence
from prover.memory.transfer import StagingRing, Transfer, Uploader
from prover.pipeline.intake import Intake
from prover.pipeline.stages import Stages
from prover.protocol.groth16 import QUERY_GROUPS
from prover.protocol.key import KeySource
from prover.protocol.verify import Verifier, forgery_risk
from prover.r1cs.products import multiply_rows
from prover.r1cs.source import CircuitSource
from prover.timeline.recorder import Recorder, Trace

_KERNELS: set[Kernel] = {
    *kernels_of(G1),
    *kernels_of(G2),
    *(family[Fr] for family in transform.KERNELS),
    *(encoding.decode_points[group.field] for group in (G1, G2)),
    vectors.combine[Fr],
    multiply_rows[Fr],
}
_HOST_KERNELS: set[Kernel] = {family[group.field] for family in (add_multiples, combine_sums) for group in (G1, G2)}


class Engine:
    """A loaded key with all that proving needs, except for the threads that drive it."""

    def __init__(
        self,
        source: KeySource | ParkedKey,
        circuit: CircuitSource | None,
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
        prepared = source.circuit if isinstance(source, ParkedKey) else prepare_circuit(source, circuit)
        needs = prepared.matrix_bytes, len(prepared.coefficients), prepared.piece_count
        self.plan = budget.fit(lambda: plan_memory(budget, self.key, *needs))
        self._circuit = prepared if budget.keep(prepared, prepared.nbytes) else None

        budget.device.prepare(_KERNELS if budget.device.is_gpu else _KERNELS | _HOST_KERNELS)
        self._staging = StagingRing(budget, self.plan.staging_bytes)
        self.uploader = Uploader(budget.device.stream("upload"), transfer, self._staging)
        self.stages = Stages(budget, self.plan, self.key, Residence(budget, self.plan, overlap), prepared.piece_count)
        pool = Pool(budget, self.plan.vector_length, pinned=transfer == "pinned")
        self.intake = Intake(self.key, pool, prepared.row_count, prepared.densities, prepared.read)
        try:
            with bytes_bar("loading the key", sum(self.plan.sizes.values()), progress) as bar:
                self._h_is_empty = h_is_empty = self._load_queries(source, bar.update)
                if prepared.matrices:
                    self.stages.residence.load_matrices(prepared.matrices, prepared.coefficients, bar.update)
            self.stages.finish_loading()
            if prepared.densities:
                self.stages.use_densities(prepared.densities)
            risk = forgery_risk(self.key.header.verifying_key)
            risk = risk or ("its H points are all infinity, so anyone can forge proofs" if h_is_empty else None)
            self.forgeable = risk is not None
            if risk:
                # A false witness may verify too, so each is tested against the circuit, which therefore stays.
                constraints = prepared.read() if prepared.read else None
                self.intake.read_circuit = lambda: constraints
                risk += "" if constraints else "; without --r1cs, a false witness may go unnoticed"
                warnings.warn(f"{self.key.name}: {risk}", ForgeableKeyWarning, stacklevel=3)  # a filter may raise it
        except BaseException:
            self.close()
            raise

    def _load_queries(self, source: KeySource | ParkedKey, advance: Callable[[int], object]) -> bool:
        """Returns whether H is all infinity."""
        residence = self.stages.residence
        self.recorder.set_anchor(residence.stream)
        if isinstance(source, ParkedKey):
            for query, points in source.points.items():
                with self.recorder.host("load", f"key {query}", "upload", nbytes=points.nbytes):
                    residence.restore_query(query, points)
                    residence.stream.synchronize()
            return source.h_is_empty
        infinities = {}
        with self.stages.scratch.borrow(Trace(self.recorder, None), residence.stream) as scratch:
            for query in QUERY_GROUPS:
                with self.recorder.host("load", f"key {query}", "read", nbytes=self.key.query_bytes(query)):
                    infinities[query] = residence.load_query(source, query, self._staging, scratch, advance)
                    residence.stream.synchronize()
        return infinities["h"] == self.key.lengths["h"] > 0

    def park(self) -> ParkedKey | None:
        """A copy in pinned memory, if the host budget has room for one."""
        if self._circuit is None or self.budget.host.room < self.key.nbytes:
            return None
        points = {query: self.stages.residence.save_query(query) for query in QUERY_GROUPS}
        return ParkedKey(self.key, points, self._circuit, self._h_is_empty)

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
        del self.stages, self.uploader, self._staging, self.intake, self._circuit
        with contextlib.suppress(Exception):
            self.budget.device.release_dropped()
