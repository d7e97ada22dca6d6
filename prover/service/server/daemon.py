"""Starts the daemon's parts, and stops them in order."""

import asyncio
import contextlib
import logging
import signal
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from prover.errors import InputError
from prover.service.heap import keep_freed_memory
from prover.service.provers import Provers
from prover.service.server.access import is_loopback
from prover.service.server.admission import Admission
from prover.service.server.app import create_app
from prover.service.server.dispatcher import Dispatcher
from prover.service.server.keys import KeyFolder
from prover.service.server.spool import Spool
from prover.service.server.store import Store

_READ_BYTES = 2**20
_DRAIN_POLL_SECONDS = 0.1
_IDLE_CONNECTION_SECONDS = 75
"""Longer than clients keep a connection, so that no request meets one that is closing."""
_FAREWELL_SECONDS = 1
"""After a drain, clients have this long to fetch the last proofs."""

log = logging.getLogger("groth16")


@dataclass(frozen=True)
class DaemonOptions:
    keys: str
    state: str
    host: str
    port: int
    token: str | None
    tls: tuple[str, str | None] | None
    """The certificate's file, and its key's if that is apart."""
    most_partitions: int
    keep_finished: float | None


class _Protocol(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Each read costs a turn of the event loop, so asyncio's small ones would limit an upload."""
        with contextlib.suppress(AttributeError):
            transport.max_size = _READ_BYTES  # type: ignore[attr-defined]
        super().connection_made(transport)


class _Server(uvicorn.Server):
    def capture_signals(self) -> contextlib.nullcontext[None]:  # type: ignore[override]
        """uvicorn would stop listening at once, but a drain goes on answering."""
        return contextlib.nullcontext()


def serve(options: DaemonOptions, open_provers: Callable[[], Provers]) -> None:
    """Returns after a drain. Whatever can be refused is refused before a device is opened."""
    if options.token is None and not is_loopback(options.host):
        raise InputError(f"--host {options.host} is not loopback, so it needs a token: give --token-file FILE")
    keys = KeyFolder(options.keys)
    if options.tls:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*options.tls)
        except OSError as error:
            raise InputError(f"--tls-cert and --tls-key are not a PEM certificate and its key: {error}") from None
    keep_freed_memory()
    with contextlib.ExitStack() as stack:
        spool = stack.enter_context(contextlib.closing(Spool(options.state)))
        store = stack.enter_context(contextlib.closing(Store(spool.store_path)))
        listener = stack.enter_context(_listen(options.host, options.port))
        provers = stack.enter_context(contextlib.closing(open_provers()))
        asyncio.run(_run(options, listener, lambda: Dispatcher(keys, spool, store, provers)))


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise InputError(f"cannot listen on {host} port {port} ({reason}): choose another --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms for an ACK
    return listener


async def _run(options: DaemonOptions, listener: socket.socket, make_dispatcher: Callable[[], Dispatcher]) -> None:
    dispatcher = make_dispatcher()
    admission = Admission(dispatcher, options.most_partitions)
    certificate, private_key = options.tls or (None, None)
    config = uvicorn.Config(
        create_app(dispatcher, admission, options.token),
        http=_Protocol,
        log_config=None,
        access_log=False,
        lifespan="off",
        ssl_certfile=certificate,
        ssl_keyfile=private_key,
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        timeout_graceful_shutdown=_FAREWELL_SECONDS,
    )
    server = _Server(config)

    def on_signal() -> None:
        if admission.draining:
            log.info("stopping now; unfinished jobs go on at the next start")
            server.should_exit = server.force_exit = True
        else:
            log.info("finishing %d accepted jobs; a second signal stops at once", len(dispatcher.active))
            admission.draining = True
            chores.append(asyncio.create_task(drain()))

    async def drain() -> None:
        had_work = False
        while dispatcher.active or admission.uploads:
            had_work = True
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        await asyncio.sleep(_FAREWELL_SECONDS * had_work)
        server.should_exit = True

    chores = [asyncio.create_task(dispatcher.keep_recording())]
    if options.keep_finished is not None:
        chores.append(asyncio.create_task(dispatcher.keep_forgetting(options.keep_finished)))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    host, port = listener.getsockname()[:2]
    url = f"http{'s' * bool(options.tls)}://{f'[{host}]' if ':' in host else host}:{port}"
    log.info("serving %d keys at %s, with %d jobs to resume", len(dispatcher.keys.names()), url, len(dispatcher.active))
    # A daemon that could no longer record results must end, rather than accept jobs that never finish.
    serving = asyncio.create_task(server.serve([listener]))
    for task in (await asyncio.wait([serving, *chores], return_when=asyncio.FIRST_COMPLETED))[0]:
        task.result()
