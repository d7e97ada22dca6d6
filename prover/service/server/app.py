"""The daemon's routes."""

import asyncio
import importlib.resources
import io
import time
from concurrent.futures import Future
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect

from field.device import DeviceError
from prover.errors import InputError
from prover.service.activity import timeline_of
from prover.service.errors import UnavailableError
from prover.service.jobs import Job, Priority
from prover.service.server.access import guard_of
from prover.service.server.admission import Admission, Submission
from prover.service.server.dispatcher import Dispatcher
from prover.service.server.keys import UnknownKeyError
from prover.service.server.metrics import Metrics
from prover.service.server.views import Accepted, JobView, KeyView, Status, status_of, view_of
from prover.timeline.timeline import Timeline

_LONGEST_WAIT = 3600
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:"
)
_FILE_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}
_REFUSALS = {
    404: "There is no such key.",
    409: "The Idempotency-Key was used for another job.",
    413: "A partition is larger than the key can need.",
    429: "The queue is full.",
    503: "The daemon is stopping.",
    507: "The disk is full.",
}
_STATUS_OF_ERROR = {UnknownKeyError: 404, InputError: 422, UnavailableError: 503, DeviceError: 500}
_MEDIA_TYPES = {"json": "application/json", "png": "image/png", "svg": "image/svg+xml"}

Format = Annotated[Literal["json", "png", "svg"], Query(description="A Chrome trace, or a chart.")]


def create_app(dispatcher: Dispatcher, admission: Admission, token: str | None) -> FastAPI:
    app = FastAPI(title="groth16", version="1", summary="Groth16 proofs over BLS12-381.", redoc_url=None)
    for routes in (_job_routes(dispatcher, admission), _daemon_routes(dispatcher, admission)):
        app.include_router(routes, dependencies=[Depends(guard_of(token))])
    page = importlib.resources.files("prover.service.server").joinpath("status.html").read_text("utf-8")

    @app.get("/", include_in_schema=False)
    async def status_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    async def refuse(request: Request, error: Exception) -> JSONResponse:
        if isinstance(error, RequestValidationError):
            return JSONResponse({"detail": "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())}, 422)
        status = next((status for kind, status in _STATUS_OF_ERROR.items() if isinstance(error, kind)), 400)
        return JSONResponse({"detail": dispatcher.keys.without_paths(error)}, status)

    for kind in (*_STATUS_OF_ERROR, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, refuse)
    return app


def _job_routes(dispatcher: Dispatcher, admission: Admission) -> APIRouter:
    routes = APIRouter(prefix="/v1/jobs", tags=["jobs"])
    refusals: dict[int | str, dict[str, Any]] = {code: {"description": text} for code, text in _REFUSALS.items()}

    def find(job_id: str) -> Job:
        if job := dispatcher.find(job_id):
            return job
        raise HTTPException(404, "there is no such job")

    @routes.post("", status_code=202, responses=refusals, openapi_extra={"requestBody": _FILE_BODY})
    async def submit(
        request: Request,
        response: Response,
        key: Annotated[str, Query(description="The key's name, without its suffix.")],
        priority: Priority = "normal",
        sizes: Annotated[
            str | None, Query(description="For several partitions end to end: the bytes of each, with commas between.")
        ] = None,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
    ) -> Accepted:
        """The body is the witness file. Once this has answered 202, the job survives a crash."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "send the witness file as the body itself, not in a form")
        if unknown := request.query_params.keys() - {"key", "priority", "sizes"}:
            raise HTTPException(422, f"{min(unknown)[:100]}: unknown; the parameters are key, priority and sizes")
        declared = _declared_sizes(sizes, request.headers.get("content-length"))
        submission = Submission(dispatcher.keys.find(key), priority, declared, idempotency_key)
        job_id = await admission.accept(submission, request.stream())
        response.headers["Location"] = f"/v1/jobs/{job_id}"
        return Accepted(id=job_id)

    @routes.get("/{job_id}")
    async def read_job(
        job_id: str,
        wait: Annotated[float, Query(ge=0, le=_LONGEST_WAIT, description="Seconds to wait for the job to end.")] = 0,
    ) -> JobView:
        """The job's state and, once it is done, its proofs."""
        if wait:
            await dispatcher.wait(job_id, wait)
        return view_of(find(job_id), dispatcher)

    @routes.delete("/{job_id}")
    async def cancel(job_id: str) -> JobView:
        """Cancels the job. One that has ended already stays as it is."""
        await dispatcher.cancel(job_id)
        return view_of(find(job_id), dispatcher)

    @routes.get("/{job_id}/timeline")
    async def job_timeline(job_id: str, format: Format = "json") -> Response:
        """All that the job's devices did from its start to its end. Only recent work is kept."""
        job = find(job_id)
        if job.started is None:
            raise HTTPException(409, "the job has not started, so it has no timeline")
        bounds = job.started, job.finished or time.time()
        spans = await asyncio.to_thread(dispatcher.provers.spans, *bounds, True)
        if job.state == "done":
            workers = {worker for *_, worker in dispatcher.store.proofs(job.id)}
            spans = {worker: own for worker, own in spans.items() if worker in workers}
        if job.ended and not any(spans.values()):
            raise HTTPException(410, "the job's timeline is no longer kept")
        return await asyncio.to_thread(_rendered, timeline_of(spans, ", ".join(spans), f"job {job.id}", bounds), format)

    return routes


def _daemon_routes(dispatcher: Dispatcher, admission: Admission) -> APIRouter:
    routes, provers = APIRouter(), dispatcher.provers

    @routes.get("/v1/status", tags=["daemon"])
    async def status() -> Status:
        """The queue, the keys, and each device with its memory."""
        return status_of(dispatcher, admission, await asyncio.to_thread(provers.statuses))

    @routes.get("/v1/timeline", tags=["daemon"])
    def timeline(seconds: Annotated[float, Query(gt=0, le=86400)] = 30, format: Format = "json") -> Response:
        """What every device did in the last seconds."""
        bounds = (now := time.time()) - seconds, now
        spans = provers.spans(*bounds, False)
        return _rendered(timeline_of(spans, ", ".join(spans), f"the last {seconds:g} s", bounds), format)

    @routes.get("/metrics", tags=["daemon"])
    async def metrics() -> Response:
        """The same for Prometheus."""
        return Response(
            Metrics(await status(), admission, dispatcher.proof_count).text(), media_type=CONTENT_TYPE_LATEST
        )

    async def key_after(name: str, change: Future[None]) -> KeyView:
        await asyncio.shield(asyncio.wrap_future(change))
        for key in (await status()).keys:
            if key.name == name:
                return key
        raise HTTPException(404, "the key has just left its folder")

    @routes.post("/v1/keys/{name}/load", tags=["keys"])
    async def load(name: str) -> KeyView:
        """Brings the key onto every device, and pins its buffers. Answers when that is done."""
        return await key_after(name, provers.load(dispatcher.keys.find(name)))

    @routes.post("/v1/keys/{name}/evict", tags=["keys"])
    async def evict(name: str) -> KeyView:
        """Frees all the key's memory once its partitions in flight have ended. Its next job loads it again."""
        return await key_after(name, provers.evict(dispatcher.keys.find(name)))

    return routes


def _declared_sizes(sizes: str | None, content_length: str | None) -> list[int] | None:
    if sizes is None:
        return [int(content_length)] if content_length and int(content_length) else None
    parts = sizes.split(",")
    if not all(part.isascii() and part.isdigit() and len(part) < 19 and int(part) for part in parts):
        raise HTTPException(422, "sizes: expected whole numbers above 0, with commas between them")
    declared = [int(part) for part in parts]
    if content_length and int(content_length) != sum(declared):
        raise HTTPException(400, f"the sizes add up to {sum(declared):,} bytes, but the body has {content_length}")
    return declared


def _rendered(timeline: Timeline, kind: str) -> Response:
    timeline.write(content := io.BytesIO(), f".{kind}")
    return Response(content.getvalue(), media_type=_MEDIA_TYPES[kind])
