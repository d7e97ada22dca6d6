"""What runs on a Dask worker. Each keeps one device's provers, which outlive tasks and clients.

A task holds a thread while its partition is in flight, so a worker's threads set how many partitions overlap.
Errors are returned, not raised: Dask would log their tracebacks, and keep their frames.
"""

import asyncio
import collections
import contextlib
import dataclasses
import functools
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any, TypeVar

from distributed import WorkerPlugin, get_worker

from field.device import DeviceError
from prover.errors import InputError, ProofError
from prover.files.source import Source
from prover.pipeline.keyring import KeyFiles
from prover.service.activity import shifted
from prover.service.cluster.identity import digest_of, fingerprint_of
from prover.service.errors import UnavailableError
from prover.service.process.device import DeviceProvers
from prover.service.provers import DeviceStatus, Proved, Settings, Work, with_derived_key
from prover.timeline.span import Span

T = TypeVar("T")

_REMEMBERED_PARCELS = 8192


@dataclasses.dataclass(frozen=True)
class KeyOrder:
    """A key as its client has it, and how that client wants the device used."""

    name: str
    files: tuple[tuple[Path, str] | None, ...]
    """The path and digest of each file of a `KeyFiles`."""
    settings: Settings
    variables: dict[str, dict[str, str]]
    """For a local cluster: what gives each worker its own GPU."""


@dataclasses.dataclass(frozen=True)
class WorkOrder:
    work: Work
    fingerprint: str
    parcel: str
    """The name under which it is sent to a worker that cannot see it. No other parcel's name begins with it."""


@dataclasses.dataclass(frozen=True)
class NotShared:
    """The worker at this address cannot see the witness, and must be sent it."""

    address: str


@dataclasses.dataclass(frozen=True)
class Refused:
    """The worker at this address cannot prove with the key now, though another may."""

    address: str
    reason: str


class Station(WorkerPlugin):
    """One worker's provers, and the witnesses that were sent to it."""

    name = "groth16"

    def setup(self, worker: Any) -> None:
        self.worker_name, self.address = str(worker.name), worker.address
        self.parcels = Path(worker.local_directory, f"groth16-{secrets.token_hex(8)}")
        self.provers: DeviceProvers | None = None
        self._changed, self._users = threading.Condition(), 0
        self._queue: collections.deque[object] = collections.deque()
        self.cancellation = functools.lru_cache(_REMEMBERED_PARCELS)(lambda parcel: Future[None]())
        """A future that is only ever cancelled. That may come before the parcel's task begins."""

    def teardown(self, worker: Any) -> None:
        if self.provers:
            self.provers.close()
        shutil.rmtree(self.parcels, ignore_errors=True)

    @contextlib.contextmanager
    def provers_for(self, order: KeyOrder) -> Iterator[tuple[DeviceProvers, KeyFiles]]:
        """Other settings need a new process, once the old one's partitions have ended. Callers enter in order."""

        def fits() -> bool:
            return self.provers is not None and self.provers.serves(order.settings)

        key, *others = (file and self._find(*file) for file in order.files)
        assert key
        with self._changed:
            self._queue.append(ticket := object())
            self._changed.wait_for(lambda: self._queue[0] is ticket and (fits() or not self._users))
            self._queue.popleft()
            self._changed.notify_all()
            if self.provers is None or not fits():
                if self.provers:
                    self.provers.close()
                self.provers = DeviceProvers(order.settings, self.worker_name, order.variables.get(self.worker_name))
            self._users += 1
        try:
            yield self.provers, with_derived_key(KeyFiles(order.name, key, *others))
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


def _station(worker: Any) -> Station:
    station: Station = worker.plugins[Station.name]
    return station


def _or_error(task: Callable[[], T], worker: Any) -> T | Refused | Exception:
    try:
        return task()
    except UnavailableError as error:
        return Refused(worker.address, str(error))
    except OSError as error:
        remedy = "check its --local-directory"
        return Refused(worker.address, f"worker {worker.name} cannot store a witness ({error.strerror}); {remedy}")
    except (InputError, ProofError, DeviceError, CancelledError) as error:
        return error.with_traceback(None)


def _is_visible(order: WorkOrder) -> bool:
    with contextlib.suppress(InputError):
        return fingerprint_of(Source.at(order.work.path)) == order.fingerprint
    return False


def prove(key: KeyOrder, order: WorkOrder, dask_worker: Any = None) -> Proved | NotShared | Refused | Exception:
    station = _station(dask_worker := dask_worker or get_worker())
    parcel = station.parcels / order.parcel

    def attempt() -> Proved | NotShared:
        path = parcel if parcel.exists() else order.work.path
        try:
            with station.provers_for(key) as (provers, files):
                if path != parcel and not _is_visible(order):
                    return NotShared(station.address)
                proving = provers.prove(files, dataclasses.replace(order.work, path=path))
                station.cancellation(order.parcel).add_done_callback(lambda _: proving.cancel())
                return proving.result()
        finally:
            if path == parcel:
                parcel.unlink(missing_ok=True)

    return _or_error(attempt, dask_worker)


# The rest are called through `Client.run`, on the worker's event loop, which they must not block.


async def ping(dask_worker: Any) -> tuple[str, list[str]]:
    """The worker's name and problems. The first ping sets the worker up, so none is used before it can prove."""
    if Station.name not in dask_worker.plugins:
        await dask_worker.plugin_add(plugin=Station(), name=Station.name, catch_errors=False)
    provers = _station(dask_worker).provers
    return str(dask_worker.name), provers.problems() if provers else []


async def cancel(parcel: str, dask_worker: Any) -> None:
    _station(dask_worker).cancellation(parcel).cancel()


async def prove_at_once(key: KeyOrder, order: WorkOrder, dask_worker: Any) -> Proved | NotShared | Refused | Exception:
    return await asyncio.to_thread(prove, key, order, dask_worker)


async def receive(
    parcel: str, offset: int, block: bytes, is_last: bool, dask_worker: Any
) -> Refused | Exception | None:
    def write() -> None:
        (folder := _station(dask_worker).parcels).mkdir(0o700, exist_ok=True)
        partial = folder / f"{parcel}.partial"
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(offset)
            file.write(block)
        if is_last:
            partial.rename(partial.with_suffix(""))

    return await asyncio.to_thread(_or_error, write, dask_worker)


async def discard(prefix: str, dask_worker: Any) -> Refused | Exception | None:
    def delete() -> None:
        for path in _station(dask_worker).parcels.glob(f"{prefix}*"):
            path.unlink(missing_ok=True)

    return await asyncio.to_thread(_or_error, delete, dask_worker)


async def load(key: KeyOrder, dask_worker: Any) -> Refused | Exception | None:
    def place() -> None:
        with _station(dask_worker).provers_for(key) as (provers, files):
            provers.load(files).result()

    return await asyncio.to_thread(_or_error, place, dask_worker)


async def evict(name: str, dask_worker: Any) -> None:
    if provers := _station(dask_worker).provers:
        await asyncio.wait([asyncio.wrap_future(provers.evict(name))])  # a process that fails has freed the key too


async def statuses(dask_worker: Any) -> list[DeviceStatus]:
    provers = _station(dask_worker).provers or DeviceProvers(Settings("not opened yet"), str(dask_worker.name))
    return provers.statuses()


async def spans(start: float, end: float, complete: bool, dask_worker: Any) -> dict[str, list[Span]]:
    """Times count from this call, here and in the result, so the machines' clocks need not agree."""
    if not (provers := _station(dask_worker).provers):
        return {}
    now = time.time()
    found = await asyncio.to_thread(provers.spans, now + start, now + end, complete)
    return {name: shifted(own, -now) for name, own in found.items()}
