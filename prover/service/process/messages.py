"""What a supervisor and its prover process send each other."""

from dataclasses import dataclass, field

from prover.pipeline.keyring import KeyFiles, KeyState
from prover.protocol.proof import Proof
from prover.service.provers import Memory, Spent, Work
from prover.timeline.span import Span

REPORT_SECONDS = 0.5


@dataclass(frozen=True)
class Use:
    """Loads the key, and proves the work if there is any."""

    files: KeyFiles
    work: Work | None = None


@dataclass(frozen=True)
class Evict:
    name: str


Request = Use | Evict


@dataclass(frozen=True)
class Cancel:
    """It overtakes the requests that wait. The one with this number is still answered."""

    number: int


@dataclass(frozen=True)
class Answer:
    number: int
    result: Proof | Exception | None
    spent: Spent = field(default_factory=Spent)


@dataclass(frozen=True)
class Report:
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


@dataclass(frozen=True)
class LastWords:
    reason: str
