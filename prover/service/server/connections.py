"""Limits on HTTP connections, so that silent ones can use up neither the descriptors nor the places of others."""

import asyncio
import contextlib
import resource
import socket
import time
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from prover.errors import InputError

FIRST_REQUEST_SECONDS = 20
IDLE_SECONDS = 75
"""Longer than clients keep a connection, so that no request meets one that is closing."""
_READ_BYTES = 2**20
_MOST_CONNECTIONS, _SPARE_DESCRIPTORS = 4096, 128
_DESCRIPTORS_A_PLACE = 3
"""An HTTP connection, the file that it uploads into, and a gRPC connection."""


def connection_limit() -> int:
    """For each door. Raises this process's limit on descriptors as far as that needs, and the system allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = max(soft, min(hard, _SPARE_DESCRIPTORS + _DESCRIPTORS_A_PLACE * _MOST_CONNECTIONS))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return max(8, min(_MOST_CONNECTIONS, (soft - _SPARE_DESCRIPTORS) // _DESCRIPTORS_A_PLACE))


class Listener(socket.socket):
    """Counts connections from `accept` on, since the HTTP server hears of one only after its TLS handshake.

    A connection with no request under way has a deadline. At the limit, the one nearest to its deadline gives way.
    """

    def __init__(self, host: str, port: int, limit: int, flags: str = "--host or --port") -> None:
        try:
            bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            reason = str(error.strerror).partition(" (while")[0]
            raise InputError(f"cannot listen on {host} port {port} ({reason}): choose another {flags}") from None
        super().__init__(fileno=bound.detach())
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms for an ACK
        self._limit = limit
        self._open: dict[int, socket.socket] = {}
        self._deadlines: dict[int, float] = {}

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        if len(self._open) >= self._limit:
            self._forget_closed()
        if len(self._open) >= self._limit and not self._deadlines:
            connection.close()
            raise ConnectionAbortedError  # which asyncio takes for a client that has left
        if len(self._open) >= self._limit:
            self._hang_up(min(self._deadlines, key=self._deadlines.__getitem__))
        self._open[connection.fileno()] = connection
        self.allow_silence(connection.fileno(), FIRST_REQUEST_SECONDS)
        return connection, address

    def allow_silence(self, descriptor: int, seconds: float | None) -> None:
        """None is for as long as the present request takes."""
        if seconds is None:
            self._deadlines.pop(descriptor, None)
        elif descriptor in self._open:
            self._deadlines[descriptor] = time.monotonic() + seconds

    def hang_up_overdue(self) -> None:
        self._forget_closed()
        now = time.monotonic()
        for descriptor in [descriptor for descriptor, deadline in self._deadlines.items() if deadline < now]:
            self._hang_up(descriptor)

    def _hang_up(self, descriptor: int) -> None:
        """The event loop sees the end of the stream, and closes the socket on its next turn."""
        del self._deadlines[descriptor]
        with contextlib.suppress(OSError):
            self._open.pop(descriptor).shutdown(socket.SHUT_RDWR)

    def _forget_closed(self) -> None:
        self._open = {descriptor: held for descriptor, held in self._open.items() if held.fileno() == descriptor}
        self._deadlines = {descriptor: at for descriptor, at in self._deadlines.items() if descriptor in self._open}


def protocol_for(listener: Listener) -> type[asyncio.Protocol]:
    """uvicorn's HTTP/1.1, telling the listener when a request is under way."""

    class Protocol(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            with contextlib.suppress(AttributeError):  # each read costs a turn of the loop, so small ones limit uploads
                transport.max_size = _READ_BYTES  # type: ignore[attr-defined]
            self._descriptor = transport.get_extra_info("socket").fileno()
            super().connection_made(transport)

        def handle_events(self) -> None:
            super().handle_events()
            if self.cycle and not self.cycle.response_complete:
                listener.allow_silence(self._descriptor, None)

        def on_response_complete(self) -> None:
            listener.allow_silence(self._descriptor, IDLE_SECONDS)
            super().on_response_complete()

    return Protocol
