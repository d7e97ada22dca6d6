"""Limits on HTTP connections, so that silent ones can use up neither the descriptors nor the places of others.

uvicorn's `limit_concurrency` does neither: it accepts every connection, and answers 503 to those that do speak.
"""

import contextlib
import math
import resource
import socket
import time
import weakref
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from prover.errors import InputError

FIRST_REQUEST_SECONDS = 20
IDLE_SECONDS = 75
"""Longer than clients keep a connection, so that no request meets one that is closing."""
_MOST_CONNECTIONS = 4096
_SPARE_DESCRIPTORS = 128
_DESCRIPTORS_A_PLACE = 3
"""An HTTP connection, the file that it uploads into, and a gRPC connection."""


def connection_limit() -> int:
    """For HTTP and for gRPC. Raises this process's limit on descriptors as far as needed and allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = max(soft, min(hard, _SPARE_DESCRIPTORS + _DESCRIPTORS_A_PLACE * _MOST_CONNECTIONS))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return max(8, min(_MOST_CONNECTIONS, (soft - _SPARE_DESCRIPTORS) // _DESCRIPTORS_A_PLACE))


def listen(host: str, port: int, flags: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise InputError(f"cannot listen on {host} port {port} ({reason}): choose another {flags}") from None


class Listener(socket.socket):
    """Counts connections from `accept` on, since the HTTP server hears of one only after its TLS handshake.

    A connection with no request under way has a deadline. At the limit, the one nearest to its deadline gives way.
    """

    def __init__(self, host: str, port: int) -> None:
        super().__init__(fileno=listen(host, port, "--host or --port").detach())
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms for an ACK
        self._limit = connection_limit()
        self._by_peer: weakref.WeakValueDictionary[tuple[str, int], socket.socket] = weakref.WeakValueDictionary()
        self._deadlines: dict[socket.socket, float] = {}
        self._closing: list[socket.socket] = []

    def accept(self) -> tuple[socket.socket, Any]:
        self._closing = [each for each in self._closing if each.fileno() >= 0]
        if len(self._closing) >= _SPARE_DESCRIPTORS // 4:
            raise BlockingIOError  # the loop asks again on its next turn
        connection, address = super().accept()
        if len(self._deadlines) >= self._limit:
            self.hang_up_overdue()
        if len(self._deadlines) >= self._limit:
            idlest = min(self._deadlines, key=self._deadlines.__getitem__)
            self._hang_up(connection if self._deadlines[idlest] == math.inf else idlest)
        self._by_peer[address[:2]] = connection
        self._deadlines[connection] = time.monotonic() + FIRST_REQUEST_SECONDS
        return connection, address

    def watching(self, app: ASGIApp) -> ASGIApp:
        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            if connection := self._by_peer.get(scope["client"]):
                scope["connection"] = connection
                self._deadlines[connection] = math.inf
                try:
                    await app(scope, receive, send)
                finally:
                    self._deadlines[connection] = time.monotonic() + IDLE_SECONDS

        return watched

    def hang_up_overdue(self) -> None:
        now = time.monotonic()
        for connection in [each for each, deadline in self._deadlines.items() if deadline < now or each.fileno() < 0]:
            self._hang_up(connection)

    def _hang_up(self, connection: socket.socket) -> None:
        """The event loop sees the end of the stream, and closes the socket a few turns later."""
        self._deadlines.pop(connection, None)
        self._closing.append(connection)
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
