"""What a client can ask of the daemon besides a new job. The HTTP and gRPC servers both call these."""

import asyncio
import collections
import heapq
import json
import statistics
import time
from concurrent.futures import Future

from fastapi import HTTPException
from starlette.concurrency import run_in_threadpool

from field.device import DeviceError
from prover.errors import InputError, ProofError
from prover.pipeline.keyring import Place
from prover.service.errors import UnavailableError
from prover.service.filecoin import is_resident
from prover.service.jobs import ENDED_STATES, JobRecord, State
from prover.service.provers import DeviceStatus
from prover.service.server.dispatcher import Dispatcher
from prover.service.server.keys import Survey
from prover.service.server.metrics import metrics_text
from prover.service.server.receiver import Receiver
from prover.service.server.views import JobPage, KeyView, Pace, QueueView, Status, summary_of

LONGEST_WAIT = 3600
_LISTED_ACTIVE, _LISTED_ENDED, _LISTED_FAILED = 50, 10, 5
_PLACES: tuple[Place, ...] = "device", "pinned", "disk"
_NOT_HELD: tuple[Place, int] = "disk", 0
_RESIDENT_SECONDS = 10.0


class Operations:
    """Calls to the provers run in Starlette's threads, and so can never use up asyncio's, which write to the disk."""

    def __init__(self, dispatcher: Dispatcher, receiver: Receiver) -> None:
        self.dispatcher = dispatcher
        self.receiver = receiver
        self.started = time.time()
        self._evicted: set[str] = set()
        self._unloadable: dict[str, str] = {}
        """Resident keys that are not, with the reasons."""

    def job(self, job_id: str) -> JobRecord:
        if job := self.dispatcher.active.get(job_id) or self.dispatcher.store.job(job_id):
            return job
        raise HTTPException(404, "there is no such job")

    async def job_after(self, job_id: str, seconds: float | None) -> JobRecord:
        """As soon as it has ended, or else as it is after that time."""
        return await self.dispatcher.wait(job_id, seconds) or self.job(job_id)

    async def jobs(self, state: State | None, limit: int, **filters: object) -> JobPage:
        active = self.dispatcher.active
        if state is None or state in ENDED_STATES:
            filters["state"] = state
        else:  # the store does not follow a job between queued and running
            filters["ids"] = json.dumps([job.id for job in active.values() if job.state == state])
        stored = await run_in_threadpool(self.dispatcher.store.newest, limit + 1, **filters)
        found = [job if job.ended else active.get(job.id, job) for job in stored]
        following = found[limit - 1].number if len(found) > limit else None
        return JobPage(jobs=[summary_of(job) for job in found[:limit]], next=following)

    async def survey(self) -> Survey:
        """Its problems are all that stops jobs. The status, the metric, the log and the page all show this list."""
        dispatcher = self.dispatcher
        survey = await run_in_threadpool(dispatcher.keys.survey)
        problems = survey.problems + dispatcher.provers.problems() + self.receiver.problems()
        if fault := dispatcher.results.problem:
            problems.append(f"results wait in memory, because {fault}")
        sound = (self._unloadable | dispatcher.obstacles).keys() - {key for key, flaw in survey.flaws.items() if flaw}
        problems += [f"{key} is not resident, because {why}" for key, why in self._unloadable.items() if key in sound]
        problems += [f"jobs for {key} wait, because {why}" for key, why in dispatcher.obstacles.items() if key in sound]
        return survey._replace(problems=list(map(dispatcher.keys.without_paths, problems)))

    async def devices(self) -> list[DeviceStatus]:
        return await run_in_threadpool(self.dispatcher.provers.statuses)

    @staticmethod
    def holdings(devices: list[DeviceStatus]) -> dict[str, tuple[Place, int]]:
        """Each loaded key's nearest place to a device, and its bytes over all workers."""
        held: dict[str, tuple[Place, int]] = {}
        for state in (state for device in devices for state in device.keys):
            if "/" not in state.name:  # a key that `batch` has loaded on the same cluster is named by its path
                place, size = held.get(state.name, _NOT_HELD)
                size += state.device_bytes + state.streamed_bytes + state.parked_bytes
                held[state.name] = min(place, state.place, key=_PLACES.index), size
        return held

    async def status(self) -> Status:
        devices = await self.devices()
        survey = await self.survey()
        warnings = survey.warnings + [text for device in devices for text in device.warnings]
        return Status(
            keys=self._keys(devices, survey.flaws),
            draining=self.receiver.draining,
            problems=survey.problems,
            warnings=list(dict.fromkeys(map(self.dispatcher.keys.without_paths, warnings))),
            time=time.time(),
            started=self.started,
            queue=self._queue(),
            pace=self._pace(),
            devices=devices,
        )

    async def metrics(self) -> bytes:
        return metrics_text(await self.status(), self.receiver, self.dispatcher.results.proof_count)

    async def load(self, name: str) -> KeyView:
        files = self.dispatcher.keys.find(name)
        self._evicted.discard(files.name)
        await _end_of(self.dispatcher.provers.load(files))
        return await self.key(files.name)

    async def evict(self, name: str) -> KeyView:
        """It needs only the name, since a loaded key's file may be gone."""
        before = await self.key(name)
        self._evicted.add(before.name)
        await _end_of(self.dispatcher.provers.evict(before.name))
        return before.model_copy(update={"place": "disk", "held_bytes": 0})

    async def key(self, name: str) -> KeyView:
        keys = {key.name: key for key in (await self.status()).keys}
        if key := keys.get(name) or keys.get(self.dispatcher.keys.find(name).name):
            return key
        raise HTTPException(404, "the key has just left its folder")

    async def keep_resident(self) -> None:
        """Loads the resident keys, then starts the jobs, whose keys take the memory that is left.

        It loads them again from time to time, for a key that is new, a process that was replaced, or a new worker.
        """
        keys = self.dispatcher.keys
        while True:
            unloadable = {}
            for name in filter(is_resident, (await self.survey()).flaws):
                try:
                    if name not in self._evicted:
                        await _end_of(self.dispatcher.provers.load(keys.find(name)))
                except (InputError, ProofError, UnavailableError, DeviceError) as error:
                    unloadable[name] = keys.without_paths(error)
            self._unloadable = unloadable
            self.dispatcher.start()
            await asyncio.sleep(_RESIDENT_SECONDS)

    def _queue(self) -> QueueView:
        dispatcher = self.dispatcher
        active = dispatcher.active
        states = collections.Counter(job.state for job in active.values())
        urgent = heapq.nsmallest(
            _LISTED_ACTIVE, active.values(), key=lambda job: (job.state != "running", -job.rank, job.accepted)
        )
        ended = [job for job in dispatcher.store.latest_ended(_LISTED_ENDED) if job.id not in active]
        return QueueView(
            counts={"queued": states["queued"], "running": states["running"], **dispatcher.results.ended_counts},
            partitions=dispatcher.partitions,
            uploading=self.receiver.uploading_partitions,
            limit=self.receiver.most_partitions,
            jobs=[summary_of(job) for job in (*urgent, *ended)],
            failures=[summary_of(job) for job in dispatcher.store.latest_failed(_LISTED_FAILED)],
        )

    def _pace(self) -> Pace:
        results = self.dispatcher.results
        times = [job.seconds(time.time()) for job in results.latest_done]
        return Pace(
            proofs_last_minute=results.recent_proofs(),
            queued_seconds=statistics.median(queued for queued, _ in times) if times else None,
            running_seconds=statistics.median(ran for _, ran in times) if times else None,
        )

    def _keys(self, devices: list[DeviceStatus], flaws: dict[str, str | None]) -> list[KeyView]:
        dispatcher = self.dispatcher
        demand = collections.Counter(job.key for job in dispatcher.active.values())
        held = self.holdings(devices)
        no_device = None if devices else next(iter(dispatcher.provers.problems()), None)

        def view_of(name: str) -> KeyView:
            place, size = held.get(name, _NOT_HELD)
            return KeyView(
                name=name,
                place=place,
                held_bytes=size,
                jobs=demand[name],
                obstacle=(no_device or dispatcher.obstacles.get(name)) if demand[name] else None,
                flaw=flaws.get(name, "its file has left the folder"),
            )

        return [view_of(name) for name in sorted({*flaws, *demand, *held})]


async def _end_of(change: Future[None]) -> None:
    """The change goes on if its caller leaves."""
    await asyncio.shield(asyncio.wrap_future(change))
