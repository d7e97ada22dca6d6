"""What the routes answer. These models are also the OpenAPI schema."""

import time
from typing import Any

from pydantic import BaseModel, Field

from prover.pipeline.keyring import Place
from prover.service.jobs import Cause, JobRecord, Priority, State
from prover.service.provers import DeviceStatus
from prover.service.server.store import Store


class Accepted(BaseModel):
    id: str


class Timings(BaseModel):
    """Moments are Unix times."""

    accepted: float
    started: float | None
    finished: float | None
    queued_seconds: float = Field(description="So far. A key that cannot be used, or a restart, adds to it.")
    running_seconds: float | None = Field(description="So far, if it has started.")


class JobSummary(BaseModel):
    id: str
    key: str
    priority: Priority
    state: State
    partitions: int
    proved: int = Field(description="How many partitions have their proof.")
    idempotency_key: str | None
    request_id: str | None = Field(description="The name that a gRPC client gave it.")
    kind: str = Field(description="witness, or Filecoin's porep, window, winning or snap.")
    miner: int | None = None
    sectors: list[int] = Field(default_factory=list, description="Their numbers, as far as they are known.")
    error: str | None
    cause: Cause | None = Field(description="An unusable file, a false witness, or a prover that keeps crashing.")
    timings: Timings


class JobView(JobSummary):
    proof: dict[str, Any] | None = Field(None, description="snarkjs's proof.json, if the job has one partition.")
    public: list[str] | None = Field(None, description="snarkjs's public.json, if the job has one partition.")
    proof_bytes: str | None = Field(
        None, description="The compressed proof of each partition, end to end, in hexadecimal."
    )
    proofs: list[dict[str, Any]] | None = Field(None, description="Each partition's proof.json.")
    publics: list[list[str]] | None = Field(None, description="Each partition's public.json.")
    statement: dict[str, Any] | None = Field(None, description="For a job of Filecoin's, what it was asked to prove.")
    workers: list[str] | None = Field(None, description="Where each partition was proved.")


class JobPage(BaseModel):
    jobs: list[JobSummary]
    next: int | None = Field(description="Pass it as `before` for the following page. Null on the last.")


class KeyView(BaseModel):
    name: str
    place: Place = Field(description="The nearest to a device that any worker holds it.")
    jobs: int = Field(description="Those that are queued or running.")
    obstacle: str | None = Field(description="Why its jobs wait, where that is not for their turn.")
    held_bytes: int = Field(description="On devices and in pinned memory, over all workers.")
    flaw: str | None = Field(description="Why its file cannot be used, as far as the headers show.")


class QueueView(BaseModel):
    counts: dict[State, int] = Field(description="Of jobs.")
    partitions: int = Field(description="Those that are waiting or running.")
    uploading: int = Field(description="Partitions that are still arriving. They count against the limit too.")
    limit: int
    jobs: list[JobSummary] = Field(description="The most urgent unfinished jobs, then the latest that ended.")
    failures: list[JobSummary] = Field(description="The latest to fail.")


class Pace(BaseModel):
    """The times are medians over the last 100 jobs that were done since the start."""

    proofs_last_minute: int
    queued_seconds: float | None
    running_seconds: float | None


class Status(BaseModel):
    draining: bool
    problems: list[str] = Field(description="Whatever stops jobs: the disk, a key, a worker or a full queue.")
    warnings: list[str] = Field(description="What stops no job, such as a key that is not mainnet's.")
    time: float = Field(description="Now, as a Unix time.")
    started: float
    pace: Pace
    queue: QueueView
    keys: list[KeyView]
    devices: list[DeviceStatus]


def summary_of(job: JobRecord) -> JobSummary:
    return JobSummary.model_validate(_fields_of(job))


def view_of(job: JobRecord, store: Store) -> JobView:
    fields = _fields_of(job) | {"statement": getattr(job.kind, "statement", None)}
    if job.state == "done" and (rows := store.proofs(job.id)):
        packed, proofs, publics, workers, _ = zip(*rows, strict=True)
        fields.update(proof_bytes=b"".join(packed).hex(), proofs=proofs, publics=publics, workers=workers)
        if len(rows) == 1:
            fields.update(proof=proofs[0], public=publics[0])
    return JobView.model_validate(fields)


def _fields_of(job: JobRecord) -> dict[str, Any]:
    queued, ran = job.seconds(time.time())
    timings = vars(job) | {"queued_seconds": queued, "running_seconds": job.started and ran}
    progress = {"partitions": job.kind.partitions, "proved": len(job.proved), "timings": timings}
    return vars(job) | job.kind.summary() | progress
