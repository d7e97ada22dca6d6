"""One key on a cluster, with as much of `Prover` as a batch needs."""

import collections
import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from pathlib import Path
from types import TracebackType
from typing import Self

from prover.extras import require_extra
from prover.files.source import AnyPath, Source
from prover.formats.keys import open_key
from prover.pipeline.keyring import KeyFiles
from prover.pipeline.prover import Blinding
from prover.protocol.proof import Proof
from prover.service.activity import timeline_of
from prover.service.errors import UnavailableError
from prover.service.provers import Proved, Settings, Work
from prover.timeline.timeline import Timeline

_ATTEMPTS = 3
_PAUSE_SECONDS = 1.0


class ClusterProver:
    """Returns once the workers that are there have loaded the key. Those that join later load it on demand."""

    def __init__(self, key: AnyPath, r1cs: AnyPath | None, address: str | None, settings: Settings) -> None:
        open_key(key)
        require_extra("cluster")
        from prover.service.cluster.provers import open_cluster

        # Named by its path, so that the keys of two batches stay resident side by side.
        self._files = KeyFiles(str(Path(key).absolute()), Source.at(key), None if r1cs is None else Source.at(r1cs))
        self._cluster = open_cluster(address, settings)
        self._workers: set[str] = set()
        try:
            self._cluster.wait_for_workers()
            self._cluster.load(self._files).result()
        except BaseException:
            self._cluster.close()
            raise
        self._started = time.time()

    def prove_each(
        self, witnesses: Iterable[AnyPath], *, insecure_blinding: Blinding = None
    ) -> Iterator[Proof | Exception]:
        """Each witness's proof or error, once and in order. A worker has as many partitions waiting as in flight."""
        pending: collections.deque[tuple[AnyPath, Future[Proved]]] = collections.deque()

        def submit(witness: AnyPath) -> Future[Proved]:
            return self._cluster.prove(self._files, Work(Path(witness), os.fspath(witness), blinding=insecure_blinding))

        def next_result() -> Proof | Exception:
            witness, future = pending.popleft()
            for _ in range(_ATTEMPTS - 1):
                if not isinstance(self._outcome(future), UnavailableError):
                    break
                time.sleep(_PAUSE_SECONDS)
                future = submit(witness)
            return self._outcome(future)

        for witness in witnesses:
            pending.append((witness, submit(witness)))
            while pending and (len(pending) >= 2 * self._cluster.threads or pending[0][1].done()):
                yield next_result()
        while pending:
            yield next_result()

    def _outcome(self, future: Future[Proved]) -> Proof | Exception:
        while wait([future], _PAUSE_SECONDS).not_done:
            if not self._cluster.threads:  # Dask would wait for a worker for ever
                self._cluster.wait_for_workers()
        try:
            proved = future.result()
        except Exception as error:
            return error
        self._workers.add(proved.worker)
        return proved.proof

    @property
    def device(self) -> str:
        """Those that have proved something, as far as they are still there."""
        statuses = self._cluster.statuses()
        devices = sorted({status.device for status in statuses if status.worker in self._workers})
        count = len(self._workers)
        return f"{count} worker{'s' * (count != 1)}" + (f" with {', '.join(devices)}" if devices else "")

    @property
    def timeline(self) -> Timeline:
        bounds = self._started, time.time()
        return timeline_of(self._cluster.spans(*bounds, complete=True), self.device, "", bounds)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._cluster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()
