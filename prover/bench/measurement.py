"""What a benchmark is given, and what it reports."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from field.device import Device
from field.device.card import Card
from field.parameters import DEFAULT_CURVE, Curve, curve_named
from prover.errors import InputError
from prover.pipeline.prover import DeviceOptions
from prover.timeline.timeline import Timeline

Result = TypeVar("Result")

_RECORD_FORMAT = 1


@dataclass(frozen=True)
class BenchOptions(DeviceOptions):
    producers: int = 0
    busy_python: bool = False
    start: Literal["assignment", "witness"] = "assignment"
    shape: Literal["porep", "dense"] = "porep"
    scalars: Literal["uniform", "equal", "minus-one", "bits", "small"] = "uniform"
    blocks: int | None = None
    repeats: int | None = None
    save: Path | None = None
    key: Path | None = None
    witness: Path | None = None
    r1cs: Path | None = None
    progress: bool = False
    sector_size: str = "32GiB"
    curve: str = DEFAULT_CURVE.name
    calculator: Path | None = None
    inputs: tuple[Path, ...] = ()
    card: Card | str | None = None

    @property
    def chosen_curve(self) -> Curve:
        try:
            return curve_named(self.curve)
        except ValueError as error:
            raise InputError(str(error)) from None


@dataclass(frozen=True)
class Measurement:
    name: str
    log_size: int
    runs: list[float]
    """The seconds of each timed run."""
    verified: bool
    device: Device
    details: dict[str, Any] = field(default_factory=dict)
    timeline: Timeline | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.runs)

    def record(self) -> dict[str, Any]:
        common = {"name": self.name, "log_size": self.log_size, "seconds": self.seconds, "verified": self.verified}
        return {"format": _RECORD_FORMAT, **common, "device": repr(self.device), "runs": self.runs, **self.details}

    def __str__(self) -> str:
        duration = f"{self.seconds:.3f} s" if self.seconds >= 1 else f"{self.seconds * 1000:.4g} ms"
        details = "".join(f", {name} {_brief(name, value)}" for name, value in self.details.items())
        verdict = "verified" if self.verified else "WRONG RESULT"
        return f"{self.name} 2^{self.log_size}: {duration} (median of {len(self.runs)}), {verdict}{details}"


def _brief(name: str, value: object) -> str:
    if isinstance(value, int) and name.endswith("bytes"):
        return f"{value / 2**30:.2f} GiB"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def timed(run: Callable[[], Result]) -> tuple[float, Result]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result
