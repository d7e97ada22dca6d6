"""Who may use the daemon: the holder of its token or, if it has none, its own user."""

import os
import secrets
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from prover.service.exposure import is_loopback
from prover.service.server.peers import user_at

_BEARER = HTTPBearer(auto_error=False, description="The daemon's token, if it has one.")


def guard_of(token: str | None) -> Callable[..., Awaitable[None]]:
    async def guard(request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]) -> None:
        if token is not None:
            if not (given and secrets.compare_digest(given.credentials.encode(), token.encode())):
                advice = "the token is missing or wrong; send `Authorization: Bearer TOKEN`, or set GROTH16_TOKEN"
                raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
            return
        if not request.client or user_at(request.client, request.scope["server"]) != os.geteuid():
            raise HTTPException(
                403, "without a token, only the daemon's own user is served; start it with --token-file"
            )
        # A browser on this machine would otherwise let any page that it shows act as its user.
        url = request.url
        origin = request.headers.get("origin")
        if not is_loopback(url.hostname or "") or origin not in (None, f"{url.scheme}://{url.netloc}"):
            raise HTTPException(403, "without a token, only requests for a loopback address are served")

    return guard
