"""A real Dask cluster of CPU workers."""

import contextlib
import os
from unittest import mock

from prover.bench.processes import Process
from prover.service.cluster.prover import ClusterProver
from prover.service.cluster.provers import THREADS, Cluster
from prover.service.provers import Settings
from tests.pipeline.support import PATIENCE
from tests.service.support import Faults

CPU = Settings("cpu")


class SchedulerProcess(Process):
    def __init__(self, folder, *flags):
        self._folder, self._file = folder, folder / "scheduler.json"
        loopback = "--host", "127.0.0.1", "--port", 0, "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
        super().__init__(
            folder / "scheduler.log", "dask", "scheduler", *loopback, "--scheduler-file", self._file, *flags
        )

    def address(self, timeout):
        return self.expect(r"Scheduler at: +(\S+)\s", timeout)

    def start_worker(self, name, threads, variables=None):
        """Without a nanny, so that killing it is for good."""
        place = "--scheduler-file", self._file, "--local-directory", os.fspath(self._folder / name), "--name", name
        loopback = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
        limits = "--nthreads", threads, "--memory-limit", 0, "--no-nanny"
        return Process(self._folder / f"{name}.log", "dask", "worker", *place, *loopback, *limits, variables=variables)


class Lab:
    """A scheduler whose workers keep their keys in a folder of their own."""

    def __init__(self, stack, folder, keys, port=0):
        self._stack, self.folder, self._keys, self.faults = stack, folder, keys, {}
        with mock.patch.dict(os.environ, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0"):
            self.scheduler = stack.enter_context(contextlib.closing(SchedulerProcess(folder, "--port", port)))
        self.lasting = self.start_worker("lasting")
        self.address = self.scheduler.address(PATIENCE)
        self.flags = "--cluster", self.address, "--cluster-expose-unauthenticated"
        self.watcher = stack.enter_context(contextlib.closing(Cluster(self.address, CPU)))

    def start_worker(self, name, keys=None):
        self.faults[name] = Faults(self.folder / f"{name} faults")
        variables = self.faults[name].variables | {"GROTH16_KEYS": str(keys or self._keys)}
        return self._stack.enter_context(contextlib.closing(self.scheduler.start_worker(name, THREADS, variables)))

    def prover(self, key, r1cs=None):
        return ClusterProver(key, r1cs, self.address, CPU)
