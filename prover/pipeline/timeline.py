"""What ran when, as plain data."""

from dataclasses import dataclass
from typing import Literal

SpanKind = Literal["read", "stage", "upload", "kernel", "download", "wait", "host", "synthesis"]


@dataclass(frozen=True)
class Span:
    """One step of work, in seconds on the clock that all spans of a timeline share."""

    lane: str
    name: str
    """For a wait, what was waited for."""
    kind: SpanKind
    start: float
    end: float
    nbytes: int = 0
    proof: int | None = None
    """None for loading a key."""
