"""What the daemon and `batch` need of whatever proves for them: one supervised process, or a cluster of them."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from prover.memory.transfer import Transfer
from prover.pipeline.keyring import KeyFiles, KeyState
from prover.pipeline.prover import Blinding
from prover.protocol.proof import Proof
from prover.timeline.span import Span


@dataclass(frozen=True)
class Settings:
    """For one device."""

    device: str = "auto"
    host_memory: int | str | None = None
    gpu_memory: int | str | None = None
    transfer: Transfer = "pinned"
    overlap: bool = True
    idle_release: float | None = None


@dataclass(frozen=True)
class Memory:
    """In bytes."""

    host_used: int = 0
    host_limit: int = 0
    device_used: int = 0
    device_limit: int = 0
    device_free: int = 0


@dataclass(frozen=True)
class DeviceStatus:
    worker: str
    device: str
    state: Literal["starting", "ready", "released"]
    pid: int | None
    """Of the process that holds the device."""
    restarts: int
    memory: Memory
    keys: list[KeyState]
    busy: float = 0.0
    """The share of the last minute in which a kernel ran."""
    bytes_per_second: dict[str, float] = field(default_factory=dict)
    """Of each kind of transfer in the last minute, while it ran."""


@dataclass(frozen=True)
class Work:
    """One partition to prove."""

    path: Path
    name: str
    """What errors call the file."""
    uploaded: bool = False
    """It was sent to a daemon, so errors cannot advise a flag."""
    blinding: Blinding = None


@dataclass(frozen=True)
class Proved:
    proof: Proof
    worker: str


class Provers(Protocol):
    """Any thread may call these. Futures fail with `UnavailableError` where trying again later may help."""

    on_change: Callable[[], None]
    """Called, on any thread, when `has_room` may answer differently."""

    def has_room(self, key: str, in_flight: dict[str, int]) -> bool:
        """Whether a partition sent now would keep a device busy, rather than wait where none can overtake it."""

    def prove(self, files: KeyFiles, work: Work, priority: int = 0) -> Future[Proved]: ...

    def load(self, files: KeyFiles) -> Future[None]: ...

    def evict(self, files: KeyFiles) -> Future[None]: ...

    def statuses(self) -> list[DeviceStatus]: ...

    def spans(self, start: float, end: float, complete: bool) -> dict[str, list[Span]]:
        """Each worker's recent spans, on the caller's `time.time`. If `complete`, waits for the very latest."""

    def close(self) -> None: ...
