"""The `Prover`: a key that stays loaded."""

import collections
import functools
import numbers
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from typing import Any, Self

from field.device import Device, get_device
from field.device.card import Card
from field.device.host import core_count
from prover import circom
from prover.display import html_table
from prover.errors import BatchError, InputError
from prover.memory.budget import Budget
from prover.memory.circuit import Calculator
from prover.memory.plan import DEVICE_BATCHES, MemoryPlan
from prover.memory.pool import Assignment
from prover.memory.transfer import Transfer
from prover.pipeline.coordinator import Coordinator
from prover.pipeline.engine import Engine, OpenedKey
from prover.pipeline.witnesses import Witness
from prover.protocol.key import KeyFileSource, KeySource
from prover.protocol.proof import Proof
from prover.protocol.replaced import MsmChoice, QuotientFunction, Replaced
from prover.r1cs.source import CircuitSource
from prover.timeline.recording import record, span_in
from prover.timeline.timeline import Timeline

Blinding = tuple[int, int] | None


class Prover:
    """Loads a .zkey or a .params onto a device, and proves witnesses against it. Threads may share one.

    `r1cs` is the circuit, which a .params needs for a witness alone, and which lets a failure name its constraint.
    `host_memory` and `gpu_memory` are bytes or sizes such as "16GiB", and follow what is free by default. `card`
    plans as for another GPU, within its memory. `transfer` and `overlap` choose slower designs, for comparison.

    `msm(points, scalars)` and `quotient(a, b, c)` replace those stages by functions over the public vectors, and
    `msm={"h": function}` one query's alone. `window_bits` forces the built-in MSM's window. `calculator` computes a
    witness from a dict of inputs: it is the path of circom's .wasm or of a graph, or a function.
    """

    def __init__(
        self,
        key: str | os.PathLike[str] | KeySource,
        *,
        r1cs: CircuitSource | None = None,
        device: str | Device = "auto",
        host_memory: int | str | None = None,
        gpu_memory: int | str | None = None,
        card: Card | str | None = None,
        transfer: Transfer = "pinned",
        overlap: bool = True,
        progress: bool = False,
        msm: MsmChoice | None = None,
        quotient: QuotientFunction | None = None,
        window_bits: int | None = None,
        calculator: Calculator | str | os.PathLike[str] | None = None,
    ) -> None:
        replaced = Replaced(msm, quotient, window_bits)
        if not isinstance(key, str | os.PathLike | KeySource):
            raise InputError(f"the key is the path of a .zkey or a .params, not {type(key).__name__}")
        source = key if isinstance(key, KeySource) else KeyFileSource(key)
        if isinstance(calculator, str | os.PathLike):
            calculator = circom.WitnessCalculator(calculator, progress=progress)
        budget = Budget(get_device(device), host_memory, gpu_memory, card)
        self._start(Engine(OpenedKey(source, r1cs, calculator), budget, transfer, overlap, progress, replaced))

    def _start(self, engine: Engine) -> None:
        key = engine.key
        self._engine = engine
        self.device = engine.budget.device
        self.wire_count, self.public_count, self.domain_size = key.wire_count, key.public_count, key.domain_size
        self.curve = key.curve
        self._has_calculator = engine.witnesses.circuit.calculator is not None
        self._coordinator = Coordinator(self._engine)
        # The coordinator's threads do not refer to this object, so a prover that is dropped closes too.
        self._close = weakref.finalize(self, self._coordinator.close_soon)
        self._close.atexit = False

    def prove(self, witness: Witness, *, insecure_blinding: Blinding = None) -> Proof:
        """The verified proof of a file (.wtns, .npz), an `Assignment`, an `FrVector`, integers, bytes, limbs or inputs.

        Inputs are a dict or, for a calculator, an input.json. `insecure_blinding` fixes (r, s), for tests: such a proof
        does not hide the witness.
        """
        future = self._coordinator.submit(witness, insecure_blinding)
        try:
            return future.result()
        finally:
            future.cancel()
            del future  # an error's traceback holds this frame, and the cycle would hold the witness's buffers

    def submit(self, witness: Witness, *, insecure_blinding: Blinding = None) -> Future[Proof]:
        """`prove` without the wait. Keep `window` futures pending, and uploads overlap compute.

        A future's callbacks run on the pipeline's threads, so they must not wait for another proof. Cancelling a future
        skips or stops the work on its witness.
        """
        return self._coordinator.submit(witness, insecure_blinding)

    @functools.cached_property
    def window(self) -> int:
        """How many proofs in flight keep the device busy, and every core if a calculator computes their witnesses."""
        batch = self.memory_plan.batch
        # Where all four MSMs run at once, verifying can take longer than the device's work. In a batch it always does.
        on_host = 3 if self.memory_plan.side_scratch_bytes else 1
        if batch > 1:
            on_host = max(3, 3 * core_count() // 4)
        on_device = (DEVICE_BATCHES + 1 + on_host) * batch + self.memory_plan.shared_pass - 1
        return on_device + core_count() * self._has_calculator if self._engine.overlap else 1

    @property
    def set_aside(self) -> str | None:
        """Why the derived key beside the key is not used, if it is stale, damaged or unfit."""
        return self._engine.derived.set_aside if self._engine.derived else None

    def prove_each(
        self, witnesses: Iterable[Witness], *, insecure_blinding: Blinding = None
    ) -> Iterator[Proof | Exception]:
        """Yields each witness's proof, or its error, in order. Witnesses are drawn only a few ahead."""
        if isinstance(witnesses, str | os.PathLike | bytes | bytearray | memoryview | Assignment | Mapping):
            raise InputError("expected several witnesses, not one: use prove, or put it in a list")
        pending: collections.deque[Future[Proof]] = collections.deque()

        def next_result() -> Proof | Exception:
            try:
                return pending[0].result()
            except Exception as error:
                return error
            finally:
                pending.popleft().cancel()

        try:
            for witness in witnesses:
                pending.append(self._coordinator.submit(witness, insecure_blinding))
                del witness
                # A full window drains by a whole batch, so that the next witnesses arrive together and form one.
                most = self.window - (self.memory_plan.batch if len(pending) >= self.window else 0)
                while pending and (len(pending) > most or pending[0].done()):
                    yield next_result()
            while pending:
                yield next_result()
        finally:
            for future in pending:
                future.cancel()

    def prove_many(self, witnesses: Iterable[Witness], *, insecure_blinding: Blinding = None) -> list[Proof]:
        """All the proofs, in order. If some witnesses fail, the others are still proved, and `BatchError` has both."""
        results = list(self.prove_each(witnesses, insecure_blinding=insecure_blinding))
        proofs = [result for result in results if isinstance(result, Proof)]
        if len(proofs) < len(results):
            raise BatchError(results)
        return proofs

    def lend(self, *, evaluated: bool = False, timeout: float | None = None) -> Assignment:
        """Pinned buffers to write a witness into, and if `evaluated` also a, b and c. Waits for room in the budget.

        Without the circuit, a, b and c have the domain's length: zero the rows past the last, or slice them off.
        """
        return self._coordinator.lend(evaluated, timeout)

    def synthesis(self, proof: int | None = None) -> AbstractContextManager[None]:
        """Shows the caller's own work on the timeline, in a lane named after the thread."""
        if proof is not None and not (isinstance(proof, numbers.Integral) and 0 <= (proof := int(proof)) < 2**63):
            hint = ": for a name, use span" if isinstance(proof, str) else ""
            raise InputError(f"synthesis takes the number of a proof, counting from 0, not {proof!r}{hint}")
        return self._engine.recorder.host(threading.current_thread().name, "synthesis", "synthesis", proof)

    def span(self, name: str) -> AbstractContextManager[None]:
        """The package's `span`, which also shows on this prover's timeline."""
        return span_in(self._engine.recorder, name)

    record = staticmethod(record)  # since a prover is often named as the package is

    def clock(self) -> float:
        """The time now, in the timeline's seconds."""
        return self._engine.recorder.now()

    @property
    def timeline(self) -> Timeline:
        """The latest work, as of now. It can still be read after `close`."""
        return self._engine.recorder.timeline()

    @property
    def memory_plan(self) -> MemoryPlan:
        return self._engine.plan

    def close(self) -> None:
        """Cancels the proofs that are left, and frees all memory. Lent buffers are freed when they are dropped."""
        if self._coordinator.has_this_thread():  # a future's callback cannot wait for its own thread
            self._close()
        else:
            self._coordinator.close()
            self._close.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        key = self._engine.key
        return f"<prover for {key.name}: {key.wire_count} wires, domain 2^{key.log_size}, on {self.device!r}>"

    def _repr_html_(self) -> str:
        key = self._engine.key
        facts = {
            "key": f"{key.name} ({key.header.convention}, {key.curve})",
            "circuit": f"{key.wire_count:,} wires, {key.public_count:,} public, domain 2^{key.log_size}",
            "device": repr(self.device) + ("" if self._close.alive else ", closed"),
        }
        return html_table("Prover", facts) + self.memory_plan._repr_html_()


@dataclass(frozen=True)
class DeviceOptions:
    """A `Prover`'s arguments about its device, for callers that hand them on."""

    device: str | Device = "auto"
    host_memory: int | str | None = None
    gpu_memory: int | str | None = None
    transfer: Transfer = "pinned"
    overlap: bool = True

    def open(self, key: str | os.PathLike[str] | KeySource, **others: Any) -> Prover:
        return Prover(key, **{each.name: getattr(self, each.name) for each in fields(DeviceOptions)} | others)
