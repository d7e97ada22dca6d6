"""Opens a key for proving: plans its memory, and loads it with or without its derived key."""

import gc
import typing
import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

from field import encoding, vectors
from field.device.kernel import Kernel
from field.groups import groups_of
from field.multiples import add_multiples
from msm import patterns
from msm.pippenger import kernels_of
from msm.reduce import combine_sums
from msm.shifted import shift_points
from ntt import transform
from prover.errors import ForgeableKeyWarning, InputError
from prover.memory.budget import Budget, BudgetError
from prover.memory.circuit import Calculator, PreparedCircuit, prepare_circuit
from prover.memory.plan import most_parts, plan_memory
from prover.memory.pool import Pool
from prover.memory.transfer import Transfer
from prover.pipeline.diagnosis import Diagnosis
from prover.pipeline.loaded import LoadedKey, SavedPoints
from prover.pipeline.witnesses import WitnessReader, check_calculator
from prover.protocol.derived.source import DerivedChoice, DerivedSource
from prover.protocol.key import KeyShape, KeySource
from prover.protocol.quotient import quotient_of
from prover.protocol.replaced import BUILT_IN, Replaced
from prover.protocol.verification import compiled
from prover.protocol.verification.verifier import Verifier
from prover.r1cs import loaded
from prover.r1cs.products import multiply_rows
from prover.r1cs.source import CircuitSource
from prover.timeline.recorder import SpanRecorder


class OpenedKey(NamedTuple):
    source: KeySource
    circuit: CircuitSource | None = None
    calculator: Calculator | None = None


@dataclass(frozen=True, eq=False)
class PinnedKey:
    """A key that has left the device. Its points are decoded and checked, so it returns at the speed of the bus."""

    shape: KeyShape
    points: SavedPoints
    circuit: PreparedCircuit
    forgery_risk: str | None
    derived: DerivedChoice | None


def _kernels_of(budget: Budget, key: KeyShape, circuit: PreparedCircuit | None = None) -> set[Kernel]:
    """Those that a proof launches. A circuit that is not yet read is taken to be flat matrices."""
    groups = groups_of(key.curve)
    over_points = [encoding.decode_points, add_multiples, combine_sums]
    if most_parts(budget, key) > 1:
        over_points.append(shift_points)
    kernels = {family[key.scalars] for family in (*transform.KERNELS, vectors.combine, *quotient_of(key).kernels)}
    if circuit and circuit.facts.structure:
        kernels.update(loaded.kernels_of(circuit.facts.structure))
    elif not circuit or circuit.matrices:
        kernels.add(multiply_rows[key.scalars])
    return kernels.union(*map(kernels_of, groups), (family[group.field] for family in over_points for group in groups))


class Engine:
    """A loaded key with all that proving needs, except for the threads that drive it."""

    loaded: LoadedKey

    def __init__(
        self,
        given: OpenedKey | PinnedKey,
        budget: Budget,
        transfer: Transfer,
        overlap: bool,
        progress: bool = False,
        replaced: Replaced = BUILT_IN,
    ) -> None:
        if transfer not in typing.get_args(Transfer):
            raise InputError(f"unknown transfer {transfer!r}: choose {', '.join(typing.get_args(Transfer))}")
        self.budget = budget
        self.overlap = overlap
        self.replaced = replaced
        self.recorder = SpanRecorder(budget.device)
        self.recorder.planned_for = None if budget.card == budget.device.card else budget.card
        self._options = transfer, overlap, progress
        self._calculator = None
        if isinstance(given, PinnedKey):
            self.forgery_risk, self.derived = given.forgery_risk, given.derived
            self._load(given.shape, given.points, given.circuit)
        else:
            source, circuit, self._calculator = given
            check_calculator(self._calculator, source.shape)
            self.forgery_risk = source.forgery_risk()
            self.derived = None if replaced.quotient else DerivedChoice.of(source, circuit)
            if self.derived:
                self.load_choice(self.derived, with_derived=True)
            else:
                self._read(source, circuit)
        key, facts = self.key, self._facts
        try:
            self.verifier = Verifier(key.header.verifying_key, key.name, compiled=budget.device.is_gpu)
            if self.forgery_risk:
                hint = "" if facts.compiled or facts.read() else "; without --r1cs, a false witness may go unnoticed"
                warnings.warn(f"{key.name}: {self.forgery_risk}{hint}", ForgeableKeyWarning, stacklevel=3)
        except BaseException:
            self.loaded.close()
            raise
        self.pool = Pool(budget, key.scalars, self.plan.vector_length, pinned=transfer == "pinned")
        self.witnesses = WitnessReader(key, self.pool, facts, self.recorder, overlap)
        self.diagnosis = Diagnosis(key, facts, replaced, budget.device.name)

    def load_choice(self, choice: DerivedChoice, with_derived: bool) -> None:
        """A derived key that cannot be loaded, where the key alone can, is set aside."""
        fault = None
        if with_derived:
            try:
                return self._read(DerivedSource(choice.key), choice.circuit)
            except BudgetError:
                raise
            except InputError as error:
                fault = str(error)
            gc.collect()  # the failed attempt's frames hold its memory
        self._read(choice.key, choice.circuit)
        try:
            if fault:
                choice.reject(fault)
        except Warning:  # made an error by a filter
            self.loaded.close()
            raise

    def _read(self, source: KeySource, circuit: CircuitSource | None) -> None:
        key, device = source.shape, self.budget.device
        with device.compiling(_kernels_of(self.budget, key), on_host=compiled.kernels_of(key.curve)):
            # Under a forgeable key a false witness may verify too, so each is tested against the circuit.
            prepared = prepare_circuit(source, circuit, keep_matrices=bool(self.forgery_risk))
        prepared = replace(prepared, facts=replace(prepared.facts, calculator=self._calculator))
        self._load(key, source, prepared)

    def _load(self, key: KeyShape, points: KeySource | SavedPoints, circuit: PreparedCircuit) -> None:
        budget, needs = self.budget, circuit.needs
        self.key = key
        self.plan = budget.fit(lambda: plan_memory(budget, key, needs, self.replaced), lambda plan: plan.device_bytes)
        self.recorder.device_bytes = self.plan.device_bytes
        self._facts = circuit.facts
        self._circuit = circuit if budget.keep(circuit, circuit.nbytes) else None
        sharing = patterns.kernels_of(key.curve) if self.plan.shared_pass > 1 else set()
        budget.device.prepare(_kernels_of(budget, key, circuit) | sharing)
        self.loaded = LoadedKey(key, points, circuit, self.plan, budget, self.recorder, *self._options)

    def pinned_copy(self) -> PinnedKey | None:
        """If the host budget has room for one."""
        if self._circuit is None or self.budget.host.room < self.key.nbytes:
            return None
        return PinnedKey(self.key, self.loaded.save(), self._circuit, self.forgery_risk, self.derived)

    def close(self) -> None:
        self.pool.close()
        del self.witnesses, self.diagnosis, self._circuit, self._facts
        self.loaded.close()
