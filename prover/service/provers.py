"""What the daemon and `batch` need of whatever proves for them: one device, or a cluster of them."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from prover.pipeline.keyring import KeyFiles, KeyState, OpenedKey
from prover.pipeline.prover import DeviceOptions
from prover.protocol.proof import Proof
from prover.service.kinds import Work
from prover.timeline.span import Span

RESIDENT_SUFFIX = " (resident)"
"""After a worker's name, for its process that holds the resident keys."""


@dataclass(frozen=True)
class Settings(DeviceOptions):
    """For one device."""

    device: str = "auto"
    idle_release: float | None = None
    time_limit: float | None = None
    memory_limit: int | None = None
    """These two are for each witness that a calculator computes."""
    open_key: Callable[[KeyFiles], OpenedKey] | None = None
    """For a benchmark whose keys follow from a seed, and are in no file."""


@dataclass(frozen=True)
class Memory:
    """In bytes."""

    host_used: int = 0
    host_limit: int = 0
    device_used: int = 0
    device_limit: int = 0
    device_free: int = 0


@dataclass
class DeviceStatus:
    worker: str
    device: str
    restarts: int
    busy: float
    """The share of the last minute in which a kernel ran."""
    bytes_per_second: dict[str, float]
    """Of each kind of transfer in the last minute, while it ran."""
    state: Literal["starting", "ready", "silent", "released"] = "released"
    pid: int | None = None
    """Of the process that holds the device."""
    memory: Memory = Memory()
    keys: list[KeyState] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """About the keys that it holds."""


class Spent(NamedTuple):
    """Seconds that went into a partition."""

    loading: float = 0.0
    """Its key, if this partition had to."""
    synthesis: float = 0.0
    """Reading vanilla proofs or an input.json, and computing from them on the host."""
    proving: float = 0.0
    """From its submission, or from the end of the proof before it if that is later, to its end."""


class Proved(NamedTuple):
    proof: Proof
    worker: str
    spent: Spent


class Provers(Protocol):
    """Any thread may call these. Futures fail with `UnavailableError` where trying again later may help."""

    on_change: Callable[[], None]
    """Called, on any thread, when `has_room` may answer differently."""

    def has_room(self, key: str, in_flight: dict[str, int]) -> bool:
        """Whether a partition sent now would keep a device busy, rather than wait where none can overtake it.

        `in_flight` counts the partitions of resident keys if this key is one, and otherwise those of the others.
        """

    def prove(self, files: KeyFiles, work: Work, priority: int = 0) -> Future[Proved]:
        """Cancelling the future stops the work, also once it has begun."""

    def load(self, files: KeyFiles) -> Future[None]: ...

    def evict(self, name: str) -> Future[None]: ...

    def statuses(self) -> list[DeviceStatus]: ...

    def problems(self) -> list[str]:
        """What keeps devices from working, each with its remedy. This never waits."""

    def spans(self, start: float, end: float, complete: bool) -> dict[str, list[Span]]:
        """Each worker's recent spans, on the caller's `time.time`. If `complete`, waits for the very latest."""

    def close(self) -> None: ...


def settle(future: Future[Any], outcome: object) -> None:
    """Gives it its result or its error, unless it was cancelled."""
    with contextlib.suppress(InvalidStateError):
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
