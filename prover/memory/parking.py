"""A key that is off the device."""

from dataclasses import dataclass

from field.device.base import HostArray
from prover.memory.circuit import PreparedCircuit
from prover.protocol.derived.source import DerivedChoice
from prover.protocol.key import KeyShape


@dataclass(frozen=True, eq=False)
class ParkedKey:
    """Decoded and checked points in pinned memory, which return to the device at the speed of the bus."""

    shape: KeyShape
    points: dict[str, HostArray]
    circuit: PreparedCircuit
    forgery_risk: str | None
    derived: DerivedChoice | None

    @property
    def nbytes(self) -> int:
        return sum(points.nbytes for points in self.points.values())
