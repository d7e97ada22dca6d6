"""One device's prover processes."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from prover.pipeline.keyring import KeyFiles
from prover.service.filecoin import is_resident
from prover.service.kinds import Work
from prover.service.process.messages import Request
from prover.service.process.supervisor import Supervisor
from prover.service.provers import RESIDENT_SUFFIX, DeviceStatus, Proved, Settings
from prover.timeline.span import Span


class DeviceProvers:
    """`Provers` on one device, in a main process and, once a resident key is used, in a second one for those.

    A GPU is shared between processes in short time slices. So a resident key's job overtakes partitions that are
    already running, and waits for neither the main process's GIL, its loading of a key, nor its replacement.
    """

    def __init__(self, settings: Settings, name: str = "local", variables: dict[str, str] | None = None) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._asked = settings
        self._supervise = functools.partial(Supervisor, variables=variables, on_change=lambda: self.on_change())
        self._supervisors = [self._supervise(settings, name)]
        self._adding = threading.Lock()

    def open(self) -> str:
        """Waits until the device is open, and describes it."""
        return self._supervisors[0].open()

    def serves(self, settings: Settings) -> bool:
        """Whether these settings would give the same process, as "auto" and the device that it has chosen do."""
        return settings in (self._asked, self._supervisors[0].settings)

    def has_room(self, key: str, in_flight: dict[str, int]) -> bool:
        return in_flight.keys() <= {key} and in_flight.get(key, 0) < self._supervisor_of(key).windows.get(key, 1)

    def prove(self, files: KeyFiles, work: Work, priority: int = 0) -> Future[Proved]:
        return self._supervisor_of(files.name).call(Request(files.name, files, work))

    def load(self, files: KeyFiles) -> Future[None]:
        return self._supervisor_of(files.name).call(Request(files.name, files))

    def evict(self, name: str) -> Future[None]:
        return self._supervisor_of(name).call(Request(name))

    def statuses(self) -> list[DeviceStatus]:
        return [supervisor.status() for supervisor in self._supervisors]

    def problems(self) -> list[str]:
        return [problem for supervisor in self._supervisors for problem in supervisor.problems()]

    def spans(self, start: float, end: float, complete: bool) -> dict[str, list[Span]]:
        return {supervisor.name: supervisor.spans(start, end, complete) for supervisor in self._supervisors}

    def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.close()

    def _supervisor_of(self, key: str) -> Supervisor:
        if not is_resident(key):
            return self._supervisors[0]
        with self._adding:
            if len(self._supervisors) == 1:
                settings = replace(self._supervisors[0].settings, idle_release=None)
                self._supervisors.append(self._supervise(settings, self._supervisors[0].name + RESIDENT_SUFFIX))
        return self._supervisors[1]
