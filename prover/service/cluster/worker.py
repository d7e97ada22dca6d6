"""What runs on a Dask worker. Each keeps one supervised prover process, which outlives tasks and clients.

A task holds a thread while its partition is in flight, so a worker's threads set how many partitions overlap.
Errors are returned, not raised: Dask would log their tracebacks, and keep their frames.
"""

import asyncio
import contextlib
import dataclasses
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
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
from prover.service.process.supervisor import Supervisor
from prover.service.provers import DeviceStatus, Proved, Settings, Work
from prover.timeline.span import Span

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class KeyOrder:
    """A key as its client has it, and how that client wants the device used."""

    name: str
    files: tuple[tuple[Path, str], ...]
    """The path and digest of the key, and of its circuit if it has one."""
    settings: Settings
    variables: dict[str, dict[str, str]]
    """For a local cluster: what gives each worker its own GPU."""


@dataclasses.dataclass(frozen=True)
class WitnessOrder:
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
    """One worker's prover, and the witnesses that were sent to it."""

    name, idempotent = "groth16", True

    def setup(self, worker: Any) -> None:
        self.worker_name, self.address = str(worker.name), worker.address
        self.parcels = Path(tempfile.mkdtemp(prefix="groth16-", dir=worker.local_directory))
        self.supervisor: Supervisor | None = None
        self._settings: Settings | None = None
        self._hashing, self._changed, self._users = threading.Lock(), threading.Condition(), 0

    def teardown(self, worker: Any) -> None:
        if self.supervisor:
            self.supervisor.close()
        shutil.rmtree(self.parcels, ignore_errors=True)

    @contextlib.contextmanager
    def prover_for(self, order: KeyOrder) -> Iterator[tuple[Supervisor, KeyFiles]]:
        """A client with other settings gets a new process, once the old one's partitions have ended."""
        with self._hashing:
            files = KeyFiles(order.name, *(self._find(path, digest) for path, digest in order.files))
        with self._changed:
            self._changed.wait_for(lambda: self._settings == order.settings or not self._users)
            if self.supervisor is None or self._settings != order.settings:
                if self.supervisor:
                    self.supervisor.close()
                self.supervisor = Supervisor(order.settings, self.worker_name, order.variables.get(self.worker_name))
                self._settings = order.settings
            self._users += 1
        try:
            yield self.supervisor, files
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
    if Station.name not in worker.plugins:
        raise UnavailableError(f"worker {worker.name} is still starting")
    station: Station = worker.plugins[Station.name]
    return station


def _or_error(task: Callable[[], T]) -> T | Exception:
    try:
        return task()
    except (InputError, ProofError, DeviceError, OSError) as error:
        return error.with_traceback(None)


def _is_visible(witness: WitnessOrder) -> bool:
    with contextlib.suppress(InputError):
        return fingerprint_of(Source.at(witness.work.path)) == witness.fingerprint
    return False


def prove(key: KeyOrder, witness: WitnessOrder) -> Proved | NotShared | Refused | Exception:
    def attempt() -> Proved | NotShared:
        station = _station(get_worker())
        parcel = station.parcels / witness.parcel
        try:
            with station.prover_for(key) as (supervisor, files):
                path = parcel if parcel.exists() else witness.work.path
                if path != parcel and not _is_visible(witness):
                    return NotShared(station.address)
                return supervisor.prove(files, dataclasses.replace(witness.work, path=path)).result()
        finally:
            parcel.unlink(missing_ok=True)

    result = _or_error(attempt)
    return Refused(get_worker().address, str(result)) if isinstance(result, UnavailableError) else result


# The rest are called through `Client.run`, on the worker's event loop, which they must not block.


async def receive(parcel: str, offset: int, block: bytes, is_last: bool, dask_worker: Any) -> Exception | None:
    def write() -> None:
        partial = _station(dask_worker).parcels / f"{parcel}.partial"
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(offset)
            file.write(block)
        if is_last:
            partial.rename(partial.with_suffix(""))

    return await asyncio.to_thread(_or_error, write)


async def discard(prefix: str, dask_worker: Any) -> Exception | None:
    def delete() -> None:
        for path in _station(dask_worker).parcels.glob(f"{prefix}*"):
            path.unlink(missing_ok=True)

    return await asyncio.to_thread(_or_error, delete)


async def place_key(key: KeyOrder, wanted: bool, dask_worker: Any) -> Refused | Exception | None:
    def place() -> None:
        with _station(dask_worker).prover_for(key) as (supervisor, files):
            (supervisor.load if wanted else supervisor.evict)(files).result()

    result = await asyncio.to_thread(_or_error, place)
    return Refused(dask_worker.address, str(result)) if isinstance(result, UnavailableError) else result


def _supervisor_of(worker: Any) -> Supervisor | None:
    return _station(worker).supervisor if Station.name in worker.plugins else None


async def status(dask_worker: Any) -> DeviceStatus:
    supervisor = _supervisor_of(dask_worker) or Supervisor(Settings("not opened yet"), str(dask_worker.name))
    return (await asyncio.to_thread(supervisor.statuses))[0]


async def spans(start: float, end: float, complete: bool, dask_worker: Any) -> dict[str, list[Span]]:
    """Times count from this call, here and in the result, so the machines' clocks need not agree."""
    if not (supervisor := _supervisor_of(dask_worker)):
        return {}
    now = time.time()
    found = await asyncio.to_thread(supervisor.spans, now + start, now + end, complete)
    return {name: shifted(own, -now) for name, own in found.items()}
