"""What the routes answer. These models are also the OpenAPI schema."""

import collections
import heapq
from typing import Any

from pydantic import BaseModel, Field

from prover.pipeline.keyring import Place
from prover.service.jobs import Cause, Job, Priority, State
from prover.service.provers import DeviceStatus
from prover.service.server.admission import Admission
from prover.service.server.dispatcher import Dispatcher

_LISTED_ACTIVE, _LISTED_ENDED = 50, 10
_PLACES: tuple[Place, ...] = "device", "pinned", "disk"


class Accepted(BaseModel):
    id: str


class Timings(BaseModel):
    """Moments are Unix times."""

    accepted: float
    started: float | None
    finished: float | None
    queued_seconds: float | None
    running_seconds: float | None


class JobSummary(BaseModel):
    id: str
    key: str
    priority: Priority
    state: State
    partitions: int
    proved: int = Field(description="How many partitions have their proof.")
    idempotency_key: str | None
    error: str | None
    cause: Cause | None = Field(description="An unusable file, a false witness, or a prover that keeps crashing.")
    timings: Timings


class JobView(JobSummary):
    proof: dict[str, Any] | None = Field(None, description="snarkjs's proof.json, if the job has one partition.")
    public: list[str] | None = Field(None, description="snarkjs's public.json, if the job has one partition.")
    proof_bytes: str | None = Field(None, description="The 192 bytes of each partition, end to end, in hexadecimal.")
    proofs: list[dict[str, Any]] | None = Field(None, description="Each partition's proof.json.")
    publics: list[list[str]] | None = Field(None, description="Each partition's public.json.")
    workers: list[str] | None = Field(None, description="Where each partition was proved.")


class KeyView(BaseModel):
    name: str
    place: Place = Field(description="The nearest to a device that any worker holds it.")
    jobs: int = Field(description="Those that are queued or running.")
    obstacle: str | None = Field(description="Why its jobs wait, where that is not for their turn.")


class QueueView(BaseModel):
    counts: dict[State, int] = Field(description="Of jobs.")
    partitions: int = Field(description="Those that are waiting or running.")
    limit: int
    jobs: list[JobSummary] = Field(description="The most urgent unfinished jobs, then the latest that ended.")


class Status(BaseModel):
    draining: bool
    queue: QueueView
    keys: list[KeyView]
    devices: list[DeviceStatus]


def summary_of(job: Job) -> JobSummary:
    start, end = job.started, job.finished
    timings = Timings(
        accepted=job.accepted,
        started=start,
        finished=end,
        queued_seconds=start and start - job.accepted,
        running_seconds=start and end and end - start,
    )
    return JobSummary.model_validate(
        vars(job) | {"partitions": len(job.sizes), "proved": len(job.proved), "timings": timings}
    )


def view_of(job: Job, dispatcher: Dispatcher) -> JobView:
    view = JobView(**dict(summary_of(job)))
    if job.state == "done" and (rows := dispatcher.store.proofs(job.id)):
        packed, proofs, publics, workers = map(list, zip(*rows, strict=True))
        view.proof_bytes, view.proofs, view.publics, view.workers = b"".join(packed).hex(), proofs, publics, workers
        if len(rows) == 1:
            view.proof, view.public = proofs[0], publics[0]
    return view


def status_of(dispatcher: Dispatcher, admission: Admission, devices: list[DeviceStatus]) -> Status:
    active = list(dispatcher.active.values())
    states, demand = collections.Counter(job.state for job in active), collections.Counter(job.key for job in active)
    urgent = heapq.nsmallest(_LISTED_ACTIVE, active, key=lambda job: (job.state != "running", -job.rank, job.accepted))
    ended = [job for job in dispatcher.store.latest_ended(_LISTED_ENDED) if job.id not in dispatcher.active]
    queue = QueueView(
        counts={"queued": states["queued"], "running": states["running"], **dispatcher.ended_counts},
        partitions=dispatcher.partitions,
        limit=admission.most_partitions,
        jobs=[summary_of(job) for job in (*urgent, *ended)],
    )
    held = [state for device in devices for state in device.keys]
    keys = [
        KeyView(
            name=name,
            place=min((state.place for state in held if state.name == name), key=_PLACES.index, default="disk"),
            jobs=demand[name],
            obstacle=dispatcher.obstacles.get(name) if demand[name] else None,
        )
        for name in sorted({*dispatcher.keys.names(), *demand})
    ]
    return Status(draining=admission.draining, queue=queue, keys=keys, devices=devices)
