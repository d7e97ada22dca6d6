"""What runs on a Dask worker. Each keeps one device's provers, which outlive tasks and clients.

A task holds a thread while its partition is in flight, so a worker's threads set how many partitions overlap.
"""

import asyncio
import collections
import contextlib
import functools
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any, NamedTuple

from distributed import WorkerPlugin, get_worker

from field.device import DeviceError
from field.workers import Workers
from prover.errors import InputError, ProofError
from prover.files.source import Source
from prover.formats.derived import derived_path
from prover.pipeline.keyring import KeyFiles
from prover.service.cluster.identity import digest_of, fingerprint_of
from prover.service.errors import UnavailableError
from prover.service.kinds import Work
from prover.service.process.device import DeviceProvers
from prover.service.provers import DeviceStatus, Proved, Settings
from prover.timeline.span import Span, shifted

_REMEMBERED_REQUESTS = 8192
_MOST_CALLS = 4096


class KeyRequest(NamedTuple):
    """A key as its client has it, and how that client wants the device used."""

    name: str
    files: tuple[tuple[Path, str] | None, ...]
    """The path and digest of each file of a `KeyFiles`."""
    settings: Settings
    variables: dict[str, dict[str, str]]
    """For a local cluster: what gives each worker its own GPU."""


class WorkRequest(NamedTuple):
    work: Work
    name: str
    """No other request's begins with it. A copy of the witness gets it too."""
    fingerprint: str | None
    """None once the worker has been sent a copy."""


class NotShared(NamedTuple):
    """The worker at this address cannot see the witness, and must be sent it."""

    address: str


class Refused(NamedTuple):
    """The worker at this address cannot prove with the key now, though another may."""

    address: str
    reason: str


class ProverPlugin(WorkerPlugin):
    """One worker's provers, and the witnesses that were sent to it."""

    name = "groth16"

    def setup(self, worker: Any) -> None:
        self.worker_name = str(worker.name)
        self.address = worker.address
        self.threads = Workers("call", _MOST_CALLS)
        self.copies = Path(worker.local_directory, f"groth16-{secrets.token_hex(8)}")
        self.provers = DeviceProvers(Settings("not opened yet"), self.worker_name)
        self.cancellation = functools.lru_cache(_REMEMBERED_REQUESTS)(lambda name: Future[None]())
        """A future that is only ever cancelled. That may come before the request's task begins."""
        self._changed = threading.Condition()
        self._users = 0
        self._queue: collections.deque[object] = collections.deque()

    def teardown(self, worker: Any) -> None:
        self.provers.close()
        self.threads.stop()
        shutil.rmtree(self.copies, ignore_errors=True)

    @contextlib.contextmanager
    def using(self, request: KeyRequest) -> Iterator[KeyFiles]:
        """Other settings need a new process, once the old one's partitions have ended. Callers enter in order."""
        key, r1cs, calculator = (file and self._find(*file) for file in request.files)
        assert key
        derived = Source.at(path) if (path := derived_path(key.path)).is_file() else None  # the worker's own
        settings = request.settings
        with self._changed:
            self._queue.append(ticket := object())
            self._changed.wait_for(
                lambda: self._queue[0] is ticket and (self.provers.serves(settings) or not self._users)
            )
            self._queue.popleft()
            self._changed.notify_all()
            if not self.provers.serves(settings):
                self.provers.close()
                self.provers = DeviceProvers(settings, self.worker_name, request.variables.get(self.worker_name))
            self._users += 1
        try:
            yield KeyFiles(request.name, key, r1cs, calculator, derived)
        finally:
            with self._changed:
                self._users -= 1
                self._changed.notify_all()

    def _find(self, path: Path, digest: str) -> Source:
        if folder := os.environ.get("GROTH16_KEYS"):
            path = Path(folder, path.name).absolute()
        if not path.is_file():
            cause = "has no"
        elif digest_of(source := Source.at(path)) != digest:
            cause = "has another"
        else:
            return source
        remedy = "copy the client's file there, or into the folder that the worker's GROTH16_KEYS names"
        raise UnavailableError(f"worker {self.worker_name} {cause} {path}; {remedy}")


def prove(plugin: ProverPlugin, key: KeyRequest, request: WorkRequest) -> Proved | NotShared:
    path = Path(request.work.path) if request.fingerprint else plugin.copies / request.name
    try:
        with plugin.using(key) as files:
            if not _is_visible(path, request.fingerprint):
                return NotShared(plugin.address)
            proving = plugin.provers.prove(files, request.work._replace(path=str(path)))
            plugin.cancellation(request.name).add_done_callback(lambda _: proving.cancel())
            return proving.result()
    finally:
        if not request.fingerprint:
            path.unlink(missing_ok=True)


def _is_visible(path: Path, fingerprint: str | None) -> bool:
    with contextlib.suppress(InputError):
        return fingerprint_of(Source.at(path)) == fingerprint if fingerprint else path.exists()
    return False


def receive(plugin: ProverPlugin, name: str, offset: int, block: bytes) -> None:
    plugin.copies.mkdir(0o700, exist_ok=True)
    with open(os.open(plugin.copies / name, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(block)


def discard(plugin: ProverPlugin, prefix: str) -> None:
    """Stops the request of that name, and deletes each copy whose name begins so."""
    plugin.cancellation(prefix).cancel()
    for path in plugin.copies.glob(f"{prefix}*"):
        path.unlink(missing_ok=True)


def load(plugin: ProverPlugin, key: KeyRequest) -> None:
    with plugin.using(key) as files:
        plugin.provers.load(files).result()


def evict(plugin: ProverPlugin, name: str) -> None:
    plugin.provers.evict(name).exception()  # a process that fails has freed the key too


def statuses(plugin: ProverPlugin) -> list[DeviceStatus]:
    return plugin.provers.statuses()


def spans(plugin: ProverPlugin, start: float, end: float, complete: bool) -> dict[str, list[Span]]:
    """Times count from this call, here and in the result, so the machines' clocks need not agree."""
    now = time.time()
    return {name: shifted(own, -now) for name, own in plugin.provers.spans(now + start, now + end, complete).items()}


def outcome_of(function: Callable[..., Any], *arguments: object, dask_worker: Any = None) -> Any:
    """Calls one of the functions above. Its error is returned: Dask would log the traceback, and keep the frames."""
    worker = dask_worker or get_worker()
    try:
        return function(worker.plugins[ProverPlugin.name], *arguments)
    except UnavailableError as error:
        return Refused(worker.address, str(error))
    except OSError as error:
        remedy = "check its --local-directory"
        return Refused(worker.address, f"worker {worker.name} cannot store a witness ({error.strerror}); {remedy}")
    except (InputError, ProofError, DeviceError, CancelledError) as error:
        return error.with_traceback(None)


async def call(function: Callable[..., Any], *arguments: object, dask_worker: Any) -> Any:
    """For `Client.run`, which waits for none of the tasks' threads, but must not block the worker's event loop."""
    task = functools.partial(outcome_of, function, *arguments, dask_worker=dask_worker)
    return await asyncio.wrap_future(dask_worker.plugins[ProverPlugin.name].threads.submit(task))


async def ping(dask_worker: Any) -> tuple[str, list[str]]:
    """The worker's name and problems. The first ping sets the worker up, so none is used before it can prove."""
    if ProverPlugin.name not in dask_worker.plugins:
        await dask_worker.plugin_add(plugin=ProverPlugin(), name=ProverPlugin.name, catch_errors=False)
    return str(dask_worker.name), dask_worker.plugins[ProverPlugin.name].provers.problems()
