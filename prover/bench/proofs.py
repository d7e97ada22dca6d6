"""Benchmarks of whole proofs, timed from assignments in host memory to verified proofs, with the key loaded."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import statistics
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from field.device import Device, get_device
from field.device.card import Card
from field.parameters import SCALAR_BYTES
from field.workers import Workers
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.saving import save_assignment, save_key
from prover.bench.usage import MemoryWatch
from prover.bench.workload import Workload
from prover.errors import InputError
from prover.formats.data import Densities
from prover.memory.budget import Budget, chosen_card
from prover.memory.circuit import Calculator
from prover.memory.needs import memory_needs
from prover.memory.plan import CircuitNeeds, plan_memory
from prover.memory.pool import Assignment
from prover.pipeline.prover import Prover
from prover.pipeline.witnesses import Witness
from prover.protocol.keygen.setup import SeededSetup
from prover.timeline.timeline import Timeline

PARTITIONS = 10
SINGLE_PROOFS = 15
_WITNESSES = 2
_REPEATS = 3
_THROUGHPUT_SECONDS = 2.0


def open_prover(key: Any, circuit: Any, device: Device, options: BenchOptions, **others: Any) -> Prover:
    return options.open(key, r1cs=circuit, device=device, card=options.card, progress=options.progress, **others)


def traced(prover: Prover, run: Callable[[], object]) -> tuple[float, Timeline]:
    """The run's seconds, and its part of the timeline."""
    start = prover.clock()
    run()
    end = prover.clock()
    return end - start, prover.timeline.between(start, end)


def median_run(runs: list[tuple[float, Timeline]]) -> Timeline:
    return sorted(runs, key=lambda run: run[0])[len(runs) // 2][1]


def details_of(timeline: Timeline, watch: MemoryWatch) -> dict[str, Any]:
    summary = timeline.summary()
    return {
        "gpu_busy": summary.gpu_busy,
        "upload_gb_per_second": summary.upload_gb_per_second,
        "peak_host_bytes": watch.peak_host,
        "peak_device_bytes": watch.peak_device,
    }


def prediction_of(timeline: Timeline) -> dict[str, Any]:
    """What a GPU's run with the plans for another card would take on that card."""
    if not (timeline.card and (card := timeline.planned_for)) or timeline.device_bytes > card.usable_bytes:
        return {}
    return {"predicted_for": card.name, "predicted_seconds": timeline.what_if(card=card).summary().seconds}


@contextlib.contextmanager
def _busy_python() -> Iterator[None]:
    """A thread that gives up the GIL only when it is made to."""
    stop = threading.Event()

    def spin() -> None:
        while not stop.is_set():
            pass

    (thread := threading.Thread(target=spin, name="busy Python")).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@dataclasses.dataclass(frozen=True)
class Producer:
    """Writes a workload's witnesses into a prover's buffers."""

    prover: Prover
    workload: Workload
    densities: Densities
    evaluated: bool

    def fill(self, assignment: Assignment, seed: int) -> Assignment:
        with self.prover.synthesis():
            self.workload.synthesize(assignment, seed)
        assignment.densities = self.densities
        return assignment

    def make(self, seed: int) -> Assignment:
        return self.fill(self.prover.lend(evaluated=self.evaluated), seed)

    def ahead(self, count: int, threads: int) -> Iterator[Assignment]:
        """Fresh assignments, filled by several threads while earlier ones prove, as far as the budget allows."""
        turn = threading.Semaphore()

        def produce(seed: int) -> Assignment:
            try:
                assignment = self.prover.lend(evaluated=self.evaluated)
            finally:
                turn.release()
            return self.fill(assignment, seed)

        filling: collections.deque[Future[Assignment]] = collections.deque()
        seeds = collections.deque(range(count))
        with contextlib.closing(Workers("synthesis", threads)) as pool:
            while seeds or filling:
                # Buffers are lent in order, and a wait for them never holds back an assignment that is ready.
                while seeds and len(filling) < threads and turn.acquire(timeout=0.01 if filling else None):
                    filling.append(pool.submit(functools.partial(produce, seeds.popleft())))
                with filling.popleft().result() as assignment:
                    yield assignment


def workload_of(log_size: int, device: Device, options: BenchOptions) -> Workload:
    """A budget that cannot fit it is refused now, and not after its setup."""
    workload = Workload(log_size, options.shape == "dense", options.chosen_curve)
    circuit = CircuitNeeds(table_bytes=SCALAR_BYTES) if options.start == "witness" else CircuitNeeds()
    plan_memory(Budget(device, options.host_memory, options.gpu_memory, options.card), workload.key_shape, circuit)
    return workload


def workload_memory(log_size: int, card: Card | str | None = None) -> dict[str, int]:
    """Bytes of device memory for `partition` at this size: its `key` alone, the `fastest` plan and the `least`."""
    shape = Workload(log_size, dense=False).key_shape
    needs = memory_needs(shape, None, get_device(), chosen_card(card))
    return {"key": shape.nbytes, "fastest": needs.at_full_speed.device, "least": needs.least.device}


def prepare(workload: Workload, device: Device, options: BenchOptions) -> Producer:
    """Generates the circuit, runs its setup, and loads the key."""
    constraints = workload.constraints()
    densities = workload.densities()
    evaluated = options.start == "assignment"
    setup = SeededSetup(device.stream(), constraints, densities)
    circuit = None if evaluated else constraints
    del constraints
    if options.save:
        save_key(options.save, device.stream(), setup, circuit)
    return Producer(open_prover(setup, circuit, device, options), workload, densities, evaluated)


def bench_workload(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    """One proof, or ten. Two witnesses take turns, and each is uploaded afresh."""
    workload = workload_of(log_size, device, options)
    count = PARTITIONS if name == "pipeline" else 1
    with MemoryWatch(device) as watch:
        preparing, producer = timed(lambda: prepare(workload, device, options))
        with producer.prover as prover:
            pinning, assignments = timed(lambda: [producer.make(seed) for seed in range(_WITNESSES)])
            for seed, assignment in enumerate(assignments if options.save else ()):
                assert options.save
                save_assignment(options.save, seed, assignment, prover.public_count + 1, prover.curve)
            prover.prove_many(assignments)
            turns = itertools.cycle(assignments)
            witnesses: Callable[[], Iterable[Assignment]] = functools.partial(itertools.islice, turns, count)
            if options.producers:
                for assignment in assignments:
                    assignment.release()
                witnesses = functools.partial(producer.ahead, count, options.producers)
                prover.prove_many(witnesses())  # grows the pool to what the producers use
            with _busy_python() if options.busy_python else contextlib.nullcontext():
                repeats = range(options.repeats or _REPEATS)
                runs = [traced(prover, lambda: prover.prove_many(witnesses())) for _ in repeats]
            streamed = prover.memory_plan.streamed_bytes
    timeline = median_run(runs)
    details: dict[str, Any] = {
        "proofs": count,
        "shape": options.shape,
        "from": options.start,
        "transfer": options.transfer,
    }
    details |= {"overlap": options.overlap, "producers": options.producers, "busy_python": options.busy_python}
    details |= details_of(timeline, watch) | prediction_of(timeline)
    details |= {"streamed_bytes": streamed, "prepare_seconds": preparing + pinning}
    # `prove_many` raises unless every proof has verified.
    return Measurement(name, log_size, [seconds for seconds, _ in runs], True, device, details, timeline)


def bench_files(name: str, device: Device, options: BenchOptions) -> Measurement:
    """One warm proof of the user's own circuit, and the rate of many. Each reads the witness from its file."""
    if not options.key or not options.witness:
        raise InputError("the files benchmark needs a key and a witness")
    return bench_key(name, [options.witness], device, options)


def bench_key(
    name: str, witnesses: Sequence[Witness], device: Device, options: BenchOptions, calculator: Calculator | None = None
) -> Measurement:
    """One warm proof with the options' key, and the rate of many. The witnesses take turns."""
    turns = itertools.cycle(witnesses)

    def prove_many() -> None:
        prover.prove_many(itertools.islice(turns, count))

    with MemoryWatch(device) as watch:
        loading, prover = timed(lambda: open_prover(options.key, options.r1cs, device, options, calculator=calculator))
        with prover:
            prover.prove(witnesses[0])
            singles = [timed(lambda: prover.prove(next(turns)))[0] for _ in range(options.repeats or SINGLE_PROOFS)]
            count = prover.window
            prove_many()  # pins the buffers of a full window
            count = max(count, int(count * _THROUGHPUT_SECONDS / timed(prove_many)[0]))
            runs = [traced(prover, prove_many) for _ in range(_REPEATS)]
    timeline = median_run(runs)
    rate = count / statistics.median(seconds for seconds, _ in runs)
    details = {"proofs_per_second": rate, "load_seconds": loading, **details_of(timeline, watch)}
    return Measurement(name, prover.domain_size.bit_length() - 1, singles, True, device, details, timeline)
