"""Many devices through dask.distributed, which places the partitions and repeats those of a worker that dies."""

import contextlib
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
from concurrent.futures import CancelledError, Future
from typing import Any

import dask
import distributed
from distributed.comm import inproc

from field.device import DeviceError
from field.device.host import host_memory, python_command
from field.workers import Workers
from prover.errors import InputError
from prover.files.source import Source
from prover.memory.budget import parse_size
from prover.memory.plan import RESULT_SLOTS
from prover.pipeline.keyring import KeyFiles
from prover.service.activity import shifted
from prover.service.cluster import worker
from prover.service.cluster.identity import digest_of, fingerprint_of
from prover.service.errors import UnavailableError
from prover.service.provers import DeviceStatus, Proved, Settings, Work
from prover.timeline.span import Span

THREADS = RESULT_SLOTS + 1
"""Of a worker: as many partitions as a `Prover` keeps in flight."""
_MOST_IN_FLIGHT = 4096
_BLOCK_BYTES = 2**25
_CONNECT_SECONDS, _WORKER_SECONDS, _SURVEY_SECONDS = 10, 60, 1.0
_ATTEMPTS = 3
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
    return (chosen.split(",") if chosen else [str(index) for index in range(int(answer))])[: int(answer)]


def _check_security(address: str) -> None:
    """Dask's client would hang on either mismatch, and then again when it is dropped."""
    security, is_tls = distributed.Security(), address.startswith("tls://")
    if security.require_encryption and not is_tls:
        raise ValueError("Dask is set to require encryption, so the address must begin with tls://")
    if is_tls and security.get_connection_args("client")["ssl_context"] is None:
        raise ValueError("Dask has no certificates: set DASK_CONFIG")


class Cluster:
    """`Provers` on every worker of the scheduler at `address`."""

    def __init__(self, address: str | distributed.SpecCluster, settings: Settings) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._address, self._settings = address, settings
        self._variables: dict[str, dict[str, str]] = {}
        self._name, self._numbers = secrets.token_hex(8), itertools.count()
        self._calls, self._hashing = Workers("cluster", _MOST_IN_FLIGHT), threading.Lock()
        self._closed, self.threads, self._has_sent = threading.Event(), 0, False
        self._addresses: set[str] = set()
        self._refusals: dict[tuple[str, str], float] = {}
        self._noting = threading.Lock()
        self._client = self._connect()
        self._survey()
        threading.Thread(target=self._keep_surveying, name="survey", daemon=True).start()

    @classmethod
    def local(cls, gpus: Sequence[str], settings: Settings) -> "Cluster":
        """A worker for each GPU, sharing the host's budget. They talk inside this process; their provers are apart."""
        host = host_memory()[0] * 9 // 10 if settings.host_memory is None else parse_size(settings.host_memory)
        # Dask would otherwise look for the route to a public address, only to name this process after it.
        inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"
        common = {"protocol": "inproc://", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        each = {"cls": distributed.Worker, "options": common | {"nthreads": THREADS, "memory_limit": 0}}
        with dask.config.set({f"distributed.{node}.http.routes": [] for node in ("scheduler", "worker")}):
            own = distributed.SpecCluster(
                dict.fromkeys(range(len(gpus)), each),
                {"cls": distributed.Scheduler, "options": common},
                silence_logs=logging.ERROR,
            )
        cluster = cls(own, dataclasses.replace(settings, host_memory=host // len(gpus)))
        cluster._variables = {str(index): {"CUDA_VISIBLE_DEVICES": gpu} for index, gpu in enumerate(gpus)}
        return cluster

    def has_room(self, key: str, in_flight: dict[str, int]) -> bool:
        return sum(in_flight.values()) < self.threads

    def prove(self, files: KeyFiles, work: Work, priority: int = 0) -> Future[Proved]:
        return self._calls.submit(functools.partial(self._prove, files, work, priority))

    def load(self, files: KeyFiles) -> Future[None]:
        return self._calls.submit(functools.partial(self._place_key, files, True))

    def evict(self, files: KeyFiles) -> Future[None]:
        return self._calls.submit(functools.partial(self._place_key, files, False))

    def statuses(self) -> list[DeviceStatus]:
        return sorted(self._ask(worker.status), key=lambda status: status.worker)

    def spans(self, start: float, end: float, complete: bool) -> dict[str, list[Span]]:
        now = time.time()
        answers = self._ask(worker.spans, start - now, end - now, complete)
        return {name: shifted(own, now) for answer in answers for name, own in answer.items()}

    def wait_for_workers(self, count: int = 1, timeout: float = _WORKER_SECONDS) -> None:
        try:
            self._client.wait_for_workers(count, timeout)
        except TimeoutError:
            raise UnavailableError(f"the cluster has too few workers after {timeout:g} seconds: start one") from None
        self._survey()

    def close(self) -> None:
        """Another's workers keep their keys."""
        self._closed.set()
        if self._has_sent:
            self._ask(worker.discard, self._name)
        self._client.close()
        if not isinstance(self._address, str):
            self._address.close()

    def _connect(self) -> distributed.Client:
        try:
            if isinstance(self._address, str):
                _check_security(self._address)
            client = distributed.Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            remedy = "check the address, and the TLS settings"
            raise UnavailableError(f"there is no Dask scheduler at {self._address} ({error}): {remedy}") from None
        try:
            client.register_plugin(worker.Station())
        except Exception as error:
            client.close()
            remedy = "install the same numba-groth16 on its scheduler and its workers"
            raise UnavailableError(f"the cluster cannot run the prover ({error}): {remedy}") from None
        return client

    def _survey(self) -> None:
        workers = self._client.nthreads()
        self._addresses, threads = set(workers), sum(workers.values())
        if threads != self.threads:
            self.threads = threads
            self.on_change()

    def _keep_surveying(self) -> None:
        """Workers come and go, and a scheduler may be restarted."""
        while not self._closed.wait(_SURVEY_SECONDS):
            try:
                if self._client.status != "running":
                    self._client.close()
                    self._client = self._connect()
                self._survey()
            except Exception as error:
                if self.threads and not self._closed.is_set():
                    log.warning("the cluster does not answer: %s", error)
                self.threads = 0

    def _ask(self, function: Callable[..., Any], *arguments: object) -> list[Any]:
        """The answers of the workers that give one."""
        with contextlib.suppress(OSError, RuntimeError, CancelledError):
            if self._client.status == "running":
                return list(self._client.run(function, *arguments, on_error="ignore").values())
        return []

    def _order(self, files: KeyFiles) -> worker.KeyOrder:
        with self._hashing:
            known = tuple((source.path.absolute(), digest_of(source)) for source in (files.key, files.r1cs) if source)
        return worker.KeyOrder(files.name, known, self._settings, self._variables)

    def _place_key(self, files: KeyFiles, wanted: bool) -> None:
        if not (answers := self._ask(worker.place_key, self._order(files), wanted)):
            raise UnavailableError("no worker of the cluster answers")
        for error in filter(None, answers):
            if not isinstance(error, worker.Refused):
                raise error
            if None not in answers:
                raise UnavailableError(error.reason)
            if wanted:
                self._note_refusal(files.name, error)

    def _prove(self, files: KeyFiles, work: Work, priority: int) -> Proved:
        source, key, parcel = Source.at(work.path), self._order(files), f"{self._name}-{next(self._numbers)}-"
        witness = worker.WitnessOrder(
            dataclasses.replace(work, path=work.path.absolute()), fingerprint_of(source), parcel
        )
        task = functools.partial(worker.prove, key, witness)  # or Dask would look for its futures in the orders
        sent_to: list[str] = []
        try:
            holder: list[str] = []
            for attempt in range(_ATTEMPTS + len(self._addresses) + 1):
                result = self._run(task, f"prove-{parcel}{attempt}", priority, holder, self._willing(files.name))
                if isinstance(result, Proved):
                    return result
                if isinstance(result, worker.Refused):
                    holder, result = [], self._note_refusal(files.name, result)
                    if self._willing(files.name):
                        continue
                if isinstance(result, Exception):
                    break
                sent_to += (holder := [result.address])
                self._send(source, parcel, result.address)
            else:
                result = UnavailableError("no worker kept the witness that was sent to it")
        except distributed.KilledWorker:
            raise DeviceError("every worker that took it died") from None
        except InputError:
            raise
        except (Exception, CancelledError) as error:
            raise UnavailableError(f"the cluster failed ({type(error).__name__})") from None
        finally:
            if sent_to:
                with contextlib.suppress(Exception):
                    self._client.run(worker.discard, parcel, workers=sent_to, on_error="ignore")
        raise result

    def _run(self, task: Callable[[], Any], name: str, priority: int, holder: list[str], willing: set[str]) -> Any:
        """On the `holder` of the witness if it lives, and otherwise on one of the `willing`, if any are named."""
        allowed = set() if holder or willing == self._addresses else willing
        placing = {"workers": holder, "allow_other_workers": True} if holder else {"workers": list(allowed) or None}
        future = self._client.submit(task, key=name, priority=priority, **placing)
        while allowed & self._addresses:
            with contextlib.suppress(TimeoutError):
                return future.result(_SURVEY_SECONDS)
        return UnavailableError("the workers that have the key have left") if allowed else future.result()

    def _willing(self, key: str) -> set[str]:
        now = time.monotonic()
        return {address for address in self._addresses if self._refusals.get((key, address), now) <= now}

    def _note_refusal(self, key: str, refusal: worker.Refused) -> UnavailableError:
        with self._noting:
            is_news = (key, refusal.address) not in self._refusals
            self._refusals[key, refusal.address] = time.monotonic() + _AVOIDED_SECONDS
        if is_news and self._willing(key):
            log.warning("leaving out a worker, because %s", refusal.reason)
        return UnavailableError(refusal.reason)

    def _send(self, source: Source, parcel: str, address: str) -> None:
        self._has_sent = True
        for offset in range(0, max(1, source.size), _BLOCK_BYTES):
            block = source.read(offset, min(_BLOCK_BYTES, source.size - offset))
            is_last = offset + _BLOCK_BYTES >= source.size
            if error := self._client.run(worker.receive, parcel, offset, block, is_last, workers=[address])[address]:
                raise error


def open_cluster(address: str | None, settings: Settings) -> Cluster:
    """The one at `address`, or else a new one over this machine's GPUs."""
    for size in filter(None, (settings.host_memory, settings.gpu_memory)):
        parse_size(size)
    if address is None:
        return Cluster.local(visible_gpus(), dataclasses.replace(settings, device="cuda"))
    if settings.device == "all":
        raise InputError("--device all starts a cluster of its own; with --cluster, choose auto, cpu or cuda")
    return Cluster(address, settings)
