"""A job as the daemon holds it."""

import secrets
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, get_args

from prover.errors import InputError, ProofError

if TYPE_CHECKING:  # a client needs only the words below, and no Numba
    from prover.service.kinds import JobKind

Priority = Literal["low", "normal", "high", "critical"]
State = Literal["queued", "running", "done", "failed", "cancelled"]
Cause = Literal["input", "proof", "device"]
"""Of a failure: a file that cannot be used, a witness that is false, or a prover that keeps crashing."""

PRIORITIES: tuple[Priority, ...] = get_args(Priority)
ENDED_STATES: tuple[State, ...] = "done", "failed", "cancelled"
ERROR_OF_CAUSE: dict[Cause, type[Exception]] = {"input": InputError, "proof": ProofError}


@dataclass(eq=False)
class JobRecord:
    key: str
    kind: "JobKind"
    priority: Priority
    idempotency_key: str | None = None
    request_id: str | None = None
    """The name that a gRPC client gave it. Different jobs may have the same."""
    digest: str | None = None
    """Of that name and the whole request, by which a retry is recognised."""
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    number: int = 0
    """Its place in the order of acceptance."""
    state: State = "queued"
    accepted: float = 0.0
    started: float | None = None
    finished: float | None = None
    error: str | None = None
    cause: Cause | None = None
    proved: set[int] = field(default_factory=set)
    """The partitions whose proofs are stored."""
    ran: float = 0.0
    """Seconds with the provers, up to its latest result. An attempt that was postponed does not count."""
    resumed: float | None = None
    """While the provers have it: since when, or since its latest result."""

    def run(self, now: float) -> None:
        """Counts the time since `resumed` as running."""
        resumed = self.resumed or now
        self.state = "running"
        self.started = self.started or resumed
        self.ran += now - resumed
        self.resumed = now

    def postpone(self) -> None:
        self.state = "queued"
        self.started = self.started if self.ran else None
        self.resumed = None

    def seconds(self, now: float) -> tuple[float, float]:
        """How long it has waited, and how long it has run."""
        ran = self.ran + (now - self.resumed if self.state == "running" and self.resumed else 0)
        return max(0.0, (self.finished or now) - self.accepted - ran), ran

    @property
    def rank(self) -> int:
        return PRIORITIES.index(self.priority)

    @property
    def ended(self) -> bool:
        return self.state in ENDED_STATES
