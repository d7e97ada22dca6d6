"""A job as the daemon holds it."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from prover.filecoin.parameters import SHAPES

Priority = Literal["low", "normal", "high", "critical"]
State = Literal["queued", "running", "done", "failed", "cancelled"]
Cause = Literal["input", "proof", "device"]
"""Of a failure: a file that cannot be used, a witness that is false, or a prover that keeps crashing."""

PRIORITIES: tuple[Priority, ...] = get_args(Priority)
ENDED_STATES: tuple[State, ...] = "done", "failed", "cancelled"
FILECOIN_SHAPES = {shape.key_name: shape for shape in SHAPES}


def is_resident(key: str) -> bool:
    """A late WinningPoSt forfeits a block, so its key stays loaded, in a process of its own."""
    return key in FILECOIN_SHAPES and FILECOIN_SHAPES[key].kind == "winning"


@dataclass(eq=False)
class Job:
    id: str
    key: str
    priority: Priority
    sizes: list[int]
    """The bytes of each partition's witness, or of each of Filecoin's vanilla proofs."""
    accepted: float
    idempotency_key: str | None = None
    state: State = "queued"
    started: float | None = None
    finished: float | None = None
    error: str | None = None
    cause: Cause | None = None
    proved: set[int] = field(default_factory=set)
    """The partitions whose proofs are stored."""
    statement: dict[str, Any] | None = None
    """For a job of Filecoin's: what its vanilla proofs are to prove, as `filecoin.Statement` writes it."""
    request_id: str | None = None
    """The name that a gRPC client gave it. Different jobs may have the same."""
    digest: str | None = None
    """Of that name and the whole request, by which a retry is recognised."""
    number: int = 0
    """Its place in the order of acceptance."""
    subject: dict[str, Any] | None = None
    """For a job of Filecoin's: its kind, its miner and its sectors' numbers, as far as they are known."""
    reduce_inputs: bool = False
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
    def partitions(self) -> int:
        return FILECOIN_SHAPES[self.key].partitions(len(self.sizes)) if self.statement else len(self.sizes)

    @property
    def file_count(self) -> int:
        """In the spool. Vanilla proofs share one, since each partition may need them all."""
        return 1 if self.statement else len(self.sizes)

    @property
    def rank(self) -> int:
        return PRIORITIES.index(self.priority)

    @property
    def ended(self) -> bool:
        return self.state in ENDED_STATES
