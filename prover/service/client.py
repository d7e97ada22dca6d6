"""A client of the daemon."""

import functools
import math
import os
import re
import secrets
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, cast
from urllib.parse import quote

import httpx

from prover import filecoin
from prover.errors import InputError
from prover.filecoin import Statement
from prover.filecoin.text import unpacked
from prover.files.source import AnyPath, Source
from prover.formats.proofs import proof_from_bytes
from prover.protocol.proof import Proof
from prover.service.errors import ServerError
from prover.service.exposure import require_private_http
from prover.service.jobs import ERROR_OF_CAUSE, Priority, State
from prover.timeline.timeline import Timeline

_BLOCK_BYTES = 2**20
_MOST_PARTITIONS, _MOST_VANILLA_PROOFS = 4000, 7200
"""Their sizes must fit a URL of 64 KiB."""
_ASK_FIRST_BYTES = 4 * 2**20
"""httpx sends a whole body before it reads a refusal, so for a larger one the client first asks if it is welcome."""
_CONNECTIONS = 100
"""All are kept. With more threads than httpx keeps connections, it would open a new one for nearly every request."""
_POLL_SECONDS = 30.0
_RETRY_SECONDS = 0.5
_CONNECT_SECONDS = 10.0
_GRACE_SECONDS = 1.0
_ANSWER_SECONDS, _UPLOAD_SECONDS = 30.0, 600.0
"""Of silence. After an upload, the daemon syncs it to disk before it answers."""
_WORTH_RETRYING = 429, 502, 503, 504

Vanilla = Iterable[bytes | AnyPath] | bytes | AnyPath
_Send = Callable[..., httpx.Response]


class Client(AbstractContextManager["Client"]):
    """Talks to `groth16 serve`. Threads may share one.

    `token` is $GROTH16_TOKEN by default. While the daemon is restarting or its queue is full, a request is repeated
    for `patience` seconds; a job is still accepted only once. Beyond loopback the URL must be https, unless
    `expose_token_and_witnesses` allows the network to read them.
    """

    def __init__(
        self, url: str, *, token: str | None = None, patience: float = 60.0, expose_token_and_witnesses: bool = False
    ) -> None:
        self.url = url
        self._patience = patience
        self._has_answered = False
        token = (token or os.environ.get("GROTH16_TOKEN", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("a token is one line of ASCII")
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError(f"{url!r} is not a daemon's URL: write one such as http://127.0.0.1:8016")
        remedy = "write https://, or if so meant, add --expose-token-and-witnesses (expose_token_and_witnesses=True)"
        require_private_http(address.host, address.scheme == "https", expose_token_and_witnesses, remedy)
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            verify=ssl.create_default_context()
            if address.scheme == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            limits=httpx.Limits(max_connections=_CONNECTIONS, max_keepalive_connections=_CONNECTIONS),
            trust_env=False,  # witnesses never go through a proxy that was set for something else
        )
        for name in ("Accept", "Accept-Encoding", "Connection"):  # parsing them costs the daemon time
            del self._http.headers[name]

    def prove(self, key: str, witness: AnyPath, *, priority: Priority = "normal", reduce_inputs: bool = False) -> Proof:
        """The proof of a .wtns, an assignment .npz or an input.json, which the daemon has verified.

        An input of r or more is refused, or with `reduce_inputs` taken modulo r.
        """
        query = {"key": key, "priority": priority, "reduce_inputs": reduce_inputs, "wait": _POLL_SECONDS}
        view = self._upload("/v1/jobs", query, _witnesses_at([witness]), None)
        return (_proofs_of(view) or self.wait(view["id"]))[0]

    def submit(
        self,
        key: str,
        witnesses: AnyPath | Sequence[AnyPath],
        *,
        priority: Priority = "normal",
        idempotency_key: str | None = None,
        reduce_inputs: bool = False,
    ) -> str:
        """Uploads a job of one partition or of several, and returns its id."""
        is_several = isinstance(witnesses, Iterable) and not isinstance(witnesses, str | bytes)
        sources = _witnesses_at([*cast(Iterable[Any], witnesses)] if is_several else [witnesses])
        query = {"key": key, "priority": priority, "reduce_inputs": reduce_inputs}
        return str(self._upload("/v1/jobs", query, sources, idempotency_key)["id"])

    def prove_filecoin(self, statement: Statement, vanilla: Vanilla, *, priority: Priority | None = None) -> bytes:
        """What Filecoin's verifier takes: the SNARK of each partition, end to end."""
        proofs = self.wait(self.submit_filecoin(statement, vanilla, priority=priority))
        if statement.sectors and [list(proof.public) for proof in proofs] != filecoin.public_inputs(statement):
            raise InputError("the vanilla proofs are not of the statement's sectors: check their numbers and comm_r")
        return b"".join(proof.to_bytes() for proof in proofs)

    def submit_filecoin(
        self,
        statement: Statement,
        vanilla: Vanilla,
        *,
        priority: Priority | None = None,
        idempotency_key: str | None = None,
    ) -> str:
        """Uploads vanilla proofs, and returns the job's id. The daemon takes a PoSt's sectors from them."""
        several = [vanilla] if isinstance(vanilla, bytes | str | os.PathLike) else vanilla
        parts = [part for each in several for part in unpacked(Source.of_content(each, "a vanilla proof"))]
        if not (parts and all(part.size for part in parts)):
            raise InputError("a vanilla proof is missing or empty")
        if len(parts) > _MOST_VANILLA_PROOFS:
            raise InputError(f"a job has at most {_MOST_VANILLA_PROOFS:,} vanilla proofs: send each partition apart")
        fields = vars(statement) | {"sectors": None, "priority": priority}
        query = {name: x.hex() if isinstance(x, bytes) else x for name, x in fields.items() if x is not None}
        return str(self._upload("/v1/filecoin/jobs", query, parts, idempotency_key)["id"])

    def wait(self, job: str, timeout: float | None = None) -> list[Proof]:
        """The proof of each partition. A failed job raises `InputError`, `ProofError` or `ServerError`."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            wait = min(_POLL_SECONDS, max(0.0, deadline - time.monotonic()))
            view = self._request("GET", _path("jobs", job), deadline, wait=wait).json()
            if proofs := _proofs_of(view):
                return proofs
            if time.monotonic() >= deadline:
                raise TimeoutError(f"job {job} is still {view['state']}")

    def job(self, job: str, wait: float = 0) -> dict[str, Any]:
        """The daemon's JSON for the job, after waiting up to `wait` seconds for it to end."""
        return dict(self._request("GET", _path("jobs", job), wait=wait).json())

    def jobs(self, *, state: State | None = None, key: str | None = None) -> Iterator[dict[str, Any]]:
        """The daemon's JSON for each job, without its proofs, the last accepted first."""
        query: dict[str, Any] = {name: value for name, value in (("state", state), ("key", key)) if value is not None}
        while True:
            page = self._request("GET", "/v1/jobs", **query).json()
            yield from page["jobs"]
            if page["next"] is None:
                return
            query["before"] = page["next"]

    def cancel(self, job: str) -> dict[str, Any]:
        return dict(self._request("DELETE", _path("jobs", job)).json())

    def timeline(self, job: str) -> Timeline:
        trace = self._request("GET", _path("jobs", job, "timeline")).content
        return Timeline.load(Source.in_memory(f"the timeline of job {job}", trace))

    def load(self, key: str) -> None:
        """Returns once the key is on the device."""
        self._change_key(key, "load")

    def evict(self, key: str) -> None:
        self._change_key(key, "evict")

    def status(self) -> dict[str, Any]:
        return dict(self._request("GET", "/v1/status").json())

    def close(self) -> None:
        self._http.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _change_key(self, key: str, change: str) -> None:
        """It may take minutes, so the wait lasts as long as the daemon answers other requests."""

        def send(timeout: httpx.Timeout) -> httpx.Response:
            while True:
                try:
                    return self._http.post(_path("keys", key, change), timeout=timeout)
                except httpx.ReadTimeout:
                    self._http.get("/v1/status", timeout=timeout)

        self._insist(send, _ANSWER_SECONDS)

    def _upload(self, path: str, query: dict[str, Any], sources: list[Source], idempotency_key: str | None) -> Any:
        if idempotency_key is not None and not re.fullmatch("[!-~]([ -~]{0,253}[!-~])?", idempotency_key):
            raise InputError(
                "an idempotency key is 1 to 255 characters of printable ASCII, with no space at either end"
            )
        size = sum(source.size for source in sources)
        query = query | {"sizes": ",".join(str(source.size) for source in sources)}
        claim = {"Idempotency-Key": idempotency_key or f"unnamed-{secrets.token_hex(16)}"}
        headers = claim | {"Content-Length": str(size), "Content-Type": "application/octet-stream"}

        def send(timeout: httpx.Timeout) -> httpx.Response:
            if size > _ASK_FIRST_BYTES:
                answer = self._http.post(path, params=query | {"dry_run": True}, headers=claim, timeout=timeout)
                if answer.status_code != 204:
                    return answer
                timeout = httpx.Timeout(_UPLOAD_SECONDS, connect=_CONNECT_SECONDS)
            blocks = (block for source in sources for block in source.blocks(_BLOCK_BYTES))
            return self._http.post(path, params=query, headers=headers, content=blocks, timeout=timeout)

        return self._insist(send, query.get("wait", 0) + _ANSWER_SECONDS).json()

    def _request(self, method: str, path: str, deadline: float = math.inf, **query: Any) -> httpx.Response:
        send = functools.partial(self._http.request, method, path, params=query)
        return self._insist(send, query.get("wait", 0) + _ANSWER_SECONDS, deadline)

    def _insist(self, send: _Send, silence: float, deadline: float = math.inf) -> httpx.Response:
        """Repeats a request while its failure may pass. Past the caller's `deadline`, raises TimeoutError."""
        end_of_patience = None
        while True:
            allowed = min(silence, max(0.0, deadline - time.monotonic()) + _GRACE_SECONDS)
            try:
                response = send(timeout=httpx.Timeout(allowed, connect=min(allowed, _CONNECT_SECONDS)))
            except httpx.TransportError as error:
                failure = ServerError(f"{self.url} does not answer ({error}): is `groth16 serve` running there?")
                # A daemon that was never there is a mistyped address rather than a restart.
                may_pass = self._has_answered or not isinstance(error, httpx.ConnectError)
            else:
                self._has_answered = True
                if response.is_success and response.headers.get("content-type") == "application/json":
                    return response
                failure = ServerError(f"{self.url}: {_reason(response)}", response.status_code)
                may_pass = response.status_code in _WORTH_RETRYING
            end_of_patience = end_of_patience or time.monotonic() + self._patience
            if may_pass and time.monotonic() + _RETRY_SECONDS > deadline:
                raise TimeoutError(str(failure))
            if not may_pass or time.monotonic() + _RETRY_SECONDS > end_of_patience:
                raise failure
            time.sleep(_RETRY_SECONDS)


def _witnesses_at(paths: list[Any]) -> list[Source]:
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"a witness for a daemon is the path of a file, not {type(path).__name__}")
    if len(paths) > _MOST_PARTITIONS:
        raise InputError(f"a job has at most {_MOST_PARTITIONS:,} partitions, not {len(paths):,}: submit several")
    if not (sources := [Source.at(path) for path in paths]):
        raise InputError("a job needs at least one witness")
    for source in sources:
        source.require(1, "a witness")
    return sources


def _proofs_of(view: dict[str, Any]) -> list[Proof] | None:
    """None until the job has ended."""
    if view["state"] in ("failed", "cancelled"):
        raise ERROR_OF_CAUSE.get(view["cause"], ServerError)(view["error"] or f"job {view['id']} was cancelled")
    if view["state"] != "done":
        return None
    packed = bytes.fromhex(view["proof_bytes"])
    size = len(packed) // len(view["publics"])
    return [
        Proof(proof_from_bytes(packed[i * size : (i + 1) * size]), tuple(map(int, public)))
        for i, public in enumerate(view["publics"])
    ]


def _path(*parts: str) -> str:
    return "/v1/" + "/".join(quote(part, safe="") for part in parts)


def _reason(response: httpx.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, LookupError, TypeError):
        return f"its answer ({response.status_code} {response.reason_phrase}) is not that of `groth16 serve`"
