"""A job as the daemon holds it."""

from dataclasses import dataclass, field
from typing import Literal, get_args

Priority = Literal["low", "normal", "high", "critical"]
State = Literal["queued", "running", "done", "failed", "cancelled"]
Cause = Literal["input", "proof", "device"]
"""Of a failure: a file that cannot be used, a witness that is false, or a prover that keeps crashing."""

PRIORITIES: tuple[Priority, ...] = get_args(Priority)
STATES: tuple[State, ...] = get_args(State)


@dataclass(eq=False)
class Job:
    id: str
    key: str
    priority: Priority
    sizes: list[int]
    """The bytes of each partition's witness."""
    accepted: float
    idempotency_key: str | None = None
    state: State = "queued"
    started: float | None = None
    finished: float | None = None
    error: str | None = None
    cause: Cause | None = None
    proved: set[int] = field(default_factory=set)
    """The partitions whose proofs are stored."""

    @property
    def rank(self) -> int:
        return PRIORITIES.index(self.priority)

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")
