"""Who may use the daemon: the holder of its token or, if it has none, its own user."""

import functools
import os
import re
import secrets
import socket
import weakref

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from prover.service.exposure import is_loopback
from prover.service.server.peers import user_at

_PAGES = "/page/", "/docs", "/openapi.json", "/static-offline-docs/"
"""These and / are the same for every daemon, and a browser needs them to ask for the token."""
_users: weakref.WeakKeyDictionary[socket.socket, int | None] = weakref.WeakKeyDictionary()


def guarded(app: ASGIApp, token: str | None) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        is_page = scope["path"] == "/" or scope["path"].startswith(_PAGES)
        await (app if is_page else _refusal(Request(scope), token) or app)(scope, receive, send)

    return guard


def _refusal(request: Request, token: str | None) -> Response | None:
    if token is not None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), token.encode()):
            return None
        advice = "the token is missing or wrong; send `Authorization: Bearer TOKEN`, or set GROTH16_TOKEN"
        return JSONResponse({"detail": advice}, 401, {"WWW-Authenticate": "Bearer"})
    if (connection := request.scope["connection"]) not in _users:
        _users[connection] = user_at(request.scope["client"], request.scope["server"])
    if _users[connection] != os.geteuid():
        advice = "without a token, only the daemon's own user is served; start it with --token-file"
        return JSONResponse({"detail": advice}, 403)
    # A browser on this machine would otherwise let any page that it shows act as its user.
    host = request.headers.get("host", "")
    if not _names_loopback(host) or request.headers.get("origin") not in (None, f"{request.scope['scheme']}://{host}"):
        return JSONResponse({"detail": "without a token, only requests for a loopback address are served"}, 403)
    return None


@functools.lru_cache(maxsize=16)
def _names_loopback(host: str) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host.lower()).strip("[]"))
