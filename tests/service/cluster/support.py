"""A real Dask cluster of CPU workers."""

import contextlib
import os
from unittest import mock

from prover.bench.processes import SchedulerProcess
from prover.service.cluster.prover import ClusterProver
from prover.service.cluster.provers import THREADS, Cluster
from prover.service.provers import Settings
from tests.pipeline.support import PATIENCE
from tests.service.support import Faults

CPU = Settings("cpu")


class Lab:
    """A scheduler whose workers keep their keys in a folder of their own."""

    def __init__(self, stack, folder, keys, port=0):
        self._stack, self.folder, self._keys, self.faults = stack, folder, keys, {}
        with mock.patch.dict(os.environ, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0"):
            self.scheduler = stack.enter_context(contextlib.closing(SchedulerProcess(folder, "--port", port)))
        self.lasting = self.start_worker("lasting")
        self.address = self.scheduler.address(PATIENCE)
        self.watcher = stack.enter_context(contextlib.closing(Cluster(self.address, CPU)))

    def start_worker(self, name, keys=None):
        self.faults[name] = Faults(self.folder / f"{name} faults")
        variables = self.faults[name].variables | {"GROTH16_KEYS": str(keys or self._keys)}
        return self._stack.enter_context(contextlib.closing(self.scheduler.start_worker(name, THREADS, variables)))

    def prover(self, key, r1cs=None):
        return ClusterProver(key, r1cs, self.address, CPU)
