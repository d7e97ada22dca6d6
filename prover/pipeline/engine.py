"""Loads a key: plans the memory, allocates it once, and fills it."""

import contextlib
import gc
import typing
import warnings
from collections.abc import Callable
from dataclasses import replace

from field import encoding, vectors
from field.device import Device, DeviceError
from field.device.kernel import Kernel
from field.groups import groups_of
from field.multiples import add_multiples
from msm.pippenger import kernels_of
from msm.reduce import combine_sums
from msm.shifted import shift_points
from ntt import transform
from prover.display import bytes_bar
from prover.errors import ForgeableKeyWarning, InputError
from prover.memory.budget import Budget, BudgetError
from prover.memory.circuit import Calculator, PreparedCircuit, prepare_circuit
from prover.memory.condensed import sharing_kernels
from prover.memory.matrices import FlatMatrices, TemplateMatrices
from prover.memory.parking import ParkedKey
from prover.memory.plan import most_parts, plan_memory
from prover.memory.pool import Pool
from prover.memory.residence import Residence
from prover.memory.transfer import StagingRing, Transfer, Uploader
from prover.pipeline.diagnosis import Diagnosis
from prover.pipeline.intake import Intake, check_calculator
from prover.pipeline.stages import Stages
from prover.protocol import compiled
from prover.protocol.derived.source import DerivedChoice, DerivedSource
from prover.protocol.key import QUERIES, KeyShape, KeySource
from prover.protocol.quotient import quotient_of
from prover.protocol.replaced import BUILT_IN, Replaced
from prover.protocol.verify import Verifier
from prover.r1cs import loaded
from prover.r1cs.products import multiply_rows
from prover.r1cs.source import CircuitSource
from prover.timeline.recorder import Recorder, Trace


def _kernels_of(device: Device, key: KeyShape, circuit: PreparedCircuit | None = None) -> set[Kernel]:
    """Those that a proof launches. A circuit that is not yet read is taken to be flat matrices."""
    groups = groups_of(key.curve)
    over_points = [encoding.decode_points, add_multiples, combine_sums]
    if most_parts(device, key) > 1:
        over_points.append(shift_points)
    kernels = {family[key.scalars] for family in (*transform.KERNELS, vectors.combine, *quotient_of(key).kernels)}
    if circuit and circuit.facts.structure:
        kernels.update(loaded.kernels_of(circuit.facts.structure))
    elif not circuit or circuit.matrices:
        kernels.add(multiply_rows[key.scalars])
    return kernels.union(*map(kernels_of, groups), (family[group.field] for family in over_points for group in groups))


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
        replaced: Replaced = BUILT_IN,
        calculator: Calculator | None = None,
    ) -> None:
        if transfer not in typing.get_args(Transfer):
            raise InputError(f"unknown transfer {transfer!r}: choose {', '.join(typing.get_args(Transfer))}")
        check_calculator(calculator, source.shape)
        self.budget, self.overlap = budget, overlap
        self._transfer, self._progress, self._replaced, self._calculator = transfer, progress, replaced, calculator
        self.recorder = Recorder(budget.device)
        self._loaded = False
        if isinstance(source, ParkedKey):
            self._risk, self.derived = source.forgery_risk, source.derived
            self._load(source, None)
        else:
            # Under a forgeable key a false witness may verify too, so each is tested against the circuit.
            self._risk = source.forgery_risk()
            self.derived = None if replaced.quotient else DerivedChoice.of(source, circuit)
            if self.derived:
                self.load_again(with_derived=True)
            else:
                self._load(source, circuit)
        key, facts = self.key, self._facts
        try:
            self.verifier = Verifier(key.header.verifying_key, key.name, compiled=budget.device.is_gpu)
            if self._risk:
                hint = "" if facts.compiled or facts.read() else "; without --r1cs, a false witness may go unnoticed"
                warnings.warn(f"{key.name}: {self._risk}{hint}", ForgeableKeyWarning, stacklevel=3)
        except BaseException:
            self._unload()
            raise
        pool = Pool(budget, key.scalars, self.plan.vector_length, pinned=transfer == "pinned")
        self.intake, self.diagnosis = Intake(key, pool, facts), Diagnosis(key, facts, replaced, budget.device.name)

    def load_again(self, with_derived: bool) -> None:
        """While the device is idle. A derived key that cannot be loaded, where the key alone can, is set aside."""
        choice, fault = self.derived, None
        assert choice
        self._unload()
        if with_derived:
            try:
                return self._load(DerivedSource(choice.key), choice.circuit)
            except BudgetError:
                raise
            except InputError as error:
                fault = str(error)
            gc.collect()  # the failed attempt's frames hold its memory
        self._load(choice.key, choice.circuit)
        if fault:
            try:
                choice.reject(fault)
            except Warning:  # made an error by a filter
                self._unload()
                raise

    def _load(self, source: KeySource | ParkedKey, circuit: CircuitSource | None) -> None:
        key, budget, replaced = source.shape, self.budget, self._replaced
        if isinstance(source, ParkedKey):
            prepared = source.circuit
        else:
            with budget.device.compiling(_kernels_of(budget.device, key), on_host=compiled.kernels_of(key.curve)):
                prepared = prepare_circuit(source, circuit, keep_matrices=self.forgeable)
        if self._calculator:
            prepared = replace(prepared, facts=replace(prepared.facts, calculator=self._calculator))
        facts, needs = prepared.facts, prepared.needs
        plan = budget.fit(lambda: plan_memory(budget, key, needs, replaced), lambda plan: plan.device_bytes)
        self.key, self.plan, self._facts = key, plan, facts
        self._circuit = prepared if budget.keep(prepared, prepared.nbytes) else None

        sharing = sharing_kernels(key) if plan.shared_pass > 1 else set()
        budget.device.prepare(_kernels_of(budget.device, key, prepared) | sharing)
        self._staging = StagingRing(budget, plan.staging_bytes)
        self.uploader = Uploader(budget.device.stream("upload"), self._transfer, self._staging)
        self.stages = Stages(budget, plan, key, Residence(budget, plan, key, self.overlap), prepared, replaced)
        self._loaded = True
        try:
            with bytes_bar("loading the key", sum(plan.sizes.values()), self._progress) as bar:
                self._load_queries(source, bar.update)
                residence = self.stages.residence
                residence.shift_queries()
                if facts.structure:
                    self.stages.matrices = TemplateMatrices(budget, facts.structure, residence.stream)
                elif prepared.matrices:
                    self.stages.matrices = FlatMatrices(budget, plan, residence, key.scalars, prepared, bar.update)
            self.stages.finish_loading()
            if facts.densities:
                self.stages.use_densities(facts.densities)
        except BaseException:
            self._unload()
            raise

    @property
    def forgeable(self) -> bool:
        return self._risk is not None

    def _load_queries(self, source: KeySource | ParkedKey, advance: Callable[[int], object]) -> None:
        residence = self.stages.residence
        self.recorder.set_anchor(residence.stream)
        if isinstance(source, ParkedKey):
            for query, points in source.points.items():
                with self.recorder.host("load", f"key {query}", "upload", nbytes=points.nbytes):
                    residence.restore_query(query, points)
                    residence.stream.synchronize()
            return
        with self.stages.scratch.borrow(Trace(self.recorder, None), residence.stream) as scratch:
            for query in QUERIES:
                with self.recorder.host("load", f"key {query}", "read", nbytes=self.key.query_bytes(query)):
                    residence.load_query(source, query, self._staging, scratch, advance)
                    residence.stream.synchronize()

    def park(self) -> ParkedKey | None:
        """A copy in pinned memory, if the host budget has room for one."""
        if self._circuit is None or self.budget.host.room < self.key.nbytes:
            return None
        points = {query: self.stages.residence.save_query(query) for query in QUERIES}
        return ParkedKey(self.key, points, self._circuit, self._risk, self.derived)

    def settle(self) -> None:
        """Waits for everything enqueued so far. A broken device has nothing left running."""
        stages = self.stages
        compute = stages.synthesis_stream, stages.witness_stream, stages.quotient_stream
        for stream in (
            self.uploader.stream,
            stages.residence.stream,
            *compute,
            *(lane for lane, _ in stages.side_lanes.values()),
        ):
            with contextlib.suppress(DeviceError):
                stream.synchronize()

    def wake_waiters(self) -> None:
        if self._loaded:
            self.stages.wake_waiters()

    def _unload(self) -> None:
        if self._loaded:
            self.settle()
            self._staging.workers.close()
            self._loaded = False
            self.stages.close()
            del self.stages, self.uploader, self._staging, self._circuit
            with contextlib.suppress(Exception):
                self.budget.device.release_dropped()

    def close(self) -> None:
        self.intake.pool.close()
        del self.intake, self.diagnosis, self._facts
        self._unload()
