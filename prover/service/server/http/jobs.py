"""The routes that read and cancel jobs."""

import time
from typing import Annotated, Literal

from fastapi import FastAPI, HTTPException, Query, Response
from starlette.concurrency import run_in_threadpool

from prover.service.activity import timeline_of
from prover.service.jobs import State
from prover.service.server.operations import LONGEST_WAIT, Operations
from prover.service.server.views import JobPage, JobView, view_of
from prover.timeline.timeline import Timeline

_LONGEST_PAGE = 1000
_MEDIA_TYPES = {"json": "application/json", "png": "image/png", "svg": "image/svg+xml"}

Format = Annotated[Literal["json", "png", "svg"], Query(description="A Chrome trace, or a chart.")]


def add_job_routes(app: FastAPI, operations: Operations) -> None:
    dispatcher = operations.dispatcher

    @app.get("/v1/jobs", tags=["jobs"])
    async def list_jobs(
        state: State | None = None,
        key: str | None = None,
        search: Annotated[str | None, Query(description="A part of its id, request_id or Idempotency-Key.")] = None,
        limit: Annotated[int, Query(ge=1, le=_LONGEST_PAGE)] = 100,
        before: Annotated[int | None, Query(ge=0, lt=2**63, description="The last page's `next`.")] = None,
    ) -> JobPage:
        """Jobs without their proofs, the last accepted first."""
        return await operations.jobs(state, limit, key=key, before=before, search=search)

    @app.get("/v1/jobs/{job_id}", tags=["jobs"])
    async def read_job(
        job_id: str,
        wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for the job to end.")] = 0,
    ) -> JobView:
        """The job's state and, once it is done, its proofs."""
        return view_of(await operations.job_after(job_id, wait), dispatcher.store)

    @app.delete("/v1/jobs/{job_id}", tags=["jobs"])
    async def cancel(job_id: str) -> JobView:
        """Cancels the job. One that has ended already stays as it is."""
        await dispatcher.cancel(job_id)
        return view_of(operations.job(job_id), dispatcher.store)

    @app.get("/v1/jobs/{job_id}/timeline", tags=["jobs"])
    async def job_timeline(job_id: str, format: Format = "json") -> Response:
        """All that the job's devices did from its start to its end. Only recent work is kept."""
        job = operations.job(job_id)
        if job.started is None:
            raise HTTPException(409, "the job has not started, so it has no timeline")
        bounds = job.started, job.finished or time.time()
        spans = await run_in_threadpool(dispatcher.provers.spans, *bounds, True)
        if job.state == "done":
            workers = {proof.worker for proof in dispatcher.store.proofs(job.id)}
            spans = {worker: own for worker, own in spans.items() if worker in workers}
        if job.ended and not any(spans.values()):
            raise HTTPException(410, "the job's timeline is no longer kept")
        return await run_in_threadpool(rendered, timeline_of(spans, ", ".join(spans), f"job {job.id}", bounds), format)


def rendered(timeline: Timeline, kind: str) -> Response:
    return Response(timeline.to_bytes(f".{kind}"), media_type=_MEDIA_TYPES[kind])
