"""What a supervisor and its prover process send each other."""

from typing import NamedTuple

from prover.pipeline.keyring import KeyFiles, KeyState
from prover.protocol.proof import Proof
from prover.service.kinds import Work
from prover.service.provers import Memory, Spent
from prover.timeline.span import Span

REPORT_SECONDS = 0.5


class Request(NamedTuple):
    """Loads the key, and proves the work if there is any. Without the key's files, it evicts the key."""

    key: str
    files: KeyFiles | None = None
    work: Work | None = None


class Cancel(NamedTuple):
    """It overtakes the requests that wait. The one with this number is still answered."""

    number: int


class Answer(NamedTuple):
    number: int
    result: Proof | Exception | None = None
    spent: Spent = Spent()


class Report(NamedTuple):
    """The first one says that the device is open."""

    device_name: str
    device: str
    memory: Memory
    keys: list[KeyState]
    windows: dict[str, int]
    spans: list[Span]
    """Those since the last report, on the clock of `time.time`."""
    time: float
    warnings: list[str]
    problems: list[str]
    """These two are about the keys that the process holds."""


class Crash(NamedTuple):
    reason: str
