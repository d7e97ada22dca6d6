"""Starts the daemon's parts, watches them, and stops them in order."""

import asyncio
import contextlib
import logging
import signal
import ssl
import time
from dataclasses import dataclass

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from prover.errors import InputError
from prover.extras import require_extra
from prover.service.allocator import keep_freed_memory
from prover.service.exposure import is_loopback, require_private_http
from prover.service.process.device import DeviceProvers
from prover.service.provers import Provers, Settings
from prover.service.server.connections import IDLE_SECONDS, Listener
from prover.service.server.cuzk.address import Address
from prover.service.server.dispatcher import Dispatcher
from prover.service.server.http.app import create_app
from prover.service.server.keys import KeyFolder, Survey
from prover.service.server.operations import Operations
from prover.service.server.receiver import Receiver
from prover.service.server.spool import Spool
from prover.service.server.store import Store

_LONGEST_HEAD_BYTES = 2**17
"""Of a request. Its URL lists the size of every partition."""
_READ_BYTES = 2**20
_WATCH_SECONDS = 0.5
_DRAIN_POLL_SECONDS = 0.1
_LAST_UPLOAD_SECONDS = 30
"""How long a drain waits for uploads. They are not accepted yet, so their clients will send them again."""
_FAREWELL_SECONDS = 1
"""After a drain, clients have this long to fetch the last proofs."""

log = logging.getLogger("groth16")


@dataclass(frozen=True)
class DaemonOptions:
    keys: str
    state: str
    settings: Settings
    cluster: str | None = None
    host: str = "127.0.0.1"
    port: int = 0
    token: str | None = None
    tls: tuple[str, str | None] | None = None
    """The certificate's file, and its key's if that is apart."""
    grpc: Address | None = None
    expose_token_and_witnesses: bool = False
    most_partitions: int = 10_000
    keep_finished: float | None = None


class _Server(uvicorn.Server):
    def capture_signals(self) -> contextlib.nullcontext[None]:  # type: ignore[override]
        """uvicorn would stop listening at once, but a drain goes on answering."""
        return contextlib.nullcontext()


class _LargeReads(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Each read costs a turn of the loop. This is only a hint, which asyncio's own transports take."""
        with contextlib.suppress(AttributeError):
            transport.max_size = _READ_BYTES  # type: ignore[attr-defined]
        super().connection_made(transport)


def serve(options: DaemonOptions) -> None:
    """Returns after a drain. Whatever can be refused is refused before a device is opened."""
    if options.token is None and not is_loopback(options.host):
        raise InputError(f"--host {options.host} is not loopback, so it needs a token: give --token-file FILE")
    remedy = "give --tls-cert, or if so meant, add --expose-token-and-witnesses"
    require_private_http(options.host, bool(options.tls), options.expose_token_and_witnesses, remedy)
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
        listener = stack.enter_context(Listener(options.host, options.port))
        if options.cluster is None and options.settings.device != "all":
            provers: Provers = (device := stack.enter_context(contextlib.closing(DeviceProvers(options.settings))))
            log.info("proving on %s", device.open())
        else:
            require_extra("cluster")
            from prover.service.cluster.provers import open_cluster

            provers = stack.enter_context(contextlib.closing(open_cluster(options.cluster, options.settings)))
        asyncio.run(_run(options, listener, Dispatcher(keys, spool, store, provers)))
        spool.sweep({job.id for job in store.unfinished()})  # the uploads that the stop cut short


async def _run(options: DaemonOptions, listener: Listener, dispatcher: Dispatcher) -> None:
    receiver = Receiver(dispatcher, options.most_partitions)
    operations = Operations(dispatcher, receiver)
    server = _http_server(options, listener, operations)

    def on_signal() -> None:
        if receiver.draining:
            log.info("stopping now; unfinished jobs go on at the next start")
            server.should_exit = server.force_exit = True
        else:
            counts = len(dispatcher.active), len(receiver.uploads)
            log.info("finishing %d accepted jobs and %d uploads; a second signal stops at once", *counts)
            receiver.draining = True
            chores.append(asyncio.create_task(_drain(operations, server)))

    endless = [dispatcher.results.keep_writing(), operations.keep_resident(), _keep_watching(operations, listener)]
    if options.keep_finished is not None:
        endless.append(dispatcher.results.keep_forgetting(options.keep_finished))
    chores = [asyncio.create_task(chore) for chore in endless]
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    host, port = listener.getsockname()[:2]
    url = f"http{'s' * bool(options.tls)}://{f'[{host}]' if ':' in host else host}:{port}"
    async with contextlib.AsyncExitStack() as stack:
        if options.grpc:
            from prover.service.server.cuzk.server import serve_grpc  # gRPC starts threads, which only its users need

            address = await stack.enter_async_context(serve_grpc(options.grpc, operations))
            log.info("answering Curio's gRPC at %s", address)
        key_count = len(dispatcher.keys.survey().flaws)
        log.info("serving %d keys at %s, with %d jobs to resume", key_count, url, len(dispatcher.active))
        # A chore ends only by an error. The daemon then ends too, rather than accept jobs that it cannot finish.
        serving = asyncio.create_task(server.serve([listener]))
        ended, _ = await asyncio.wait([serving, *chores], return_when=asyncio.FIRST_COMPLETED)
        server.should_exit = True
        await serving
    await asyncio.gather(*(chore for chore in chores if chore.done()), return_exceptions=True)
    for task in ended:
        task.result()


def _http_server(options: DaemonOptions, listener: Listener, operations: Operations) -> _Server:
    certificate, private_key = options.tls or (None, None)
    config = uvicorn.Config(
        listener.watching(create_app(operations, options.token)),
        http=_LargeReads,
        ws="none",
        proxy_headers=False,  # X-Forwarded-For would let a stranger name another user's connection as its own
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ssl_certfile=certificate,
        ssl_keyfile=private_key,
        h11_max_incomplete_event_size=_LONGEST_HEAD_BYTES,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=_FAREWELL_SECONDS,
    )
    # A request that is cut short by the stop is no fault, but uvicorn would log a traceback for each.
    logging.getLogger("uvicorn.error").addFilter(lambda record: not server.should_exit)
    return (server := _Server(config))


async def _drain(operations: Operations, server: _Server) -> None:
    had_work = False
    deadline = time.monotonic() + _LAST_UPLOAD_SECONDS
    while operations.dispatcher.active or (operations.receiver.uploads and time.monotonic() < deadline):
        had_work = True
        await asyncio.sleep(_DRAIN_POLL_SECONDS)
    await asyncio.sleep(_FAREWELL_SECONDS * had_work)
    server.should_exit = True


async def _keep_watching(operations: Operations, listener: Listener) -> None:
    """Logs each problem as it comes and goes, and raises if the state is beyond use."""
    known = Survey({}, [], [])
    while True:
        listener.hang_up_overdue()
        operations.dispatcher.store.require_sound()
        with contextlib.suppress(OSError):  # a disk that fails is among the problems
            operations.dispatcher.spool.require_intact()
        survey = await operations.survey()
        for text in survey.problems + survey.warnings:
            if text not in known.problems + known.warnings:
                log.warning("%s", text)
        if known.problems and not survey.problems:
            log.info("no problem is left")
        known = survey
        await asyncio.sleep(_WATCH_SECONDS)
