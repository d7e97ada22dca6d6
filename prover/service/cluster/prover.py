"""One key on a cluster, with as much of `Prover` as a batch needs."""

import collections
import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path

from prover.extras import require_extra
from prover.files.source import AnyPath, Source
from prover.formats.keys import open_key
from prover.pipeline.keyring import KeyFiles
from prover.pipeline.prover import Blinding
from prover.protocol.proof import Proof
from prover.service.activity import timeline_of
from prover.service.errors import UnavailableError
from prover.service.kinds import LocalFile, Work
from prover.service.provers import Proved, Settings
from prover.timeline.timeline import Timeline

_WORKER_SECONDS = 60.0


class ClusterProver(contextlib.AbstractContextManager["ClusterProver"]):
    """Returns once the workers that are there have loaded the key. Those that join later load it on demand."""

    def __init__(
        self,
        key: AnyPath,
        r1cs: AnyPath | None,
        address: str | None,
        settings: Settings,
        calculator: AnyPath | None = None,
        reduce_inputs: bool = False,
    ) -> None:
        open_key(key)
        require_extra("cluster")
        from prover.service.cluster.provers import open_cluster

        # Named by its path, so that the keys of two batches stay resident side by side.
        others = (None if path is None else Source.at(path) for path in (r1cs, calculator))
        self._files = KeyFiles(str(Path(key).absolute()), Source.at(key), *others)
        self._kind = LocalFile(reduce_inputs=reduce_inputs)
        self._cluster = open_cluster(address, settings, calculator is not None)
        self._workers: set[str] = set()
        self._cluster.patience = _WORKER_SECONDS
        try:
            self._cluster.wait_for_workers(1, _WORKER_SECONDS)
            self._cluster.load(self._files).result()
        except BaseException:
            self._cluster.close()
            raise
        self._started = time.time()

    def prove_each(
        self, witnesses: Iterable[AnyPath], *, insecure_blinding: Blinding = None
    ) -> Iterator[Proof | Exception]:
        """Each witness's proof or error, once and in order. A worker has as many partitions waiting as in flight.

        If the cluster can take no work and does not recover, that is no witness's error, and it is raised.
        """
        pending: collections.deque[Future[Proved]] = collections.deque()

        def next_result() -> Proof | Exception:
            future = pending.popleft()
            if isinstance(error := future.exception(), Exception) and not isinstance(error, UnavailableError):
                return error
            self._workers.add(future.result().worker)
            return future.result().proof

        for witness in witnesses:
            work = Work(os.fspath(witness), os.fspath(witness), self._kind, blinding=insecure_blinding)
            pending.append(self._cluster.prove(self._files, work))
            while pending and (len(pending) >= 2 * self._cluster.threads or pending[0].done()):
                yield next_result()
        while pending:
            yield next_result()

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

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._cluster.close()
