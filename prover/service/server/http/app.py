"""The HTTP application: its pages, its answers to errors, and the routes about the daemon itself."""

import time
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect

from prover.service.activity import timeline_of
from prover.service.server.access import guard_of
from prover.service.server.http.jobs import Format, job_routes, rendered
from prover.service.server.http.uploads import upload_routes
from prover.service.server.operations import Operations
from prover.service.server.refusals import REFUSALS, status_of
from prover.service.server.views import KeyView, Status

_PAGE = Path(__file__).with_name("page")
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:", "Cache-Control": "no-cache"}


def create_app(operations: Operations, token: str | None) -> FastAPI:
    # Its /docs loads Swagger from the package, rather than from a CDN.
    app = FastAPIOffline(title="groth16", version="1", summary="Groth16 proofs.", redoc_url=None)
    for routes in (upload_routes(operations), job_routes(operations), _daemon_routes(operations)):
        app.include_router(routes, dependencies=[Depends(guard_of(token))])
    app.mount("/page", StaticFiles(directory=_PAGE))

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def status_page() -> FileResponse:
        return FileResponse(_PAGE / "index.html", headers=_PAGE_HEADERS)

    async def refuse(request: Request, error: Exception) -> JSONResponse:
        if isinstance(error, RequestValidationError):
            return JSONResponse({"detail": "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())}, 422)
        status, detail = status_of(error, operations.dispatcher.keys)
        return JSONResponse({"detail": detail}, status)

    for kind in (*REFUSALS, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, refuse)
    return app


def _daemon_routes(operations: Operations) -> APIRouter:
    routes = APIRouter()

    @routes.get("/v1/status", tags=["daemon"])
    async def status() -> Status:
        """The queue, the keys, each device with its memory, and whatever is wrong."""
        return await operations.status()

    @routes.get("/v1/timeline", tags=["daemon"])
    def timeline(seconds: Annotated[float, Query(gt=0, le=86400)] = 30, format: Format = "json") -> Response:
        """What every device did in the last seconds."""
        bounds = (now := time.time()) - seconds, now
        spans = operations.dispatcher.provers.spans(*bounds, False)
        return rendered(timeline_of(spans, ", ".join(spans), f"the last {seconds:g} s", bounds), format)

    @routes.head("/metrics", include_in_schema=False)
    @routes.get("/metrics", tags=["daemon"])
    async def metrics() -> Response:
        """The status for Prometheus."""
        return Response(await operations.metrics(), media_type=CONTENT_TYPE_LATEST)

    @routes.post("/v1/keys/{name}/load", tags=["keys"])
    async def load(name: str) -> KeyView:
        """Brings the key onto every device, and pins its buffers. Answers when that is done."""
        return await operations.load(name)

    @routes.post("/v1/keys/{name}/evict", tags=["keys"])
    async def evict(name: str) -> KeyView:
        """Frees all the key's memory once its partitions in flight have ended. Its next job loads it again."""
        return await operations.evict(name)

    return routes
