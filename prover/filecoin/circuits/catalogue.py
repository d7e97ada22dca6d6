"""The circuit of each shape, and its inputs for a partition."""

import functools

from prover.circuit.builder import ConstraintSystem
from prover.circuit.compiled import Circuit
from prover.filecoin.circuits.porep import porep_inputs, write_porep
from prover.filecoin.circuits.post import post_inputs, write_post
from prover.filecoin.circuits.snap import snap_inputs, write_snap
from prover.filecoin.parameters import CURVE, Kind, Shape
from prover.filecoin.partitions import Partition, PorepPartition, PostPartition, Scalars

_WRITERS = {"porep": write_porep, "window": write_post, "winning": write_post, "snap": write_snap}


def circuit_for(kind: Kind, sector_size: int | str) -> Circuit:
    """Built on first use, in seconds, and then kept."""
    return _circuit_of(Shape(kind, sector_size))  # type: ignore[arg-type]


@functools.cache
def _circuit_of(shape: Shape) -> Circuit:
    system = ConstraintSystem(CURVE)
    _WRITERS[shape.kind](system, shape)
    return system.compile()


def inputs_of(partition: Partition) -> dict[str, Scalars]:
    """What the circuit of the partition's shape takes in `witness` and `pack`."""
    if isinstance(partition, PostPartition):
        inputs = post_inputs(partition)
    else:
        inputs = porep_inputs(partition) if isinstance(partition, PorepPartition) else snap_inputs(partition)
    signals = _circuit_of(partition.shape).signals
    return {name: values.reshape(*signals[name].wires.shape, values.shape[-1]) for name, values in inputs}
