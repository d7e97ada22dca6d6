"""Many devices through dask.distributed, which places the partitions and repeats those of a worker that dies."""

import dataclasses
import functools
import itertools
import logging
import os
import secrets
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, cast

import dask
import distributed
from distributed.comm import inproc

from field.device import DeviceError
from field.device.host import core_count, host_memory, python_command
from field.workers import Workers
from prover.errors import InputError
from prover.files.source import Source
from prover.memory.budget import parse_size
from prover.memory.plan import DEVICE_BATCHES
from prover.pipeline.keyring import KeyFiles
from prover.service.cluster import worker
from prover.service.cluster.identity import digest_of, fingerprint_of
from prover.service.cluster.link import Link
from prover.service.errors import LostError, UnavailableError
from prover.service.filecoin import is_resident
from prover.service.kinds import Work
from prover.service.provers import DeviceStatus, Proved, Settings, settle
from prover.timeline.span import Span, shifted

THREADS = DEVICE_BATCHES + 2
"""Of a worker: as many partitions as a `Prover` keeps in flight."""
_MOST_IN_FLIGHT = 4096
_BLOCK_BYTES = 2**25
_SCHEDULER_SECONDS = 20.0
_POLL_SECONDS = 0.05
_STATUS_SECONDS, _SPANS_SECONDS = 2.0, 10.0
_MOST_ATTEMPTS = 20
_PAUSE_SECONDS = 0.25
_AVOIDED_SECONDS = 30.0
"""How long a worker that refused a key gets no partition of it, unless all have refused."""
_COUNT_GPUS = """
from field.device.selection import DeviceError, gpu_count
try:
    print(gpu_count())
except DeviceError as error:
    print(error)
"""

log = logging.getLogger("groth16")


def visible_gpus() -> list[str]:
    """Each GPU as CUDA_VISIBLE_DEVICES names it. Another process counts them, so that this one never loads CUDA."""
    command, environment = python_command("-c", _COUNT_GPUS)
    answer = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout.strip()
    if not answer.isdigit() or not int(answer):
        raise DeviceError(f"--device all needs a GPU, but {answer if answer.strip('0') else 'the driver shows none'}")
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen and all(name.startswith("MIG-") for name in chosen.split(",")):
        return chosen.split(",")  # one process may see only one of these, so the count is no guide
    return (chosen.split(",") if chosen else [str(index) for index in range(int(answer))])[: int(answer)]


class Cluster:
    """`Provers` on every worker of the scheduler at `address`."""

    def __init__(self, address: str | distributed.SpecCluster, settings: Settings) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.patience = 0.0
        """How long a partition waits for a worker. The daemon's do not, since its queue holds them."""
        self._settings = settings
        self._copied: set[str] = set()
        """The requests whose witnesses workers may hold."""
        self._variables: dict[str, dict[str, str]] = {}
        self._witness_threads = 0
        """Of a local cluster's threads, those that are only for the keys with a calculator."""
        self._with_calculator: dict[str, bool] = {}
        self._name = secrets.token_hex(8)
        self._numbers = itertools.count()
        self._refusals: dict[tuple[str, str], float] = {}
        """For a key and a worker, until when that worker is left out."""
        self._noting = threading.Lock()
        self._link = Link(address, lambda: self.on_change())
        self._calls = Workers("cluster", _MOST_IN_FLIGHT)

    @classmethod
    def local(cls, gpus: Sequence[str | None], settings: Settings, computes_witnesses: bool) -> "Cluster":
        """A worker for each GPU, or for None one that sees them all. They share the host's budget and cores.

        They talk inside this process, and their provers are apart.
        """
        host = host_memory()[0] * 9 // 10 if settings.host_memory is None else parse_size(settings.host_memory)
        # Dask would otherwise look for the route to a public address, only to name this process after it.
        inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"
        common = {"protocol": "inproc://", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        cores = -(-core_count() // len(gpus)) * computes_witnesses
        each = {"cls": distributed.Worker, "options": common | {"nthreads": THREADS + cores, "memory_limit": 0}}
        with dask.config.set({f"distributed.{node}.http.routes": [] for node in ("scheduler", "worker")}):
            own = distributed.SpecCluster(
                dict.fromkeys(range(len(gpus)), each),
                {"cls": distributed.Scheduler, "options": common},
                silence_logs=logging.ERROR,
            )
        for node in (own.scheduler, *own.workers.values()):  # Dask has no setting that leaves these ports closed
            node.loop.add_callback(node.http_server.stop)
        cluster = cls(own, dataclasses.replace(settings, host_memory=host // len(gpus)))
        cluster._variables = {str(index): {"CUDA_VISIBLE_DEVICES": gpu} for index, gpu in enumerate(gpus) if gpu}
        cluster._witness_threads = cores * len(gpus)
        return cluster

    @property
    def threads(self) -> int:
        """Of all the workers that answer."""
        return sum(self._link.workers.values())

    def has_room(self, key: str, in_flight: dict[str, int]) -> bool:
        return sum(in_flight.values()) < self.threads - self._witness_threads * (not self._with_calculator.get(key))

    def prove(self, files: KeyFiles, work: Work, priority: int = 0) -> Future[Proved]:
        def finish(call: Future[Proved]) -> None:
            settle(outcome, call.exception() or call.result())
            if outcome.cancelled() or name in self._copied:
                self._calls.submit(functools.partial(self._link.call_each, worker.discard, name))
            self._copied.discard(name)

        self._with_calculator[files.name] = bool(files.calculator)
        name = f"{self._name}-{next(self._numbers)}-"
        outcome: Future[Proved] = Future()
        call = self._calls.submit(
            functools.partial(self._prove, files, work, name, priority, lambda: not outcome.done())
        )
        call.add_done_callback(finish)
        return outcome

    def load(self, files: KeyFiles) -> Future[None]:
        return self._calls.submit(functools.partial(self._load, files))

    def evict(self, name: str) -> Future[Any]:
        return self._calls.submit(functools.partial(self._link.call_each, worker.evict, name))

    def statuses(self) -> list[DeviceStatus]:
        answers = self._link.call_each(worker.statuses, seconds=_STATUS_SECONDS)
        return sorted(itertools.chain(*answers), key=lambda status: status.worker)

    def problems(self) -> list[str]:
        return self._link.problems()

    def spans(self, start: float, end: float, complete: bool) -> dict[str, list[Span]]:
        now = time.time()
        seconds = _SPANS_SECONDS if complete else _STATUS_SECONDS
        answers = self._link.call_each(worker.spans, start - now, end - now, complete, seconds=seconds)
        return {name: shifted(own, now) for answer in answers for name, own in answer.items()}

    def wait_for_workers(self, count: int, timeout: float) -> None:
        """A scheduler that does not come back ends the wait sooner."""
        began = had_scheduler = time.monotonic()
        while len(self._link.workers) < count:
            now = time.monotonic()
            had_scheduler = now if self._link.has_scheduler else had_scheduler
            if self._link.flaw or now - began > timeout or now - had_scheduler > _SCHEDULER_SECONDS:
                reason = next(iter(self.problems()), "the cluster has too few workers; start one")
                raise UnavailableError(self._link.flaw or f"after {now - began:.0f} seconds, {reason}")
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        """Another's workers keep their keys."""
        self._link.call_each(worker.discard, self._name, seconds=_STATUS_SECONDS)
        self._link.close()
        self._calls.stop()

    def _request_for(self, files: KeyFiles) -> worker.KeyRequest:
        sources = files.key, files.r1cs, files.calculator
        known = tuple((source.path.absolute(), digest_of(source)) if source else None for source in sources)
        return worker.KeyRequest(files.name, known, self._settings, self._variables)

    def _load(self, files: KeyFiles) -> None:
        answers = self._link.call_each(worker.load, request := self._request_for(files))
        if None not in answers and self._link.wait_for_newcomers() > len(answers):
            answers = self._link.call_each(worker.load, request)
        if not answers:
            raise self._link.loss()
        for error in (answer for answer in answers if answer is not None):
            if not isinstance(error, worker.Refused):
                raise error
            if None not in answers:
                raise UnavailableError(error.reason)
            self._note_refusal(files.name, error)

    def _prove(self, files: KeyFiles, work: Work, name: str, priority: int, is_wanted: Callable[[], bool]) -> Proved:
        """Tries other workers after a refusal or a loss. Provers run apart, so no witness can kill a worker."""

        def run(request: worker.WorkRequest, allowed: list[str]) -> Any:
            if not allowed:
                raise self._link.loss()
            if is_resident(key.name):  # as a task, it would wait for a thread that a long partition holds
                return self._link.call(secrets.choice(allowed), worker.prove, key, request, is_wanted=is_wanted)
            task = functools.partial(worker.outcome_of, worker.prove, key, request)  # which Dask cannot search
            return self._link.run(task, f"prove-{name}{next(self._numbers)}", priority, allowed, is_wanted)

        source = Source.at(work.path)
        key = self._request_for(files)
        shared = worker.WorkRequest(work._replace(path=str(source.path.absolute())), name, fingerprint_of(source))
        for attempt in itertools.count(1):
            try:
                result = run(shared, self._willing(key.name) or list(self._link.workers))
                if isinstance(result, worker.NotShared):
                    holder = result.address
                    result = self._send(source, name, holder) or run(shared._replace(fingerprint=None), [holder])
            except LostError as loss:
                result = loss
            if isinstance(result, worker.Refused):
                failure = self._note_refusal(key.name, result)
                if not self._willing(key.name):
                    raise failure
            elif not isinstance(result, LostError | worker.NotShared):
                break
            elif attempt >= _MOST_ATTEMPTS or not is_wanted():
                raise self._link.loss()
            else:
                time.sleep(_PAUSE_SECONDS)
                self.wait_for_workers(1, self.patience)
        if isinstance(result, Exception):
            raise result
        return cast(Proved, result)

    def _willing(self, key: str) -> list[str]:
        now = time.monotonic()
        return [address for address in self._link.workers if self._refusals.get((key, address), now) <= now]

    def _note_refusal(self, key: str, refusal: worker.Refused) -> UnavailableError:
        with self._noting:
            is_news = (key, refusal.address) not in self._refusals
            self._refusals[key, refusal.address] = time.monotonic() + _AVOIDED_SECONDS
        if is_news and self._willing(key):
            log.warning("leaving out a worker, because %s", refusal.reason)
        return UnavailableError(refusal.reason)

    def _send(self, source: Source, name: str, address: str) -> Any:
        """None, or the worker's refusal."""
        self._copied.add(name)
        for offset in range(0, max(1, source.size), _BLOCK_BYTES):
            block = source.read(offset, min(_BLOCK_BYTES, source.size - offset))
            if refusal := self._link.call(address, worker.receive, name, offset, block):
                return refusal
        return None


def open_cluster(address: str | None, settings: Settings, computes_witnesses: bool = True) -> Cluster:
    """The one at `address`, or else a new one over the chosen device or all GPUs."""
    for size in filter(None, (settings.host_memory, settings.gpu_memory)):
        parse_size(size)
    if address is None:
        if settings.device != "all":
            return Cluster.local([None], settings, computes_witnesses)
        return Cluster.local(visible_gpus(), dataclasses.replace(settings, device="cuda"), computes_witnesses)
    if settings.device == "all":
        raise InputError("--device all starts a cluster of its own; with --cluster, choose auto, cpu or cuda")
    return Cluster(address, settings)
