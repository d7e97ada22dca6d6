"""The HTTP application: its pages, its answers to errors, and the routes about the daemon itself."""

import time
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from prover.service.activity import timeline_of
from prover.service.server.access import guarded
from prover.service.server.http.jobs import Format, add_job_routes, rendered
from prover.service.server.http.uploads import add_upload_routes
from prover.service.server.operations import Operations
from prover.service.server.refusals import REFUSALS, status_of
from prover.service.server.views import KeyView, Status

_PAGE = Path(__file__).with_name("page")
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:", "Cache-Control": "no-cache"}
_REFUSED: tuple[type[Exception], ...] = *REFUSALS, RequestValidationError, ClientDisconnect


def create_app(operations: Operations, token: str | None) -> ASGIApp:
    # Its /docs loads Swagger from the package, rather than from a CDN.
    app = FastAPIOffline(title="groth16", version="1", summary="Groth16 proofs.", redoc_url=None)
    uploads = add_upload_routes(app, operations)
    add_job_routes(app, operations)
    _add_daemon_routes(app, operations)
    app.mount("/page", StaticFiles(directory=_PAGE))

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def status_page() -> FileResponse:
        return FileResponse(_PAGE / "index.html", headers=_PAGE_HEADERS)

    async def refuse(request: Request, error: Exception) -> JSONResponse:
        if isinstance(error, RequestValidationError):
            return JSONResponse({"detail": "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())}, 422)
        status, detail = status_of(error, operations.dispatcher.keys)
        return JSONResponse({"detail": detail}, status, getattr(error, "headers", None))

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        """FastAPI's layers would take more time than a small job's own work, so it only describes the uploads."""
        if not (upload := scope["method"] == "POST" and uploads.get(scope["path"])):
            return await app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await upload(request)
        except _REFUSED as error:
            response = await refuse(request, error)
        await response(scope, receive, send)

    def openapi() -> dict[str, Any]:
        schema = FastAPI.openapi(app)
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"token": []}]}

    for kind in _REFUSED:
        app.add_exception_handler(kind, refuse)
    app.openapi = openapi  # type: ignore[method-assign]
    return guarded(route, token)


def _add_daemon_routes(app: FastAPI, operations: Operations) -> None:
    @app.get("/v1/status", tags=["daemon"])
    async def status() -> Status:
        """The queue, the keys, each device with its memory, and whatever is wrong."""
        return await operations.status()

    @app.get("/v1/timeline", tags=["daemon"])
    def timeline(seconds: Annotated[float, Query(gt=0, le=86400)] = 30, format: Format = "json") -> Response:
        """What every device did in the last seconds."""
        bounds = (now := time.time()) - seconds, now
        spans = operations.dispatcher.provers.spans(*bounds, False)
        return rendered(timeline_of(spans, ", ".join(spans), f"the last {seconds:g} s", bounds), format)

    @app.head("/metrics", include_in_schema=False)
    @app.get("/metrics", tags=["daemon"])
    async def metrics() -> Response:
        """The status for Prometheus."""
        return Response(await operations.metrics(), media_type=CONTENT_TYPE_LATEST)

    @app.post("/v1/keys/{name}/load", tags=["keys"])
    async def load(name: str) -> KeyView:
        """Brings the key onto every device, and pins its buffers. Answers when that is done."""
        return await operations.load(name)

    @app.post("/v1/keys/{name}/evict", tags=["keys"])
    async def evict(name: str) -> KeyView:
        """Frees all the key's memory once its partitions in flight have ended. Its next job loads it again."""
        return await operations.evict(name)
