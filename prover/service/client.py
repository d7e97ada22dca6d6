"""A client of the daemon."""

import os
import re
import secrets
import ssl
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self, cast
from urllib.parse import quote

import httpx

from prover.errors import InputError, ProofError
from prover.files.source import AnyPath, Source
from prover.formats.proofs import PROOF_BYTES, proof_from_bytes
from prover.protocol.proof import Proof
from prover.service.errors import ServerError
from prover.service.jobs import Priority
from prover.timeline.timeline import Timeline

_BLOCK_BYTES = 2**20
_MOST_PARTITIONS = 4000
"""Their sizes must fit a URL of 64 KiB."""
_POLL_SECONDS, _RETRY_SECONDS, _CONNECT_SECONDS, _SILENCE_SECONDS = 30.0, 0.25, 10.0, 600.0
_WORTH_RETRYING = 429, 502, 503, 504
_ERROR_OF_CAUSE = {"input": InputError, "proof": ProofError}


class Client:
    """Talks to `groth16 serve`. Threads may share one.

    `token` is $GROTH16_TOKEN by default. While the daemon is restarting or its queue is full, a request is repeated
    for `patience` seconds; a job is still accepted only once.
    """

    def __init__(self, url: str, *, token: str | None = None, patience: float = 60.0) -> None:
        self.url, self._patience, self._has_answered = url, patience, False
        token = (token or os.environ.get("GROTH16_TOKEN", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("a token is one line of ASCII")
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError(f"{url!r} is not a daemon's URL: write one such as http://127.0.0.1:8016")
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=httpx.Timeout(_SILENCE_SECONDS, connect=_CONNECT_SECONDS),
            verify=ssl.create_default_context()
            if address.scheme == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=False,  # witnesses never go through a proxy that was set for something else
        )

    def prove(self, key: str, witness: AnyPath, *, priority: Priority = "normal") -> Proof:
        """The proof of a .wtns or an assignment .npz, which the daemon has verified."""
        return self.wait(self.submit(key, [witness], priority=priority))[0]

    def submit(
        self,
        key: str,
        witnesses: AnyPath | Sequence[AnyPath],
        *,
        priority: Priority = "normal",
        idempotency_key: str | None = None,
    ) -> str:
        """Uploads a job of one partition or of several, and returns its id."""
        is_several = isinstance(witnesses, Iterable) and not isinstance(witnesses, str | bytes)
        paths: list[Any] = [*cast(Iterable[Any], witnesses)] if is_several else [witnesses]
        for path in paths:
            if not isinstance(path, str | os.PathLike):
                raise InputError(f"a witness for a daemon is the path of a file, not {type(path).__name__}")
        if len(paths) > _MOST_PARTITIONS:
            raise InputError(f"a job has at most {_MOST_PARTITIONS:,} partitions, not {len(paths):,}: submit several")
        if idempotency_key is not None and not re.fullmatch("[!-~]([ -~]{0,253}[!-~])?", idempotency_key):
            raise InputError(
                "an idempotency key is 1 to 255 characters of printable ASCII, with no space at either end"
            )
        if not (sources := [Source.at(path) for path in paths]):
            raise InputError("a job needs at least one witness")
        for source in sources:
            source.require(1, "a witness")
        query = {"key": key, "priority": priority, "sizes": ",".join(str(source.size) for source in sources)}
        headers = {
            "Content-Length": str(sum(source.size for source in sources)),
            "Content-Type": "application/octet-stream",
            "Idempotency-Key": idempotency_key or secrets.token_hex(16),
        }
        return str(
            self._request("POST", "/v1/jobs", lambda: _blocks(sources), params=query, headers=headers).json()["id"]
        )

    def wait(self, job: str, timeout: float | None = None) -> list[Proof]:
        """The proof of each partition. A failed job raises `InputError`, `ProofError` or `ServerError`."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while (view := self.job(job, min(_POLL_SECONDS, max(0.0, deadline - time.monotonic()))))["state"] != "done":
            if view["state"] in ("failed", "cancelled"):
                raise _ERROR_OF_CAUSE.get(view["cause"], ServerError)(view["error"] or f"job {job} was cancelled")
            if time.monotonic() >= deadline:
                raise TimeoutError(f"job {job} is still {view['state']}")
        packed = bytes.fromhex(view["proof_bytes"])
        return [
            Proof(proof_from_bytes(packed[i * PROOF_BYTES : (i + 1) * PROOF_BYTES]), tuple(map(int, public)))
            for i, public in enumerate(view["publics"])
        ]

    def job(self, job: str, wait: float = 0) -> dict[str, Any]:
        """The daemon's JSON for the job, after waiting up to `wait` seconds for it to end."""
        timeout = httpx.Timeout(wait + _SILENCE_SECONDS, connect=_CONNECT_SECONDS)
        return dict(self._request("GET", _path("jobs", job), params={"wait": wait}, timeout=timeout).json())

    def cancel(self, job: str) -> dict[str, Any]:
        return dict(self._request("DELETE", _path("jobs", job)).json())

    def timeline(self, job: str) -> Timeline:
        with tempfile.TemporaryDirectory() as folder:
            (trace := Path(folder, "trace.json")).write_bytes(
                self._request("GET", _path("jobs", job, "timeline")).content
            )
            return Timeline.load(trace)

    def load(self, key: str) -> None:
        """Returns once the key is on the device."""
        self._request("POST", _path("keys", key, "load"), timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS))

    def evict(self, key: str) -> None:
        self._request("POST", _path("keys", key, "evict"))

    def status(self) -> dict[str, Any]:
        return dict(self._request("GET", "/v1/status").json())

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def _request(
        self, method: str, path: str, body: Callable[[], Iterator[bytes]] | None = None, **options: Any
    ) -> httpx.Response:
        deadline = None
        while True:
            try:
                response = self._http.request(method, path, content=body() if body else None, **options)
            except httpx.TransportError as error:
                failure = ServerError(f"{self.url} does not answer ({error}): is `groth16 serve` running there?")
                # A daemon that was never there is a mistyped address rather than a restart.
                may_pass, pause = self._has_answered or not isinstance(error, httpx.ConnectError), _RETRY_SECONDS
            else:
                self._has_answered = True
                if response.is_success and response.headers.get("content-type") == "application/json":
                    return response
                failure = ServerError(f"{self.url}: {_reason(response)}", response.status_code)
                may_pass, pause = response.status_code in _WORTH_RETRYING, 4 * _RETRY_SECONDS
            deadline = deadline or time.monotonic() + self._patience
            if not may_pass or time.monotonic() + pause > deadline:
                raise failure
            time.sleep(pause)


def _path(*parts: str) -> str:
    return "/v1/" + "/".join(quote(part, safe="") for part in parts)


def _blocks(sources: Sequence[Source]) -> Iterator[bytes]:
    for source in sources:
        for offset in range(0, source.size, _BLOCK_BYTES):
            with source.descriptor() as descriptor:
                block = os.pread(descriptor, _BLOCK_BYTES, offset)
            yield block


def _reason(response: httpx.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, LookupError, TypeError):
        return f"its answer ({response.status_code} {response.reason_phrase}) is not that of `groth16 serve`"
