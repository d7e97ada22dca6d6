"""A connection to a Dask scheduler, and which of its workers answer.

Dask's calls wait for ever on a peer that has frozen. So each runs in a thread of its own, the peers are pinged every
second, and a caller waits only as long as its peer answers those.
"""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

import distributed

from field.workers import Workers
from prover.service.cluster import worker
from prover.service.errors import LostError, UnavailableError

T = TypeVar("T")

_WORKER_SECONDS = _SCHEDULER_SECONDS = 15.0
"""Of silence, after which one counts as lost."""
_PING_SECONDS = 1.0
_POLL_SECONDS = 0.2
_CONNECT_SECONDS = 10
_MOST_THREADS = 4096
_LOSSES = OSError, CancelledError, distributed.KilledWorker, distributed.client.ClosedClientError


@dataclass
class _Peer:
    threads: int
    name: str
    heard: float = field(default_factory=time.monotonic)
    """When it last answered, or joined."""
    has_answered: bool = False
    ping: Future[Any] | None = None
    flaw: str | None = None
    """Why it cannot run our code."""
    problems: list[str] = field(default_factory=list)

    @property
    def is_silent(self) -> bool:
        return time.monotonic() - self.heard > _WORKER_SECONDS


class Link:
    """`on_change` is called, on any thread, when `workers` may have changed."""

    def __init__(self, address: str | distributed.SpecCluster, on_change: Callable[[], None]) -> None:
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs a traceback for a lost scheduler
        self._address = address
        self._on_change = on_change
        self._peers: dict[str, _Peer] = {}
        self._closed = threading.Event()
        self.has_scheduler = True
        self._client = self._connect()
        self._threads = Workers("dask call", _MOST_THREADS)
        threading.Thread(target=self._keep_surveying, name="survey", daemon=True).start()

    @property
    def workers(self) -> dict[str, int]:
        """The address and thread count of each worker that answers."""
        return {at: peer.threads for at, peer in self._peers.items() if peer.has_answered and not peer.is_silent}

    @property
    def flaw(self) -> str | None:
        """Set if there are workers, and none of them can run our code."""
        flaws = [peer.flaw for peer in self._peers.values()]
        return flaws[0] if flaws and all(flaws) else None

    def wait_for_newcomers(self) -> int:
        """Until each worker has answered its first ping, or is left out. Gives the count of `workers`."""
        while not all(peer.has_answered or peer.is_silent or peer.flaw for peer in self._peers.values()):
            if self._closed.wait(_POLL_SECONDS):
                break
        return len(self.workers)

    def problems(self) -> list[str]:
        if not self.has_scheduler:
            return [f"the Dask scheduler at {self._address} does not answer; start it again, and its workers"]
        if not (peers := self._peers.values()):
            return ["the cluster has no worker; start one"]
        silence = "worker {} does not answer, and is left out; check its machine"
        left_out = [peer.flaw or silence.format(peer.name) for peer in peers if peer.flaw or peer.is_silent]
        return left_out + list(dict.fromkeys(problem for peer in peers for problem in peer.problems))

    def loss(self) -> LostError:
        """It names the first problem, if one is known."""
        return LostError(next(iter(self.problems()), "no worker of the cluster answers just now"))

    def call(
        self,
        address: str,
        function: Callable[..., Any],
        *arguments: object,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> Any:
        """Runs a function of worker.py on one worker."""
        call = self._start_call(address, worker.call, function, *arguments)
        return self._outcome(call, lambda: address in self.workers and is_wanted())

    def call_each(self, function: Callable[..., Any], *arguments: object, seconds: float = float("inf")) -> list[Any]:
        """The same on every worker at once. It gives the answers that come within `seconds`."""
        deadline = time.monotonic() + seconds
        answers = []

        def has_hope(address: str) -> bool:
            return address in self.workers and time.monotonic() < deadline

        for address, call in [(at, self._start_call(at, worker.call, function, *arguments)) for at in self.workers]:
            with contextlib.suppress(UnavailableError):
                answers.append(self._outcome(call, functools.partial(has_hope, address)))
        return answers

    def run(
        self, task: Callable[[], T], name: str, priority: int, allowed: Collection[str], is_wanted: Callable[[], bool]
    ) -> T:
        """Runs a task where Dask places it. If any allowed worker falls silent, it may be the one that has it."""

        def has_hope() -> bool:
            peers = [peer for address, peer in self._peers.items() if address in allowed]
            return is_wanted() and bool(peers) and not any(peer.is_silent for peer in peers)

        try:
            future = self._client.submit(task, key=name, priority=priority, workers=list(allowed))
        except _LOSSES:
            raise self.loss() from None

        def fetch() -> Any:
            """With no timeout: Dask would cancel the fetch, which other threads' results share."""
            try:
                return future.result()
            except Exception:
                if future.status == "error":
                    raise
                raise ConnectionError("the task did not fail, but its result could not be fetched") from None

        try:
            result: T = self._outcome(self._threads.submit(fetch), has_hope)
            return result
        finally:
            future.release()

    def close(self) -> None:
        self._closed.set()
        with contextlib.suppress(Exception):
            self._threads.submit(self._client.close).result(_SCHEDULER_SECONDS if self.has_scheduler else _POLL_SECONDS)
        self._threads.stop()
        if not isinstance(self._address, str):
            self._address.close()

    def _start_call(self, address: str, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        client = self._client
        return self._threads.submit(lambda: client.run(function, *arguments, workers=[address])[address])

    def _outcome(self, future: Future[T], has_hope: Callable[[], bool]) -> T:
        while True:
            try:
                return future.result(_POLL_SECONDS)
            except TimeoutError:
                is_dasks_own = future.done() and isinstance(future.exception(), TimeoutError)
                if is_dasks_own or not has_hope() or self._closed.is_set():
                    raise self.loss() from None
            except _LOSSES:
                raise self.loss() from None
            except Exception as error:  # its text is not ours, and might hold a witness value
                raise UnavailableError(f"a worker failed ({type(error).__name__}); see the workers' logs") from None

    def _connect(self) -> distributed.Client:
        try:
            if isinstance(self._address, str):
                _check_security(self._address)
            return distributed.Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            remedy = "check the address, and the TLS settings"
            raise UnavailableError(f"there is no Dask scheduler at {self._address} ({error}): {remedy}") from None

    def _keep_surveying(self) -> None:
        """Workers come and go, and a scheduler may be restarted."""
        while not self._closed.is_set():
            try:
                if not self.has_scheduler:
                    self._client = self._connect()
                self._survey(self._threads.submit(self._client.nthreads).result(_SCHEDULER_SECONDS))
            except Exception:
                self.has_scheduler = False
                self._peers = {}
                with contextlib.suppress(RuntimeError):  # `close` has stopped the threads meanwhile
                    self._threads.submit(self._client.close)
            self._on_change()
            self._closed.wait(_PING_SECONDS if self._peers else _POLL_SECONDS)
        self._client.close()

    def _survey(self, threads: dict[str, int]) -> None:
        self._peers = {at: self._peers.get(at) or _Peer(count, at) for at, count in threads.items()}
        self.has_scheduler = True
        for address, peer in self._peers.items():
            if peer.ping is None or peer.ping.done():
                peer.ping = self._start_call(address, worker.ping)
                peer.ping.add_done_callback(functools.partial(self._take_ping, peer))

    def _take_ping(self, peer: _Peer, ping: Future[tuple[str, list[str]]]) -> None:
        if (error := ping.exception()) is None:
            is_news = peer.is_silent or not peer.has_answered
            peer.name, peer.problems = ping.result()
            peer.heard = time.monotonic()
            peer.has_answered = True
            peer.flaw = None
            if is_news:
                self._on_change()
        elif not isinstance(error, (*_LOSSES, RuntimeError)):
            remedy = "install the same numba-groth16 on the scheduler and its workers"
            peer.flaw = f"worker {peer.name} cannot run the prover ({error}); {remedy}"


def _check_security(address: str) -> None:
    """Dask's client would hang on either mismatch, and then again when it is dropped."""
    security, is_tls = distributed.Security(), address.startswith("tls://")
    if security.require_encryption and not is_tls:
        raise ValueError("Dask is set to require encryption, so the address must begin with tls://")
    if is_tls and security.get_connection_args("client")["ssl_context"] is None:
        raise ValueError("Dask has no certificates: set DASK_CONFIG")
